//! A job's life, from its place in the queue to its record.

use std::fs::File;

use async_trait::async_trait;
use config::settings::JobLimits;
use tokio_util::sync::CancellationToken;

use crate::{Desk, Error, Job, Jobs, POLL, ProjectCopy, Source, State};

#[async_trait]
pub trait Worker: Send {
    /// Returns the state in which the job has ended.
    async fn work(self: Box<Self>, desk: Desk<'_>) -> State;
}

/// What is to be done. None of it is stored.
pub struct Work {
    pub worker: Box<dyn Worker>,
    /// Has it work in a worktree of its own.
    pub worktree: Option<Source>,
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
    pub async fn cancelled(&self, id: &str) {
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
        match stop.run_until_cancelled(self.set_up(job, work.worktree.as_ref())).await {
            Some(Ok(copy)) => work.worker.work(Desk { jobs: self, job, copy, stop, actions: 0 }).await,
            Some(Err(error)) => error.into(),
            None => State::Cancelled,
        }
    }

    async fn set_up(&self, job: &mut Job, source: Option<&Source>) -> Result<Option<ProjectCopy>, Error> {
        job.findings = Default::default();
        self.save(job)?;
        let Some(source) = source else { return Ok(None) };
        Ok(Some(self.make_worktree(job, source, &[]).await?))
    }

    pub(crate) async fn end(&self, job: &mut Job, state: State) {
        self.note_end(job, state).await;
        self.dismantle(job).await;
    }

    /// Whatever the job has written by now is kept as its patch. Its worktree stays, until [`Self::dismantle`].
    pub async fn note_end(&self, job: &mut Job, state: State) {
        job.progress = None;
        job.state = state;
        job.findings.ended_at = Some(jiff::Timestamp::now().as_millisecond());
        if let Err(error) = self.harvest(job).await {
            job.state = error.into();
        }
        if let Err(error) = self.save(job) {
            job.state = error.into();
        }
    }
}
