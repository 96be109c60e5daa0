//! What is kept of one chat, across restarts and `--resume`.

mod actions;
mod file;
#[cfg(test)]
mod interleavings;
mod other_chats;
mod stored;
mod turns;
mod unfinished;

pub use actions::{Action, Reach};
pub use file::Record;
pub use stored::{
    Deed, Stored, Thread, Undo, is_first_version, is_from_before_placeholders, project_turns, stored_chats,
};
pub use turns::{CUT_OFF, Watched, span_of};
