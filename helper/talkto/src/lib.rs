//! A discussion between agents through one Markdown file.

mod discussion;
mod file;
mod line;
mod post;

pub use discussion::{Discussion, Message, Seen};
pub use file::Talkto;
pub use line::Name;
pub use post::{Post, Posted};

/// In bytes, for one message and for the whole file.
pub const MAX_BODY: usize = 64 << 10;
pub const MAX_FILE: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("A message may have 64 KiB. Put the rest in a file, and name that.")]
    LongBody,
    #[error("The file may have 4 MiB. Move it away, and start a new one with `nightshift talkto init`.")]
    LongFile,
    #[error("It is a link or a folder. Put a plain file in its place.")]
    NotAFile,
    #[error("It is saved as UTF-16. Save it as UTF-8, then post again.")]
    Encoding,
    #[error("Another program has held its lock for 10 s. Try again.")]
    Locked,
    #[error("An editor saved it during this post. Read its end, and post again if the message is missing.")]
    Replaced,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
