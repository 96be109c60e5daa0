//! The entries of shared folders, such as `/tmp`, that stand-ins have made. Later commands may write them again.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use config::Environment;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Made {
    entries: BTreeMap<PathBuf, Stamp>,
}

/// An entry is someone else's once they have replaced it, or changed it.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    modified: (i64, i64),
}

impl Made {
    /// If the list is lost, they only become read-only.
    pub(crate) fn load(environment: &Environment) -> Self {
        let loaded =
            store::load(&file(environment)).inspect_err(|error| tracing::info!(?error, "no list of shared entries"));
        loaded.unwrap_or_default()
    }

    pub(crate) fn has(&self, entry: &Path) -> bool {
        self.entries.get(entry).is_some_and(|known| Some(known) == stamp(entry).as_ref())
    }

    /// Notes `entries` as they are now.
    pub(super) fn note(environment: &Environment, entries: Vec<PathBuf>) {
        if entries.is_empty() {
            return;
        }
        let mut made = Self::load(environment);
        made.entries.retain(|entry, _| entry.exists());
        made.entries.extend(entries.into_iter().filter_map(|entry| Some((entry.clone(), stamp(&entry)?))));
        if let Err(error) = store::jot_down(&file(environment), &made) {
            tracing::info!(%error, "the list of shared entries cannot be saved");
        }
    }
}

fn file(environment: &Environment) -> PathBuf {
    environment.state.join("shared-entries.json")
}

fn stamp(entry: &Path) -> Option<Stamp> {
    let found = entry.symlink_metadata().ok()?;
    Some(Stamp { inode: found.ino(), modified: (found.mtime(), found.mtime_nsec()) })
}
