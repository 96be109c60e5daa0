//! What changed between two snapshots, whose change it is, and whether it can be taken back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use handoff::claims::Claim;

use crate::entry::{Content, Entry, MAX_IN_MEMORY, Shape, Standing};
use crate::stamps::Stamps;
use crate::vault::Vault;

/// How long one comparison may spend on counting lines.
const COUNTING_TIME: Duration = Duration::from_secs(1);
/// In bytes. A larger file is not read as text.
const MAX_TEXT: u64 = 4 << 20;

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
    /// Whether both sides are kept, and small enough for a diff or a patch.
    pub can_be_shown: bool,
    pub standing: Standing,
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
            self.can_be_shown &= later.can_be_shown;
            self.standing = self.standing.max(later.standing);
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
    /// Some of the snapshots or copies were damaged, so not all of it can be undone.
    pub is_incomplete: bool,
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
    /// When its new side was found.
    pub seen_at: i64,
    /// The `.git` or `.jj` that it is in.
    pub history: Option<PathBuf>,
}

impl Delta {
    pub(crate) fn new(path: PathBuf, old: Option<Entry>, new: Option<Entry>) -> Self {
        Self { path, old, new, author: Author::Codex, is_stray: false, seen_at: i64::MAX, history: None }
    }

    pub(crate) fn sides(&self) -> impl Iterator<Item = &Entry> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the vault has all that is needed to go either way.
    pub(crate) fn is_kept(&self) -> bool {
        self.sides().all(|side| side.shape == Shape::Folder || side.id().is_some())
    }

    pub(crate) fn can_be_shown(&self) -> bool {
        self.is_kept() && self.history.is_none() && self.sides().all(|side| side.stamp.size <= MAX_IN_MEMORY)
    }

    /// That of its more private side.
    pub(crate) fn standing(&self) -> Standing {
        if self.history.is_some() {
            return Standing::History;
        }
        self.sides().map(|side| side.content.standing()).max().unwrap_or(Standing::Ordinary)
    }

    /// Nothing unless both sides are text. A side that is missing is empty.
    pub(crate) fn texts(&self, vault: &Vault) -> Option<(String, String)> {
        let text = |side: Option<Entry>| match side.filter(|side| side.shape != Shape::Folder) {
            Some(side) if side.stamp.size > MAX_TEXT => None,
            Some(side) => String::from_utf8(vault.get(side.id()?).ok()??).ok().filter(|text| !text.contains('\0')),
            None => Some(String::new()),
        };
        Some((text(self.old)?, text(self.new)?))
    }

    fn lines(&self, vault: &Vault, deadline: Instant) -> Option<(usize, usize)> {
        if Instant::now() >= deadline || self.standing() > Standing::Ignored {
            return None;
        }
        let (old, new) = self.texts(vault)?;
        let diff = similar::TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
        let changed = diff.ops().iter().filter(|op| op.tag() != similar::DiffTag::Equal);
        Some(
            changed.fold((0, 0), |(added, removed), op| (added + op.new_range().len(), removed + op.old_range().len())),
        )
    }

    pub(crate) fn is_of_a_folder(&self) -> bool {
        self.sides().all(|side| side.shape == Shape::Folder)
    }

    pub(crate) fn is_rebuildable(&self) -> bool {
        self.sides().any(|side| side.content == Content::Rebuildable)
    }
}

#[derive(Default)]
pub(crate) struct Deltas {
    pub deltas: Vec<Delta>,
    /// Those of the paths that are not meant.
    pub others: Vec<Delta>,
    /// The rebuildable folders that were removed.
    pub cleared: Vec<PathBuf>,
    pub untracked: Option<String>,
    pub unwatched: Vec<PathBuf>,
    pub is_incomplete: bool,
    /// Changes to guarded paths, which are known only by their stamps.
    pub guarded: Vec<Change>,
    /// The top of each repository.
    pub repositories: Vec<PathBuf>,
    /// The top of the project's repository, or else the project.
    pub top: PathBuf,
}

impl Deltas {
    pub(crate) fn comparison(self, vault: &Vault) -> Comparison {
        let count_by = Instant::now() + COUNTING_TIME;
        let is_file = |side: &Option<Entry>| side.is_some_and(|side| side.shape != Shape::Folder);
        let mut changes = Vec::new();
        let mut histories = BTreeSet::new();
        for delta in &self.deltas {
            let mut change = Change {
                path: delta.path.clone(),
                kind: Kind::of(is_file(&delta.old), is_file(&delta.new)),
                can_be_shown: delta.can_be_shown(),
                standing: delta.standing(),
                author: delta.author,
                lines: None,
            };
            match &delta.history {
                // A repository's folder counts once. Its own delta, if it has one, comes first.
                Some(folder) if histories.insert(folder) => {
                    let is_whole = *folder == delta.path;
                    change.kind =
                        if is_whole { Kind::of(delta.old.is_some(), delta.new.is_some()) } else { Kind::Modified };
                    change.path.clone_from(folder);
                }
                Some(_) => continue,
                None if delta.is_of_a_folder() => continue,
                None => change.lines = delta.lines(vault, count_by),
            }
            changes.push(change);
        }
        let known: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
        changes.extend(self.guarded.into_iter().filter(|file| !known.contains(&file.path)));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|later, earlier| later.path == earlier.path && earlier.absorb(later));
        Comparison { changes, untracked: self.untracked, unwatched: self.unwatched, is_incomplete: self.is_incomplete }
    }
}

pub(crate) fn guarded(project: &Path, old: &Stamps, new: &Stamps) -> Vec<Change> {
    let changed = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
    let change = |path: &String| Change {
        path: project.join(path),
        kind: Kind::of(old.contains_key(path), new.contains_key(path)),
        can_be_shown: false,
        standing: Standing::Ordinary,
        author: Author::Codex,
        lines: None,
    };
    changed.map(change).collect()
}
