//! Reads a shell script with Bash's grammar, as far as the ladder and the room need.

mod ending;
mod script;
mod targets;

pub use ending::Ending;
pub use script::{Command, Kind, Script, Word, is_verbatim, written};
pub use targets::{Target, Targets};
