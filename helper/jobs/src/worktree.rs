//! A Git worktree for a job that writes, so that it never edits beside anybody.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use checkpoint::{Checkpoints, Git, Scope};
use serde::{Deserialize, Serialize};

use crate::{Error, Job, Jobs};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    folder: PathBuf,
    /// The checkpoint from before Codex began.
    before: Option<String>,
}

/// Whether `project` is in a repository that has a commit.
pub async fn can_branch(project: &Path) -> bool {
    Git::new(project).text(&["rev-parse", "--verify", "HEAD"]).await.is_ok()
}

pub(crate) async fn top_level(project: &Path) -> Result<Git, Error> {
    let top = Git::new(project).text(&["rev-parse", "--show-toplevel"]).await;
    let top = top.map_err(|_| Error::Refused("This folder is not in a Git repository.".into()))?;
    // Without this, `git status` would write to the user's index.
    Ok(Git::new(top.as_ref()).env("GIT_OPTIONAL_LOCKS", "0"))
}

impl Jobs {
    /// Makes a copy of the project as it is now, and returns the project's place in it.
    pub(crate) async fn branch(&self, job: &mut Job, scope: &Scope) -> Result<PathBuf, Error> {
        let (git, folder) = (top_level(&job.project).await?, self.worktrees.join(&job.id));
        job.worktree = Some(Worktree { folder: folder.clone(), before: None });
        self.save(job)?;
        store::private_folder(&self.worktrees)?;
        git.run(&["worktree", "add", "--quiet", "--detach", &folder.to_string_lossy(), "HEAD"], &[]).await?;

        let status =
            git.run(&["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all"], &[]).await?;
        for name in status.split(|byte| *byte == 0).filter_map(|line| line.get(3..)).map(OsStr::from_bytes) {
            let from = git.folder().join(name);
            if !from.ancestors().any(|path| scope.excluded.is_match(path)) {
                copy(&from, &folder, name.as_ref())?;
            }
        }
        let before = self.checkpoints(job, &folder).take(&Scope::default()).await?;
        job.worktree = Some(Worktree { folder: folder.clone(), before: Some(before) });
        self.save(job)?;
        let project =
            folder.join(Git::new(&job.project).text(&["rev-parse", "--show-prefix"]).await?.trim_end_matches('/'));
        std::fs::create_dir_all(&project)?;
        Ok(project.canonicalize()?)
    }

    /// Turns the job's worktree into a patch, and removes it unless it holds something that no patch can.
    pub(crate) async fn harvest(&self, job: &mut Job) -> Result<(), Error> {
        let Some(Worktree { folder, before }) = job.worktree.take() else { return Ok(()) };
        if let Some(before) = before {
            let kept = |why: &str| {
                Error::Refused(format!("No patch could be made: {why}. Codex's work is in {}.", folder.display()))
            };
            let mut checkpoints = self.checkpoints(job, &folder);
            let after = checkpoints.take(&Scope::default()).await?;
            let comparison = checkpoints.compare(&before, &after).await?;
            if let Some(why) = comparison.untracked.as_deref().or(comparison
                .changes
                .iter()
                .any(|change| !change.kept)
                .then_some("a file is too large"))
            {
                return Err(kept(why));
            }
            let top = folder.canonicalize()?;
            job.changed = comparison
                .changes
                .iter()
                .map(|change| change.path.strip_prefix(&top).unwrap_or(&change.path).to_string_lossy().into())
                .collect();
            store::write(&self.patch_file(&job.id), &checkpoints.patch(&before, &after).await?)?;
        }
        let _ = Git::new(&job.project)
            .run(&["worktree", "remove", "--force", "--force", &folder.to_string_lossy()], &[])
            .await;
        [folder, self.file(&job.id, "checkpoints")].iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
        Ok(())
    }

    fn checkpoints(&self, job: &Job, folder: &Path) -> Checkpoints {
        Checkpoints::new(folder, &self.file(&job.id, "checkpoints"))
    }
}

/// Makes `name` under `top` what `from` is: a file, a link, or nothing.
fn copy(from: &Path, top: &Path, name: &Path) -> std::io::Result<()> {
    let to = top.join(name);
    // A folder has become a link, or the reverse. Following it would lead out of the worktree.
    if name.ancestors().skip(1).any(|parent| top.join(parent).is_symlink()) {
        return Ok(());
    }
    let Ok(file) = from.symlink_metadata() else { return std::fs::remove_file(to).or(Ok(())) };
    let _ = std::fs::remove_file(&to).or_else(|_| std::fs::remove_dir_all(&to));
    to.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    if file.is_symlink() {
        std::os::unix::fs::symlink(from.read_link()?, to)
    } else if file.is_file() && file.len() <= checkpoint::MAX_FILE {
        std::fs::copy(from, to).map(drop)
    } else {
        Ok(())
    }
}
