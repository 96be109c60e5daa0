//! A Git worktree for a job that writes, so that it never edits beside anybody.

use std::path::{Path, PathBuf};

use checkpoint::{Checkpoints, Git, Plan, Scope, Target};
use handoff::night::TASK_WORKTREES;

use crate::job::Worktree;
use crate::{Error, Job, Jobs, Source, branch, furnish};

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
    let top =
        top.map_err(|_| Error::Refused("This folder is not in a Git repository. Run `git init`, and commit.".into()))?;
    // Without this, `git status` would write to the user's index.
    Ok(Git::new(top.as_ref()).env("GIT_OPTIONAL_LOCKS", "0"))
}

pub(crate) fn python_links(worktree: &Path) -> PathBuf {
    worktree.with_extension("python")
}

/// `paths` from the top of `folder`.
pub(crate) fn names_in<'a>(folder: &Path, paths: impl IntoIterator<Item = &'a Path>) -> Vec<String> {
    let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    paths.into_iter().map(name).collect()
}

impl Jobs {
    /// A task's is among Claude Code's own. Some hosts ask before they enter any other, and a `CLAUDE.md` above the
    /// project would be lost there.
    pub fn worktree_of(&self, job: &Job) -> PathBuf {
        if job.listed.is_none() {
            return self.worktrees.join(&job.id);
        }
        let main = config::in_main_checkout(&job.project);
        let top = main.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&main);
        top.join(TASK_WORKTREES).join(job.short_id())
    }

    /// Makes a copy of the project as it is now, with the changes of `earlier`. Work that was cut off goes on in its own.
    pub(crate) async fn make_worktree(
        &self,
        job: &mut Job,
        source: &Source,
        earlier: &[Job],
    ) -> Result<ProjectCopy, Error> {
        let git = top_level(&job.project).await?;
        let folder = self.worktree_of(job);
        if !job.worktree.as_ref().is_some_and(Worktree::is_ready) {
            self.clear_away(job).await;
            job.worktree = Some(Worktree { folder: folder.clone(), before: None, head: None });
            self.save(job)?;
            job.worktree = Some(self.fill(job, source, earlier, &git, &folder).await?);
            job.is_applied = false;
            job.left_out.clear();
            self.save(job)?;
        }
        let top = git.folder().canonicalize()?;
        let folder = folder.canonicalize()?;
        let project = folder.join(job.project.canonicalize()?.strip_prefix(&top).unwrap_or(Path::new("")));
        std::fs::create_dir_all(&project)?;
        let python_path = source.pythons.path_for(&top, &job.project, &folder, &python_links(&folder))?;
        Ok(ProjectCopy { folder: project.canonicalize()?, python_path })
    }

    async fn fill(
        &self,
        job: &mut Job,
        source: &Source,
        earlier: &[Job],
        git: &Git,
        folder: &Path,
    ) -> Result<Worktree, Error> {
        let mut head = git.text(&["rev-parse", "--verify", "HEAD"]).await?;
        self.add_empty_worktree(job, git, folder, &head).await?;
        let rebuildable = checkpoint::copy_project(git.folder(), &source.scope, folder).await?;
        let built_on = self.build_on(job, earlier, folder).await?;
        if let Some(listed) = &mut job.listed {
            head = branch::begin(git, folder, &listed.branch, &source.scope, built_on).await?;
            listed.tip = Some(head.clone());
        } else {
            Git::new(folder).run(&["read-tree", "HEAD"], &[]).await?;
        }
        furnish::furnish(git, source, folder, &rebuildable).await?;
        let before = self.checkpoints(job, folder).take(&Scope::default()).await?.id().to_owned();
        self.bring_back_own_work(job, git, folder).await?;
        Ok(Worktree { folder: folder.to_owned(), before: Some(before), head: Some(head) })
    }

    /// A checkout would put the files through Git's filters. The job gets them as they are.
    async fn add_empty_worktree(&self, job: &Job, git: &Git, folder: &Path, head: &str) -> Result<(), Error> {
        let mut add = vec!["worktree", "add", "--quiet", "--no-checkout"];
        if let Some(listed) = &job.listed {
            branch::refuse_users_commits(git, listed).await?;
            // This keeps the worktrees, and itself, out of the user's `git status`.
            store::jot(&folder.with_file_name(".gitignore"), b"/*/\n/.gitignore\n")?;
            add.extend(["-B", &listed.branch]);
        } else {
            store::private_folder(&self.worktrees)?;
            add.push("--detach");
        }
        git.run(&[&add[..], &[&folder.to_string_lossy(), head]].concat(), &[]).await?;
        Ok(())
    }

    /// Makes those changes of `earlier` that still fit, and returns their files.
    async fn build_on(&self, job: &mut Job, earlier: &[Job], folder: &Path) -> Result<Vec<String>, Error> {
        let mut files = Vec::new();
        job.builds_on.clear();
        for task in earlier {
            let target = Target { folder: folder.to_owned(), ..Target::default() };
            match self.plan_change(task, target).await {
                Ok(plan) if plan.overlaps.is_empty() => {
                    files.extend(names_in(folder, plan.files().map(|(path, _)| path)));
                    self.carry_out_in_copy(job, plan).await?;
                    job.builds_on.push(task.id.clone());
                }
                Ok(_) => tracing::info!("an earlier task no longer fits, and is not built on"),
                Err(error) => tracing::warn!(%error, "an earlier task is not built on"),
            }
        }
        Ok(files)
    }

    /// A job that is carried on has its changes so far, with conflicts marked where they no longer fit.
    async fn bring_back_own_work(&self, job: &mut Job, git: &Git, folder: &Path) -> Result<(), Error> {
        job.conflicts.clear();
        self.bring_back_leftovers(job, folder).await?;
        if job.harvest.is_none() || job.is_applied {
            return Ok(());
        }
        let folder = folder.canonicalize()?;
        let target = Target { folder: folder.clone(), moves: self.moves_since(job, git).await, marks_conflicts: true };
        let plan = self.plan_change(job, target).await?;
        job.conflicts = names_in(&folder, plan.conflicts.iter().map(PathBuf::as_path));
        self.carry_out_in_copy(job, plan).await.map_err(|error| {
            Error::Refused(format!("Its changes so far no longer fit the project, because {error}. Its patch is kept."))
        })
    }

    async fn carry_out_in_copy(&self, job: &Job, plan: Plan) -> Result<(), Error> {
        let scratch = tempfile::tempdir_in(self.file(&job.id, ""))?;
        Ok(plan.carry_out(&scratch.path().join("saved")).await?)
    }

    pub(crate) fn checkpoints(&self, job: &Job, folder: &Path) -> Checkpoints {
        Checkpoints::new(folder, &self.file(&job.id, "checkpoints"))
    }
}
