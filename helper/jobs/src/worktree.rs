//! A Git worktree for a job that writes, so that it never edits beside anybody.

use std::path::{Path, PathBuf};

use checkpoint::{Change, Checkpoints, Git, Scope, Span, Standing};

use crate::job::{Harvest, Worktree};
use crate::{Error, Job, Jobs, Pythons};

const LEFT_BEHIND_NAMED: usize = 20;

/// Where a job that writes works.
#[derive(Clone, Debug, PartialEq)]
pub struct ProjectCopy {
    /// The project's place in the worktree.
    pub folder: PathBuf,
    /// What makes Python import from there.
    pub python_path: Option<String>,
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

fn python_links(worktree: &Path) -> PathBuf {
    worktree.with_extension("python")
}

impl Jobs {
    /// Makes a copy of the project as it is now, and returns the project's place in it.
    pub(crate) async fn branch(&self, job: &mut Job, scope: &Scope) -> Result<PathBuf, Error> {
        let git = top_level(&job.project).await?;
        let folder = self.worktrees.join(&job.id);
        let before = match &job.harvest {
            // A job that is continued goes on in the worktree that was kept for it.
            Some(kept) if folder.exists() => {
                if job.is_applied {
                    kept.after.clone()
                } else {
                    kept.before.clone()
                }
            }
            _ => self.copy_project(job, scope, &git, &folder).await?,
        };
        job.worktree = Some(Worktree { folder: folder.clone(), before: Some(before) });
        job.is_applied = false;
        self.save(job)?;
        let project =
            folder.join(Git::new(&job.project).text(&["rev-parse", "--show-prefix"]).await?.trim_end_matches('/'));
        std::fs::create_dir_all(&project)?;
        Ok(project.canonicalize()?)
    }

    /// What makes Python import from the job's worktree, and not from the user's checkout.
    pub(crate) async fn python_path(&self, job: &Job, pythons: &Pythons) -> Result<Option<String>, Error> {
        let top = top_level(&job.project).await?.folder().canonicalize()?;
        let worktree = self.worktrees.join(&job.id).canonicalize()?;
        Ok(pythons.path_for(&top, &job.project, &worktree, &python_links(&worktree))?)
    }

    /// Returns the checkpoint of the plain copy. The changes of a job that is continued are made again after it.
    async fn copy_project(&self, job: &mut Job, scope: &Scope, git: &Git, folder: &Path) -> Result<String, Error> {
        job.worktree = Some(Worktree { folder: folder.to_owned(), before: None });
        self.save(job)?;
        store::private_folder(&self.worktrees)?;
        // A checkout would put the files through Git's filters. The job gets them as they are.
        git.run(&["worktree", "add", "--quiet", "--detach", "--no-checkout", &folder.to_string_lossy(), "HEAD"], &[])
            .await?;
        Git::new(folder).run(&["read-tree", "HEAD"], &[]).await?;
        let rebuildable = checkpoint::copy_project(git.folder(), scope, folder).await?;
        crate::furnish::furnish(git, scope, folder, &rebuildable).await?;

        let checkpoints = self.checkpoints(job, folder);
        let before = checkpoints.take(&Scope::default()).await?.id().to_owned();
        if let Some(earlier) = job.harvest.as_ref().filter(|_| !job.is_applied) {
            let plan = checkpoints.plan_apply(Span::new(&earlier.before, &earlier.after), folder).await?;
            let scratch = tempfile::tempdir_in(self.file(&job.id, ""))?;
            plan.carry_out(&scratch.path().join("saved")).await.map_err(|error| {
                Error::Refused(format!(
                    "Its changes so far no longer fit the project, because {error}. Its patch is kept."
                ))
            })?;
        }
        Ok(before)
    }

    /// Turns the job's worktree into a patch, and removes it unless it holds something that no patch can.
    pub(crate) async fn harvest(&self, job: &mut Job) -> Result<(), Error> {
        let Some(Worktree { folder, before }) = job.worktree.take() else { return Ok(()) };
        if let Some(before) = before {
            let harvest = self.make_patch(job, &folder, before).await.map_err(|why| {
                Error::Refused(format!("No patch could be made: {why}. Codex's work is in {}.", folder.display()))
            })?;
            if !job.harvest.insert(harvest).left_behind.is_empty() {
                return Ok(());
            }
        }
        // The record comes first: with the worktree gone, it is the only way to the job's work.
        self.save(job)?;
        if python_links(&folder).exists() {
            std::fs::remove_dir_all(python_links(&folder))?;
        }
        let remove = ["worktree", "remove", "--force", "--force", &folder.to_string_lossy()];
        if let Err(error) = Git::new(&job.project).run(&remove, &[]).await {
            tracing::info!(%error, removed = std::fs::remove_dir_all(&folder).is_ok(), "Git did not remove a job's worktree");
        }
        Ok(())
    }

    async fn make_patch(&self, job: &mut Job, folder: &Path, before: String) -> Result<Harvest, Error> {
        let checkpoints = self.checkpoints(job, folder);
        let top = folder.canonicalize()?;
        // Codex's sandbox leaves these behind, empty.
        for placeholder in [".agents", ".aws", ".codex"].map(|name| folder.join(name)) {
            if placeholder.read_dir().is_ok_and(|mut inside| inside.next().is_none()) {
                std::fs::remove_dir(placeholder)?;
            }
        }
        let after = checkpoints.take(&Scope::default()).await?.id().to_owned();
        let comparison = checkpoints.changes(Span::new(&before, &after)).await?;
        comparison.untracked.map_or(Ok(()), |why| Err(Error::Refused(why)))?;
        let fits_patch = |change: &Change| change.can_be_shown && change.standing == Standing::Ordinary;
        let names = |in_patch: bool| {
            let changes = comparison.changes.iter().filter(move |change| fits_patch(change) == in_patch);
            changes.map(|change| change.path.strip_prefix(&top).unwrap_or(&change.path).to_string_lossy().into_owned())
        };
        job.changed = names(true).collect();
        store::write(&self.patch_file(&job.id), &checkpoints.patch(Span::new(&before, &after)).await?)?;
        Ok(Harvest {
            folder: folder.to_owned(),
            before,
            after,
            left_behind: names(false).take(LEFT_BEHIND_NAMED).collect(),
        })
    }

    pub(crate) fn checkpoints(&self, job: &Job, folder: &Path) -> Checkpoints {
        Checkpoints::new(folder, &self.file(&job.id, "checkpoints"))
    }
}
