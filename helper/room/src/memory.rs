//! What a hook leaves for later ones. Each is a process of its own, so every entry is a small file.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A failed write costs at most a repeated advisory or a missing detail, so none is an error.
#[derive(Clone)]
pub(crate) struct Memory(pub PathBuf);

impl Memory {
    pub(crate) fn keep(&self, key: &[&str], value: &impl Serialize) {
        if let Err(error) = store::jot_down(&self.file(key), value) {
            tracing::warn!(%error, "a hook cannot leave a note for later ones");
        }
    }

    pub(crate) fn recall<T: DeserializeOwned>(&self, key: &[&str]) -> Option<T> {
        store::load::<Option<T>>(&self.file(key)).ok().flatten()
    }

    pub(crate) fn take<T: DeserializeOwned>(&self, key: &[&str]) -> Option<T> {
        self.recall(key).filter(|_| std::fs::remove_file(self.file(key)).is_ok())
    }

    /// The entries that are a `T`, up to a thousand.
    pub(crate) fn all<T: DeserializeOwned>(&self) -> Vec<T> {
        let files = self.0.read_dir().into_iter().flatten().flatten().take(1_000);
        files.filter_map(|file| store::load::<Option<T>>(&file.path()).ok().flatten()).collect()
    }

    pub(crate) fn is_fresh(&self, key: &[&str], within: Duration) -> bool {
        age(&self.file(key)).is_some_and(|age| age < within)
    }

    /// True at most once in each period.
    pub(crate) fn is_due(&self, key: &[&str], period: Duration) -> bool {
        let is_due = !self.is_fresh(key, period);
        if is_due {
            self.keep(key, &());
        }
        is_due
    }

    pub(crate) fn prune(&self) {
        let files = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for file in files.filter(|file| age(file).is_some_and(|age| age > crate::api::KEPT_FOR.unsigned_abs())) {
            std::fs::remove_file(file).unwrap_or_else(|error| tracing::info!(%error, "an old note cannot be removed"));
        }
    }

    fn file(&self, key: &[&str]) -> PathBuf {
        self.0.join(crate::digest(key))
    }
}

fn age(file: &std::path::Path) -> Option<Duration> {
    Some(file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}
