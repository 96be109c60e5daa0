//! Works out what an undo, a redo or an apply would make of each path, without touching any.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::access::Unlocked;
use crate::changes::Kind;
use crate::diff::{self, Merged};
use crate::entry::{Content, Entry, MAX_IN_MEMORY, Shape, are_equal};
use crate::vault::Vault;

/// Why the user must confirm before an undo is carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// No copy of `path` was kept. Any of `survivors`, which the undo would remove, may be all that is left of it.
    Lost { path: PathBuf, survivors: Vec<PathBuf> },
    /// Someone else may have made a change of `path`. The undo leaves that change.
    Author { path: PathBuf },
    /// The same, but the user has named `path`, so the undo takes that change back.
    Named { path: PathBuf },
    /// `path` seems to have been moved from an unwatched place. The undo would remove what may be its only copy.
    Stray { path: PathBuf },
    /// `path` has been written since in a way that cannot be merged. The user has named it, so that is overwritten.
    Overwrites { path: PathBuf },
    /// Some checkpoints of the project at `path` were damaged.
    Incomplete { path: PathBuf },
}

impl Doubt {
    pub fn path(&self) -> &Path {
        match self {
            Self::Lost { path, .. }
            | Self::Author { path }
            | Self::Named { path }
            | Self::Stray { path }
            | Self::Overwrites { path }
            | Self::Incomplete { path } => path,
        }
    }
}

/// Why an undo leaves a path as it is, with no question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Left {
    /// Git ignores it, and something else writes it too, as a server does its log.
    Shared,
    /// A repository that has been used since. Only what was removed from it comes back.
    UsedHistory,
    /// The project's own repository, which was not there before.
    NewRepository,
    /// A rebuildable folder that was removed.
    Cleared,
    /// There is no copy to go back to.
    Uncopied,
}

/// What has become of one change that was added to a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fit {
    Planned,
    /// The path is so already.
    Needless,
    /// A later change is in the way.
    Overlap,
}

/// What one path is, and is to become.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub found: Option<Entry>,
    pub wanted: Option<Entry>,
    /// The file that has the wanted bytes, where the vault does not.
    pub source: Option<PathBuf>,
}

impl Slot {
    pub(crate) fn changes(&self) -> bool {
        !are_equal(self.found.as_ref(), self.wanted.as_ref())
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub(crate) slots: BTreeMap<PathBuf, Slot>,
    pub(crate) store: PathBuf,
    pub doubts: Vec<Doubt>,
    pub left: BTreeMap<PathBuf, Left>,
    /// The files that do not have the change that was to be taken back, as after a stash.
    pub absent: BTreeSet<PathBuf>,
    /// Where a later change is in the way. A plan with any cannot be carried out.
    pub overlaps: Vec<PathBuf>,
    /// Where one is in the way too, and the plan leaves a conflict for someone to resolve.
    pub conflicts: Vec<PathBuf>,
    /// The names in each folder that has been looked at.
    listings: HashMap<PathBuf, HashSet<OsString>>,
}

impl Plan {
    pub(crate) fn new(store: &Path) -> Self {
        Self { store: store.to_owned(), ..Self::default() }
    }

    /// The files and links that would be written or removed, by absolute path.
    pub fn files(&self) -> impl Iterator<Item = (&Path, Kind)> {
        let is_file = |side: Option<Entry>| side.is_some_and(|side| !side.is_folder());
        self.slots.iter().filter(|(_, slot)| slot.changes()).filter_map(move |(path, slot)| {
            match (is_file(slot.found), is_file(slot.wanted)) {
                (false, false) => None,
                (false, true) => Some((&**path, Kind::Added)),
                (true, true) => Some((&**path, Kind::Modified)),
                (true, false) => Some((&**path, Kind::Deleted)),
            }
        })
    }

    /// As [`Self::merge`], and notes an overlap.
    pub(crate) fn change(
        &mut self,
        path: &Path,
        from: Option<Entry>,
        to: Option<Entry>,
        source: Option<PathBuf>,
        vault: &Vault,
    ) -> Result<(), Error> {
        if self.merge(path, from, to, source, vault)? == Fit::Overlap {
            self.overlaps.push(path.to_owned());
        }
        Ok(())
    }

    /// Has `path` become `to`, whatever it is now.
    pub(crate) fn set(&mut self, path: &Path, to: Option<Entry>, source: Option<PathBuf>) -> Result<(), Error> {
        let slot = self.slot(path)?;
        slot.wanted = to;
        slot.source = source;
        Ok(())
    }

    /// Drops what has been planned for `path`.
    pub(crate) fn leave(&mut self, path: &Path, why: Left) {
        self.slots.remove(path);
        self.left.insert(path.to_owned(), why);
    }

    /// Adds the change of `path` from `from` to `to`, merged with whatever else has happened to it.
    pub(crate) fn merge(
        &mut self,
        path: &Path,
        from: Option<Entry>,
        to: Option<Entry>,
        source: Option<PathBuf>,
        vault: &Vault,
    ) -> Result<Fit, Error> {
        let slot = self.slot(path)?.clone();
        let has_content = |side: Option<Entry>| match (slot.wanted, side) {
            (Some(current), Some(side)) => current.has_content_of(&side),
            (current, side) => current.is_none() && side.is_none(),
        };
        let are_files = [slot.wanted, from, to].iter().all(|side| side.is_some_and(|side| side.shape == Shape::File));
        let (mut wanted, source) = match (slot.wanted, from, to) {
            _ if has_content(to) => (slot.wanted, slot.source.clone()),
            _ if has_content(from) => (to, source),
            // A folder that is to go has been replaced, or one whose mode is to change is gone.
            (_, Some(from), to) if from.is_folder() && to.is_none_or(|to| to.is_folder()) => return Ok(Fit::Needless),
            (Some(_), Some(from), Some(to)) if are_files && from.has_content_of(&to) => {
                (slot.wanted, slot.source.clone())
            }
            (Some(current), Some(from), Some(to))
                if are_files && [current, from, to].iter().all(|it| it.stamp.size <= MAX_IN_MEMORY) =>
            {
                let theirs = content(&to, source.as_deref(), vault)?;
                let ours = content(&current, slot.source.as_deref().or(Some(path)), vault)?;
                let base = content(&from, None, vault)?;
                let (Some(ours), Some(base), Some(theirs)) = (ours, base, theirs) else { return Ok(Fit::Overlap) };
                let Merged::Clean(merged) = diff::merge(&ours, &base, &theirs, &self.store)? else {
                    return Ok(Fit::Overlap);
                };
                (Some(Entry { content: Content::Kept(vault.put(&merged)?), ..current }), None)
            }
            _ => return Ok(Fit::Overlap),
        };
        if let (Some(wanted), Some(current), Some(from), Some(to)) = (&mut wanted, slot.wanted, from, to) {
            let is_users_mode = current.shape == from.shape && current.shape == to.shape && current.mode != from.mode;
            wanted.mode = if is_users_mode { current.mode } else { to.mode };
        }
        self.slots.insert(path.to_owned(), Slot { found: slot.found, wanted, source });
        Ok(if are_equal(wanted.as_ref(), slot.wanted.as_ref()) { Fit::Needless } else { Fit::Planned })
    }

    /// Fits the changes to the folders around them. No folder goes that holds anything else.
    pub(crate) fn finish(mut self) -> Result<Self, Error> {
        let paths: Vec<_> =
            self.slots.iter().filter(|(_, slot)| slot.changes()).map(|(path, _)| path.clone()).collect();
        for path in paths.iter().rev() {
            let Slot { found, wanted, .. } = self.slots[path];
            if found.is_some_and(|found| found.is_folder()) && !wanted.is_some_and(|wanted| wanted.is_folder()) {
                let inside: Vec<_> = self.listing(path)?.iter().map(|name| path.join(name)).collect();
                let stays =
                    inside.into_iter().find(|inner| self.slots.get(inner).is_none_or(|slot| slot.wanted.is_some()));
                match (stays, wanted) {
                    (Some(inner), Some(_)) => self.overlaps.push(inner),
                    (Some(_), None) => self.slot(path)?.wanted = found,
                    (None, _) => {}
                }
            }
        }
        for path in &paths {
            for folder in path.ancestors().skip(1).filter(|_| self.slots[path].wanted.is_some()).collect::<Vec<_>>() {
                let slot = self.slot(folder)?;
                match slot.wanted {
                    Some(wanted) if wanted.is_folder() => {}
                    Some(_) => self.overlaps.push(folder.to_owned()),
                    None => slot.wanted = Some(slot.found.filter(Entry::is_folder).unwrap_or_else(Entry::folder)),
                }
            }
        }
        self.doubts.sort_by(|a, b| a.path().cmp(b.path()));
        self.doubts.dedup();
        self.overlaps.sort();
        self.overlaps.dedup();
        Ok(self)
    }

    /// A path counts as present only under its exact name, and only through real folders, never through a link.
    pub(crate) fn slot(&mut self, path: &Path) -> Result<&mut Slot, Error> {
        if !self.slots.contains_key(path) {
            let is_reached = match path.parent().zip(path.file_name()) {
                Some((folder, name)) => {
                    self.slot(folder)?.found.is_some_and(|found| found.is_folder())
                        && self.listing(folder).map_or(true, |names| names.contains(name))
                }
                None => true,
            };
            let found = if is_reached { Entry::at(path)? } else { None };
            self.slots.insert(path.to_owned(), Slot { found, wanted: found, source: found.map(|_| path.to_owned()) });
        }
        self.slots.get_mut(path).ok_or(Error::Gone)
    }

    fn listing(&mut self, folder: &Path) -> std::io::Result<&HashSet<OsString>> {
        if !self.listings.contains_key(folder) {
            let mut unlocked = Unlocked::to_reach(folder);
            unlocked.list(folder);
            let names =
                folder.read_dir()?.map(|entry| entry.map(|entry| entry.file_name())).collect::<Result<_, _>>()?;
            self.listings.insert(folder.to_owned(), names);
        }
        Ok(&self.listings[folder])
    }
}

/// The bytes of `entry`, from the vault or else from the file `source`.
pub(crate) fn content(entry: &Entry, source: Option<&Path>, vault: &Vault) -> Result<Option<Vec<u8>>, Error> {
    let kept = entry.id().map(|id| vault.get(id)).transpose()?.flatten();
    Ok(kept.or_else(|| entry.read(source?)))
}
