//! Gives a job's worktree the ignored files that it needs to run the project's tests.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use checkpoint::{Git, Scope, WORKTREES, is_rebuildable};

use crate::{Error, Pythons};

/// Claude Code copies the ignored files that this names into its own worktrees.
const INCLUDE_FILE: &str = ".worktreeinclude";
const DEPENDENCIES: &[&str] = &["node_modules", ".venv", "venv", "vendor"];
/// Tools write these inside a folder of dependencies, so a job gets its own.
const CACHES: &[&str] = &[".cache", ".vite", ".vite-temp", ".vitest", ".tmp"];

/// In bytes: how much of the other ignored files is copied, where no such file names them.
const BUDGET: u64 = 64 << 20;
/// What a file takes of that at least, which bounds their number.
const LEAST_COST: u64 = 16 << 10;
const MAX_LOOKED_AT: usize = 20_000;

/// What a worktree is made from.
#[derive(Clone, Default)]
pub struct Source {
    /// What that closes is not copied.
    pub scope: Scope,
    /// How the user's rules hold in the worktree. An ignored file that is closed there too is copied all the same.
    pub scope_there: Scope,
    pub pythons: Pythons,
}

/// `rebuildable` are the folders that the copy has left out as such.
pub(crate) async fn furnish(git: &Git, source: &Source, worktree: &Path, rebuildable: &[PathBuf]) -> Result<(), Error> {
    let top = git.folder().canonicalize()?;
    let ignored = names(git, &["--exclude-standard", "--directory"]).await?;
    let is_closed = |scope: &Scope, path: PathBuf| path.ancestors().any(|place| scope.closed.is_match(place));
    let is_open = |name: &&PathBuf| !is_closed(&source.scope, top.join(name));
    let mut included;
    if top.join(INCLUDE_FILE).is_file() {
        included = names(git, &["--exclude-from", INCLUDE_FILE]).await?;
        included.retain(|name| ignored.iter().any(|place| name.starts_with(place)));
    } else {
        included = likely_needed(&top, &ignored);
    }
    included.retain(|name| !name.starts_with(WORKTREES) && worktree.join(name).symlink_metadata().is_err());
    for name in included.iter().filter(|name| is_open(name) || is_closed(&source.scope_there, worktree.join(name))) {
        let from = top.join(name);
        let to = worktree.join(name);
        to.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        match from.read_link() {
            Ok(target) => symlink(in_copy(&target, &top, worktree), to)?,
            Err(_) if from.is_file() && std::fs::File::open(&from).is_ok() => drop(std::fs::copy(from, to)?),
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

/// Such as a `.env` or a small database: of the `ignored` files that no build makes, those nearest to the top.
fn likely_needed(top: &Path, ignored: &[PathBuf]) -> Vec<PathBuf> {
    let is_users = |path: &Path| {
        let is_lent = DEPENDENCIES.iter().any(|folder| path.ends_with(folder)) && path.is_dir();
        !is_lent && !path.ends_with(WORKTREES) && !path.join(".git").exists() && !is_rebuildable(path)
    };
    let mut files = Vec::new();
    for place in ignored {
        let inside = walkdir::WalkDir::new(top.join(place)).follow_root_links(false).into_iter();
        for found in inside.filter_entry(|found| is_users(found.path())).take(MAX_LOOKED_AT).flatten() {
            let Some(size) = found.metadata().ok().filter(|it| !it.is_dir()).map(|it| it.len()) else { continue };
            files.push((found.path().iter().count(), size.max(LEAST_COST), found.into_path()));
        }
    }
    files.sort();
    files.dedup();
    let mut left = BUDGET;
    let mut chosen = Vec::new();
    for (_, cost, path) in files {
        if cost <= left {
            left -= cost;
            chosen.extend(path.strip_prefix(top).map(Path::to_owned));
        }
    }
    chosen
}

/// A link into the user's checkout must lead into the copy.
fn in_copy(target: &Path, top: &Path, worktree: &Path) -> PathBuf {
    target.strip_prefix(top).map_or(target.to_owned(), |name| worktree.join(name))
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
            Ok(target) => symlink(in_copy(&target, top, worktree), lent)?,
            Err(_) if CACHES.iter().any(|cache| name == *cache) => {}
            Err(_) if own.is_dir() && (name == ".bin" || name.as_bytes().starts_with(b"@")) => {
                lend(&own, &lent, top, worktree)?;
            }
            Err(_) => symlink(own, lent)?,
        }
    }
    Ok(())
}
