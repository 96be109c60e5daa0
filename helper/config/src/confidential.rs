//! Finds what must not leave a chat's folders: the files that hold secrets, and the projects that are switched off.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use handoff::mask::stores::Store;
use sandbox::Rules;

use crate::binding::binding_folders;
use crate::settings::{PROJECT_FILE, Settings};

/// How many names one survey looks at, the nearest to the top first.
const MAX_ENTRIES: usize = 500_000;
/// In the home folder, and in one around it, no more levels than this are looked at.
const DEPTH_IN_HOME: usize = 3;
const MAX_STORES: usize = 1_000;
/// In bytes. Terraform's state can be large.
const MAX_SIZE: u64 = 8 << 20;
/// The keys in these are other people's test data.
const INSTALLED: &[&str] =
    &[".git", ".jj", "node_modules", "site-packages", "target", "__pycache__", ".terraform", "vendor"];

#[derive(Clone, Debug, Default)]
pub struct Confidential {
    stores: BTreeMap<PathBuf, Read>,
    /// The folders inside that have `enabled = false`.
    pub switched_off: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
struct Read {
    stamp: Option<(SystemTime, u64)>,
    values: Vec<String>,
}

impl Confidential {
    /// `roots` have their links followed. A file that is as it was at the `last` survey is not read again. It blocks.
    pub fn survey(roots: &[PathBuf], rules: &Rules, home: &Path, last: &Self) -> Self {
        let mut found = Self::default();
        let closed = rules.closed_paths();
        let levels = |root: &Path| if home.starts_with(root) { DEPTH_IN_HOME } else { usize::MAX };
        // Each folder comes with how many more levels are looked at, and whether a deny rule closes it.
        let mut folders: VecDeque<_> = roots.iter().map(|root| (root.clone(), levels(root), false)).collect();
        found.switched_off.extend(roots.iter().filter_map(|root| switched_off_around(root)));
        let mut entries_seen = 0;
        while let Some((folder, levels_left, is_closed)) = folders.pop_front().filter(|_| entries_seen < MAX_ENTRIES) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                entries_seen += 1;
                let name = entry.file_name();
                let path = entry.path();
                let is_closed = is_closed || (!closed.is_empty() && closed.is_match(&path) && !rules.may_read(&path));
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let is_in_home = levels_left <= DEPTH_IN_HOME;
                    let is_private_to_home = is_in_home && crate::neighbours::is_skipped(&name);
                    if levels_left > 0 && !is_private_to_home && !INSTALLED.iter().any(|known| name == *known) {
                        folders.push_back((path, levels_left - 1, is_closed));
                    }
                } else if name == PROJECT_FILE && !is_enabled(&folder) {
                    found.switched_off.push(folder.clone());
                } else if let Some(store) = Store::of(&path).or(is_closed.then_some(Store::Private)) {
                    found.read(path, store, last);
                }
            }
        }
        found.switched_off.sort();
        found.switched_off.dedup();
        found
    }

    fn read(&mut self, file: PathBuf, store: Store, last: &Self) {
        if self.stores.len() >= MAX_STORES {
            return;
        }
        let stamp = file.metadata().ok().and_then(|found| Some((found.modified().ok()?, found.len())));
        let read = last.stores.get(&file).filter(|known| known.stamp == stamp).cloned().unwrap_or_else(|| {
            let text = store::read_text_up_to(MAX_SIZE, &file);
            let text =
                text.inspect_err(|error| tracing::info!(%error, "a file's secrets are not known")).unwrap_or_default();
            Read { stamp, values: if text.contains('\0') { Vec::new() } else { store.values(&text) } }
        });
        self.stores.insert(file, read);
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.stores.values().flat_map(|read| &read.values).map(String::as_str)
    }

    /// The real paths of the files that hold any.
    pub fn files(&self) -> Vec<PathBuf> {
        let holding = self.stores.iter().filter(|(_, read)| !read.values.is_empty());
        holding.filter_map(|(file, _)| file.canonicalize().ok()).collect()
    }
}

/// The folder whose `enabled = false` holds for `path`, if there is one.
pub fn switched_off_around(path: &Path) -> Option<PathBuf> {
    binding_folders(path).into_iter().find(|folder| folder.join(PROJECT_FILE).exists() && !is_enabled(folder))
}

/// A file with a mistake in it may have been meant to restrict.
fn is_enabled(folder: &Path) -> bool {
    Settings::default().within(folder).is_ok_and(|settings| settings.enabled)
}
