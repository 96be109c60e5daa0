//! A job's life, from its place in the queue to its record.

use std::fs::File;

use async_trait::async_trait;
use checkpoint::Scope;
use config::settings::JobLimits;
use tokio_util::sync::CancellationToken;

use crate::{Desk, Error, Job, Jobs, POLL, ProjectCopy, Pythons, State};

#[async_trait]
pub trait Worker: Send {
    /// Returns the state in which the job has ended.
    async fn work(self: Box<Self>, desk: Desk<'_>) -> State;
}

/// What is to be done. None of it is stored.
pub struct Work {
    pub worker: Box<dyn Worker>,
    /// Has it work in a worktree of its own, which gets the uncommitted changes within this scope.
    pub worktree: Option<Scope>,
    pub pythons: Pythons,
}

impl Jobs {
    pub(crate) async fn run(&self, mut job: Job, work: Work, limits: JobLimits) -> Job {
        let id = job.id.clone();
        let slot = tokio::select! {
            biased;
            () = self.cancelled(&id) => Err(State::Cancelled),
            slot = self.take_slot(limits) => slot.map_err(State::from),
        };
        let state = match &slot {
            Ok(_) => self.work_in_time(&mut job, work, limits).await,
            Err(state) => state.clone(),
        };
        self.end(&mut job, state).await;
        job
    }

    async fn take_slot(&self, limits: JobLimits) -> Result<File, Error> {
        let names: Vec<_> = (0..limits.at_once).map(|number| format!("job-{number}")).collect();
        self.lock_one(&names).await
    }

    /// Any process can cancel a job, and so it says that with a file.
    async fn cancelled(&self, id: &str) {
        while !self.file(id, "cancel").exists() {
            tokio::time::sleep(POLL).await;
        }
    }

    async fn work_in_time(&self, job: &mut Job, work: Work, limits: JobLimits) -> State {
        let id = job.id.clone();
        let stop = CancellationToken::new();
        let mut working = std::pin::pin!(self.work(job, work, stop.clone()));
        let state = tokio::select! {
            state = &mut working => return state,
            () = self.cancelled(&id) => State::Cancelled,
            () = tokio::time::sleep(limits.timeout) => State::TimedOut,
        };
        // No command may write while the patch is made.
        stop.cancel();
        working.await;
        state
    }

    async fn work(&self, job: &mut Job, work: Work, stop: CancellationToken) -> State {
        job.state = State::Running;
        match stop.run_until_cancelled(self.set_up(job, work.worktree.as_ref(), &work.pythons)).await {
            Some(Ok(copy)) => work.worker.work(Desk { jobs: self, job, copy, stop, actions: 0 }).await,
            Some(Err(error)) => error.into(),
            None => State::Cancelled,
        }
    }

    async fn set_up(
        &self,
        job: &mut Job,
        scope: Option<&Scope>,
        pythons: &Pythons,
    ) -> Result<Option<ProjectCopy>, Error> {
        self.save(job)?;
        let Some(scope) = scope else { return Ok(None) };
        let folder = self.branch(job, scope).await?;
        Ok(Some(ProjectCopy { folder, python_path: self.python_path(job, pythons).await? }))
    }

    /// Records the end. Whatever the job has written by then is kept as its patch.
    pub(crate) async fn end(&self, job: &mut Job, state: State) {
        job.progress = None;
        job.state = self.harvest(job).await.map_or_else(State::from, |()| state);
        if let Err(error) = self.save(job) {
            job.state = error.into();
        }
    }
}
