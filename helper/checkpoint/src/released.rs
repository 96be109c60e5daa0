//! Snapshots of format 1, which are Git trees in an object folder of their own. They can still be shown and undone.
//!
//! They hold what Git's filters made of each file, so the bytes are those that a checkout would write.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use crate::changes::{self, Author, Delta, Deltas, Span};
use crate::entry::{Content, Entry, Shape, Stamp};
use crate::repository::Repository;
use crate::stamps::Stamps;
use crate::vault::Vault;
use crate::{Error, Git, git};

#[derive(Deserialize)]
struct Snapshot {
    /// The Git tree, or why there is none.
    tree: Result<String, String>,
    guarded: Stamps,
    /// Files that were too large, or unreadable.
    unkept: Stamps,
    ignored: BTreeSet<String>,
}

impl Snapshot {
    fn lacks_content_of(&self, path: &Path) -> bool {
        self.unkept.contains_key(&*path.to_string_lossy())
            || path.ancestors().any(|path| self.ignored.contains(&*path.to_string_lossy()))
    }
}

/// Later ids start with their format's number and a hyphen.
pub(crate) fn is_id(id: &str) -> bool {
    !id.contains('-')
}

pub(crate) fn deltas(project: &Path, store: &Path, span: &Span, vault: &Vault) -> Result<Deltas, Error> {
    if !is_id(&span.after) {
        return Err(Error::Untracked("the turn was cut off under an earlier version of Nightshift".into()));
    }
    let file = |id: &str| store.join(store::name(id)).with_extension("json");
    let load = |id| Ok::<Snapshot, Error>(serde_json::from_slice(&std::fs::read(file(id))?)?);
    let before = load(&span.before)?;
    let after = load(&span.after)?;
    let (old_tree, new_tree) =
        before.tree.clone().and_then(|old| Ok((old, after.tree.clone()?))).map_err(Error::Untracked)?;
    let began_at = Entry::new(&file(&span.before).metadata()?).stamp.modified;
    let no_repository = || Error::Untracked("this folder is no longer in a Git repository".into());
    let top = git::wait(Repository::around(project)).ok_or_else(no_repository)?.top().to_owned();
    let git = Git::new(&top).env("GIT_OBJECT_DIRECTORY", store.join("objects"));

    let mut deltas = Vec::new();
    let raw = git::wait(git.run(&["diff-tree", "-r", "-z", "--no-renames", &old_tree, &new_tree], &[]))?;
    for pair in git::fields(&raw).collect::<Vec<_>>().chunks_exact(2) {
        let words = String::from_utf8_lossy(pair[0]);
        let name = git::path(pair[1]);
        let [_, old_mode, new_mode, old, new, _] = words.split([':', ' ']).collect::<Vec<_>>()[..] else { continue };
        let path = top.join(name);
        if before.lacks_content_of(name)
            || after.unkept.contains_key(&*name.to_string_lossy())
            || !path.starts_with(project)
        {
            continue;
        }
        let current = Entry::at(&path)?;
        let side = |mode, id| side(&git, name, mode, id, current, vault);
        let old = side(old_mode, old)?;
        let new = side(new_mode, new)?;
        // A file in an open merge conflict was missing from the first tree, although it was there.
        let is_older = old.is_none() && current.is_some_and(|current| current.stamp.changed < began_at);
        let is_absent =
            current.is_some_and(|current| span.absences.iter().any(|time| time.contains(&current.stamp.changed)));
        let author = if is_older || is_absent { Author::Unknown } else { Author::Codex };
        deltas.push(Delta { author, ..Delta::new(path, old, new) });
    }
    let was_unkept = before.ignored.iter().chain(before.unkept.keys()).map(|name| top.join(name));
    let lost = Entry { shape: Shape::File, mode: 0, stamp: Stamp::default(), content: Content::Ignored };
    for path in was_unkept.filter(|path| path.starts_with(project) && path.symlink_metadata().is_err()) {
        deltas.push(Delta::new(path, Some(lost), None));
    }
    let guarded = changes::guarded(project, &before.guarded, &after.guarded);
    Ok(Deltas { deltas, guarded, repositories: vec![top.clone()], top, ..Deltas::default() })
}

/// One side of a change. Git knew only whether it could be run, so the rest of the mode is that of the `current` file.
fn side(
    git: &Git,
    name: &Path,
    mode: &str,
    id: &str,
    current: Option<Entry>,
    vault: &Vault,
) -> Result<Option<Entry>, Error> {
    let rest = current.filter(|current| current.shape == Shape::File).map_or(0o644, |current| current.mode);
    let (shape, mode) = match mode {
        "120000" => (Shape::Link, 0),
        "100755" => (Shape::File, rest | (rest & 0o444) >> 2),
        "100644" => (Shape::File, rest & !0o111),
        _ => return Ok(None),
    };
    let path = format!("--path={}", name.display());
    let form: &[&str] = if shape == Shape::Link { &["blob"] } else { &["--filters", &path] };
    let content = Content::Kept(vault.put(&git::wait(git.run(&[&["cat-file"], form, &[id]].concat(), &[]))?)?);
    Ok(Some(Entry { shape, mode, stamp: Stamp::default(), content }))
}
