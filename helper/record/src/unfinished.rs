//! A mark that a chat has work in hand. It outlasts a closed terminal, so that the chat's next start can say so.

use std::path::PathBuf;

use parking_lot::Mutex;

pub struct Unfinished {
    /// It holds the identity of the Claude Code that has the work.
    file: PathBuf,
    /// What this helper has last written.
    is_marked: Mutex<Option<bool>>,
}

impl Unfinished {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self { file, is_marked: Mutex::default() }
    }

    pub fn set(&self, host: &str, has_work: bool) {
        let mut is_marked = self.is_marked.lock();
        if is_marked.replace(has_work) == Some(has_work) {
            return;
        }
        let outcome = match has_work {
            true => store::write(&self.file, host.as_bytes()),
            false if self.holder().as_deref() == Some(host) => std::fs::remove_file(&self.file),
            false => Ok(()),
        };
        outcome.unwrap_or_else(|error| tracing::warn!(%error, "the mark of unfinished work is out of date"));
    }

    /// Whether another Claude Code than `host` has left work undone. That is answered once.
    pub fn take_from_other(&self, host: &str) -> bool {
        self.holder().is_some_and(|holder| holder != host) && std::fs::remove_file(&self.file).is_ok()
    }

    fn holder(&self) -> Option<String> {
        store::read_text(&self.file).ok().filter(|holder| !holder.is_empty())
    }
}
