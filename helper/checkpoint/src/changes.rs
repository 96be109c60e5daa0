//! What changed between two snapshots, whose change it is, and whether it can be taken back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::entry::{Content, Entry, Id, Shape, are_equal};
use crate::snapshot::{Snapshot, side_by_side};
use crate::stamps::Stamps;
use crate::vault::Vault;
use crate::{Error, git, repository};

/// How many bytes of blobs Git is asked for at once.
const BATCH: u64 = 32 << 20;
/// The most that one comparison copies from Git. Past this, a change is named but cannot be taken back.
const MAX_FROM_GIT: u64 = 512 << 20;

/// How long one comparison may spend on counting lines.
const COUNTING_TIME: Duration = Duration::from_secs(1);

/// The time between two snapshots, in which Codex worked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Span {
    pub before: String,
    pub after: String,
    /// When Codex cannot have been the one to change a file, in Unix nanoseconds.
    pub absences: Vec<Range<i64>>,
}

impl Span {
    pub fn new(before: &str, after: &str) -> Self {
        Self { before: before.to_owned(), after: after.to_owned(), absences: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Added,
    Modified,
    Deleted,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }

    fn of(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Added,
            (true, true) => Self::Modified,
            (true, false) => Self::Deleted,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Codex,
    /// It last changed while Codex was absent. Codex may have changed it before that.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Absolute.
    pub path: PathBuf,
    pub kind: Kind,
    /// Whether the content was kept, so that the change can be shown and undone.
    pub kept: bool,
    pub author: Author,
    /// How many lines were added and removed, where that was counted.
    pub lines: Option<(usize, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    pub changes: Vec<Change>,
    /// Why only the guarded paths were compared.
    pub untracked: Option<String>,
    /// The folders whose inside was not watched.
    pub unwatched: Vec<PathBuf>,
}

/// One path that differs. Folders are among them.
#[derive(Clone, Debug)]
pub(crate) struct Delta {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    pub author: Author,
}

impl Delta {
    pub fn sides(&self) -> impl Iterator<Item = &Entry> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the vault has all that is needed to show it, and to go either way.
    pub fn is_kept(&self) -> bool {
        self.sides().all(|side| side.shape == Shape::Folder || side.id().is_some())
    }

    /// Nothing unless both sides are text.
    fn lines(&self, vault: &Vault, deadline: Instant) -> Option<(usize, usize)> {
        let text = |side: Option<Entry>| match side.filter(|side| side.shape != Shape::Folder) {
            Some(side) => String::from_utf8(vault.get(side.id()?).ok()??).ok().filter(|text| !text.contains('\0')),
            None => Some(String::new()),
        };
        let (old, new) = (text(self.old)?, text(self.new)?);
        let diff = similar::TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
        let changed = diff.ops().iter().filter(|op| op.tag() != similar::DiffTag::Equal);
        Some(
            changed.fold((0, 0), |(added, removed), op| (added + op.new_range().len(), removed + op.old_range().len())),
        )
    }

    pub fn is_of_a_folder(&self) -> bool {
        self.sides().all(|side| side.shape == Shape::Folder)
    }
}

pub(crate) struct Deltas {
    pub deltas: Vec<Delta>,
    pub untracked: Option<String>,
    pub unwatched: Vec<PathBuf>,
    /// Changes to guarded paths, which are known only by their stamps.
    pub guarded: Vec<Change>,
    /// The top of the project's repository.
    pub top: PathBuf,
}

impl Deltas {
    /// Also copies from Git what these changes need, so that no later `git gc` can take it away.
    pub fn between(project: &Path, span: &Span, vault: &Vault) -> Result<Self, Error> {
        let (before, after) = (vault.load(&span.before)?, vault.load(&span.after)?);
        let untracked = before.head.untracked.clone().or(after.head.untracked.clone());
        let absolute = |key: &[u8]| project.join(git::path(key)).components().collect::<PathBuf>();
        let (mut deltas, mut shut) = (Vec::new(), BTreeSet::new());
        for (key, old, new) in side_by_side(&before.entries, &after.entries).filter(|_| untracked.is_none()) {
            let is_shut = |side: Option<&Entry>| side.is_some_and(|side| side.shape == Shape::ShutFolder);
            // A folder that one side could not see into says nothing of its files, unless it is gone on the other.
            let is_unseen =
                (is_shut(old) || is_shut(new)) && old.zip(new).is_some_and(|(a, b)| a.is_folder() && b.is_folder());
            if is_unseen || is_shut(new) {
                shut.insert(absolute(key));
            }
            let is_stirred = old.zip(new).is_some_and(|(old, new)| {
                old.id().is_none() && new.id().is_none() && !old.is_folder() && old.stamp != new.stamp
            });
            let is_replaced =
                is_shut(old) && is_shut(new) && old.map(|old| old.stamp.inode) != new.map(|new| new.stamp.inode);
            if (is_unseen && !is_replaced) || (are_equal(old, new) && !is_stirred && !is_replaced) {
                continue;
            }
            let path = absolute(key);
            if !path.ancestors().skip(1).any(|folder| shut.contains(folder)) {
                let author = author(key, new, &after, &span.absences);
                deltas.push(Delta { path, old: old.copied(), new: new.copied(), author });
            }
        }
        borrow_from_git(&mut deltas, &before, &after, vault)?;
        let top = before.head.repositories.first().map_or(project, |(top, _)| git::path(top)).to_owned();
        let unwatched = shut.into_iter().filter(|folder| !folder.ends_with(".git")).collect();
        Ok(Self {
            deltas,
            untracked,
            unwatched,
            guarded: guarded(project, &before.head.guarded, &after.head.guarded),
            top,
        })
    }

    pub fn comparison(self, vault: &Vault) -> Comparison {
        let count_by = Instant::now() + COUNTING_TIME;
        let of_files = self.deltas.into_iter().filter(|delta| !delta.is_of_a_folder());
        let is_file = |side: &Option<Entry>| side.is_some_and(|side| side.shape != Shape::Folder);
        let mut changes: Vec<_> = of_files
            .map(|delta| Change {
                kind: Kind::of(is_file(&delta.old), is_file(&delta.new)),
                kept: delta.is_kept(),
                author: delta.author,
                lines: (Instant::now() < count_by).then(|| delta.lines(vault, count_by)).flatten(),
                path: delta.path,
            })
            .collect();
        // A guarded file says more than the ignored folder around it.
        changes.retain(|change| {
            change.kept
                || !self.guarded.iter().any(|file| file.path != change.path && file.path.starts_with(&change.path))
        });
        changes.extend(self.guarded);
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|a, b| a.path == b.path);
        Comparison { changes, untracked: self.untracked, unwatched: self.unwatched }
    }
}

/// A deleted file has no date left, but the folder that held it has.
fn author(key: &[u8], new: Option<&Entry>, after: &Snapshot, absences: &[Range<i64>]) -> Author {
    let around = || git::path(key).ancestors().find_map(|folder| after.entries.get(repository::bytes(folder)));
    let changed = new.or_else(around).map_or(after.head.taken_at, |entry| entry.stamp.changed);
    if absences.iter().any(|absence| absence.contains(&changed)) { Author::Unknown } else { Author::Codex }
}

/// Copies the sides that only Git has. One that it has lost, or holds at another size, becomes unknown.
fn borrow_from_git(deltas: &mut [Delta], before: &Snapshot, after: &Snapshot, vault: &Vault) -> Result<(), Error> {
    let (mut batches, mut total): (Vec<Vec<Id>>, u64) = (Vec::new(), 0);
    for side in deltas.iter().flat_map(Delta::sides) {
        if let Content::InGit(id) = side.content
            && total + side.stamp.size <= MAX_FROM_GIT
            && !vault.has(id)?
        {
            total += side.stamp.size;
            batches.resize((total / BATCH) as usize + 1, Vec::new());
            batches.last_mut().into_iter().for_each(|batch| batch.push(id));
        }
    }
    let tops: BTreeSet<_> =
        before.head.repositories.iter().chain(&after.head.repositories).map(|(top, _)| top).collect();
    for (top, batch) in tops.iter().flat_map(|top| batches.iter().map(move |batch| (top, batch))) {
        match git::wait(repository::blobs(top, batch)) {
            Ok(blobs) => blobs.iter().try_for_each(|blob| vault.put(blob).map(drop))?,
            Err(error) => tracing::warn!(%error, "a repository gave none of its blobs"),
        }
    }
    for side in deltas.iter_mut().flat_map(|delta| delta.old.iter_mut().chain(&mut delta.new)) {
        let is_whole = match side.content {
            Content::InGit(id) => vault.get(id)?.is_some_and(|content| content.len() as u64 == side.stamp.size),
            Content::Known(id) => vault.has(id)?,
            _ => true,
        };
        side.content = if is_whole { side.content } else { Content::Unknown };
    }
    Ok(())
}

pub(crate) fn guarded(project: &Path, old: &Stamps, new: &Stamps) -> Vec<Change> {
    let changed = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
    let change = |path: &String| Change {
        path: project.join(path),
        kind: Kind::of(old.contains_key(path), new.contains_key(path)),
        kept: false,
        author: Author::Codex,
        lines: None,
    };
    changed.map(change).collect()
}
