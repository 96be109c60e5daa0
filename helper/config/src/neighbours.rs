//! Finds the user's other projects that keep their files from Codex, so that no command in this one reads them.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use handoff::replay::Context;

use crate::Environment;
use crate::settings::{PROJECT_FILE, Settings};

/// How far under the project's parent and under the home folder they are looked for.
const DEPTH: usize = 3;
const MAX_FOLDERS: usize = 5_000;
/// No project lies in these, and macOS asks the user before a program lists most of them.
const SKIPPED: &[&str] = &[
    "node_modules",
    "target",
    "Library",
    "Applications",
    "Pictures",
    "Music",
    "Movies",
    "Desktop",
    "Documents",
    "Downloads",
];

impl Environment {
    /// Those near `project`, and those in which a chat was ever opened. It walks the disk, so it blocks.
    pub fn withheld_projects(&self, project: &Path) -> Vec<PathBuf> {
        let remembered = self.remembered().read_dir().into_iter().flatten().flatten();
        let mut found: BTreeSet<_> = remembered.filter_map(|entry| entry.path().read_link().ok()).collect();
        let tops = project.parent().into_iter().chain([self.home.as_path()]).filter(|top| top.parent().is_some());
        let mut folders: VecDeque<_> = tops.map(|top| (top.to_owned(), 0)).collect();
        for _ in 0..MAX_FOLDERS {
            let Some((folder, depth)) = folders.pop_front() else { break };
            if folder.join(PROJECT_FILE).exists() {
                found.insert(folder.clone());
            }
            if depth == DEPTH || (depth > 0 && folder.join(".git").exists()) {
                continue;
            }
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if !is_skipped(&entry.file_name()) && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push_back((entry.path(), depth + 1));
                }
            }
        }
        found.into_iter().filter(|folder| !project.starts_with(folder) && is_withheld(folder)).collect()
    }

    /// Remembers `project` if it is such a one, wherever it lies.
    pub fn note_project(&self, project: &Path) {
        let own = project.ancestors().find(|folder| folder.join(PROJECT_FILE).exists());
        let Some(folder) = own.filter(|folder| is_withheld(folder)) else { return };
        let link = self.remembered().join(store::name(&folder.to_string_lossy()));
        if !link.is_symlink()
            && let Err(error) =
                store::private_folder(&self.remembered()).and_then(|()| std::os::unix::fs::symlink(folder, link))
        {
            tracing::warn!(%error, "a project that is switched off cannot be remembered");
        }
    }

    /// It holds a link to each.
    fn remembered(&self) -> PathBuf {
        self.state.join("withheld-projects")
    }
}

pub(crate) fn is_skipped(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || SKIPPED.iter().any(|known| name == *known)
}

/// A file with a mistake in it may have been meant to restrict.
fn is_withheld(folder: &Path) -> bool {
    folder.join(PROJECT_FILE).exists()
        && !Settings::default().within(folder).is_ok_and(|it| it.enabled && it.replay.context == Context::Full)
}
