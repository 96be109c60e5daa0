//! What changed between two snapshots, whose change it is, and whether it can be taken back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use handoff::claims::Claim;

use crate::entry::{Entry, Shape, are_equal};
use crate::git;
use crate::stamps::Stamps;
use crate::vault::Vault;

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

/// Some of the changes in a span.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extent {
    pub span: Span,
    /// The actions that could have changed a file. Without them, all that has changed outside the absences is Codex's.
    pub claims: Option<Vec<Claim>>,
    /// If there are any, only these files and folders are meant. A relative path starts at the project.
    pub only: Vec<PathBuf>,
    pub except: Vec<PathBuf>,
}

impl From<Span> for Extent {
    fn from(span: Span) -> Self {
        Self { span, ..Self::default() }
    }
}

impl Extent {
    /// A folder that was made or removed goes with any path in it.
    pub(crate) fn covers(&self, project: &Path, path: &Path, is_folder: bool) -> bool {
        let is_around = |place: &PathBuf| path.starts_with(project.join(place));
        let is_chosen = |place: &PathBuf| is_around(place) || (is_folder && project.join(place).starts_with(path));
        (self.only.is_empty() || self.only.iter().any(is_chosen)) && !self.except.iter().any(is_around)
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
    /// Codex may have made it, or someone else.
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

impl Change {
    /// Adds a `later` change of the same file. False if that has another author.
    fn absorb(&mut self, later: &Self) -> bool {
        if self.author == later.author {
            self.kind = Kind::of(self.kind != Kind::Added, later.kind != Kind::Deleted);
            self.lines = self.lines.zip(later.lines).map(|(a, b)| (a.0 + b.0, a.1 + b.1));
            self.kept &= later.kept;
        }
        self.author == later.author
    }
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
    /// It seems to have been moved here from an unwatched place, so there may be no other copy.
    pub is_stray: bool,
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
    /// Those of the paths that are not meant.
    pub others: Vec<Delta>,
    pub untracked: Option<String>,
    pub unwatched: Vec<PathBuf>,
    /// Changes to guarded paths, which are known only by their stamps.
    pub guarded: Vec<Change>,
    /// The top of the project's repository.
    pub top: PathBuf,
}

impl Deltas {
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
        let known: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
        changes.extend(self.guarded.into_iter().filter(|file| !known.contains(&file.path)));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|later, earlier| later.path == earlier.path && earlier.absorb(later));
        Comparison { changes, untracked: self.untracked, unwatched: self.unwatched }
    }
}

/// The paths among `sides` that differ, each with its key, and the folders whose inside is not watched.
pub(crate) fn differing<'a>(
    project: &Path,
    sides: impl Iterator<Item = (&'a [u8], Option<&'a Entry>, Option<&'a Entry>)>,
) -> (Vec<(&'a [u8], Delta)>, BTreeSet<PathBuf>) {
    let absolute = |key: &[u8]| project.join(git::path(key)).components().collect::<PathBuf>();
    let (mut deltas, mut shut) = (Vec::new(), BTreeSet::new());
    for (key, old, new) in sides {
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
            let (old, new) = (old.copied(), new.copied());
            deltas.push((key, Delta { path, old, new, author: Author::Codex, is_stray: false }));
        }
    }
    (deltas, shut)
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
