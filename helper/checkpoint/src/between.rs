//! Finds the changes between two stored snapshots.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::authors::Trail;
use crate::changes::{Delta, Deltas, Extent, guarded};
use crate::entry::{Content, Entry, Id, Shape, are_equal};
use crate::repository::within;
use crate::snapshot::{Difference, Step, path_of};
use crate::vault::{self, Vault};
use crate::{Error, Git, git, history, repository, spare};

/// How many bytes of blobs Git is asked for at once.
const BATCH: u64 = 32 << 20;

/// A checkpoint is called by its format and its time.
pub(crate) fn id_of(taken_at: i64) -> String {
    format!("{}-{taken_at:x}", vault::VERSION)
}

/// When the checkpoint `id` was taken, in Unix nanoseconds.
pub fn moment_of(id: &str) -> Result<i64, Error> {
    id.split_once('-').and_then(|(_, time)| i64::from_str_radix(time, 16).ok()).ok_or(Error::Gone)
}

impl Deltas {
    /// Also copies from Git what these changes need, so that no later `git gc` can take it away.
    pub(crate) fn between(project: &Path, store: &Path, extent: &Extent, vault: &Vault) -> Result<Self, Error> {
        let from = moment_of(&extent.span.before)?;
        let to = moment_of(&extent.span.after)?;
        let first = vault.step(from)?.map(|step| step.head);
        let mut last = first.clone();
        let mut reached = from;
        let mut found = Self::default();
        let mut trail = Trail::new(extent);
        let mut tops =
            BTreeSet::from_iter(first.iter().flat_map(|head| &head.repositories).map(|(top, _)| top.clone()));
        vault.steps(from, to, |step| {
            found.is_incomplete |= step.since != Some(reached);
            reached = step.head.taken_at;
            trail.add(step.since.unwrap_or(reached)..reached, differing(project, &step));
            tops.extend(step.head.repositories.iter().map(|(top, _)| top.clone()));
            last = Some(step.head);
        })?;
        if reached == from && to != from {
            return Err(Error::Gone);
        }
        let last = last.ok_or(Error::Gone)?;
        found.is_incomplete |= reached != to;
        found.untracked = first.as_ref().and_then(|head| head.untracked.clone()).or(last.untracked);
        found.unwatched = last.unwatched.iter().map(|key| path_of(key, project)).collect();
        found.guarded = first.map(|first| guarded(project, &first.guarded, &last.guarded)).unwrap_or_default();
        found.repositories = tops.iter().map(|top| git::path(top).to_owned()).collect();
        let own_top = found.repositories.iter().rfind(|top| project.starts_with(top));
        found.top = own_top.map_or(project, PathBuf::as_path).to_owned();

        let (cleared, deltas): (Vec<_>, _) = trail.finish().into_iter().partition(Delta::is_rebuildable);
        found.cleared = cleared.into_iter().map(|delta| delta.path).collect();
        found.deltas = history::without_mere_looks(deltas);
        found.borrow_from_git(store, vault)?;
        found.forget_what_is_missing(vault)?;
        Ok(found)
    }

    /// Copies the sides that only Git has, from the repositories or else from their spares.
    fn borrow_from_git(&self, store: &Path, vault: &Vault) -> Result<(), Error> {
        let lenders = self.repositories.iter().map(|top| Git::new(top));
        let mut lenders = lenders.chain(std::iter::once_with(|| spare::lenders(store)).flatten());
        loop {
            let batches = self.still_in_git(vault)?;
            let Some(git) = batches.first().and_then(|_| lenders.next()) else { return Ok(()) };
            for batch in batches {
                match git::wait(repository::blobs(&git, &batch)) {
                    Ok(blobs) => blobs.iter().try_for_each(|blob| vault.put(blob).map(drop))?,
                    Err(error) => tracing::warn!(%error, "a repository gave none of its blobs"),
                }
            }
        }
    }

    fn still_in_git(&self, vault: &Vault) -> Result<Vec<Vec<Id>>, Error> {
        let mut batches: Vec<Vec<Id>> = Vec::new();
        let mut size = 0;
        for side in self.deltas.iter().flat_map(Delta::sides) {
            let Content::InGit(id) = side.content else { continue };
            if vault.has(id)? {
                continue;
            }
            size += side.stamp.size;
            match batches.last_mut().filter(|_| size <= BATCH) {
                Some(batch) => batch.push(id),
                None => {
                    batches.push(vec![id]);
                    size = side.stamp.size;
                }
            }
        }
        Ok(batches)
    }

    fn forget_what_is_missing(&mut self, vault: &Vault) -> Result<(), Error> {
        for Delta { old, new, .. } in &mut self.deltas {
            for (side, is_old) in [(old, true), (new, false)] {
                let Some(side) = side else { continue };
                if side.id().map(|id| vault.has(id)).transpose()? == Some(false) {
                    side.content = Content::new(side.content.standing(), None);
                    self.is_incomplete |= is_old;
                }
            }
        }
        Ok(())
    }
}

/// The differences of `step` that are changes of a file's bytes, mode or existence.
pub(crate) fn differing<'a>(project: &Path, step: &'a Step) -> Vec<(&'a Difference, Delta)> {
    let mut deltas = Vec::new();
    let mut unseen: Vec<&[u8]> = Vec::new();
    for difference in step.seen() {
        let Difference { key, old, new, .. } = difference;
        if unseen.iter().any(|folder| within(key, folder).is_some()) {
            continue;
        }
        let sides = match (*old, *new) {
            // A folder that one side could not see into says nothing of its files.
            (Some(old), Some(new)) if old.is_folder() && new.is_folder() && old.shape != new.shape => {
                unseen.push(key);
                None
            }
            (Some(old), Some(new)) if old.shape == Shape::ShutFolder && new.shape == Shape::ShutFolder => {
                is_replaced(&old, &new).then_some((Some(old), Some(new)))
            }
            (Some(old), None) if old.shape == Shape::ShutFolder => Some((Some(old), None)),
            (Some(old), Some(new)) if old.has_bytes() && new.content == Content::Rebuildable && new.has_bytes() => None,
            (old, new) => {
                let is_users = |side: &Entry| side.content != Content::Rebuildable && side.shape != Shape::Special;
                Some((old.filter(is_users), new.filter(is_users)))
                    .filter(|(old, new)| has_changed(old.as_ref(), new.as_ref()))
            }
        };
        if let Some((old, new)) = sides {
            let mut delta = Delta::new(path_of(key, project), old, new);
            delta.is_stray = difference.is_stray;
            delta.seen_at = step.head.taken_at;
            delta.history = history::folder_around(key, &delta).map(|folder| path_of(folder, project));
            deltas.push((difference, delta));
        }
    }
    deltas
}

fn is_replaced(old: &Entry, new: &Entry) -> bool {
    match old.content {
        Content::Rebuildable => false,
        Content::Spared => new.content != Content::Spared || !old.is_the_file(new),
        _ => old.stamp.inode != new.stamp.inode,
    }
}

fn has_changed(old: Option<&Entry>, new: Option<&Entry>) -> bool {
    // Of a file with no copy, any sign of a write must do.
    let is_stirred = old.zip(new).is_some_and(|(old, new)| {
        old.id().is_none() && new.id().is_none() && !old.is_folder() && !old.is_the_file(new)
    });
    is_stirred || !are_equal(old, new)
}
