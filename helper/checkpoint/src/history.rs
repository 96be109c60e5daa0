//! The folders in which Git and jj keep a repository. Half an undo would break one, so each is taken back as a whole.

use std::collections::HashSet;
use std::path::Path;

use crate::changes::{Author, Delta};
use crate::entry::{Content, Entry, Shape, are_equal};
use crate::places::is_history;
use crate::plan::{Doubt, Left, Plan};
use crate::repository::bytes;
use crate::{Error, git, spare};

/// A mere look at a repository rewrites these, and so does an editor in the background.
const REFRESHED: [&str; 3] = ["index", "FETCH_HEAD", "tree_state"];
/// The files in these are named for their content. They do no harm, and a later commit may count on them.
const STORES: [&str; 4] = ["objects", "store", "op_store", "index"];

/// The outermost such folder that `key` is in, or is.
pub(crate) fn folder_around<'a>(key: &'a [u8], delta: &Delta) -> Option<&'a [u8]> {
    let skipped = usize::from(!delta.sides().all(Entry::is_folder));
    git::path(key).ancestors().skip(skipped).filter(|folder| is_history(folder)).last().map(bytes)
}

/// Leaves out the repositories that were only looked at.
pub(crate) fn without_mere_looks(mut deltas: Vec<Delta>) -> Vec<Delta> {
    let is_refreshed = |delta: &Delta| is_refreshed(delta) && delta.new.is_some();
    let changed: HashSet<_> =
        deltas.iter().filter(|it| !is_refreshed(it)).filter_map(|it| it.history.clone()).collect();
    deltas.retain(|delta| delta.history.as_ref().is_none_or(|folder| changed.contains(folder)));
    deltas
}

fn is_refreshed(delta: &Delta) -> bool {
    REFRESHED.iter().any(|name| delta.path.ends_with(name)) && !delta.is_of_a_folder()
}

/// Plans to take back `deltas`, which are those of the repository in `folder`, newest first.
pub(crate) fn take_back(plan: &mut Plan, folder: &Path, deltas: &[Delta], is_by_name: bool) -> Result<(), Error> {
    let oldest_of_folder = deltas.iter().rfind(|delta| delta.path == folder);
    if let Some(own) = oldest_of_folder.filter(|it| it.sides().any(|side| side.shape == Shape::ShutFolder)) {
        return take_back_own(plan, own);
    }
    let mut is_used = !is_by_name && deltas.iter().any(|delta| delta.author == Author::Unknown && !is_refreshed(delta));
    let planned = plan.slots.clone();
    let is_new = oldest_of_folder.is_some_and(|delta| delta.old.is_none());
    let mut restorable = Vec::new();
    for delta in deltas {
        if delta.old.is_some_and(|old| old.shape != Shape::Folder && old.id().is_none()) {
            plan.doubts.push(Doubt::Lost { path: folder.to_owned(), survivors: Vec::new() });
            continue;
        }
        restorable.push(delta);
        let is_stored = |inner: &Path| inner.iter().rev().skip(1).any(|part| STORES.iter().any(|name| part == *name));
        if delta.old.is_none() && !is_new && delta.path.strip_prefix(folder).is_ok_and(is_stored) {
            continue;
        }
        let is_as_left = are_equal(plan.slot(&delta.path)?.wanted.as_ref(), delta.new.as_ref());
        is_used |= !is_as_left && !is_refreshed(delta) && !delta.is_of_a_folder();
        plan.set(&delta.path, delta.old, None)?;
    }
    if is_used {
        plan.slots = planned;
        plan.left.insert(folder.to_owned(), Left::UsedHistory);
        for delta in restorable.into_iter().filter(|delta| delta.new.is_none() && !is_new) {
            if plan.slot(&delta.path)?.found.is_none() {
                plan.set(&delta.path, delta.old, None)?;
            }
        }
    }
    Ok(())
}

/// The project's own repository is touched only if it was removed or broken. It then comes back from its spare.
fn take_back_own(plan: &mut Plan, delta: &Delta) -> Result<(), Error> {
    let path = delta.path.clone();
    let Some(old) = delta.old else {
        plan.left.insert(path, Left::NewRepository);
        return Ok(());
    };
    let spare = spare::place(&path, &old, &plan.store);
    if old.content != Content::Spared || !spare.exists() {
        plan.doubts.push(Doubt::Lost { path, survivors: Vec::new() });
        return Ok(());
    }
    let is_whole_again = plan.slot(&path.join("HEAD"))?.found.is_some() && delta.new.is_none();
    if is_whole_again {
        plan.doubts.push(Doubt::Overwrites { path: path.clone() });
    }
    for found in walkdir::WalkDir::new(&spare) {
        let found = found.map_err(std::io::Error::from)?;
        let Ok(name) = found.path().strip_prefix(&spare) else { continue };
        let mut entry = Entry::new(&found.path().symlink_metadata()?);
        if entry.is_folder() {
            entry.mode = old.mode;
        }
        plan.set(
            &path.join(name).components().collect::<std::path::PathBuf>(),
            Some(entry),
            Some(found.path().to_owned()),
        )?;
    }
    Ok(())
}
