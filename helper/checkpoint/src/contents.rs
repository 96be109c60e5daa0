//! Settles what can be had again of each file that a walk has found, and copies what could not.

use std::collections::HashSet;
use std::path::Path;

use rayon::prelude::*;

use crate::entry::{Content, Entry, Id, Shape, Standing};
use crate::snapshot::path_of;
use crate::vault::{CHUNKED_FROM, Vault};
use crate::walk::{Found, Walk};
use crate::{Error, access, git, rebuildable};

/// How many small files are read at once.
const BATCH: usize = 64;

/// A file whose content is not known without reading it.
pub(crate) struct Unread {
    /// Its place in [`Walk::found`].
    pub at: usize,
    /// What Git would lend, if the file turns out to be that.
    pub in_git: Option<Id>,
}

/// Gives each entry its standing, and its content where that is known. `lacking` are the copies that the vault has lost.
pub(crate) fn settle(walk: &mut Walk, lacking: &HashSet<Id>) -> Vec<Unread> {
    for tree in walk.work_trees.iter().filter(|tree| tree.is_stirred) {
        // Git cannot be waited for on the threads below.
        tree.index();
    }
    let mut found = std::mem::take(&mut walk.found);
    let looks: Vec<_> = found.par_iter_mut().map(|found| look_up(found, walk, lacking)).collect();
    walk.found = found;

    for (number, tree) in walk.work_trees.iter().enumerate() {
        let is_asked = |at: &usize| looks[*at].may_be_ignored && walk.found[*at].work_tree == Some(number);
        let places: Vec<_> = (0..looks.len()).filter(is_asked).collect();
        let names: Vec<_> = places.iter().map(|at| tree.name(&walk.found[*at].key, walk.project)).collect();
        let ignored = git::wait(tree.repository.ignored_among(&names.iter().map(Vec::as_slice).collect::<Vec<_>>()));
        for (at, _) in places.into_iter().zip(&names).filter(|(_, name)| ignored.contains(*name)) {
            let entry = &mut walk.found[at].entry;
            entry.content = Content::new(Standing::Ignored, entry.id());
        }
    }

    let mut unread = Vec::new();
    for (at, Found { key, entry, .. }) in walk.found.iter_mut().enumerate() {
        if !entry.has_bytes() || entry.id().is_some() {
            continue;
        }
        if looks[at].in_git.is_none() && rebuildable::is_file(key, entry.content == Content::Ignored) {
            entry.content = Content::Rebuildable;
        } else {
            unread.push(Unread { at, in_git: looks[at].in_git });
        }
    }
    unread
}

#[derive(Default)]
struct Look {
    may_be_ignored: bool,
    in_git: Option<Id>,
}

/// Takes from the last snapshot and from Git's index what they say of `found`.
fn look_up(found: &mut Found, walk: &Walk, lacking: &HashSet<Id>) -> Look {
    let Found { key, entry, work_tree } = found;
    if !entry.has_bytes() && entry.shape != Shape::Folder {
        return Look::default();
    }
    let before = walk.previous.entries.get(key).filter(|before| before.shape == entry.shape);
    let is_unchanged = before.is_some_and(|before| before.stamp == entry.stamp)
        && !entry.stamp.is_too_recent_at(walk.previous.head.taken_at);
    let copy = before.and_then(|before| before.content.copy()).filter(|id| is_unchanged && !lacking.contains(id));
    let lent = before.and_then(|before| before.id().filter(|_| before.content.copy().is_none()));

    let standing = entry.content.standing();
    entry.content = Content::new(standing, copy);
    let Some(tree) = work_tree.map(|at| &walk.work_trees[at]).filter(|_| standing != Standing::Closed) else {
        return Look::default();
    };
    if !tree.is_stirred {
        let earlier = before.map(|before| before.content.standing()).filter(|it| *it != Standing::Closed);
        entry.content = match lent {
            Some(id) if is_unchanged => Content::InGit(id),
            _ => Content::new(earlier.unwrap_or(standing), copy),
        };
        return Look { may_be_ignored: earlier.is_none(), in_git: lent };
    }
    let name = tree.name(key, walk.project);
    let Some(indexed) = tree.index().files.get(&name) else {
        return Look { may_be_ignored: !tree.index().folders.contains(&name), in_git: None };
    };
    let in_git = indexed.id.filter(|_| tree.lends && entry.has_bytes());
    let is_that = indexed.is_surely(&entry.stamp) || (is_unchanged && before.and_then(Entry::id) == in_git);
    if let Some(id) = in_git.filter(|_| is_that) {
        entry.content = Content::InGit(id);
    }
    Look { may_be_ignored: false, in_git }
}

/// Finds those of `unread` that Git has after all, and returns the others.
pub(crate) fn without_lent(walk: &mut Walk, unread: Vec<Unread>) -> Vec<usize> {
    let is_lent = |Unread { at, in_git }: &Unread| {
        let Found { key, entry, .. } = &walk.found[*at];
        in_git.is_some() && entry.name_content(&path_of(key, walk.project)) == *in_git
    };
    let (lent, others): (Vec<_>, Vec<_>) = unread.into_par_iter().partition(is_lent);
    for (at, id) in lent.into_iter().filter_map(|it| Some((it.at, it.in_git?))) {
        walk.found[at].entry.content = Content::InGit(id);
    }
    others.into_iter().map(|it| it.at).collect()
}

/// Copies the files at `places` into `vault`. One that cannot be read is left without a copy.
pub(crate) fn copy(found: &mut [Found], places: &[usize], project: &Path, vault: &Vault) -> Result<(), Error> {
    let (large, small): (Vec<usize>, Vec<usize>) =
        places.iter().partition(|at| found[**at].entry.stamp.size >= CHUNKED_FROM);
    for batch in small.chunks(BATCH) {
        let read = |at: &usize| Some((*at, found[*at].entry.read(&path_of(&found[*at].key, project))?));
        let (places, contents): (Vec<_>, Vec<_>) = batch.par_iter().filter_map(read).unzip();
        for (at, id) in places.into_iter().zip(vault.put_all(&contents)?) {
            name(&mut found[at].entry, Some(id));
        }
    }
    for at in large {
        match access::open(&path_of(&found[at].key, project)) {
            Ok(file) => name(&mut found[at].entry, vault.put_in_chunks(&file, file.metadata()?.len())?),
            Err(error) => tracing::debug!(%error, "a file cannot be read"),
        }
    }
    Ok(())
}

/// Names the content of the files at `places`, and copies nothing.
pub(crate) fn only_name(found: &mut [Found], places: &[usize], project: &Path) {
    let named = |at: &usize| (*at, found[*at].entry.name_content(&path_of(&found[*at].key, project)));
    for (at, id) in places.par_iter().map(named).collect::<Vec<_>>() {
        name(&mut found[at].entry, id);
    }
}

fn name(entry: &mut Entry, id: Option<Id>) {
    entry.content = Content::new(entry.content.standing(), id);
}
