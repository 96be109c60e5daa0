//! Lists the chat's folders. It reads no file, and goes into no folder that is rebuildable.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;

use crate::access::Unlocked;
use crate::entry::{Content, Entry, Shape};
use crate::git;
use crate::places::{self, WORKTREES};
use crate::rebuildable::{self, Verdict};
use crate::repository::{Index, Repository, bytes, within};
use crate::snapshot::{Key, Scope, Snapshot, key_of, path_of};

/// A folder with more paths than this is too wide to keep.
const MAX_PATHS: usize = 1_000_000;

/// What Git has said of each folder, from one snapshot to the next.
pub(crate) type KnownRepositories = HashMap<PathBuf, Repository>;

pub(crate) struct Found {
    pub key: Key,
    pub entry: Entry,
    /// Its place in [`Walk::work_trees`]. Nothing outside Git, and inside a repository's own folder.
    pub work_tree: Option<usize>,
}

pub(crate) struct WorkTree {
    pub repository: Repository,
    /// Its objects are out of the stand-in's reach, or have a spare. So what it holds needs no copy.
    pub lends: bool,
    /// Its index or its ignore rules have changed since the last snapshot.
    pub is_stirred: bool,
    index: OnceLock<Index>,
}

impl WorkTree {
    /// An index that cannot be read lends nothing.
    pub(crate) fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let index = git::wait(self.repository.index());
            index.inspect_err(|error| tracing::warn!(%error, "Git's index cannot be read")).unwrap_or_default()
        })
    }

    /// The name that Git has for `key`.
    pub(crate) fn name(&self, key: &[u8], project: &Path) -> Vec<u8> {
        let top = self.repository.top();
        if top == project {
            return key.to_vec();
        }
        within(bytes(&path_of(key, project)), bytes(top)).unwrap_or_default().to_vec()
    }
}

pub(crate) struct Walk<'a> {
    pub project: &'a Path,
    pub previous: &'a Snapshot,
    pub found: Vec<Found>,
    pub work_trees: Vec<WorkTree>,
    /// The folders that are looked into although their modes forbid it.
    pub unlocked: Unlocked,
    scope: &'a Scope,
    roots: &'a [PathBuf],
    known: &'a mut KnownRepositories,
}

/// A folder that is still to be listed.
struct Pending {
    path: PathBuf,
    /// Its own place in [`Walk::found`].
    at: usize,
    is_closed: bool,
    is_history: bool,
}

pub(crate) struct TooWide;

impl<'a> Walk<'a> {
    /// `roots` are the project and the further folders.
    pub(crate) fn new(
        project: &'a Path,
        roots: &'a [PathBuf],
        scope: &'a Scope,
        previous: &'a Snapshot,
        known: &'a mut KnownRepositories,
    ) -> Self {
        let found = Vec::with_capacity(previous.entries.len());
        Self { project, previous, found, work_trees: Vec::new(), unlocked: Unlocked::default(), scope, roots, known }
    }

    /// Adds all that is under `root`. Of one that is too wide, only the folder itself is added.
    pub(crate) fn add_root(&mut self, root: &Path) -> Result<(), TooWide> {
        let Ok(metadata) = root.symlink_metadata() else { return Ok(()) };
        let at = self.found.len();
        let key = key_of(root, self.project);
        let was_too_large = self.previous.entries.get(&key).is_some_and(|it| it.content == Content::TooLarge);
        self.found.push(Found { key, entry: Entry::new(&metadata), work_tree: None });
        let holds_home = self.scope.home.as_ref().is_some_and(|home| home.starts_with(root));
        if root != self.project && !holds_home && self.is_in_cache(root) {
            self.shut(at, Content::Rebuildable);
            return Ok(());
        }
        let walked = if holds_home || was_too_large { Err(TooWide) } else { self.descend(root, at) };
        if walked.is_err() {
            self.found.truncate(at + 1);
            self.shut(at, Content::TooLarge);
        }
        walked
    }

    fn descend(&mut self, root: &Path, at: usize) -> Result<(), TooWide> {
        self.unlocked.list(root);
        self.found[at].work_tree = self.add_work_tree(root);
        let mut level = vec![Pending { path: root.to_owned(), at, is_closed: false, is_history: false }];
        while !level.is_empty() {
            for folder in &level {
                if self.found[folder.at].entry.mode & 0o500 != 0o500 {
                    self.unlocked.list(&folder.path);
                }
            }
            let project = self.project;
            let scope = self.scope;
            let listings: Vec<_> = level.par_iter().map(|folder| list(folder, project, scope)).collect();
            let mut next = Vec::new();
            for (folder, listing) in level.iter().zip(listings) {
                match listing {
                    Ok(entries) => self.add_listing(folder, entries, &mut next),
                    // It has been removed meanwhile, and so holds nothing.
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                    Err(error) => {
                        tracing::debug!(%error, "a folder cannot be listed");
                        self.shut(folder.at, Content::Unknown);
                    }
                }
            }
            if self.found.len() - at > MAX_PATHS {
                return Err(TooWide);
            }
            next.retain(|folder| self.enters(folder));
            level = next;
        }
        Ok(())
    }

    fn add_listing(&mut self, folder: &Pending, entries: Vec<(Key, Entry)>, next: &mut Vec<Pending>) {
        let is_root = self.roots.contains(&folder.path);
        let mut work_tree = self.found[folder.at].work_tree.filter(|_| !folder.is_history);
        if !is_root && !folder.is_history && entries.iter().any(|(key, _)| git::path(key).ends_with(".git")) {
            let nested = self.add_work_tree(&folder.path);
            work_tree = nested.filter(|at| self.work_trees[*at].repository.top() == folder.path).or(work_tree);
        }
        for (key, entry) in entries {
            if let Some(at) = work_tree.filter(|_| key.ends_with(b".gitignore")) {
                let is_unchanged = self.previous.entries.get(&key).is_some_and(|before| before.stamp == entry.stamp);
                self.work_trees[at].is_stirred |= !is_unchanged;
            }
            let mut found = Found { key, entry, work_tree };
            if entry.shape == Shape::Folder {
                let path = path_of(&found.key, self.project);
                if self.roots.contains(&path) || path.ends_with(WORKTREES) {
                    continue;
                }
                if is_root && path.ends_with(".git") {
                    found.entry.shape = Shape::ShutFolder;
                    found.entry.content = Content::Spared;
                } else {
                    let is_history = folder.is_history || places::is_history(&path);
                    let is_closed = entry.content == Content::Closed;
                    next.push(Pending { path, at: self.found.len(), is_closed, is_history });
                }
            }
            self.found.push(found);
        }
    }

    /// Whether `folder` is to be listed. If not, it is shut.
    fn enters(&mut self, folder: &Pending) -> bool {
        let key = &self.found[folder.at].key;
        // A folder whose files are kept cannot be made rebuildable by a marker, or by a new name beside it.
        if self.previous.reaches_into(key) {
            return true;
        }
        let before = self.previous.entries.get(key).map(|before| before.content);
        if before == Some(Content::TooLarge) {
            self.shut(folder.at, Content::TooLarge);
            return false;
        }
        let is_rebuildable = self.scope.caches.contains(&folder.path)
            || (!folder.is_history && self.is_made_by_a_tool(folder, before == Some(Content::Rebuildable)));
        if is_rebuildable {
            self.shut(folder.at, Content::Rebuildable);
        }
        !is_rebuildable
    }

    fn is_made_by_a_tool(&self, folder: &Pending, was_so: bool) -> bool {
        let verdict = rebuildable::judge_folder(&folder.path);
        let Found { key, work_tree, .. } = &self.found[folder.at];
        let Some(tree) = work_tree.map(|at| &self.work_trees[at]).filter(|_| verdict != Verdict::No) else {
            return verdict == Verdict::Yes;
        };
        if was_so && !tree.is_stirred {
            return true;
        }
        let name = tree.name(key, self.project);
        let is_ignored = || !git::wait(tree.repository.ignored_among(&[&name])).is_empty();
        !tree.index().folders.contains(&name) && (verdict == Verdict::Yes || is_ignored())
    }

    fn add_work_tree(&mut self, folder: &Path) -> Option<usize> {
        let known = self.known.remove(folder).filter(Repository::is_current);
        let repository = known.or_else(|| git::wait(Repository::around(folder)))?;
        self.known.insert(folder.to_owned(), repository.clone());

        let is_in_reach = self.roots.iter().any(|root| repository.git_folder.starts_with(root));
        let has_spare = self.roots.iter().any(|root| repository.git_folder.starts_with(root.join(".git")));
        let seen = (bytes(repository.top()).to_vec(), repository.index_stamp);
        let is_stirred = !self.previous.head.repositories.contains(&seen);
        self.work_trees.push(WorkTree {
            repository,
            lends: has_spare || !is_in_reach,
            is_stirred,
            index: OnceLock::new(),
        });
        Some(self.work_trees.len() - 1)
    }

    /// A project may lie in a temporary folder, so being inside one is not enough.
    fn is_in_cache(&self, root: &Path) -> bool {
        let is_in_home = |cache: &Path| self.scope.home.as_ref().is_some_and(|home| cache.starts_with(home));
        let holds = |cache: &PathBuf| root == cache || (is_in_home(cache) && root.starts_with(cache));
        self.scope.caches.iter().any(holds) || rebuildable::judge_folder(root) == Verdict::Yes
    }

    fn shut(&mut self, at: usize, why: Content) {
        self.found[at].entry.shape = Shape::ShutFolder;
        self.found[at].entry.content = why;
    }
}

/// What `folder` holds, in order. Entries that are nearly in order are much quicker to look up, and to put into a map.
fn list(folder: &Pending, project: &Path, scope: &Scope) -> std::io::Result<Vec<(Key, Entry)>> {
    let mut prefix = key_of(&folder.path, project);
    if !prefix.is_empty() {
        prefix.push(b'/');
    }
    let mut entries = Vec::new();
    for name in folder.path.read_dir()? {
        let name = name?;
        let mut entry = match name.metadata() {
            Ok(found) => Entry::new(&found),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            Err(error) => return Err(error),
        };
        if entry.shape == Shape::Special {
            entry.content = Content::Rebuildable;
        } else if folder.is_closed || (!scope.closed.is_empty() && scope.closed.is_match(name.path())) {
            entry.content = Content::Closed;
        }
        entries.push(([&prefix, name.file_name().as_encoded_bytes()].concat(), entry));
    }
    entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    Ok(entries)
}
