//! Decides what an undo does with each of the stand-in's changes: takes it back, leaves it, or asks first.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::changes::{Author, Delta, Deltas};
use crate::entry::{Content, Entry, Shape, Standing};
use crate::plan::{Doubt, Fit, Left, Plan};
use crate::vault::Vault;
use crate::{Error, history};

/// How many likely survivors are named for one lost file.
const SUSPECTS: usize = 5;
/// What SQLite keeps beside a database. One from another time would corrupt it.
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];

pub(crate) struct Undo<'a> {
    plan: &'a mut Plan,
    vault: &'a Vault,
    /// The changes in each repository's folder, newest first.
    histories: BTreeMap<PathBuf, Vec<Delta>>,
    /// The paths that the user has named, if any.
    named: Vec<PathBuf>,
}

impl<'a> Undo<'a> {
    pub(crate) fn new(plan: &'a mut Plan, named: Vec<PathBuf>, vault: &'a Vault) -> Self {
        Self { plan, vault, histories: BTreeMap::new(), named }
    }

    /// Adds one turn. Several are added newest first.
    pub(crate) fn add(&mut self, changes: &Deltas) -> Result<(), Error> {
        let Deltas { deltas, others, .. } = changes;
        if changes.is_incomplete {
            self.plan.doubts.push(Doubt::Incomplete { path: changes.top.clone() });
        }
        for folder in changes.cleared.iter().filter(|folder| !folder.exists()) {
            self.plan.left.insert(folder.clone(), Left::Cleared);
        }
        // A file that was moved has its only copy under its new name.
        let moved: HashSet<_> = others.iter().filter(|it| it.new.is_none()).filter_map(|it| it.old?.id()).collect();
        let sources: Vec<_> = deltas.iter().map(|delta| self.moved_to(delta, deltas)).collect::<Result<_, _>>()?;
        for (delta, source) in deltas.iter().zip(sources).rev() {
            if let Some(folder) = &delta.history {
                self.histories.entry(folder.clone()).or_default().push(delta.clone());
            } else if self.may_take_back(delta, source.is_some(), deltas) {
                let is_half_a_move = delta.new.and_then(|new| new.id()).is_some_and(|id| moved.contains(&id));
                if delta.new.is_some() && (delta.is_stray || (is_half_a_move && !self.named.is_empty())) {
                    self.plan.doubts.push(Doubt::Stray { path: delta.path.clone() });
                }
                self.take_back(delta, source)?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        for (folder, deltas) in &self.histories {
            history::take_back(self.plan, folder, deltas, !self.named.is_empty())?;
        }
        let shared: Vec<_> =
            self.plan.left.iter().filter(|(_, why)| **why == Left::Shared).map(|it| it.0.clone()).collect();
        for path in shared.iter().flat_map(|path| database_files(path)) {
            if self.plan.slots.get(&path).is_some_and(|slot| slot.changes()) {
                self.plan.leave(&path, Left::Shared);
            }
        }
        Ok(())
    }

    /// If not, the plan says why.
    fn may_take_back(&mut self, delta: &Delta, has_source: bool, deltas: &[Delta]) -> bool {
        let path = delta.path.clone();
        if self.plan.left.get(&path) == Some(&Left::Shared) {
            return false;
        }
        let is_in_doubt = delta.author == Author::Unknown && !delta.is_of_a_folder();
        if delta.author == Author::Unknown && self.named.is_empty() {
            if is_in_doubt && delta.standing() == Standing::Ignored {
                self.plan.leave(&path, Left::Shared);
            } else if is_in_doubt {
                self.plan.doubts.push(Doubt::Author { path });
            }
            return false;
        }
        if let Some(old) = delta.old.filter(|old| old.shape != Shape::Folder && old.id().is_none() && !has_source) {
            let survivors = survivors(delta, &old, deltas);
            // An ignored file that is merely rewritten, such as a log, is no reason to stop.
            if old.content.standing() != Standing::Ordinary && delta.new.is_some() && survivors.is_empty() {
                self.plan.left.insert(path, Left::Uncopied);
            } else {
                self.plan.doubts.push(Doubt::Lost { path, survivors });
            }
            return false;
        }
        if delta.new.is_some_and(|new| new.shape == Shape::ShutFolder) {
            self.plan.left.insert(path, Left::Uncopied);
            return false;
        }
        if is_in_doubt {
            self.plan.doubts.push(Doubt::Named { path });
        }
        true
    }

    fn take_back(&mut self, delta: &Delta, source: Option<PathBuf>) -> Result<(), Error> {
        let Delta { path, old, new, .. } = delta;
        let newer_logs = newer_logs(delta);
        let fit = if newer_logs.is_empty() {
            self.plan.merge(path, *new, *old, source.clone(), self.vault)?
        } else {
            Fit::Overlap
        };
        match fit {
            Fit::Planned => {}
            Fit::Needless if delta.is_of_a_folder() => {}
            Fit::Needless => drop(self.plan.absent.insert(path.clone())),
            Fit::Overlap if self.named.contains(path) => {
                self.plan.doubts.push(Doubt::Overwrites { path: path.clone() });
                self.plan.set(path, *old, source)?;
                newer_logs.iter().try_for_each(|log| self.plan.set(log, None, None))?;
            }
            Fit::Overlap if delta.standing() == Standing::Ignored => self.plan.leave(path, Left::Shared),
            Fit::Overlap => self.plan.overlaps.push(path.clone()),
        }
        Ok(())
    }

    /// Where the old side of `delta` is now, if it has no copy and was only moved.
    fn moved_to(&mut self, delta: &Delta, deltas: &[Delta]) -> Result<Option<PathBuf>, Error> {
        let Some(old) = delta.old.filter(|old| old.has_bytes() && old.id().is_none()) else { return Ok(None) };
        let Some(arrival) = deltas.iter().find(|other| other.new.is_some_and(|new| new.is_the_file(&old))) else {
            return Ok(None);
        };
        let slot = self.plan.slot(&arrival.path)?;
        Ok(slot.source.clone().filter(|_| slot.wanted.is_some_and(|now| now.is_the_file(&old))))
    }
}

/// `path` and all that belongs to it, if it is a database or one of its companions.
fn database_files(path: &Path) -> Vec<PathBuf> {
    let name = path.to_string_lossy();
    let database = COMPANIONS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    COMPANIONS.iter().chain(&[""]).map(|ending| format!("{database}{ending}").into()).collect()
}

/// The logs beside a database that have been written since `delta`. The database has then changed too.
fn newer_logs(delta: &Delta) -> Vec<PathBuf> {
    let is_newer = |log: &PathBuf| {
        let found = log.metadata().map(|found| Entry::new(&found).stamp);
        found.is_ok_and(|stamp| stamp.size > 0 && stamp.changed > delta.seen_at)
    };
    let name = delta.path.to_string_lossy();
    ["-wal", "-journal"].iter().map(|ending| format!("{name}{ending}").into()).filter(is_newer).collect()
}

/// The files that may be `lost` under another name, the likeliest first. If it is gone, any new file may be.
fn survivors(of: &Delta, lost: &Entry, deltas: &[Delta]) -> Vec<PathBuf> {
    let likeness = |delta: &Delta| {
        let new = delta.new.filter(|new| !matches!(new.content, Content::Ignored | Content::Closed))?;
        let is_moved = (new.stamp.inode, new.stamp.modified) == (lost.stamp.inode, lost.stamp.modified);
        let is_copied = !new.is_folder() && new.stamp.size == lost.stamp.size && delta.old.is_none();
        let is_new = of.new.is_none() && delta.old.is_none() && !new.is_folder();
        [is_moved, is_copied, is_new].iter().position(|holds| *holds)
    };
    let others = deltas.iter().filter(|delta| delta.path != of.path);
    let mut likely: Vec<_> = others.filter_map(|delta| Some((likeness(delta)?, &delta.path))).collect();
    likely.sort();
    let best = likely.first().map(|(likeness, _)| *likeness);
    likely.retain(|(likeness, _)| Some(*likeness) == best);
    likely.into_iter().take(SUSPECTS).map(|(_, path)| path.clone()).collect()
}
