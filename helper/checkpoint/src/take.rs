//! Takes a snapshot: a walk, and then copies of what could not be had again later.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::slice::ParallelSliceMut;

use crate::budget::{self, BUDGET, Candidate};
use crate::entry::{Content, Id, Shape, now};
use crate::repository::{bytes, within};
use crate::snapshot::{Head, Key, Scope, Snapshot, key_of, path_of};
use crate::vault::Vault;
use crate::walk::{Found, KnownRepositories, Walk};
use crate::{Error, contents, spare, stamps};

const MAX_UNWATCHED: usize = 50;
const TOO_WIDE: &str = "this folder is too wide to keep a copy of";

/// What becomes of the files that are new or changed.
#[derive(Clone, Copy)]
pub(crate) enum Reading<'a> {
    /// They are copied. `lacking` are the copies that the last snapshot names and the vault has lost.
    Keep {
        vault: &'a Vault,
        store: &'a Path,
        lacking: &'a HashSet<Id>,
    },
    /// They are compared with what the last snapshot has of them.
    Compare,
    Skip,
}

/// `project` has its links followed.
pub(crate) fn take(
    project: &Path,
    scope: &Scope,
    previous: &Snapshot,
    repositories: &mut KnownRepositories,
    reading: Reading,
) -> Result<Snapshot, Error> {
    // Snapshots are found by their times, so a clock that is set back must not mix them up.
    let taken_at = now().max(previous.head.taken_at + 1);
    let mut guarded = stamps::guarded(project, &scope.guarded);
    let roots = roots(project, scope);
    let mut walk = Walk::new(project, &roots, scope, previous, repositories);

    let was_worktree = previous.entries.get(&b".git"[..]).is_some_and(|entry| entry.shape == Shape::File);
    let untracked = if was_worktree && !project.exists() {
        Some("its worktree has been removed")
    } else {
        walk.add_root(project).err().map(|_| TOO_WIDE)
    };
    if let Some(why) = untracked {
        let head = Head { taken_at, untracked: Some(why.to_owned()), guarded, ..previous.head.clone() };
        return Ok(Snapshot { head, entries: previous.entries.clone() });
    }
    for folder in &roots[1..] {
        if walk.add_root(folder).is_err() {
            tracing::debug!("a further folder is too wide to keep");
        }
    }
    read(&mut walk, reading)?;

    let is_unwatched = |found: &&Found| {
        found.entry.shape == Shape::ShutFolder && matches!(found.entry.content, Content::TooLarge | Content::Unknown)
    };
    let unwatched = walk.found.iter().filter(is_unwatched).take(MAX_UNWATCHED).map(|found| found.key.clone()).collect();
    let seen = walk.work_trees.iter().map(|tree| (bytes(tree.repository.top()).to_vec(), tree.repository.index_stamp));
    let repositories = seen.collect();
    walk.found.par_sort_by(|a, b| a.key.cmp(&b.key));
    let entries: crate::snapshot::Entries = walk.found.into_iter().map(|found| (found.key, found.entry)).collect();
    guarded.retain(|name, _| entries.get(name.as_bytes()).is_none_or(|entry| entry.shape == Shape::Link));
    let further = roots[1..].iter().map(|folder| key_of(folder, project)).collect();
    Ok(Snapshot { head: Head { taken_at, untracked: None, guarded, repositories, further, unwatched }, entries })
}

/// The project, and then the further folders that are not in it.
pub(crate) fn roots(project: &Path, scope: &Scope) -> Vec<PathBuf> {
    let mut roots = vec![project.to_owned()];
    for folder in &scope.folders {
        if !folder.starts_with(project) && !roots.contains(folder) {
            roots.push(folder.clone());
        }
    }
    roots
}

fn read(walk: &mut Walk, reading: Reading) -> Result<(), Error> {
    match reading {
        Reading::Skip => {
            contents::settle(walk, &HashSet::new());
        }
        Reading::Compare => {
            let unread = contents::settle(walk, &HashSet::new());
            let mut places = contents::without_lent(walk, unread);
            places.retain(|at| walk.previous.entries.get(&walk.found[*at].key).is_some_and(|it| it.id().is_some()));
            contents::only_name(&mut walk.found, &places, walk.project);
        }
        Reading::Keep { vault, store, lacking } => {
            for Found { key, entry, .. } in walk.found.iter_mut().filter(|it| it.entry.content == Content::Spared) {
                spare::renew(&path_of(key, walk.project), entry, walk.previous.entries.get(key), store)?;
            }
            let unread = contents::settle(walk, lacking);
            let mut places = contents::without_lent(walk, unread);
            let too_large = fit(walk, &mut places, free_space(store)?);
            contents::copy(&mut walk.found, &places, walk.project, vault)?;
            // A file may have been cut short or removed while it was read, and must not count as one that has no copy.
            places.retain(|at| walk.found[*at].entry.id().is_none());
            contents::copy(&mut walk.found, &places, walk.project, vault)?;
            let is_gone = |key: &&Key| path_of(key, walk.project).symlink_metadata().is_err();
            let gone: HashSet<Key> = places.iter().map(|at| &walk.found[*at].key).filter(is_gone).cloned().collect();
            walk.found.retain(|found| !gone.contains(&found.key));
            shut(&mut walk.found, &too_large);
        }
    }
    Ok(())
}

/// Takes from `places` what is past the budget, or would take more than half of the `free` bytes. Returns the folders
/// that go whole.
fn fit(walk: &Walk, places: &mut Vec<usize>, free: u64) -> Vec<Key> {
    let kept = walk.found.iter().filter(|found| found.entry.content.copy().is_some());
    let left = BUDGET.saturating_sub(kept.map(|found| budget::cost(found.entry.stamp.size)).sum());
    let candidate =
        |at: &usize| Candidate { key: &walk.found[*at].key, cost: budget::cost(walk.found[*at].entry.stamp.size) };
    let may_go_whole = |folder: &[u8]| {
        let inside = || walk.found.iter().filter(|found| within(&found.key, folder).is_some());
        // A folder that is shut stays so for the whole chat, and a full disk may be cleared sooner.
        left <= free / 2
            && !walk.previous.reaches_into(folder)
            && inside().any(|found| found.key == folder)
            && inside().all(|found| found.entry.id().is_none())
    };
    let shed = budget::shed(places.iter().map(candidate).collect(), left.min(free / 2), &may_go_whole);
    let files: HashSet<_> = shed.files.into_iter().collect();
    places.retain(|at| {
        let key = &walk.found[*at].key[..];
        !files.contains(key) && shed.folders.iter().all(|folder| within(key, folder).is_none())
    });
    shed.folders.into_iter().map(Vec::from).collect()
}

fn shut(found: &mut Vec<Found>, folders: &[Key]) {
    for folder in folders {
        found.retain(|found| within(&found.key, folder).is_none_or(<[u8]>::is_empty));
        for Found { entry, .. } in found.iter_mut().filter(|found| found.key == *folder) {
            entry.shape = Shape::ShutFolder;
            entry.content = Content::TooLarge;
        }
    }
}

/// In bytes, on the disk of `store`.
pub fn free_space(store: &Path) -> std::io::Result<u64> {
    let disk = rustix::fs::statvfs(store)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}
