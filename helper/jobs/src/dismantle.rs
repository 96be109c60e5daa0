//! Removes a worktree. What the job has made there that its change cannot hold is moved to a folder of its own first.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use checkpoint::Git;
use handoff::night::TASK_WORKTREES;
use handoff::text::list_up_to;

use crate::worktree::python_links;
use crate::{Error, Job, Jobs, branch};

const LEFTOVERS_NAMED: usize = 20;
const MOVED_AT_ONCE: usize = 500;

impl Jobs {
    /// Leaves no worktree of a job that has ended, and no branch unless a decision is to come.
    pub async fn dismantle(&self, job: &Job) {
        if job.worktree.as_ref().is_some_and(|worktree| worktree.is_ready()) {
            return;
        }
        self.clear_away(job).await;
        if let Some(listed) = job.listed.as_ref().filter(|_| !job.awaits_decision()) {
            branch::delete(&Git::new(&job.project), listed).await;
        }
    }

    /// Says where the work is that its change does not hold, if there is any.
    pub fn left_behind(&self, job: &Job) -> Option<String> {
        let harvest = job.harvest.as_ref()?;
        let names = list_up_to(LEFTOVERS_NAMED, harvest.left_behind.iter().cloned())?;
        let folder = if harvest.folder.exists() { harvest.folder.clone() } else { self.leftovers(job) };
        Some(format!("Not in its change, being ignored or too large: {names}. See {}", folder.display()))
    }

    /// Removes the worktree that it has harvested, and one that was never ready.
    pub(crate) async fn clear_away(&self, job: &Job) {
        if let Some(worktree) = &job.worktree {
            remove(&job.project, &worktree.folder).await;
        }
        let Some(harvest) = job.harvest.as_ref().filter(|harvest| harvest.folder.exists()) else { return };
        match move_out(&harvest.folder, &harvest.left_behind, &self.leftovers(job)).await {
            Ok(()) => remove(&job.project, &harvest.folder).await,
            Err(error) => tracing::warn!(%error, "a worktree stays, since it holds the only copy of some work"),
        }
    }

    pub(crate) async fn bring_back_leftovers(&self, job: &Job, worktree: &Path) -> Result<(), Error> {
        if self.leftovers(job).exists() {
            run("cp", vec!["-RPpf".into(), self.leftovers(job).join(".").into(), worktree.into()]).await?;
        }
        Ok(())
    }

    fn leftovers(&self, job: &Job) -> PathBuf {
        self.file(&job.id, "leftovers")
    }
}

async fn move_out(worktree: &Path, names: &[String], to: &Path) -> io::Result<()> {
    let mut by_folder = BTreeMap::<PathBuf, Vec<OsString>>::new();
    for name in names.iter().filter(|name| worktree.join(name).symlink_metadata().is_ok()) {
        // An earlier run's, which this one began with.
        if to.join(name).symlink_metadata().is_ok_and(|found| found.is_dir()) {
            std::fs::remove_dir_all(to.join(name))?;
        }
        by_folder.entry(to.join(name).with_file_name("")).or_default().push(worktree.join(name).into());
    }
    for (folder, paths) in by_folder {
        store::private_folder(&folder)?;
        for some in paths.chunks(MOVED_AT_ONCE) {
            // Unlike a rename, this also works between two disks.
            run("mv", [&["-f".into()], some, &[folder.clone().into()]].concat()).await?;
        }
    }
    Ok(())
}

async fn run(program: &str, arguments: Vec<OsString>) -> io::Result<()> {
    let output = platform::async_command(program).args(arguments).kill_on_drop(true).output().await?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

async fn remove(project: &Path, worktree: &Path) {
    let command = ["worktree", "remove", "--force", "--force", &worktree.to_string_lossy()];
    if let Err(error) = Git::new(project).run(&command, &[]).await {
        tracing::info!(%error, "Git did not remove a worktree");
    }
    for folder in [worktree.to_owned(), python_links(worktree)].into_iter().filter(|folder| folder.exists()) {
        if let Err(error) = std::fs::remove_dir_all(folder) {
            tracing::warn!(%error, "a worktree is left behind");
        }
    }
    if let Some(shared) = worktree.parent().filter(|folder| folder.ends_with(TASK_WORKTREES))
        && let Err(error) = remove_if_unused(shared)
    {
        tracing::info!(%error, "the folder of the tasks' worktrees stays");
    }
}

/// With the last worktree go the folders that were made for it.
fn remove_if_unused(shared: &Path) -> io::Result<()> {
    if store::children(shared).any(|child| child.is_dir()) {
        return Ok(());
    }
    std::fs::remove_dir_all(shared)?;
    let made = shared.ancestors().take(Path::new(TASK_WORKTREES).iter().count()).skip(1);
    for folder in made.take_while(|folder| store::children(folder).next().is_none()) {
        std::fs::remove_dir(folder)?;
    }
    Ok(())
}
