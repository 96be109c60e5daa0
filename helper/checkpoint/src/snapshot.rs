//! A snapshot: every path of the chat's folders with its stamp, and the step from one snapshot to the next.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use globset::GlobSet;
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, SECOND, Shape, Stamp};
use crate::git;
use crate::repository::{bytes, within};
use crate::stamps::Stamps;

/// A file that an action has written can be dated this much before the snapshot that came first.
const CLOCK_LAG: i64 = SECOND / 50;

/// A path from the project, which is itself the empty path. A further folder has absolute paths.
pub(crate) type Key = Vec<u8>;
pub(crate) type Entries = BTreeMap<Key, Entry>;

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub head: Head,
    pub entries: Entries,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// In Unix nanoseconds.
    pub taken_at: i64,
    /// Why only the guarded paths are covered. The entries are then those of the snapshot before.
    pub untracked: Option<String>,
    pub guarded: Stamps,
    /// The top of each repository, with the stamp of its index.
    pub repositories: Vec<(Vec<u8>, Stamp)>,
    /// The folders beside the project.
    pub further: Vec<Key>,
    /// The folders that are too large to watch, or cannot be read.
    pub unwatched: Vec<Key>,
}

/// One path that differs from the snapshot before.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub key: Key,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// The date of its last change, or that of the folder that held it.
    pub changed: i64,
    /// It seems to have been moved here from an unwatched place, so there may be no other copy.
    pub is_stray: bool,
    /// It changed at a moment when the stand-in's commands were seen to write nothing.
    pub is_unexplained: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    /// When the snapshot before was taken. Nothing if there was none, or it is lost.
    pub since: Option<i64>,
    pub head: Head,
    /// The further folders that only one of the two snapshots covers.
    pub unseen: Vec<Key>,
    pub differences: Vec<Difference>,
}

impl Snapshot {
    /// Whether it has anything inside the folder `key`.
    pub(crate) fn reaches_into(&self, key: &[u8]) -> bool {
        let inside = [key, b"/"].concat();
        self.entries.range(inside.clone()..).next().is_some_and(|(next, _)| next.starts_with(&inside))
    }

    pub(crate) fn apply(&mut self, step: Step) {
        self.head = step.head;
        for Difference { key, new, .. } in step.differences {
            match new {
                Some(entry) => self.entries.insert(key, entry),
                None => self.entries.remove(&key),
            };
        }
    }
}

impl Step {
    pub(crate) fn first(head: Head) -> Self {
        Self { since: None, head, unseen: Vec::new(), differences: Vec::new() }
    }

    /// `birth` says when a file was made, where that can still be found out.
    pub(crate) fn between(old: &Snapshot, new: &Snapshot, birth: impl Fn(&[u8]) -> Option<i64>) -> Self {
        let date = |key: &[u8]| {
            let nearest = git::path(key).ancestors().find_map(|place| new.entries.get(bytes(place)));
            nearest.map_or(new.head.taken_at, |entry| entry.stamp.changed)
        };
        let mut differences = Vec::new();
        for (key, old, new) in side_by_side(&old.entries, &new.entries).filter(|(_, old, new)| old != new) {
            differences.push(Difference {
                key: key.to_vec(),
                old: old.copied(),
                new: new.copied(),
                changed: date(key),
                is_stray: false,
                is_unexplained: false,
            });
        }
        mark_strays(&mut differences, old, birth);
        let folders = old.head.further.iter().chain(&new.head.further);
        let unseen = folders.filter(|folder| old.head.further.contains(folder) != new.head.further.contains(folder));
        Self { since: Some(old.head.taken_at), head: new.head.clone(), unseen: unseen.cloned().collect(), differences }
    }

    /// The differences that are changes of files, and not of what is watched.
    pub(crate) fn seen(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|it| self.unseen.iter().all(|folder| within(&it.key, folder).is_none()))
    }
}

/// Finds the files that were moved here from an unwatched place: they are older than the step, and were nowhere before.
fn mark_strays(differences: &mut [Difference], before: &Snapshot, birth: impl Fn(&[u8]) -> Option<i64>) {
    let began = before.head.taken_at - CLOCK_LAG;
    let mut known = None;
    for difference in differences {
        let Some(new) = difference.new.filter(|new| new.shape == Shape::File && new.stamp.modified < began) else {
            continue;
        };
        // An archive's files have old dates too, but were made just now.
        let was_there = difference.old.is_some_and(|old| old.has_content_of(&new));
        if was_there || birth(&difference.key).is_some_and(|born| born >= began) {
            continue;
        }
        let (contents, inodes) = known.get_or_insert_with(|| {
            let contents: HashSet<_> = before.entries.values().filter_map(Entry::id).collect();
            let inodes: HashSet<_> = before.entries.values().map(|it| (it.stamp.inode, it.stamp.modified)).collect();
            (contents, inodes)
        });
        let was_elsewhere = inodes.contains(&(new.stamp.inode, new.stamp.modified));
        difference.is_stray = !was_elsewhere && new.id().is_none_or(|id| !contents.contains(&id));
    }
}

/// Each path of either side, in order, with its entry on each.
fn side_by_side<'a>(
    old: &'a Entries,
    new: &'a Entries,
) -> impl Iterator<Item = (&'a [u8], Option<&'a Entry>, Option<&'a Entry>)> {
    let mut old = old.iter().peekable();
    let mut new = new.iter().peekable();
    std::iter::from_fn(move || {
        let key: &[u8] = old.peek().into_iter().chain(new.peek()).map(|(key, _)| *key).min()?;
        let sides = [&mut old, &mut new].map(|side| side.next_if(|(next, _)| *next == key).map(|(_, entry)| entry));
        Some((key, sides[0], sides[1]))
    })
}

pub(crate) fn key_of(path: &Path, project: &Path) -> Key {
    within(bytes(path), bytes(project)).unwrap_or(bytes(path)).to_vec()
}

pub(crate) fn path_of(key: &[u8], project: &Path) -> PathBuf {
    if key.is_empty() { project.to_owned() } else { project.join(git::path(key)) }
}

/// What a snapshot covers, beyond the project's folder. All paths are absolute, with their links followed.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Watched for changes even where they lead out of the project.
    pub guarded: Vec<PathBuf>,
    /// Matches the paths whose content is never shown or handed on.
    pub closed: GlobSet,
    /// The other folders in which the stand-in may write.
    pub folders: Vec<PathBuf>,
    /// It is too wide to keep, and so is any folder around it.
    pub home: Option<PathBuf>,
    /// The machine's caches and temporary folders, and Nightshift's own. They count as rebuildable.
    pub caches: Vec<PathBuf>,
}
