//! The entries of shared folders, such as `/tmp`, that stand-ins have made. Later commands may write them again.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use config::Environment;
use sandbox::SharedFolder;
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

    /// Notes what `command` has made in the `shared` folders, and returns what it has planted there. Unless it
    /// `was_alone`, a new entry counts only if the command names it.
    pub(super) fn take_stock(
        environment: &Environment,
        shared: &[SharedFolder],
        command: &str,
        was_alone: bool,
    ) -> Vec<PathBuf> {
        let mut new_entries: Vec<_> = shared.iter().flat_map(SharedFolder::new_entries).collect();
        let is_named =
            |entry: &PathBuf| entry.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy()));
        let made = new_entries.iter().filter(|entry| was_alone || is_named(entry));
        Self::note(environment, made.chain(shared.iter().flat_map(|folder| &folder.own)).cloned().collect());
        new_entries.retain(|entry| SharedFolder::is_planted(entry));
        new_entries
    }

    fn note(environment: &Environment, entries: Vec<PathBuf>) {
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
