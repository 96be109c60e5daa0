//! Gives a job's worktree the ignored files that it needs to run the project's tests.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use checkpoint::{Git, Scope};

use crate::Error;

/// Claude Code copies the ignored files that this names into its own worktrees.
const INCLUDE_FILE: &str = ".worktreeinclude";
const DEPENDENCIES: &[&str] = &["node_modules", ".venv", "venv", "vendor"];
/// Tools write these inside a folder of dependencies, so a job gets its own.
const CACHES: &[&str] = &[".cache", ".vite", ".vite-temp", ".vitest", ".tmp"];

/// `rebuildable` are the folders that the copy has left out as such.
pub(crate) async fn furnish(git: &Git, scope: &Scope, worktree: &Path, rebuildable: &[PathBuf]) -> Result<(), Error> {
    let top = git.folder().canonicalize()?;
    let ignored = names(git, &["--exclude-standard", "--directory"]).await?;
    let mut included = Vec::new();
    if top.join(INCLUDE_FILE).is_file() {
        included = names(git, &["--exclude-from", INCLUDE_FILE]).await?;
        included.retain(|name| ignored.iter().any(|place| name.starts_with(place)));
    }
    let is_open = |name: &&PathBuf| !name.ancestors().any(|place| scope.closed.is_match(top.join(place)));
    for name in included.iter().filter(is_open) {
        let from = top.join(name);
        let to = worktree.join(name);
        to.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        match from.read_link() {
            Ok(target) => symlink(target, to)?,
            Err(_) if from.is_file() => drop(std::fs::copy(from, to)?),
            Err(_) => {}
        }
    }
    let holds_dependencies =
        |name: &&PathBuf| DEPENDENCIES.iter().any(|folder| name.ends_with(folder)) && top.join(name).is_dir();
    for name in ignored.iter().chain(rebuildable).filter(holds_dependencies).filter(is_open) {
        if !worktree.join(name).exists() {
            lend(&top.join(name), &worktree.join(name), &top, worktree)?;
        }
    }
    Ok(())
}

/// The untracked paths that `patterns` exclude.
async fn names(git: &Git, patterns: &[&str]) -> Result<Vec<PathBuf>, Error> {
    let listed = git.run(&[&["ls-files", "-z", "--others", "--ignored"], patterns].concat(), &[]).await?;
    let names = listed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| Path::new(std::ffi::OsStr::from_bytes(name)).components().collect()).collect())
}

/// Fills `to` with links to what `from` holds. The job's sandbox cannot write through them.
fn lend(from: &Path, to: &Path, top: &Path, worktree: &Path) -> io::Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        let own = from.join(&name);
        let lent = to.join(&name);
        match own.read_link() {
            // A link to a package of the workspace thus leads to the job's copy of it.
            Ok(target) => symlink(target.strip_prefix(top).map_or(target.clone(), |name| worktree.join(name)), lent)?,
            Err(_) if CACHES.iter().any(|cache| name == *cache) => {}
            Err(_) if own.is_dir() && (name == ".bin" || name.as_bytes().starts_with(b"@")) => {
                lend(&own, &lent, top, worktree)?;
            }
            Err(_) => symlink(own, lent)?,
        }
    }
    Ok(())
}
