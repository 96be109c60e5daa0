//! Tells whether a chat is still open. The system drops its lock however its helper ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

const LOCK: &str = "in-use";

/// The chat counts as open for as long as the result is held.
pub(crate) fn mark(folder: &Path) -> io::Result<File> {
    store::private_folder(folder)?;
    let file = File::create(folder.join(LOCK))?;
    file.lock_shared()?;
    Ok(file)
}

pub(crate) fn is_marked(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
