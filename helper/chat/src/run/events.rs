//! Follows one turn of Codex's: its events become text, calls, rows and a record, and its silences are timed.

use std::collections::HashMap;
use std::time::Duration;

use codex::{Action, Error, Event, Finished, Turn};
use handoff::Transcript;
use handoff::ledger::{FileChange, Ran};
use handoff::text::{clip, line};
use handoff::transcript::Image;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::output::{Delivery, Output};
use super::rows::{self, OpenRow};
use super::speech::Speech;
use super::task::{Prepared, Purpose};
use super::{attachments, briefing};
use crate::machine::Restart;
use crate::policy::approvals::Approvals;
use crate::policy::shell::Script;
use crate::record::Deed;
use crate::tools::calls::{Asker, HostTools, Results};
use crate::tools::secrets::Unmasker;
use crate::wording::relative;

const SAY_SILENT_AFTER: Duration = Duration::from_secs(20);
/// A command may be quiet for long. But one left running must not hide a dead backend for ever.
const QUIET_COMMAND: Duration = Duration::from_secs(60 * 60);
const MAX_TODOS: usize = 100;
const REASONING_KEPT: usize = 4_000;

/// Why Codex's turn did not come to its own end.
pub enum Cut {
    Stopped,
    Outdated(Restart),
    Error(Error),
}

pub struct Follower<'a> {
    run: &'a Prepared,
    output: &'a mpsc::Sender<Output>,
    /// The id of the turn on record.
    record: u64,
    host_tools: Option<HostTools<'a>>,
    approvals: Approvals<'a>,
    speech: Speech,
    reasoning: String,
    rows: HashMap<String, OpenRow>,
    silence: Silence,
    /// The chat as Codex last heard it.
    told: std::sync::Arc<Transcript>,
    pub has_output: bool,
    pub has_unanswered: bool,
    tried_image: bool,
}

struct Silence {
    since: Instant,
    /// Since when Codex has been in a script that reports nothing.
    in_script_since: Option<Instant>,
    is_announced: bool,
    /// Why Codex is retrying, if it is.
    trouble: Option<String>,
}

impl Silence {
    fn broken() -> Self {
        Self { since: Instant::now(), in_script_since: None, is_announced: false, trouble: None }
    }
}

impl<'a> Follower<'a> {
    pub fn new(run: &'a Prepared, output: &'a mpsc::Sender<Output>, record: u64) -> Self {
        let (situation, settings, permit) = (&run.task.situation, &run.settings, &run.permit);
        Self {
            host_tools: run.catalog.clone().map(|catalog| HostTools::new(situation, settings, permit, catalog, record)),
            approvals: Approvals::new(situation, settings, permit),
            speech: Speech::default(),
            reasoning: String::new(),
            rows: HashMap::new(),
            silence: Silence::broken(),
            told: run.transcript.clone(),
            has_output: false,
            has_unanswered: false,
            tried_image: false,
            run,
            output,
            record,
        }
    }

    pub async fn follow(&mut self, turn: &mut Turn, deliveries: &mut mpsc::Receiver<Delivery>) -> Result<(), Cut> {
        let outcome = self.until_done(turn, deliveries).await;
        // The host goes on with a call although Codex has died, and what that changes belongs to this turn.
        while !matches!(outcome, Err(Cut::Outdated(_)))
            && let Some(tools) = self.host_tools.as_mut().filter(|tools| tools.is_waiting())
        {
            match deliveries.recv().await {
                Some(Delivery::Results(results)) => tools.settle(Results { are_last: true, ..results }, turn).await,
                Some(Delivery::Prompts(..)) => {}
                None => break,
            }
        }
        outcome
    }

    async fn until_done(&mut self, turn: &mut Turn, deliveries: &mut mpsc::Receiver<Delivery>) -> Result<(), Cut> {
        loop {
            let timeout = self.run.settings.silence_timeout;
            let patience = if self.rows.is_empty() { timeout } else { timeout.max(QUIET_COMMAND) };
            let warns = !self.silence.is_announced && SAY_SILENT_AFTER < patience;
            let deadline = self.silence.since + if warns { SAY_SILENT_AFTER } else { patience };
            let waits_for_others =
                !self.approvals.is_empty() || self.host_tools.as_ref().is_some_and(HostTools::is_waiting);
            tokio::select! {
                event = turn.next() => match event {
                    Event::Done(Err(Error::Unsupervised)) => {
                        turn.interrupt().await;
                        return Err(Cut::Error(Error::Unsupervised));
                    }
                    Event::Done(outcome) => return outcome.map_err(Cut::Error),
                    event => self.hear(event, turn).await,
                },
                () = tokio::time::sleep_until(deadline), if !waits_for_others => self.look_into_silence(turn, warns, patience).await.map_err(Cut::Error)?,
                (approval, allow) = self.approvals.next() => {
                    turn.answer(&approval, allow).await;
                    self.silence.since = Instant::now();
                }
                Some(delivery) = deliveries.recv() => {
                    let is_last = matches!(delivery, Delivery::Results(Results { are_last: true, .. }));
                    self.deliver(delivery, turn).await;
                    if is_last {
                        return Err(Cut::Outdated(Restart::Source));
                    }
                }
            }
        }
    }

    async fn look_into_silence(&mut self, turn: &mut Turn, warns: bool, patience: Duration) -> Result<(), Error> {
        if !turn.is_responsive().await {
            return Err(Error::Died("it had frozen".into()));
        }
        let silence = &mut self.silence;
        let is_in_script = silence.trouble.is_none() && turn.is_in_a_tool().await;
        if (is_in_script || (warns && !self.rows.is_empty()))
            && silence.in_script_since.get_or_insert(silence.since).elapsed() < QUIET_COMMAND
        {
            silence.since = Instant::now();
        } else if warns {
            silence.is_announced = true;
            let (waited, patience) = (SAY_SILENT_AFTER.as_secs(), patience.as_secs());
            let warning = format!(
                "Codex has been silent for {waited} s. Nightshift gives up after {patience} s; Esc stops it now."
            );
            self.run.situation.services.outbox.tell(warning);
        } else {
            turn.interrupt().await;
            let cause = format!("no answer in {} s, the `silence_timeout` setting", patience.as_secs());
            return Err(Error::Unreachable(silence.trouble.take().unwrap_or(cause)));
        }
        Ok(())
    }

    async fn deliver(&mut self, delivery: Delivery, turn: &Turn) {
        match (delivery, &mut self.host_tools) {
            (Delivery::Results(results), Some(tools)) => {
                tools.settle(results, turn).await;
                self.silence = Silence::broken();
            }
            (Delivery::Results(_), None) => {}
            (Delivery::Prompts(transcript, was_taken), _) => {
                let typed =
                    briefing::typed_ahead(self.run, &transcript, &self.told.end()).filter(|_| !was_taken.is_closed());
                if let Some((text, images)) = typed
                    && turn.steer(&text, &images).await
                {
                    tracing::info!("a prompt has steered Codex's turn");
                    self.run.told(&turn.thread, transcript.end());
                    self.told = transcript;
                    was_taken
                        .send(true)
                        .unwrap_or_else(|_| tracing::info!("a prompt was taken after its step had ended"));
                }
            }
        }
    }

    /// Closes what is still open, and returns Codex's last message. `status` says what became of its commands.
    pub async fn finish(&mut self, turn: Option<&mut Turn>, status: &str) -> String {
        let situation = &self.run.situation;
        if let Some(turn) = turn.filter(|_| self.rows.values().any(|row| row.command().is_some())) {
            turn.end_commands().await;
        }
        for row in std::mem::take(&mut self.rows).into_values() {
            row.command()
                .into_iter()
                .for_each(|command| self.note(Deed::Ran { command: command.into(), result: status.into() }));
            row.abandon(situation, status).await;
        }
        if let Some(tools) = &mut self.host_tools {
            // Only the host can stop a command of its own.
            tools.abandon(if situation.services.host.is_alive() { status } else { Ran::STILL_RUNNING });
            self.has_unanswered |= tools.has_unanswered;
        }
        for declined in std::mem::take(&mut self.approvals.unanswered) {
            self.has_unanswered |= situation.scene.attended;
            self.note(Deed::Declined(declined));
        }
        self.speech.last_message().to_owned()
    }

    /// The to-dos that are open now. A Codex with its own tools cannot tick any off, so they say nothing of its work.
    pub fn open_todos(&self) -> Vec<String> {
        let Some(tools) = self.host_tools.as_ref().filter(|_| self.run.purpose == Purpose::Cover) else {
            return Vec::new();
        };
        let kept = self.run.situation.record.read(|stored| stored.keepsakes.with(&self.run.transcript));
        kept.todos_after(&tools.todo_calls)
            .iter()
            .take(MAX_TODOS)
            .map(|todo| line(&handoff::mask::secrets(todo), 200))
            .collect()
    }

    pub fn owes_image(&self) -> bool {
        !self.tried_image && self.run.request().contains("$imagegen")
    }

    async fn hear(&mut self, event: Event, turn: &Turn) {
        match &event {
            // A retry is no sign of life from the backend, and neither is the chatter that goes with it.
            Event::Retrying(_) => {}
            Event::Alive if self.silence.trouble.is_some() => {}
            _ => self.silence = Silence::broken(),
        }
        let through_host = self.host_tools.is_some();
        match event {
            Event::Text { item, text } => {
                self.stop_thinking();
                let text = self.speech.hear(&item, &text);
                self.send(Output::Text(text)).await;
            }
            Event::Reasoning(text) => {
                self.reasoning = clip(&(std::mem::take(&mut self.reasoning) + &text), REASONING_KEPT);
                let thought = self.reasoning.trim_end().rsplit("\n\n").next().unwrap_or_default();
                self.show(Some(format!("Codex is thinking: {}", line(&thought.replace("**", ""), 300))));
            }
            Event::Retrying(why) => {
                tracing::info!("Codex is retrying its request");
                self.speech.retrying();
                self.show(Some(format!("Codex is reconnecting: {}", line(&why, 200))));
                self.silence.trouble = Some(line(&why, 200));
            }
            Event::ToolCall(call) => self.ask_host(Asker::Tool(call), turn).await,
            Event::Approval(approval) if through_host => self.ask_host(Asker::Patch(approval), turn).await,
            Event::Approval(approval) => self.approvals.add(approval),
            // The host's own rows show such a patch.
            Event::Started { action: Action::Edit(_), .. }
            | Event::Finished(Finished { action: Action::Edit(_), .. })
                if through_host => {}
            Event::Started { item, action } => {
                let row = self.open_row(action).await;
                self.rows.insert(item, row);
            }
            Event::Finished(finished) => self.finish_row(finished).await,
            Event::Notice(text) => self.run.situation.services.outbox.tell_once(text),
            Event::Alive | Event::Done(_) => {}
        }
    }

    async fn ask_host(&mut self, asker: Asker, turn: &Turn) {
        self.stop_thinking();
        self.speech.acted();
        let calls = match (&mut self.host_tools, asker) {
            (Some(tools), asker) => tools.ask(asker, turn).await,
            (None, Asker::Tool(call)) => {
                return turn.reply(&call, false, "That tool is gone. Use your own.", &[]).await;
            }
            (None, Asker::Patch(_)) => return,
        };
        if !calls.is_empty() {
            self.send(Output::Calls(calls)).await;
        }
    }

    async fn open_row(&mut self, action: Action) -> OpenRow {
        self.stop_thinking();
        self.speech.acted();
        self.tried_image |= action == Action::Image;
        let (row, open) = OpenRow::new(action, self.run.situation.folder());
        self.send(Output::Row(row)).await;
        open
    }

    async fn finish_row(&mut self, mut finished: Finished) {
        let situation = &self.run.situation;
        if let Some(data) = finished.unsaved_image.take() {
            match attachments::save_images(self.run, &[Image { media_type: "image/png".into(), data }]) {
                Ok(mut saved) => finished.image = saved.pop(),
                Err(error) => {
                    let folder = situation.record.scratch.display();
                    situation.services.outbox.tell(format!("Codex's image cannot be saved in {folder}: {error}"));
                }
            }
        }
        self.mend_placeholders(&finished.action);
        // Recorded first: the queue may be full, and the run interrupted while it waits.
        match &finished.action {
            Action::Command(command) => {
                self.note(Deed::Ran { command: command.clone(), result: rows::status(&finished) })
            }
            Action::Edit(edits) if finished.status == "completed" => edits.iter().for_each(|edit| {
                let path = relative(&edit.path, situation.folder());
                self.note(Deed::Changed(FileChange { path, kind: rows::past_tense(&edit.kind).into() }));
            }),
            _ => {}
        }
        let row = match self.rows.remove(&finished.item) {
            Some(row) => row,
            None => self.open_row(finished.action.clone()).await,
        };
        row.finish(situation, &finished).await;
    }

    /// Codex's own tools write what they are given, so a secret is put back after them.
    fn mend_placeholders(&self, action: &Action) {
        let (situation, rules) = (&self.run.situation, &self.run.permit.watched.rules);
        let has_placeholder = |text: &str| text.contains(handoff::mask::PLACEHOLDER_PREFIX);
        let files = match action {
            Action::Edit(edits) => {
                edits.iter().filter(|edit| has_placeholder(&edit.diff)).map(|edit| edit.path.clone()).collect()
            }
            Action::Command(command) if has_placeholder(command) => {
                let script = Script::read(command);
                let words = script.commands.into_iter().flat_map(|command| command.words).map(|word| word.text);
                let targets = script.written_files.iter().filter_map(|file| shlex::split(file)).flatten();
                words.chain(targets).map(|name| situation.folder().join(name)).collect()
            }
            _ => Vec::new(),
        };
        files
            .iter()
            .filter(|file| file.is_file() && rules.is_ordinary(file))
            .for_each(|file| Unmasker::new(situation).repair(file));
    }

    fn note(&self, deed: Deed) {
        self.run.situation.record.note(self.record, deed);
    }

    fn stop_thinking(&mut self) {
        self.reasoning.clear();
        self.show(None);
    }

    fn show(&self, activity: Option<String>) {
        if !matches!(self.run.purpose, Purpose::Subagent(_)) {
            self.run.situation.services.show_activity(activity);
        }
    }

    async fn send(&mut self, output: Output) {
        self.has_output = true;
        if self.output.send(output).await.is_err() {
            tracing::debug!("a run has output that nobody will read");
        }
    }
}
