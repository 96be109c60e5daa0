//! Finds the changes between two stored snapshots.

use crate::changes::{Delta, Deltas, Extent, differing, guarded};
use crate::entry::{Content, Id};
use crate::snapshot::{Snapshot, side_by_side};
use crate::vault::Vault;
use crate::{Error, authors, git, repository};
use std::collections::BTreeSet;
use std::path::Path;

/// How many bytes of blobs Git is asked for at once.
const BATCH: u64 = 32 << 20;
/// The most that one comparison copies from Git. Past this, a change is named but cannot be taken back.
const MAX_FROM_GIT: u64 = 512 << 20;

impl Deltas {
    /// Also copies from Git what these changes need, so that no later `git gc` can take it away.
    pub fn between(project: &Path, Extent { span, claims, .. }: &Extent, vault: &Vault) -> Result<Self, Error> {
        let (mut before, after) = (vault.load(&span.before)?, vault.load(&span.after)?);
        let untracked = before.head.untracked.clone().or(after.head.untracked.clone());
        let sides = side_by_side(&before.entries, &after.entries).filter(|_| untracked.is_none());
        let (found, shut) = differing(project, sides);
        let by_date = |(key, delta): (&[u8], Delta)| Delta {
            author: authors::by_absences(authors::date(key, delta.new.as_ref(), &after), &span.absences),
            ..delta
        };
        let mut deltas: Vec<_> = found.into_iter().map(by_date).collect();
        if let Some(claims) = claims.as_ref().filter(|_| untracked.is_none()) {
            let first = Snapshot { head: before.head.clone(), entries: std::mem::take(&mut before.entries) };
            deltas = authors::follow(project, span, claims, first, vault)?;
        }
        borrow_from_git(&mut deltas, &before, &after, vault)?;
        let top = before.head.repositories.first().map_or(project, |(top, _)| git::path(top)).to_owned();
        let unwatched = shut.into_iter().filter(|folder| !folder.ends_with(".git")).collect();
        Ok(Self {
            deltas,
            others: Vec::new(),
            untracked,
            unwatched,
            guarded: guarded(project, &before.head.guarded, &after.head.guarded),
            top,
        })
    }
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
