//! Tasks that are stored on disk, can be cancelled and time out, with a bound on how many run at once.
//!
//! Any process can read or cancel any job. Its owner holds a file lock for as long as it lives, so a job that looks
//! unfinished and is not locked has lost its owner. A task of a night's list has an owner only while it runs, and waits
//! again if it loses that.

mod apply;
mod branch;
mod deciding;
mod desk;
mod dismantle;
mod editable;
mod furnish;
mod harvest;
mod job;
mod list;
pub mod markdown;
mod notebook;
pub mod patch;
pub mod review;
mod runner;
mod steering;
mod worktree;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use apply::clean_head;
use config::settings::JobLimits;
pub use desk::Desk;
pub use editable::Pythons;
pub use furnish::Source;
pub use job::{Cause, Findings, Job, Kind, MAX_TASK, SentBack, State};
pub use list::{Claim, MAX_LISTED, MAX_TASKS};
pub use notebook::{Decision, Notebook, Outcome, Shift, Step};
pub use runner::{Work, Worker};
use store::{Found, Twins};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
pub use worktree::{ProjectCopy, can_branch};

/// How many jobs one process may have queued or running.
const MAX_OPEN: usize = 64;
const RECORD: &str = "job.json";
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("There is no such job.")]
    Unknown,
    #[error("That job's record is damaged, or from a newer Nightshift. Upgrade, or start the job again.")]
    Unreadable,
    #[error("{MAX_OPEN} jobs are open already. Wait for one, or cancel one.")]
    TooMany,
    /// A sentence with the cause and the next step.
    #[error("{0}")]
    Refused(String),
    #[error("Nothing was changed, since it conflicts with your files in: {}.", .0.join(", "))]
    Conflict(Vec<String>),
    #[error("{0}")]
    Git(#[from] checkpoint::Error),
    #[error("The job cannot be saved ({0}). Make Nightshift's state folder writable.")]
    Io(#[from] std::io::Error),
}

#[derive(Clone, Debug)]
pub struct Jobs {
    state: PathBuf,
    /// Apart from the state, which is closed to Codex.
    worktrees: PathBuf,
    open: Arc<Semaphore>,
}

impl Jobs {
    pub fn new(state: PathBuf, worktrees: PathBuf) -> Self {
        Self { state, worktrees, open: Arc::new(Semaphore::new(MAX_OPEN)) }
    }

    /// Queues `job`. The handle gives it back as it has ended; dropping the handle leaves it running.
    pub fn start(&self, job: Job, work: Work, limits: JobLimits) -> Result<JoinHandle<Job>, Error> {
        let place = self.open.clone().try_acquire_owned().map_err(|_| Error::TooMany)?;
        let owned = try_lock(&self.file(&job.id, "lock"))?
            .ok_or(Error::Refused("That job is running already. Wait for its end.".into()))?;
        self.save(&job)?;
        let jobs = self.clone();
        Ok(tokio::spawn(async move {
            let _held = (place, owned);
            jobs.run(job, work, limits).await
        }))
    }

    pub fn save(&self, job: &Job) -> Result<(), Error> {
        Ok(self.record(&job.id).save(job)?)
    }

    /// The job `id` of `owner`. One that has lost its process is wound up first.
    pub async fn get(&self, owner: &str, id: &str) -> Result<Job, Error> {
        let job = Some(self.load(id)?).filter(|job| job.owner == owner).ok_or(Error::Unknown)?;
        if job.state.has_ended() || (job.listed.is_some() && job.state == State::Queued) {
            return Ok(job);
        }
        let Some(_orphan) = try_lock(&self.file(id, "lock"))? else { return Ok(job) };
        // It may have ended between the reading and the lock.
        let mut job = self.load(id)?;
        if job.state.has_ended() {
            return Ok(job);
        }
        if job.listed.is_some() {
            job.state = State::Queued;
        } else {
            self.end(&mut job, State::Interrupted).await;
        }
        Ok(job)
    }

    /// The jobs of `owner`, newest first.
    pub async fn list(&self, owner: &str) -> Vec<Job> {
        let mut jobs = Vec::new();
        for entry in self.state.join("jobs").read_dir().into_iter().flatten().flatten() {
            match self.get(owner, &entry.file_name().to_string_lossy()).await {
                Ok(job) => jobs.push(job),
                Err(Error::Unknown) => {}
                Err(error) => tracing::warn!(%error, "a job is left out of the list"),
            }
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.created_at));
        jobs
    }

    /// Asks the job's process to stop it, and returns the job once that is done, or after ten seconds.
    pub async fn cancel(&self, owner: &str, id: &str) -> Result<Job, Error> {
        for _ in 0..100 {
            let job = self.get(owner, id).await?;
            if job.state.has_ended() || job.is_waiting() {
                break;
            }
            store::write(&self.file(id, "cancel"), &[])?;
            tokio::time::sleep(POLL).await;
        }
        self.get(owner, id).await
    }

    /// Where the changes of a job that wrote in a worktree are.
    pub fn patch_file(&self, id: &str) -> PathBuf {
        self.file(id, "changes.patch")
    }

    /// Where an apply, an undo or a redo saves the files that it overwrites or removes, in a folder of its own.
    pub fn saved(&self) -> PathBuf {
        self.state.join("saved")
    }

    /// Forgets the jobs of more than a month ago.
    pub fn prune(&self) {
        store::prune(&self.state.join("jobs"));
        store::prune(&self.worktrees);
        store::prune(&self.saved());
        store::prune(&self.state.join("lists"));
    }

    /// A sentence for each job whose record was found damaged beyond repair within the last day, whoever's it was.
    pub fn missing(&self) -> Vec<String> {
        let folders = self.state.join("jobs").read_dir().into_iter().flatten().flatten().map(|job| job.path());
        let is_lost = |folder: &PathBuf| {
            let file = folder.join(RECORD);
            !file.exists() && store::is_newer_than(Duration::from_secs(24 * 60 * 60), &store::damaged(&file))
        };
        let describe = |folder: PathBuf| {
            format!("A job's record was damaged. Its patch, if it made one, is in {}", folder.display())
        };
        folders.filter(is_lost).map(describe).collect()
    }

    /// A damaged record is set aside, and its twin takes its place.
    fn load(&self, id: &str) -> Result<Job, Error> {
        let record = self.record(id);
        match record.load::<Option<Job>>().map_err(|_| Error::Unreadable)? {
            Found::Whole(job) => job.ok_or(Error::Unknown),
            Found::Mended(Some(job)) => {
                // With no file in its place, the job is only being saved for the first time.
                if record.file.exists() {
                    tracing::warn!("a job's record is damaged, and is mended from its twin");
                    store::set_aside(&record.file)?;
                    self.save(&job)?;
                }
                Ok(job)
            }
            Found::Mended(None) | Found::Lost => {
                store::set_aside(&record.file)?;
                Err(Error::Unreadable)
            }
        }
    }

    fn record(&self, id: &str) -> Twins {
        Twins { file: self.file(id, RECORD), version: 2 }
    }

    fn file(&self, id: &str, name: &str) -> PathBuf {
        self.state.join("jobs").join(store::name(id)).join(name)
    }

    /// Waits for the first of the locks `names` that is free.
    async fn lock_one(&self, names: &[String]) -> Result<File, Error> {
        loop {
            for name in names {
                if let Some(lock) = try_lock(&self.state.join("locks").join(name))? {
                    return Ok(lock);
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn try_lock(path: &Path) -> std::io::Result<Option<File>> {
    path.parent().map_or(Ok(()), store::private_folder)?;
    let file = File::create(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Gives an [`config::Environment`] its user's jobs.
pub trait StoredJobs {
    fn jobs(&self) -> Jobs;
}

impl StoredJobs for config::Environment {
    fn jobs(&self) -> Jobs {
        Jobs::new(self.state.clone(), self.cache.join("worktrees"))
    }
}
