//! A project's list of tasks for the night: adding to it, its order, and taking a task from it.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use handoff::mask;
use handoff::night::task_folder_around;
use handoff::text::{len, line};

use crate::job::Listed;
use crate::{Error, Job, Jobs, Kind, ProjectCopy, SentBack, Source, State, branch, can_branch, try_lock};

/// How many may wait.
pub const MAX_TASKS: usize = 100;
/// In characters. A task becomes a goal, and this is the host's limit for one.
pub const MAX_LISTED: usize = 4_000;
/// Whoever only looks whether a lock is held holds it for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const EDIT_PATIENCE: Duration = Duration::from_secs(60);

/// The right to run a list or a task. The system takes it back however its holder ends.
pub struct Claim {
    _lock: File,
}

impl Jobs {
    /// The current tasks of `owner`, in their order.
    pub async fn tasks(&self, owner: &str) -> Vec<Job> {
        let mut tasks = self.list(owner).await;
        tasks.retain(|job| job.listed.is_some() && job.is_current());
        tasks.sort_by_key(|task| (place(task), task.created_at));
        tasks
    }

    /// Adds those of `texts` that are not on the list already, or none of them.
    pub async fn add_tasks(&self, owner: &str, project: &Path, texts: &[String]) -> Result<Vec<Job>, Error> {
        let texts: Vec<_> = texts.iter().map(|text| handoff::text::plain(text)).collect();
        if let Some(long) = texts.iter().find(|text| len(text) > MAX_LISTED) {
            return Err(Error::Refused(format!(
                "Nothing was added, since “{}” has more than {MAX_LISTED} characters. Put its details in a file, and name that.",
                line(long, 40)
            )));
        }
        if !can_branch(project).await {
            let why =
                "Nothing was added, since a task needs a worktree, and this folder has no Git commit. Make one first.";
            return Err(Error::Refused(why.into()));
        }
        let _alone = self.edit_list(owner).await?;
        let tasks = self.tasks(owner).await;
        let is_open = |task: &&Job| !task.is_dropped && !task.is_applied;
        let is_known = |text: &&String| tasks.iter().filter(is_open).any(|task| task.task.as_ref() == Some(text));
        let texts: Vec<_> = texts.iter().filter(|text| !is_known(text)).collect();
        let total = texts.len() + tasks.iter().filter(|task| task.is_waiting()).count();
        if total > MAX_TASKS {
            return Err(Error::Refused(format!(
                "Nothing was added, since a list has at most {MAX_TASKS} tasks, and this would make {total}. Leave some for another night."
            )));
        }
        let mut added = Vec::new();
        for (number, text) in (next_number(&tasks)..).zip(texts) {
            let title = line(mask::secrets(text).lines().next().unwrap_or_default(), 72);
            let mut task = Job { task: Some(text.clone()), ..Job::new(owner, Kind::Task, title, project) };
            task.listed = Some(listing(&task, number));
            self.save(&task)?;
            added.push(task);
        }
        Ok(added)
    }

    /// Gives task `id` the place `to` among those that wait, from 0. Returns the place that it has got.
    pub async fn move_task(&self, owner: &str, id: &str, to: usize) -> Result<usize, Error> {
        let _alone = self.edit_list(owner).await?;
        let mut waiting = self.tasks(owner).await;
        waiting.retain(Job::is_waiting);
        let places: Vec<_> = waiting.iter().map(place).collect();
        let from = waiting.iter().position(|task| task.id == id);
        let task = waiting.remove(
            from.ok_or(Error::Refused("Only a task that waits can be moved. /nightshift queue shows those.".into()))?,
        );
        let to = to.min(waiting.len());
        waiting.insert(to, task);
        for (mut task, place) in waiting.into_iter().zip(places) {
            if let Some(listed) = task.listed.as_mut().filter(|listed| listed.place != place) {
                listed.place = place;
                self.save(&task)?;
            }
        }
        Ok(to)
    }

    /// Puts a task that has ended on the list again. A job becomes a task by this.
    pub async fn send_back(&self, mut job: Job, why: SentBack) -> Result<Job, Error> {
        let _alone = self.edit_list(&job.owner).await?;
        self.reopen(&mut job)?;
        let number = next_number(&self.tasks(&job.owner).await);
        let listed = job.listed.take().unwrap_or_else(|| listing(&job, number));
        job.listed = Some(Listed { sent_back: Some(why), ..listed });
        self.save(&job)?;
        Ok(job)
    }

    /// Nothing if another chat has the list of `owner`.
    pub async fn claim_list(&self, owner: &str) -> Option<Claim> {
        let lock = tokio::time::timeout(LOCK_PATIENCE, self.lock_one(&[format!("list-{}", store::name(owner))])).await;
        let lock = lock.ok()?.inspect_err(|error| tracing::warn!(%error, "a list cannot be locked")).ok()?;
        Some(Claim { _lock: lock })
    }

    pub fn is_list_running(&self, owner: &str) -> bool {
        matches!(try_lock(&self.state.join("locks").join(format!("list-{}", store::name(owner)))), Ok(None))
    }

    /// Takes task `id` from the list, as it is now. Nothing if it no longer waits.
    pub async fn claim_task(&self, owner: &str, id: &str) -> Result<Option<(Job, Claim)>, Error> {
        let _alone = self.edit_list(owner).await?;
        let mut task = self.get(owner, id).await?;
        if !task.is_waiting() {
            return Ok(None);
        }
        // Whoever has the list is the only one to hold this lock for longer than a look.
        let lock = File::create(self.file(id, "lock"))?;
        lock.lock()?;
        self.reopen(&mut task)?;
        task.state = State::Running;
        self.save(&task)?;
        Ok(Some((task, Claim { _lock: lock })))
    }

    /// Makes the worktree of `task`, with the changes of the tasks before it that have passed.
    pub async fn prepare_task(&self, task: &mut Job, source: &Source) -> Result<ProjectCopy, Error> {
        let mut earlier = self.tasks(&task.owner).await;
        // A conflict is one with the user's own files, so only those are there.
        let is_resolving = task.listed.as_ref().is_some_and(|it| it.sent_back == Some(SentBack::ToResolve));
        earlier.retain(|it| !is_resolving && it.has_passed() && it.awaits_decision() && place(it) < place(task));
        self.make_worktree(task, source, &earlier).await
    }

    /// The task in whose worktree `folder` lies.
    pub fn task_around(&self, folder: &Path) -> Option<Job> {
        let worktree = task_folder_around(folder)?;
        let start = worktree.file_name()?.to_str()?;
        let ids =
            store::children(&self.state.join("jobs")).filter_map(|job| Some(job.file_name()?.to_str()?.to_owned()));
        let mut named = ids.filter(|id| id.starts_with(start)).filter_map(|id| self.load(&id).ok());
        named.find(|task| self.worktree_of(task) == worktree)
    }

    pub(crate) async fn edit_list(&self, owner: &str) -> Result<File, Error> {
        let lock = tokio::time::timeout(EDIT_PATIENCE, self.lock_one(&[format!("edit-{}", store::name(owner))])).await;
        lock.map_err(|_| Error::Refused("Another chat is changing the list. Try again.".into()))?
    }
}

fn place(task: &Job) -> u32 {
    task.listed.as_ref().map_or(0, |listed| listed.place)
}

fn next_number(tasks: &[Job]) -> u32 {
    let used = tasks.iter().filter_map(|task| task.listed.as_ref()).map(|listed| listed.number.max(listed.place));
    used.max().unwrap_or(0) + 1
}

fn listing(job: &Job, number: u32) -> Listed {
    Listed { number, place: number, branch: branch::name(number, &job.title, &job.id), tip: None, sent_back: None }
}
