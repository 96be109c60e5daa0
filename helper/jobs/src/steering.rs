//! More instructions for a job: for one that runs, in whichever process, and for one that has ended.

use std::path::PathBuf;

use config::settings::JobLimits;
use handoff::text::clip;
use tokio::task::JoinHandle;

use crate::{Error, Job, Jobs, POLL, State, Work};

/// What a new start of Codex is told of its own earlier words.
const SAID_KEPT: usize = 30_000;
/// How often a steer looks whether it was taken. A job that is still queued takes it when it starts.
const LOOKS: usize = 20;

impl Jobs {
    /// Passes `text` to a job that has not ended. False if it has ended first.
    pub async fn steer(&self, job: &Job, text: &str) -> Result<bool, Error> {
        let file = self.steers(&job.id).join(format!("{:020}.txt", checkpoint::now()));
        store::write(&file, text.as_bytes())?;
        for _ in 0..LOOKS {
            tokio::time::sleep(POLL).await;
            if !file.exists() {
                break;
            } else if self.get(&job.owner, &job.id).await?.state.has_ended() {
                return Ok(std::fs::remove_file(file).is_err());
            }
        }
        Ok(true)
    }

    /// Queues a job that has ended once more. Its changes so far are in its new worktree, and in its next patch.
    pub fn restart(&self, mut job: Job, work: Work, limits: JobLimits) -> Result<JoinHandle<Job>, Error> {
        self.reopen(&mut job)?;
        self.start(job, work, limits)
    }

    pub(crate) fn reopen(&self, job: &mut Job) -> Result<(), Error> {
        if job.harvest.is_none() && !job.changed.is_empty() && !job.is_applied {
            return Err(Error::Refused(
                "An earlier Nightshift made this job's patch. Apply it, then continue the job.".into(),
            ));
        }
        let cancel = self.file(&job.id, "cancel");
        if cancel.exists() {
            std::fs::remove_file(cancel)?;
        }
        job.state = State::Queued;
        job.is_dropped = false;
        Ok(())
    }

    /// The oldest text that waits for job `id`. Nothing is lost if this is cancelled.
    pub async fn next_steer(&self, id: &str) -> String {
        loop {
            let files = self.steers(id).read_dir().into_iter().flatten().flatten().map(|file| file.path());
            if let Some(file) = files.filter(|file| file.extension().is_some_and(|it| it == "txt")).min() {
                match std::fs::read_to_string(&file).and_then(|text| std::fs::remove_file(file).map(|()| text)) {
                    Ok(text) => return text,
                    Err(error) => tracing::warn!(%error, "instructions for a job cannot be read"),
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn steers(&self, id: &str) -> PathBuf {
        self.file(id, "steers")
    }
}

impl Job {
    /// What follows the task, for a Codex that starts afresh on it.
    pub fn sequel(&self, text: &str) -> String {
        format!("{}\n\nThe user now adds:\n{text}", self.what_was_said())
    }

    pub fn what_was_said(&self) -> String {
        let said = clip(&self.messages.join("\n\n"), SAID_KEPT);
        format!("\n\nYou have begun this already, and any changes are in the files. You said:\n{said}")
    }

    /// What whoever carries it on must know of the conflicts in its worktree, if there are any.
    pub fn conflict_note(&self) -> Option<String> {
        let names = handoff::text::list(self.conflicts.iter().cloned())?;
        Some(format!(
            "The user's files have changed since this was first done, and conflict with it in: {names}. Text has both \
             versions between markers, as after `git merge`. Any other file is the user's version, or this task's if the \
             user has none. Resolve each so that the intent of both sides holds, and leave no marker."
        ))
    }

    pub fn add_to_task(&mut self, text: &str) {
        let task = self.task.take().unwrap_or_else(|| self.title.clone());
        self.task = Some(clip(&format!("{task}\n\n{}", handoff::mask::secrets(text)), crate::MAX_TASK));
    }
}
