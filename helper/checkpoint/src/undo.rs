//! Taking back the changes between two snapshots, while keeping every other edit.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::snapshot::Blob;
use crate::{Checkpoints, Error, Git, Scope};

impl Checkpoints {
    /// Reverts what changed from `before` to `after`, and returns the absolute paths it wrote or removed.
    /// If a later edit overlaps any of it, nothing is touched.
    pub async fn undo(&mut self, before: &str, after: &str, scope: &Scope) -> Result<Vec<PathBuf>, Error> {
        let (before, after, now) = (self.load(before)?, self.load(after)?, self.snapshot(scope).await?);
        let git = self.git().await?;
        let later = self.tree_changes(after.tree()?, now.tree()?).await?;
        let changes = self.kept_changes(&before, &after).await?;

        let (mut plan, mut overlaps) = (Vec::new(), Vec::new());
        for (path, (old, new)) in &changes {
            let current = later.get(path).map_or(new, |(_, current)| current);
            // Something newer stands where the file would go: a folder of that name, or a file in place of its folder.
            let is_blocked = later.iter().any(|(other, (_, blob))| {
                blob.is_some() && other != path && (other.starts_with(path) || path.starts_with(other))
            });
            let wanted = match (old, new, current) {
                _ if now.lacks_content_of(path) || (is_blocked && old.is_some()) => None,
                _ if current == old => continue,
                _ if current == new => Some(old.clone()),
                (Some(old), Some(new), Some(current)) => self.merge(&git, current, new, old).await?.map(Some),
                _ => None,
            };
            match wanted {
                Some(blob) => plan.push((path.as_path(), blob)),
                None => overlaps.push(path.to_string_lossy().into_owned()),
            }
        }
        if !overlaps.is_empty() {
            return Err(Error::Overlap(overlaps));
        }
        self.write(&git, &plan).await?;
        Ok(plan.iter().map(|(path, _)| git.folder().join(path)).collect())
    }

    /// `current` with the change from `base` to `other` applied, unless they conflict or are not text.
    async fn merge(&self, git: &Git, current: &Blob, base: &Blob, other: &Blob) -> Result<Option<Blob>, Error> {
        let folder = tempfile::tempdir_in(&self.store)?;
        for (name, blob) in [("current", current), ("base", base), ("other", other)] {
            if !blob.mode.starts_with("100") {
                return Ok(None);
            }
            std::fs::write(folder.path().join(name), git.run(&["cat-file", "blob", &blob.id], &[]).await?)?;
        }
        let Ok(merged) = Git::new(folder.path()).run(&["merge-file", "-p", "current", "base", "other"], &[]).await
        else {
            return Ok(None);
        };
        let id = git.run(&["hash-object", "-w", "--no-filters", "--stdin"], &merged).await?;
        let mode = if current.mode == base.mode { &other.mode } else { &current.mode };
        Ok(Some(Blob { mode: mode.clone(), id: String::from_utf8_lossy(&id).trim().to_owned() }))
    }

    /// Git writes the files, from an index of just those, so that modes, links and filters come out right.
    async fn write(&self, git: &Git, plan: &[(&Path, Option<Blob>)]) -> Result<(), Error> {
        let mut entries = Vec::new();
        for (path, blob) in plan {
            match blob {
                Some(Blob { mode, id }) => {
                    entries.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat())
                }
                None => {
                    std::fs::remove_file(git.folder().join(path))?;
                    let parents = path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
                    let _ = parents
                        .map(|parent| git.folder().join(parent))
                        .filter(|parent| parent != self.project())
                        .try_for_each(std::fs::remove_dir);
                }
            }
        }
        let folder = tempfile::tempdir_in(&self.store)?;
        let git = git.clone().env("GIT_INDEX_FILE", folder.path().join("index"));
        git.run(&["update-index", "-z", "--index-info"], &entries).await?;
        git.run(&["checkout-index", "--all", "--force"], &[]).await.map(drop)
    }
}
