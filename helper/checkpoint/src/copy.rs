//! Copies a project for a job, byte for byte and past Git's filters.

use std::path::{Path, PathBuf};

use crate::entry::{Content, Entry, MAX_IN_MEMORY, Shape};
use crate::git::{self, blocking};
use crate::snapshot::Snapshot;
use crate::take::{Reading, take};
use crate::{Error, Scope, places};

/// Leaves out what is ignored, closed or rebuildable, the repositories' own folders, and large files that Git lacks.
/// Returns the rebuildable folders, from the top of `project`.
pub async fn copy_project(project: &Path, scope: &Scope, copy: &Path) -> Result<Vec<PathBuf>, Error> {
    let project = project.canonicalize()?;
    let scope = Scope { folders: Vec::new(), ..scope.clone() };
    let copy = copy.to_owned();
    blocking(move || {
        let snapshot = take(&project, &scope, &Snapshot::default(), &mut Default::default(), Reading::Skip)?;
        if let Some(why) = snapshot.head.untracked {
            return Err(Error::Untracked(why));
        }
        let mut rebuildable = Vec::new();
        for (name, entry) in snapshot.entries.iter().map(|(key, entry)| (git::path(key), entry)) {
            let is_wanted = match entry.content {
                Content::InGit(_) => true,
                Content::Unknown => entry.stamp.size <= MAX_IN_MEMORY,
                _ => false,
            };
            if entry.shape == Shape::ShutFolder && entry.content == Content::Rebuildable {
                rebuildable.push(name.to_owned());
            } else if is_wanted && !name.ancestors().any(places::is_history) {
                copy_one(entry, &project.join(name), &copy.join(name))?;
            }
        }
        Ok(rebuildable)
    })
    .await
}

fn copy_one(entry: &Entry, from: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let copied = match entry.shape {
        Shape::Folder => std::fs::create_dir_all(to),
        Shape::Link => from.read_link().and_then(|target| std::os::unix::fs::symlink(target, to)),
        Shape::File => std::fs::copy(from, to).map(drop),
        Shape::ShutFolder | Shape::Special => Ok(()),
    };
    match copied {
        Err(error) if std::fs::File::open(from).is_err() => {
            tracing::info!(%error, "a file is left out of a copy");
            Ok(())
        }
        copied => copied,
    }
}
