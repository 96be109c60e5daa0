//! What is kept of one chat, across restarts and `--resume`.

mod actions;
mod claude_chats;
mod file;
mod findings;
#[cfg(test)]
mod interleavings;
mod journal;
pub mod lookout;
mod lulls;
mod night;
mod other_chats;
mod reading;
mod stored;
mod turns;
mod unfinished;
mod watch;

pub use actions::{Action, Reach};
pub use file::{Record, Teller};
pub use findings::span_of;
pub use night::{Night, project_turns, stored_chats};
pub use reading::{is_first_version, is_from_before_placeholders, thin_out};
pub use stored::{Deed, Stored, Thread, Undo};
pub use watch::Watched;
