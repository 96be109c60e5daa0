//! Puts what a run does on record, and on the screen as rows.

use std::collections::HashMap;
use std::path::Path;

use handoff::ledger::{Declined, FileChange, Ran};
use handoff::text::line;
use handoff::transcript::{self, Entry, Image, Speaker};
use protocol::{Decision, HostCall};
use standin::{Action, Finished};

use super::attachments;
use super::machine::Settled;
use super::rows::{self, OpenRow, Row};
use super::task::{Prepared, Purpose};
use crate::policy::referee::command_of;
use crate::policy::remedies;
use crate::policy::shell::Script;
use crate::record::{Deed, Present};
use crate::request::Situation;
use crate::tools::secrets::Unmasker;
use crate::tools::translate::may_write;
use crate::wording::relative;

const MAX_TODOS: usize = 100;

pub struct Recorder<'a> {
    run: &'a Prepared,
    /// The id of the turn on record.
    turn: u64,
    /// By their item.
    rows: HashMap<String, OpenRow>,
    /// By the id of each call that may be changing files.
    present: HashMap<String, Present>,
    unsettled: Vec<String>,
    /// The calls that have changed the to-do list.
    todo_calls: Vec<Entry>,
}

impl<'a> Recorder<'a> {
    pub fn new(run: &'a Prepared, turn: u64) -> Self {
        let (rows, present, unsettled, todo_calls) = Default::default();
        Self { run, turn, rows, present, unsettled, todo_calls }
    }

    pub async fn checkpoint(&self) {
        self.run.situation.record.watch(self.turn, &self.run.permit.watched).await;
    }

    pub fn begin(&mut self, calls: &[HostCall]) {
        let presence = &self.run.situation.record.presence;
        self.present
            .extend(calls.iter().filter(|call| may_write(call)).map(|call| (call.id.clone(), presence.arrive())));
    }

    pub async fn settle(&mut self, settled: Settled) {
        let (services, Settled { call, result, verdict }) = (&self.run.situation.services, &settled);
        let goes_on = call.name == "Monitor" || call.input["run_in_background"] == true || verdict.went_on;
        self.deed(&settled, goes_on).into_iter().for_each(|deed| self.note(deed));
        if matches!(&*call.name, "TodoWrite" | "TaskCreate" | "TaskUpdate") {
            let (name, input, output) = (call.name.clone(), call.input.clone(), result.text.clone());
            let call = transcript::ToolCall { by: Speaker::Codex, name, input, output, failed: result.failed };
            self.todo_calls.push(Entry::Tool(call));
        }
        if !goes_on {
            services.confined.forget(&call.id, &services.outbox).await;
        }
        self.present.remove(&call.id);
    }

    pub fn leave_unsettled(&mut self, call: &HostCall) {
        self.unsettled.extend(command_of(&call.name, &call.input).map(str::to_owned));
    }

    pub fn open_row(&mut self, item: String, action: Action) -> Row {
        let (row, open) = OpenRow::new(action, self.run.situation.folder());
        self.rows.insert(item, open);
        row
    }

    pub async fn finish_row(&mut self, mut finished: Finished) {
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
        if let Some(row) = self.rows.remove(&finished.item) {
            row.finish(situation, &finished).await;
        }
    }

    pub fn has_open_command(&self) -> bool {
        self.rows.values().any(|row| row.command().is_some())
    }

    /// Closes what is still open. `status` says what became of its commands.
    pub async fn close(&mut self, status: &str) {
        let situation = &self.run.situation;
        for row in std::mem::take(&mut self.rows).into_values() {
            if let Some(command) = row.command() {
                self.note(Deed::Ran { command: command.into(), result: status.into() });
            }
            row.abandon(situation, status).await;
        }
        // Only the host can stop a command of its own.
        let status = if situation.services.host.is_alive() { status } else { Ran::STILL_RUNNING };
        for command in std::mem::take(&mut self.unsettled) {
            self.note(Deed::Ran { command, result: status.into() });
        }
    }

    /// The to-dos that are open now. A Codex with its own tools cannot tick any off, so they say nothing of its work.
    pub fn open_todos(&self) -> Vec<String> {
        if self.run.catalog.is_none() || self.run.purpose != Purpose::Cover {
            return Vec::new();
        }
        let todos = self.run.kept.with(&self.run.transcript).todos_after(&self.todo_calls);
        todos.iter().take(MAX_TODOS).map(|todo| line(&handoff::mask::secrets(todo), 200)).collect()
    }

    pub fn note(&self, deed: Deed) {
        self.run.situation.record.note(self.turn, deed);
    }

    fn deed(&self, Settled { call, result, verdict }: &Settled, goes_on: bool) -> Option<Deed> {
        let Situation { record, services, scene, .. } = &self.run.situation;
        let command = command_of(&call.name, &call.input);
        let file = call.input["file_path"].as_str().or(call.input["notebook_path"].as_str());
        let file = file.map(|path| relative(Path::new(path), self.run.situation.folder()));
        if result.failed && (verdict.timed_out || matches!(verdict.decision, Some(Decision::Ask | Decision::Deny))) {
            let what = command
                .map_or_else(|| format!("{} {}", call.name, file.unwrap_or_default()).trim().to_owned(), str::to_owned);
            let remedy = match (&verdict.by, &verdict.advice) {
                (Some(by), _) => remedies::decided_by(by, verdict.decision.unwrap_or(Decision::Ask)),
                (None, Some(advice)) => advice.remedy.clone(),
                (None, None) => remedies::ONLY_YOU.into(),
            };
            let is_unanswered = verdict.timed_out || (!scene.attended && verdict.decision == Some(Decision::Ask));
            if is_unanswered {
                let (what, remedy) = (line(&record.mask(&what), 200), record.mask(&remedy));
                services.outbox.tell(format!("Declined, since nobody answered: {what}. {remedy}"));
            }
            return Some(Deed::Declined(Declined { what, remedy, is_unanswered }));
        }
        if let Some(command) = command {
            let code = result.text.strip_prefix("Exit code ");
            let code = code.and_then(|rest| rest.split_whitespace().next()?.parse::<i64>().ok());
            let result = match (result.failed, code) {
                (true, Some(code)) => format!("exit {code}"),
                // The host has turned its arguments down.
                (true, None) if verdict.decision.is_none() => return None,
                (true, None) => "failed".into(),
                (false, _) if goes_on => Ran::STILL_RUNNING.into(),
                (false, _) => "exit 0".into(),
            };
            return Some(Deed::Ran { command: command.to_owned(), result });
        }
        let path = file.filter(|_| !result.failed && matches!(&*call.name, "Edit" | "Write" | "NotebookEdit"))?;
        Some(Deed::Changed(FileChange { path, kind: if call.name == "Write" { "written" } else { "modified" }.into() }))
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
}
