//! Taking a snapshot: a walk through the project, which copies what could not be had again later.

use crate::entry::{Content, Entry, Id, MAX_FILE, SECOND, Shape, Stamp, now};
use crate::repository::{Ignored, Index, Indexed, Repository, bytes};
use crate::snapshot::{Entries, Head, Snapshot};
use crate::stamps::{self};
use crate::vault::Vault;
use crate::{Error, Scope, git};
use rayon::prelude::*;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use tokio::runtime::Handle;

/// How much one snapshot copies, in bytes. Files past this are only stamped, so that a stray `node_modules` does not
/// fill the disk. Tracked files come first, then the smallest folders.
const MAX_COPIED: u64 = 256 << 20;

/// What a copy costs beyond its bytes.
const COST_OF_A_COPY: u64 = 100;

/// The coarsest clock that a file system has. A file that changed this shortly before a snapshot is read again.
const TICK: i64 = 2 * SECOND;

/// Claude Code keeps other agents' checkouts in the first of these, and Playwright's MCP server its screenshots in the other.
const NOT_THE_PROJECTS: [&str; 2] = [".claude/worktrees", ".playwright-mcp"];

struct Walk<'a> {
    project: &'a Path,
    scope: &'a Scope,
    previous: &'a Snapshot,
    head: Head,
    entries: Vec<(Vec<u8>, Entry)>,
    /// The entries whose files must be read, each with the blob that Git's index has for it.
    unread: Vec<(usize, Option<Id>)>,
}

/// What a folder holds.
#[derive(Default)]
struct Contents {
    /// The files and links whose content matters.
    files: Vec<(PathBuf, Entry)>,
    others: Vec<(PathBuf, Entry)>,
    has_git: bool,
}

impl Snapshot {
    /// `project` has its links followed. What is copied goes into `vault`.
    pub fn take(project: &Path, scope: &Scope, previous: &Self, vault: &Vault) -> Result<Self, Error> {
        let head = Head { taken_at: now(), guarded: stamps::guarded(project, &scope.guarded), ..Head::default() };
        let mut walk = Walk { project, scope, previous, head, entries: Vec::new(), unread: Vec::new() };
        if let Err(error) = walk.root(project) {
            return Ok(Self {
                head: Head { untracked: Some(error.to_string()), repositories: Vec::new(), ..walk.head },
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
        let (needs_index, runtime) = (!self.previous.head.repositories.contains(&seen), Handle::current());
        // Git takes as long to list its index as we take to walk.
        let (files, index) = std::thread::scope(|threads| {
            let index = needs_index.then(|| threads.spawn(|| runtime.block_on(repository.index())));
            let files = self.descend(folder, &repository, seen);
            (files, index.map(|index| index.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        });
        self.add_files(files?, repository.top(), index.transpose()?.as_ref());
        Ok(())
    }

    /// Adds all that is under `root`, apart from the files whose content matters. It returns those, by folder.
    fn descend(
        &mut self,
        root: &Path,
        repository: &Repository,
        seen: (Vec<u8>, Stamp),
    ) -> Result<Vec<Vec<(PathBuf, Entry)>>, Error> {
        let (top, ignored) = (repository.top(), git::wait(repository.ignored())?);
        if root.strip_prefix(top).into_iter().flat_map(Path::ancestors).any(|name| ignored.contains(bytes(name))) {
            return Err(Error::Untracked("Git ignores this folder".into()));
        }
        self.head.repositories.push(seen);
        self.entries.push((self.key(root), Entry::new(&root.symlink_metadata()?)));

        let (mut level, mut files) = (vec![root.to_owned()], Vec::new());
        while !level.is_empty() {
            let found: Vec<_> = level.par_iter().map(|folder| self.list(folder, top, &ignored)).collect();
            for (folder, contents) in std::mem::take(&mut level).into_iter().zip(found) {
                let Ok(contents) = contents.inspect_err(|error| tracing::info!(%error, "a folder cannot be listed"))
                else {
                    self.shut(&folder);
                    continue;
                };
                let is_nested = folder != root && contents.has_git;
                if is_nested && git::wait(Repository::around(&folder)).is_ok_and(|own| own.top() == folder) {
                    self.root(&folder)?;
                    continue;
                }
                files.push(contents.files);
                for (path, entry) in contents.others {
                    self.entries.push((self.key(&path), entry));
                    level.extend((entry.shape == Shape::Folder).then_some(path));
                }
            }
        }
        Ok(files)
    }

    fn list(&self, folder: &Path, top: &Path, ignored: &Ignored) -> std::io::Result<Contents> {
        let mut contents = Contents::default();
        for name in folder.read_dir()? {
            let name = name?;
            let path = name.path();
            let is_git = bytes(&path).ends_with(b"/.git");
            contents.has_git |= is_git;
            // A file that is removed meanwhile has no metadata.
            let Ok(mut entry) = name.metadata().map(|found| Entry::new(&found)) else { continue };
            if entry.shape == Shape::Folder && NOT_THE_PROJECTS.iter().any(|ending| path.ends_with(ending)) {
                continue;
            }
            if self.scope.excluded.is_match(&path) {
                entry.content = Content::Closed;
            } else if within(&path, top).is_some_and(|name| ignored.contains(name)) {
                entry.content = Content::Ignored;
            } else if !is_git && matches!(entry.shape, Shape::File | Shape::Link) {
                contents.files.push((path, entry));
                continue;
            }
            if entry.shape == Shape::Folder && (is_git || entry.content != Content::Unknown) {
                entry.shape = Shape::ShutFolder;
            }
            contents.others.push((path, entry));
        }
        // Entries that are nearly in order are much quicker to look up, and to put into a map.
        for entries in [&mut contents.files, &mut contents.others] {
            entries.sort_unstable_by(|(a, _), (b, _)| bytes(a).cmp(bytes(b)));
        }
        Ok(contents)
    }

    /// `index` is left out where the last snapshot has seen the same.
    fn add_files(&mut self, folders: Vec<Vec<(PathBuf, Entry)>>, top: &Path, index: Option<&Index>) {
        let look_up = |(path, entry): (PathBuf, Entry)| {
            let (key, indexed) = (self.key(&path), index.map(|index| index.get(within(&path, top)?)));
            (self.known(&key, &entry, indexed), key, entry, indexed.flatten().map(|indexed| indexed.id))
        };
        let folders: Vec<Vec<_>> =
            folders.into_par_iter().map(|files| files.into_iter().map(look_up).collect()).collect();
        self.entries.reserve(folders.iter().map(Vec::len).sum());
        for (content, key, entry, indexed) in folders.into_iter().flatten() {
            self.unread.extend(content.is_none().then_some((self.entries.len(), indexed)));
            self.entries.push((key, Entry { content: content.unwrap_or(Content::Unknown), ..entry }));
        }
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
