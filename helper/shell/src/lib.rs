//! Reads a shell script with Bash's grammar, as far as the ladder and the room need.

mod chain;
mod ending;
mod script;
mod targets;

pub use chain::{Bearing, Joint, Link, after_cd, in_folder, links, out_of_folder};
pub use ending::Ending;
pub use script::{Command, Kind, Script, Word, is_verbatim, written};
pub use targets::{Target, Targets};
