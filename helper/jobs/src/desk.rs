//! What a job's worker is given, and how it reports.

use handoff::mask;
use handoff::text::line;
use tokio_util::sync::CancellationToken;

use crate::{Error, Job, Jobs, ProjectCopy};

/// In bytes. Past this, the oldest messages are dropped.
const MAX_TEXT: usize = 8 << 20;

pub struct Desk<'a> {
    pub jobs: &'a Jobs,
    pub job: &'a mut Job,
    /// Nothing for a job that only reads.
    pub copy: Option<ProjectCopy>,
    /// Cancelled when the job is to end. The worker returns once nothing of it can write any more.
    pub stop: CancellationToken,
    pub(crate) actions: usize,
}

impl Desk<'_> {
    pub fn actions(&self) -> usize {
        self.actions
    }

    pub fn begin_action(&mut self, what: &str) -> Result<(), Error> {
        self.actions += 1;
        self.job.progress = Some(format!("action {}: {}", self.actions, line(&mask::secrets(what), 80)));
        self.jobs.save(self.job)
    }

    pub fn note_wait(&mut self) -> Result<(), Error> {
        self.job.progress = Some("waiting to try again".into());
        self.jobs.save(self.job)
    }

    pub fn add_message(&mut self, text: &str) -> Result<(), Error> {
        let messages = &mut self.job.messages;
        messages.push(text.to_owned());
        while messages.len() > 1 && messages.iter().map(String::len).sum::<usize>() > MAX_TEXT {
            messages.remove(0);
        }
        self.jobs.save(self.job)
    }
}
