//! What is kept of one chat, across restarts and `--resume`.

mod file;
mod presence;
mod stored;
mod turns;
mod unfinished;

pub use file::Record;
pub use presence::Present;
pub use stored::{Deed, Stored, Thread, Undo, is_first_version, is_from_before_placeholders, stored_chats};
pub use turns::{CUT_OFF, Watched};
