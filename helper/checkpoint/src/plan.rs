//! Works out what an undo, a redo or an apply would make of each path, without touching any.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::changes::{Author, Delta, Deltas, Kind};
use crate::entry::{Content, Entry, Shape, are_equal};
use crate::vault::Vault;
use crate::{Error, diff};

/// How many likely survivors are named for one lost file.
const SUSPECTS: usize = 5;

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
}

impl Doubt {
    pub fn path(&self) -> &Path {
        let (Self::Lost { path, .. } | Self::Author { path } | Self::Named { path } | Self::Stray { path }) = self;
        path
    }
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
    pub fn changes(&self) -> bool {
        !are_equal(self.found.as_ref(), self.wanted.as_ref())
    }
}

#[derive(Debug)]
pub struct Plan {
    pub(crate) slots: BTreeMap<PathBuf, Slot>,
    pub(crate) store: PathBuf,
    pub doubts: Vec<Doubt>,
    /// What Codex changed and the plan leaves, since Git ignores it or a deny rule covers it.
    pub left: Vec<PathBuf>,
    /// Where a later change is in the way. A plan with any cannot be carried out.
    pub overlaps: Vec<PathBuf>,
    /// The names in each folder that has been looked at.
    listings: HashMap<PathBuf, HashSet<OsString>>,
}

impl Plan {
    pub(crate) fn new(store: &Path) -> Self {
        let (slots, doubts, left, overlaps, listings) = Default::default();
        Self { slots, store: store.to_owned(), doubts, left, overlaps, listings }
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

    /// Adds the taking back of one turn. Several are added newest first.
    pub(crate) fn take_back(&mut self, changes: &Deltas, is_by_name: bool, vault: &Vault) -> Result<(), Error> {
        let Deltas { deltas, others, .. } = changes;
        // A file that was moved has its only copy under its new name.
        let moved: HashSet<_> = others.iter().filter(|it| it.new.is_none()).filter_map(|it| it.old?.id()).collect();
        for Delta { path, old, new, author, is_stray } in deltas.iter().rev() {
            let is_file = old.iter().chain(new).any(|side| side.shape != Shape::Folder);
            let is_half_a_move = is_by_name && new.and_then(|new| new.id()).is_some_and(|id| moved.contains(&id));
            let is_set_apart = |side: &Entry| matches!(side.content, Content::Ignored | Content::Closed);
            let can_write = old.is_none_or(|old| old.shape == Shape::Folder || old.id().is_some());
            let can_remove = new.is_none_or(|new| matches!(new.shape, Shape::File | Shape::Link | Shape::Folder));
            if *author == Author::Unknown && !is_by_name {
                self.doubts.extend(is_file.then(|| Doubt::Author { path: path.clone() }));
            } else if let Some(old) = old.filter(|_| !can_write) {
                let survivors = survivors(path, &old, new.is_none(), deltas);
                // An ignored file that is merely rewritten, such as a log, is no reason to stop.
                if is_set_apart(&old) && new.is_some() && survivors.is_empty() {
                    self.left.push(path.clone());
                } else {
                    self.doubts.push(Doubt::Lost { path: path.clone(), survivors });
                }
            } else if !can_remove || (old.is_none() && new.as_ref().is_some_and(is_set_apart)) {
                self.left.push(path.clone());
            } else {
                self.doubts
                    .extend((*author == Author::Unknown && is_file).then(|| Doubt::Named { path: path.clone() }));
                let is_last_copy = (*is_stray || is_half_a_move) && new.is_some();
                self.doubts.extend(is_last_copy.then(|| Doubt::Stray { path: path.clone() }));
                self.change(path, *new, *old, None, vault)?;
            }
        }
        Ok(())
    }

    /// Adds the change of `path` from `from` to `to`, merged with whatever else has happened to it.
    pub(crate) fn change(
        &mut self,
        path: &Path,
        from: Option<Entry>,
        to: Option<Entry>,
        source: Option<PathBuf>,
        vault: &Vault,
    ) -> Result<(), Error> {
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
            (_, Some(from), to) if from.is_folder() && to.is_none_or(|to| to.is_folder()) => return Ok(()),
            (Some(_), Some(from), Some(to)) if are_files && from.has_content_of(&to) => {
                (slot.wanted, slot.source.clone())
            }
            (Some(current), Some(from), Some(to)) if are_files => {
                let theirs = content(&to, source.as_deref(), vault)?;
                let ours = content(&current, slot.source.as_deref().or(Some(path)), vault)?;
                let merged = match (ours, from.id(), theirs) {
                    (Some(ours), Some(base), Some(theirs)) => diff::merge(&ours, base, &theirs, vault, &self.store)?,
                    _ => None,
                };
                let Some(merged) = merged else { return self.overlap(path) };
                (Some(Entry { content: Content::Known(vault.put(&merged)?), ..current }), None)
            }
            _ => return self.overlap(path),
        };
        if let (Some(wanted), Some(current), Some(from), Some(to)) = (&mut wanted, slot.wanted, from, to) {
            let is_users_mode = current.shape == from.shape && current.shape == to.shape && current.mode != from.mode;
            wanted.mode = if is_users_mode { current.mode } else { to.mode };
        }
        self.slots.insert(path.to_owned(), Slot { found: slot.found, wanted, source });
        Ok(())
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
                    (Some(inner), Some(_)) => self.overlap(&inner)?,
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
                    Some(_) => self.overlap(folder)?,
                    None => slot.wanted = Some(slot.found.filter(Entry::is_folder).unwrap_or_else(Entry::folder)),
                }
            }
        }
        self.doubts.sort_by(|a, b| a.path().cmp(b.path()));
        self.left.sort();
        self.overlaps.sort();
        self.overlaps.dedup();
        Ok(self)
    }

    fn overlap(&mut self, path: &Path) -> Result<(), Error> {
        self.overlaps.push(path.to_owned());
        Ok(())
    }

    /// A path counts as present only under its exact name, and only through real folders, never through a link.
    fn slot(&mut self, path: &Path) -> Result<&mut Slot, Error> {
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
            let names =
                folder.read_dir()?.map(|entry| entry.map(|entry| entry.file_name())).collect::<Result<_, _>>()?;
            self.listings.insert(folder.to_owned(), names);
        }
        Ok(&self.listings[folder])
    }
}

/// The bytes of `entry`, from the vault or else from the file `source`.
fn content(entry: &Entry, source: Option<&Path>, vault: &Vault) -> Result<Option<Vec<u8>>, Error> {
    let kept = entry.id().map(|id| vault.get(id)).transpose()?.flatten();
    Ok(kept.or_else(|| entry.read(source?)))
}

/// The files that may be `lost` under another name, the likeliest first. If it is gone, any new file may be.
fn survivors(path: &Path, lost: &Entry, is_gone: bool, deltas: &[Delta]) -> Vec<PathBuf> {
    let likeness = |delta: &Delta| {
        let new =
            delta.new.filter(|new| !matches!(new.content, Content::Ignored | Content::Closed) && delta.path != path)?;
        let is_moved = (new.stamp.inode, new.stamp.modified) == (lost.stamp.inode, lost.stamp.modified);
        let is_copied = !new.is_folder() && new.stamp.size == lost.stamp.size && delta.old.is_none();
        let is_new = is_gone && delta.old.is_none() && !new.is_folder();
        [is_moved, is_copied, is_new].iter().position(|holds| *holds)
    };
    let mut likely: Vec<_> = deltas.iter().filter_map(|delta| Some((likeness(delta)?, &delta.path))).collect();
    likely.sort();
    let best = likely.first().map(|(likeness, _)| *likeness);
    likely
        .into_iter()
        .filter(|(likeness, _)| Some(*likeness) == best)
        .take(SUSPECTS)
        .map(|(_, path)| path.clone())
        .collect()
}
