//! What the user can decide of a job that has ended, beside applying it, and how that is taken back.

use checkpoint::{Git, Span};

use crate::{Error, Job, Jobs, State, branch};

impl Jobs {
    /// Its change stays on record. Of a task that was cut off, that is what it had done by then.
    pub async fn drop_job(&self, mut job: Job) -> Result<(), Error> {
        if job.was_cut_off() {
            self.note_end(&mut job, State::Interrupted).await;
        }
        job.is_dropped = true;
        self.settle(&job).await
    }

    /// Call this when an undo has taken the apply of job `id` back, or a redo has made it again.
    pub async fn note_applied(&self, id: &str, is_applied: bool) -> Result<(), Error> {
        let job = Job { is_applied, ..self.load(id)? };
        if job.state.has_ended() { self.settle(&job).await } else { Ok(()) }
    }

    /// Makes a job what it was as `earlier`. It must not be running.
    pub async fn restore(&self, earlier: &Job) -> Result<(), Error> {
        let mut now = self.get(&earlier.owner, &earlier.id).await?;
        if now.was_cut_off() {
            self.note_end(&mut now, State::Interrupted).await;
        }
        now.is_dropped = true;
        self.dismantle(&now).await;
        if let Some(harvest) = &earlier.harvest {
            let checkpoints = self.checkpoints(earlier, &harvest.folder);
            let patch = checkpoints.patch(Span::new(&harvest.before, &harvest.after)).await?;
            store::write(&self.patch_file(&earlier.id), &patch)?;
        }
        // A task that was cut off keeps what it had done.
        let job = if earlier.worktree.is_some() && now.harvest.is_some() {
            Job { state: State::Queued, is_dropped: false, ..now }
        } else {
            earlier.clone()
        };
        self.settle(&job).await
    }

    /// Saves `job`. It has a branch for as long as a decision is to come.
    pub(crate) async fn settle(&self, job: &Job) -> Result<(), Error> {
        self.save(job)?;
        self.dismantle(job).await;
        if let Some(listed) = job.listed.as_ref().filter(|_| job.awaits_decision()) {
            branch::restore(&Git::new(&job.project), listed).await;
        }
        Ok(())
    }
}
