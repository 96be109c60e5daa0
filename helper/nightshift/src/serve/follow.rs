//! Follows one turn of Codex's: its events become text, rows and a record, and its silences are timed.

use std::collections::HashMap;
use std::time::Duration;

use codex::{Action, Error, Event, Finished, Turn};
use handoff::ledger::FileChange;
use handoff::text::{clip, line};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::approvals::Approvals;
use super::briefing;
use super::chat::relative;
use super::rows::{self, OpenRow};
use super::run::{Output, Steer};
use super::runner::Runner;
use super::speech::Speech;

const SAY_SILENT_AFTER: Duration = Duration::from_secs(20);
/// A command may be quiet for long. But one left running must not hide a dead backend for ever.
const QUIET_COMMAND: Duration = Duration::from_secs(60 * 60);
const REASONING_KEPT: usize = 4_000;

pub struct Follower<'a> {
    runner: &'a Runner,
    speech: Speech,
    reasoning: String,
    rows: HashMap<String, OpenRow>,
    heard_at: Instant,
    /// Since when Codex has been in a script that reports nothing.
    tool_began: Option<Instant>,
    has_said_silent: bool,
    /// Why Codex is retrying, if it is.
    trouble: Option<String>,
    has_output: bool,
    tried_image: bool,
}

impl<'a> Follower<'a> {
    pub fn new(runner: &'a Runner) -> Self {
        Self {
            runner,
            speech: Speech::default(),
            reasoning: String::new(),
            rows: HashMap::new(),
            heard_at: Instant::now(),
            tool_began: None,
            has_said_silent: false,
            trouble: None,
            has_output: false,
            tried_image: false,
        }
    }

    pub async fn follow(&mut self, turn: &mut Turn, steers: &mut mpsc::Receiver<Steer>) -> Result<(), Error> {
        let Runner { serve, job, .. } = self.runner;
        let mut approvals = Approvals::new(serve, job);
        loop {
            let patience = if self.rows.is_empty() {
                job.settings.silence_timeout
            } else {
                job.settings.silence_timeout.max(QUIET_COMMAND)
            };
            let warns = self.rows.is_empty() && !self.has_said_silent && SAY_SILENT_AFTER < patience;
            let deadline = self.heard_at + if warns { SAY_SILENT_AFTER } else { patience };
            tokio::select! {
                event = turn.next() => match event {
                    Event::Done(Err(Error::Unsupervised)) => {
                        turn.interrupt().await;
                        return Err(Error::Unsupervised);
                    }
                    Event::Done(outcome) => return outcome,
                    Event::Approval(approval) => approvals.add(approval),
                    event => self.hear(event).await,
                },
                () = tokio::time::sleep_until(deadline), if approvals.is_empty() => {
                    if self.trouble.is_none() && turn.is_in_a_tool().await && self.tool_began.get_or_insert(self.heard_at).elapsed() < QUIET_COMMAND {
                        self.heard_at = Instant::now();
                        continue;
                    }
                    if !warns {
                        turn.interrupt().await;
                        let silence = format!("no answer in {} s, the `silence_timeout` setting", patience.as_secs());
                        return Err(Error::Unreachable(self.trouble.take().unwrap_or(silence)));
                    }
                    self.has_said_silent = true;
                    let (waited, patience) = (SAY_SILENT_AFTER.as_secs(), patience.as_secs());
                    serve.tell(format!("Codex has been silent for {waited} s. Nightshift gives up after {patience} s; Esc stops it now."));
                }
                (approval, allow) = approvals.next() => {
                    turn.answer(&approval, allow).await;
                    self.heard_at = Instant::now();
                }
                Some((transcript, answer)) = steers.recv() => {
                    if !answer.is_closed() && let Some((text, images)) = briefing::typed_ahead(job, &transcript) {
                        let was_taken = turn.steer(&text, &images).await;
                        if was_taken {
                            job.told(&turn.thread, &transcript);
                        }
                        let _ = answer.send(was_taken);
                    }
                }
            }
        }
    }

    /// Codex's last message, and whether it has said or done anything.
    pub fn finish(self, outcome: Option<&Result<(), Error>>) -> (String, bool) {
        let Runner { serve, job, .. } = self.runner;
        let succeeded = matches!(outcome, Some(Ok(())));
        let status = outcome.map_or("interrupted", |_| if succeeded { "still running" } else { "stopped" });
        self.runner.note(|turn| {
            turn.answered(self.speech.last_message());
            self.rows.values().filter_map(OpenRow::command).for_each(|command| turn.ran(command, status));
        });
        self.rows.into_values().for_each(|row| row.abandon(serve, &job.chat, status));
        if succeeded && !self.tried_image && job.request().contains("$imagegen") {
            serve.tell("Codex made no image. Its generation may have failed, or your ChatGPT plan may not include it.");
        }
        (self.speech.last_message().to_owned(), self.has_output)
    }

    async fn hear(&mut self, event: Event) {
        let serve = &self.runner.serve;
        match &event {
            // A retry is no sign of life from the backend, and neither is the chatter that goes with it.
            Event::Retrying(_) => {}
            Event::Alive if self.trouble.is_some() => {}
            _ => {
                (self.heard_at, self.tool_began, self.has_said_silent, self.trouble) =
                    (Instant::now(), None, false, None)
            }
        }
        match event {
            Event::Text { item, text } => {
                self.stop_thinking();
                let text = self.speech.hear(&item, &text);
                self.send(Output::Text(text)).await;
            }
            Event::Reasoning(text) => {
                self.reasoning = clip(&(std::mem::take(&mut self.reasoning) + &text), REASONING_KEPT);
                let thought = self.reasoning.trim_end().rsplit("\n\n").next().unwrap_or_default();
                serve.show_activity(Some(format!("Codex is thinking: {}", line(&thought.replace("**", ""), 300))));
            }
            Event::Retrying(why) => {
                self.speech.retrying();
                serve.show_activity(Some(format!("Codex is reconnecting: {}", line(&why, 200))));
                self.trouble = Some(line(&why, 200));
            }
            Event::Started { item, action } => {
                let row = self.open_row(action).await;
                self.rows.insert(item, row);
            }
            Event::Finished(finished) => self.finish_row(finished).await,
            Event::Notice(text) => serve.tell_once(text),
            Event::Alive | Event::Approval(_) | Event::Done(_) => {}
        }
    }

    async fn open_row(&mut self, action: Action) -> OpenRow {
        self.stop_thinking();
        self.speech.acted();
        self.tried_image |= action == Action::Image;
        let (row, open) = OpenRow::new(action, &self.runner.job.scene.project);
        self.send(Output::Row(row)).await;
        open
    }

    async fn finish_row(&mut self, mut finished: Finished) {
        let Runner { serve, job, .. } = self.runner;
        if let Some(data) = finished.unsaved_image.take() {
            match briefing::save_images(job, &[handoff::transcript::Image { media_type: "image/png".into(), data }]) {
                Ok(mut saved) => finished.image = saved.pop(),
                Err(error) => {
                    serve.tell(format!("Codex's image cannot be saved in {}: {error}", job.chat.scratch.display()))
                }
            }
        }
        // Recorded first: the queue may be full, and the run interrupted while it waits.
        self.runner.note(|turn| match &finished.action {
            Action::Command(command) => turn.ran(command, &rows::status(&finished)),
            Action::Edit(edits) if finished.status == "completed" => edits.iter().for_each(|edit| {
                turn.changed(FileChange {
                    path: relative(&edit.path, &job.scene.project),
                    kind: rows::past_tense(&edit.kind).into(),
                });
            }),
            _ => {}
        });
        let row = match self.rows.remove(&finished.item) {
            Some(row) => row,
            None => self.open_row(finished.action.clone()).await,
        };
        row.finish(serve, job, &finished).await;
    }

    fn stop_thinking(&mut self) {
        self.reasoning.clear();
        self.runner.serve.show_activity(None);
    }

    async fn send(&mut self, output: Output) {
        self.has_output = true;
        let _ = self.runner.output.send(output).await;
    }
}
