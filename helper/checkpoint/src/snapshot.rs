//! Taking a snapshot: every path of the project with its stamp, and a copy of what could not be had again later.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::entry::{Content, Entry, Id, MAX_FILE, SECOND, Shape, Stamp, now};
use crate::repository::{Indexed, Listing, Repository, bytes};
use crate::stamps::{self, Stamps};
use crate::vault::Vault;
use crate::{Error, Scope, git};

/// How much one snapshot copies, in bytes. Files past this are only stamped, so that a stray `node_modules` does not
/// fill the disk. Tracked files come first, then the smallest folders.
const MAX_COPIED: u64 = 32 << 20;
/// What a copy costs beyond its bytes.
const COST_OF_A_COPY: u64 = 100;
/// The coarsest clock that a file system has. A file that changed this shortly before a snapshot is read again.
const TICK: i64 = 2 * SECOND;

/// By path from the project, which is itself the empty path. A further folder has absolute paths.
pub(crate) type Entries = BTreeMap<Vec<u8>, Entry>;

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub head: Head,
    pub entries: Entries,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Unix nanoseconds.
    pub taken_at: i64,
    /// Why only the guarded paths are covered.
    pub untracked: Option<String>,
    pub guarded: Stamps,
    /// The top of each repository, the project's first, with the stamp of its index.
    pub repositories: Vec<(Vec<u8>, Stamp)>,
}

struct Walk<'a> {
    project: &'a Path,
    scope: &'a Scope,
    previous: &'a Snapshot,
    head: Head,
    entries: Vec<(Vec<u8>, Entry)>,
    /// The entries whose files must be read, each with the blob that Git's index has for it.
    unread: Vec<(usize, Option<Id>)>,
}

impl Snapshot {
    /// `project` has its links followed. What is copied goes into `vault`.
    pub fn take(project: &Path, scope: &Scope, previous: &Self, vault: &Vault) -> Result<Self, Error> {
        let head = Head { taken_at: now(), guarded: stamps::guarded(project, &scope.guarded), ..Head::default() };
        let mut walk = Walk { project, scope, previous, head, entries: Vec::new(), unread: Vec::new() };
        if let Err(error) = walk.root(project) {
            return Ok(Self {
                head: Head { untracked: Some(error.to_string()), ..walk.head },
                entries: Entries::new(),
            });
        }
        let others = scope.folders.iter().filter_map(|folder| folder.canonicalize().ok());
        for folder in others.filter(|folder| !folder.starts_with(project)) {
            if let Err(error) = walk.root(&folder) {
                tracing::info!(%error, "a further folder is not watched");
                walk.shut(&folder);
            }
        }
        walk.read(vault)?;
        Ok(Self { head: walk.head, entries: walk.entries.into_iter().collect() })
    }
}

impl Walk<'_> {
    fn root(&mut self, folder: &Path) -> Result<(), Error> {
        let repository = git::wait(Repository::around(folder))?;
        let seen = (bytes(repository.top()).to_vec(), repository.index_stamp);
        let listing = git::wait(repository.list(!self.previous.head.repositories.contains(&seen)))?;
        let mut above = folder.strip_prefix(repository.top()).into_iter().flat_map(Path::ancestors);
        if above.any(|name| listing.ignored.contains(bytes(name))) {
            return Err(Error::Untracked("Git ignores this folder".into()));
        }
        self.head.repositories.push(seen);
        self.entries.push((self.key(folder), Entry::new(&folder.symlink_metadata()?)));

        let mut folders = vec![folder.to_owned()];
        while let Some(inner) = folders.pop() {
            let names = inner.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let Ok(names) = names.inspect_err(|error| tracing::info!(%error, "a folder cannot be listed")) else {
                self.shut(&inner);
                continue;
            };
            let is_nested = inner != folder && names.iter().any(|name| name.file_name() == ".git");
            if is_nested && git::wait(Repository::around(&inner)).is_ok_and(|own| own.top() == inner) {
                self.root(&inner)?;
                continue;
            }
            // A file that is removed meanwhile has no metadata.
            for (path, found) in names.iter().filter_map(|name| Some((name.path(), name.metadata().ok()?))) {
                folders.extend(self.add(path, Entry::new(&found), repository.top(), &listing));
            }
        }
        Ok(())
    }

    /// Returns `path` if it is a folder to go into.
    fn add(&mut self, path: PathBuf, mut entry: Entry, top: &Path, listing: &Listing) -> Option<PathBuf> {
        let (key, name) = (self.key(&path), within(&path, top)?);
        if entry.shape == Shape::Folder && (path.ends_with(".claude/worktrees") || path.ends_with(".playwright-mcp")) {
            // Claude Code keeps other agents' checkouts here, and Playwright's MCP server its screenshots.
            return None;
        }
        let is_git = name == b".git" || name.ends_with(b"/.git");
        if self.scope.excluded.is_match(&path) {
            entry.content = Content::Closed;
        } else if listing.ignored.contains(name) {
            entry.content = Content::Ignored;
        } else if !is_git && matches!(entry.shape, Shape::File | Shape::Link) {
            let indexed = listing.index.as_ref().map(|index| index.get(name));
            match self.known(&key, &entry, indexed) {
                Some(content) => entry.content = content,
                None => self.unread.push((self.entries.len(), indexed.flatten().map(|indexed| indexed.id))),
            }
        }
        if entry.shape == Shape::Folder && (is_git || entry.content != Content::Unknown) {
            entry.shape = Shape::ShutFolder;
        }
        self.entries.push((key, entry));
        (entry.shape == Shape::Folder).then_some(path)
    }

    /// The content, if it is known without reading the file. `indexed` is missing if the index has not changed.
    fn known(&self, key: &[u8], entry: &Entry, indexed: Option<Option<&Indexed>>) -> Option<Content> {
        if let Some(indexed) = indexed.flatten().filter(|indexed| indexed.is_surely(&entry.stamp)) {
            return Some(Content::InGit(indexed.id));
        }
        let is_settled = entry.stamp.changed < self.previous.head.taken_at - TICK;
        let before = self.previous.entries.get(key).filter(|before| before.stamp == entry.stamp && is_settled)?;
        match before.content {
            Content::InGit(id) if indexed.is_some_and(|indexed| indexed.is_none_or(|now| now.id != id)) => None,
            Content::Ignored | Content::Closed => None,
            content => Some(content),
        }
    }

    fn read(&mut self, vault: &Vault) -> Result<(), Error> {
        let top_folder = |key: &[u8]| key.split(|byte| *byte == b'/').next().unwrap_or_default().to_vec();
        let mut crowds = HashMap::<_, usize>::new();
        self.unread.iter().for_each(|(at, _)| *crowds.entry(top_folder(&self.entries[*at].0)).or_default() += 1);
        self.unread.sort_by_cached_key(|(at, indexed)| {
            let (key, entry) = &self.entries[*at];
            let was_known = self.previous.entries.get(key).is_some_and(|before| before.id().is_some());
            (indexed.is_none() && !was_known, crowds[&top_folder(key)], entry.stamp.size)
        });
        let mut room = MAX_COPIED;
        for (at, indexed) in &self.unread {
            let (key, entry) = &mut self.entries[*at];
            let cost = entry.stamp.size + COST_OF_A_COPY;
            let was_known = self.previous.entries.get(key).and_then(Entry::id);
            if entry.stamp.size > MAX_FILE || (cost > room && indexed.is_none() && was_known.is_none()) {
                continue;
            }
            let Some(content) = entry.read(&self.project.join(git::path(key))) else { continue };
            let id = Id::of(&content);
            let is_still_in_git =
                self.previous.entries.get(key).is_some_and(|before| before.content == Content::InGit(id))
                    && self.previous.head.repositories == self.head.repositories;
            if *indexed == Some(id) || is_still_in_git {
                entry.content = Content::InGit(id);
            } else if vault.has(id)? {
                entry.content = Content::Known(id);
            } else if let Some(left) = room.checked_sub(cost) {
                vault.put(&content)?;
                (room, entry.content) = (left, Content::Known(id));
            }
        }
        Ok(())
    }

    /// Notes that nothing is known of what `folder` holds.
    fn shut(&mut self, folder: &Path) {
        let entry = folder.symlink_metadata().map(|found| Entry { shape: Shape::ShutFolder, ..Entry::new(&found) });
        self.entries.extend(entry.map(|entry| (self.key(folder), entry)));
    }

    fn key(&self, path: &Path) -> Vec<u8> {
        within(path, self.project).unwrap_or(bytes(path)).to_vec()
    }
}

/// As `strip_prefix`, which is too slow for every file of a large project.
fn within<'a>(path: &'a Path, folder: &Path) -> Option<&'a [u8]> {
    let folder = bytes(folder);
    match bytes(path).strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}

/// Each path of either side, in order, with its entry on each.
pub(crate) fn side_by_side<'a>(
    old: &'a Entries,
    new: &'a Entries,
) -> impl Iterator<Item = (&'a [u8], Option<&'a Entry>, Option<&'a Entry>)> {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    std::iter::from_fn(move || {
        let key: &[u8] = old.peek().into_iter().chain(new.peek()).map(|(key, _)| *key).min()?;
        let sides = [&mut old, &mut new].map(|side| side.next_if(|(next, _)| *next == key).map(|(_, entry)| entry));
        Some((key, sides[0], sides[1]))
    })
}
