//! Makes the changes of a copy in the project that it was made of, merged with what has happened there since.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::changes::{Delta, Deltas};
use crate::diff::{self, Merged};
use crate::entry::{Content, Entry, MAX_IN_MEMORY, Shape, Standing};
use crate::plan::{Fit, Plan, content};
use crate::vault::Vault;

/// Where the changes of a copy are to be made.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub folder: PathBuf,
    /// The old and the new name of each file that has been moved there, since the copy was made.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// A change that does not fit is left as Git leaves a conflict, and is no overlap.
    pub marks_conflicts: bool,
}

pub(crate) struct Apply<'a> {
    pub plan: &'a mut Plan,
    pub vault: &'a Vault,
    /// The copy's folder.
    pub copy: &'a Path,
    pub target: &'a Target,
}

impl Apply<'_> {
    pub(crate) fn add(mut self, changes: &Deltas) -> Result<(), Error> {
        let is_meant =
            |it: &&Delta| it.can_be_shown() && it.standing() == Standing::Ordinary && it.path.starts_with(self.copy);
        let deltas: Vec<_> = changes.deltas.iter().filter(is_meant).collect();
        let mut misfits = Vec::new();
        for delta in &deltas {
            let path = self.place_of(delta);
            if self.plan.merge(&path, delta.old, delta.new, None, self.vault)? == Fit::Overlap {
                misfits.push(*delta);
            }
        }
        if misfits.iter().any(|delta| delta.new.is_none()) {
            for (gone, arrived) in diff::moves(&deltas, self.copy, self.vault, &self.plan.store)? {
                let is_among = |wanted: &Delta| misfits.iter().any(|delta| delta.path == wanted.path);
                if is_among(gone) && !is_among(arrived) && self.follow_move(gone, arrived)? {
                    misfits.retain(|delta| delta.path != gone.path);
                }
            }
        }
        for delta in misfits {
            let path = self.place_of(delta);
            if self.target.marks_conflicts {
                self.mark(&path, delta)?;
                self.plan.conflicts.push(path);
            } else {
                self.plan.overlaps.push(path);
            }
        }
        Ok(())
    }

    fn place_of(&self, delta: &Delta) -> PathBuf {
        let name = delta.path.strip_prefix(self.copy).unwrap_or(&delta.path);
        let is_edit = delta.old.is_some() && delta.new.is_some();
        let moved = self.target.moves.iter().find(|(from, _)| is_edit && from == name);
        self.target.folder.join(moved.map_or(name, |(_, to)| to))
    }

    /// Takes the target's edits along with a file that was moved in the copy. False if they conflict.
    fn follow_move(&mut self, gone: &Delta, arrived: &Delta) -> Result<bool, Error> {
        let from = self.place_of(gone);
        if self.plan.merge(&from, gone.old, arrived.new, None, self.vault)? == Fit::Overlap {
            return Ok(false);
        }
        let slot = self.plan.slot(&from)?.clone();
        let Some(merged) = slot.wanted else { return Ok(false) };
        let bytes = content(&merged, slot.source.as_deref(), self.vault)?.ok_or(Error::Gone)?;
        let merged = Entry { content: Content::Kept(self.vault.put(&bytes)?), ..merged };
        self.plan.set(&self.place_of(arrived), Some(merged), None)?;
        self.plan.set(&from, None, None)?;
        Ok(true)
    }

    /// Text gets both versions between markers. Of anything else, the target's stays if there is one.
    fn mark(&mut self, path: &Path, delta: &Delta) -> Result<(), Error> {
        let slot = self.plan.slot(path)?.clone();
        let Some(current) = slot.wanted else { return self.plan.set(path, delta.new, None) };
        let is_file = |entry: &Entry| entry.shape == Shape::File && entry.stamp.size <= MAX_IN_MEMORY;
        let Some(new) = delta.new.filter(|new| is_file(new) && is_file(&current)) else { return Ok(()) };
        let read = |entry: &Entry, source| content(entry, source, self.vault)?.ok_or(Error::Gone);
        let base = delta.old.filter(is_file).map(|old| read(&old, None)).transpose()?.unwrap_or_default();
        let ours = read(&current, slot.source.as_deref())?;
        let (Merged::Clean(text) | Merged::Marked(text)) =
            diff::merge(&ours, &base, &read(&new, None)?, &self.plan.store)?;
        self.plan.set(path, Some(Entry { content: Content::Kept(self.vault.put(&text)?), ..current }), None)
    }
}
