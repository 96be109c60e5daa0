//! What is kept of one chat, across restarts and `--resume`.

mod actions;
mod file;
mod stored;
mod turns;
mod unfinished;

pub use actions::{Action, Reach};
pub use file::Record;
pub use stored::{project_turns, Deed, Stored, Thread, Undo, is_first_version, is_from_before_placeholders, stored_chats};
pub use turns::{CUT_OFF, Watched, span_of};
