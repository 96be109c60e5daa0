//! Changes as a unified diff, and the three-way merge of one file. Git does both, in a scratch folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::changes::{Author, Delta, Deltas};
use crate::entry::{Shape, Standing};
use crate::vault::Vault;
use crate::{Error, Git, git};

/// The line that opens a conflict in a file.
pub const CONFLICT_MARKER: &str = "<<<<<<< the user's files";

/// Who is to read a diff. Nobody is shown a file that a deny rule covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    User,
    /// It is not shown the files that Git ignores.
    Claude,
    /// It is shown only what Git would take: nothing ignored, and nothing outside a repository.
    Outsider,
}

impl Audience {
    fn sees(self, delta: &Delta, repositories: &[PathBuf]) -> bool {
        let is_in_git = || repositories.iter().any(|top| delta.path.starts_with(top));
        match self {
            Self::User => delta.standing() <= Standing::Ignored,
            Self::Claude => delta.standing() == Standing::Ordinary,
            Self::Outsider => delta.standing() == Standing::Ordinary && is_in_git(),
        }
    }
}

/// `form` is `--patch` or `--binary`. Paths are from the top of the repository.
pub(crate) fn unified(
    changes: &Deltas,
    audience: Audience,
    form: &str,
    vault: &Vault,
    store: &Path,
) -> Result<Vec<u8>, Error> {
    let is_shown =
        |it: &&Delta| it.can_be_shown() && it.author == Author::Codex && audience.sees(it, &changes.repositories);
    let shown: Vec<_> = changes.deltas.iter().filter(is_shown).collect();
    // A file that someone else has changed in between has a diff for each side of that.
    let by_file: Vec<_> = shown.chunk_by(|a, b| a.path == b.path).collect();
    let options = ["--no-renames", form];
    let round = |at: usize| {
        one_round(by_file.iter().filter_map(|file| file.get(at).copied()), &changes.top, &options, vault, store)
    };
    let rounds = by_file.iter().map(|file| file.len()).max().unwrap_or(0);
    Ok((0..rounds).map(round).collect::<Result<Vec<_>, _>>()?.concat())
}

/// Those of `deltas` that Git takes for one file that was moved: its removal, and its arrival.
pub(crate) fn moves<'a>(
    deltas: &[&'a Delta],
    top: &Path,
    vault: &Vault,
    store: &Path,
) -> Result<Vec<(&'a Delta, &'a Delta)>, Error> {
    let candidates = deltas.iter().copied().filter(|delta| delta.old.is_none() || delta.new.is_none());
    let options = ["--find-renames", "--diff-filter=R", "--name-status", "-z"];
    let listed = one_round(candidates, top, &options, vault, store)?;
    let find = |field: &[u8]| {
        let path = top.join(git::path(field).iter().skip(1).collect::<PathBuf>());
        deltas.iter().copied().find(|delta| delta.path == path)
    };
    let fields: Vec<_> = git::fields(&listed).collect();
    Ok(fields.chunks_exact(3).filter_map(|line| find(line[1]).zip(find(line[2]))).collect())
}

fn one_round<'a>(
    deltas: impl Iterator<Item = &'a Delta>,
    top: &Path,
    options: &[&str],
    vault: &Vault,
    store: &Path,
) -> Result<Vec<u8>, Error> {
    let scratch = tempfile::tempdir_in(store)?;
    let folders = ["a", "b"].map(|side| scratch.path().join(side));
    folders.iter().try_for_each(std::fs::create_dir)?;
    for delta in deltas {
        let name = delta.path.strip_prefix(top).or(delta.path.strip_prefix("/")).unwrap_or(&delta.path);
        for (folder, side) in folders.iter().zip([delta.old, delta.new]) {
            let Some((side, id)) = side.and_then(|side| Some((side, side.id()?))) else { continue };
            let path = folder.join(name);
            let content = vault.get(id)?.ok_or(Error::Gone)?;
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            if side.shape == Shape::Link {
                std::os::unix::fs::symlink(OsStr::from_bytes(&content), path)?;
            } else {
                std::fs::write(&path, content)?;
                std::fs::set_permissions(path, PermissionsExt::from_mode(side.mode & 0o777 | 0o600))?;
            }
        }
    }
    let diff = [&["diff", "--no-index", "--no-prefix", "--no-ext-diff"], options, &["a", "b"]].concat();
    git::wait(Git::bare(scratch.path()).run_allowing(1, &diff, &[]))
}

pub(crate) enum Merged {
    Clean(Vec<u8>),
    /// With markers around each conflict. What is not text is left as it was.
    Marked(Vec<u8>),
}

/// `current` with the change from `base` to `other` made in it.
pub(crate) fn merge(current: &[u8], base: &[u8], other: &[u8], store: &Path) -> Result<Merged, Error> {
    let scratch = tempfile::tempdir_in(store)?;
    for (name, content) in [("current", current), ("base", base), ("other", other)] {
        std::fs::write(scratch.path().join(name), content)?;
    }
    let label = CONFLICT_MARKER.trim_start_matches(['<', ' ']);
    let command = ["merge-file", "-L", label, "-L", "base", "-L", "this task", "current", "base", "other"];
    let outcome = git::wait(Git::bare(scratch.path()).run(&command, &[]));
    let merged = std::fs::read(scratch.path().join("current"))?;
    if let Err(error) = outcome {
        tracing::debug!(%error, "a file could not be merged");
        return Ok(Merged::Marked(merged));
    }
    Ok(Merged::Clean(merged))
}
