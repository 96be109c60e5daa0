//! Puts what a run does on record, and on the screen as rows.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use handoff::ledger::{Check, Declined, Exit, FileChange, TurnId};
use handoff::text::line;
use handoff::tools::{command_of, delegates, edited_file, may_write, question_of};
use handoff::transcript::{self, Entry, Image, Speaker};
use ladder::{Exposure, remedies};
use machines::run::Settled;
use protocol::{Decision, HostCall};
use record::lookout::Lookout;
use record::{Deed, Reach};
use sandbox::relative;
use shell::Script;
use standin::{Action, Finished};
use tokio_util::sync::DropGuard;

use super::purpose::Purpose;
use super::rows::{self, OpenRow, Row};
use super::task::Prepared;
use super::{attachments, status};
use crate::policy::exposure;
use crate::policy::hooks::Hooks;
use crate::policy::writes::Writes;
use crate::request::Situation;
use crate::tools::secrets::Unmasker;

const MAX_TODOS: usize = 100;
/// In nanoseconds: how long before we hear of it a Codex with its own tools may have begun an action.
const NEWS_LAG: i64 = 2_000_000_000;

/// The name of the one action that a turn with Codex's own tools counts as.
pub(super) fn whole_turn(id: TurnId) -> String {
    format!("turn-{id}")
}

pub(super) struct Recorder<'a> {
    run: &'a Prepared,
    /// The id of the turn on record.
    turn: TurnId,
    /// By their item.
    rows: HashMap<String, OpenRow>,
    /// The paths that each call which may be changing files is seen to write, by its id.
    acting: HashMap<String, Vec<PathBuf>>,
    /// It keeps watch while a command is under way.
    lookout: Option<DropGuard>,
    /// Since when a Codex with its own tools has used none.
    idle_since: Option<i64>,
    /// A hook of the user's may write any file around a call.
    has_hooks: bool,
    unsettled: Vec<String>,
    /// The calls that have changed the to-do list.
    todo_calls: Vec<Entry>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(run: &'a Prepared, turn: TurnId) -> Self {
        let hooks = run.situation.known().map(|known| Hooks::of(&run.situation.services, known));
        Self {
            run,
            turn,
            rows: HashMap::new(),
            acting: HashMap::new(),
            lookout: None,
            idle_since: (run.has_own_tools() && run.purpose.is_in_host()).then(checkpoint::now),
            has_hooks: hooks.map_or(true, |hooks| hooks.has_any_on_tools()),
            unsettled: Vec::new(),
            todo_calls: Vec::new(),
        }
    }

    /// Takes the checkpoint before `calls`, and puts them on record. Without one, it says why they must not run.
    pub(super) async fn begin(&mut self, calls: &mut [HostCall], shell_folder: &Path) -> Result<(), String> {
        let Situation { record, services, .. } = &self.run.situation;
        let folder = self.run.situation.folder();
        let writing = calls.iter_mut().filter(|call| may_write(&call.name));
        let writing: Vec<_> = writing.map(|call| (Writes::of(&call.name, &call.input, shell_folder), call)).collect();
        // A job writes only in its copy of the project.
        if writing.is_empty() || self.run.purpose.is_job() {
            return Ok(());
        }
        let kept = match record.watch(self.turn, &self.run.permit.watched).await {
            Ok(kept) => kept,
            Err(_) if writing.iter().all(|(writes, _)| writes.is_nothing()) => return Ok(()),
            Err(error) => {
                let why = exposure::no_checkpoint(&error, &record.folder);
                services.outbox.tell_once(why.clone());
                return Err(why);
            }
        };
        if let Some(notice) = exposure::explain(&kept, &sandbox::resolved(folder)) {
            services.outbox.tell_once(notice);
        }
        for (writes, call) in writing {
            let command = command_of(&call.name, &call.input).map(str::to_owned);
            // A hook, or a `cd` in a call before this one, may still change what it writes.
            let is_as_written = !self.has_hooks && self.acting.is_empty();
            call.needs_ruling |= !kept.unkept().is_empty()
                || exposure::of(&writes, command.is_some(), &kept, folder, |_| false) != Exposure::None;
            let reach = match edited_file(&call.name, &call.input) {
                Some(file) => Reach::File(sandbox::resolved(&folder.join(file))),
                None if delegates(&call.name) => Reach::Delegated,
                None if writes.is_all && is_as_written => Reach::Named,
                None => Reach::Anything,
            };
            let mut action = record::Action::new(&call.id, self.turn, folder, reach);
            if command.is_some() {
                action.named.clone_from(&writes.named);
                self.keep_watch();
            }
            action.command = command;
            self.note(Deed::Began(action));
            self.acting.insert(call.id.clone(), writes.named);
        }
        Ok(())
    }

    fn keep_watch(&mut self) {
        let situation = &self.run.situation;
        let lookout = || Lookout {
            record: situation.record.clone(),
            host: situation.services.host.clone(),
            project: situation.folder().to_owned(),
            scope: self.run.permit.watched.scope.clone(),
        };
        self.lookout.get_or_insert_with(|| lookout().start());
    }

    /// Puts `check` on record, with the files that it ran on.
    pub(super) async fn checked(&self, mut check: Check) {
        let situation = &self.run.situation;
        let kept = situation.record.checkpoint(situation.folder(), &self.run.permit.watched.scope).await;
        check.checkpoint = kept.ok().map(|kept| kept.id().to_owned());
        self.note(Deed::Checked(check));
    }

    /// Notes those of `paths` that lie in a rebuildable folder, and have been written from `since` on.
    fn note_rebuildable_edits(&self, paths: &[PathBuf], since: i64) {
        let folder = self.run.situation.folder();
        let Some(kept) = self.run.situation.record.kept(folder) else { return };
        for path in paths.iter().filter(|path| kept.is_rebuildable(path)) {
            if path.metadata().is_ok_and(|file| file.is_file() && file.ctime() >= since / 1_000_000_000) {
                self.note(Deed::EditedRebuildable { path: relative(path, folder) });
            }
        }
    }

    pub(super) async fn has_changed_files(&self) -> bool {
        self.run.situation.record.has_changed_files(self.turn, &self.run.permit.watched).await
    }

    pub(super) async fn settle(&mut self, settled: Settled) {
        let services = &self.run.situation.services;
        let Settled { call, result, .. } = &settled;
        let goes_on = settled.goes_on();
        if let Some(deed) = self.deed(&settled) {
            self.note(deed);
        }
        if matches!(&*call.name, "TodoWrite" | "TaskCreate" | "TaskUpdate") {
            let name = call.name.clone();
            let input = call.input.clone();
            let output = result.text.clone();
            let call = transcript::ToolCall { by: Speaker::Codex, name, input, output, failed: result.failed };
            self.todo_calls.push(Entry::Tool(call));
        }
        if !goes_on {
            services.forget_confined(&call.id).await;
        }
        if let Some(named) = self.acting.remove(&call.id) {
            if self.acting.is_empty() {
                self.lookout = None;
            }
            let lingers =
                command_of(&call.name, &call.input).is_some_and(|command| Script::read(command).has_background);
            let call = call.id.clone();
            let at = checkpoint::now();
            let goes_on = goes_on || lingers;
            if settled.was_declined() {
                self.note(Deed::NeverRan { call });
                return;
            }
            if let Some(action) = self.run.situation.record.action(&call) {
                self.note_rebuildable_edits(&named, action.began);
            }
            self.note(Deed::Ended { call, at, goes_on });
            self.run.situation.record.watch_soon(self.run.situation.folder(), &self.run.permit.watched.scope);
        }
    }

    pub(super) fn leave_unsettled(&mut self, call: &HostCall) {
        self.unsettled.extend(command_of(&call.name, &call.input).map(str::to_owned));
    }

    pub(super) fn open_row(&mut self, item: String, action: Action) -> Row {
        self.end_idleness();
        let (row, open) = OpenRow::new(action, self.run.situation.folder(), self.run.purpose.is_in_host());
        self.rows.insert(item, open);
        row
    }

    fn end_idleness(&mut self) {
        if let Some(since) = self.idle_since.take() {
            self.run.situation.record.note_idle(&whole_turn(self.turn), since..checkpoint::now() - NEWS_LAG);
        }
    }

    pub(super) async fn finish_row(&mut self, mut finished: Finished) {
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
                let result = finished
                    .exit_code
                    .map_or_else(|| rows::status(&finished).into(), |code| status::exit_of(command, code));
                self.note(Deed::Ran { command: command.clone(), result });
            }
            Action::Edit(edits) if finished.status == "completed" => {
                for edit in edits {
                    self.note_rebuildable_edits(&[sandbox::resolved(&edit.path)], 0);
                    let path = relative(&edit.path, situation.folder());
                    self.note(Deed::Changed(FileChange { path, kind: rows::past_tense(&edit.kind).into() }));
                }
            }
            _ => {}
        }
        if let Some(row) = self.rows.remove(&finished.item) {
            row.finish(&situation.services, &situation.record, situation.folder(), &finished).await;
        }
        if self.rows.is_empty() && self.run.has_own_tools() && self.run.purpose.is_in_host() {
            self.idle_since = Some(checkpoint::now());
        }
    }

    pub(super) fn has_open_command(&self) -> bool {
        self.rows.values().any(|row| row.command().is_some())
    }

    /// Closes what is still open. `status` says what became of its commands.
    pub(super) async fn close(&mut self, status: &str) {
        self.end_idleness();
        self.lookout = None;
        let situation = &self.run.situation;
        for row in std::mem::take(&mut self.rows).into_values() {
            if let Some(command) = row.command() {
                self.note(Deed::Ran { command: command.into(), result: Exit::Other(status.into()) });
            }
            row.abandon(&situation.services, &situation.record, status).await;
        }
        for call in std::mem::take(&mut self.acting).into_keys() {
            self.note(Deed::Ended { call, at: checkpoint::now(), goes_on: true });
        }
        // Only the host can stop a command of its own.
        let result = if situation.services.host.is_alive() { Exit::Other(status.into()) } else { Exit::StillRunning };
        for command in std::mem::take(&mut self.unsettled) {
            self.note(Deed::Ran { command, result: result.clone() });
        }
    }

    /// The to-dos that are open now. A Codex with its own tools cannot tick any off, so they say nothing of its work.
    pub(super) fn open_todos(&self) -> Vec<String> {
        if self.run.catalog.is_none() || self.run.purpose != Purpose::Cover {
            return Vec::new();
        }
        let todos = self.run.kept.with(&self.run.transcript).todos_after(&self.todo_calls);
        todos.iter().take(MAX_TODOS).map(|todo| line(&handoff::mask::secrets(todo), 200)).collect()
    }

    pub(super) fn note(&self, deed: Deed) {
        if self.run.purpose.is_in_host() {
            self.run.situation.record.note(self.turn, deed);
        }
    }

    fn deed(&self, settled @ Settled { call, result, verdict }: &Settled) -> Option<Deed> {
        let Situation { record, services, scene, .. } = &self.run.situation;
        let command = command_of(&call.name, &call.input);
        let file = call.input["file_path"].as_str().or(call.input["notebook_path"].as_str());
        let file = file.map(|path| relative(Path::new(path), self.run.situation.folder()));
        if settled.was_declined() {
            let named = format!("{} {}", call.name, file.unwrap_or_default()).trim().to_owned();
            let what = command.map(str::to_owned).or(question_of(&call.input)).unwrap_or(named);
            let remedy = match (&verdict.by, &verdict.advice) {
                (Some(by), _) => remedies::decided_by(by, verdict.decision.unwrap_or(Decision::Ask)),
                (None, Some(advice)) => advice.remedy.clone(),
                (None, None) => remedies::ONLY_YOU.into(),
            };
            let is_unanswered = verdict.timed_out || (!scene.attended && verdict.decision == Some(Decision::Ask));
            if is_unanswered {
                let what = line(&record.mask(&what), 200);
                let remedy = record.mask(&remedy);
                services.outbox.tell(format!("Declined, since nobody answered: {what}. {remedy}"));
            }
            return Some(Deed::Declined(Declined { what, remedy, is_unanswered }));
        }
        if let Some(command) = command {
            let result = match (result.failed, settled.exit_code()) {
                (_, Some(code)) => status::exit_of(command, code),
                // The host has turned its arguments down.
                (true, None) if verdict.decision.is_none() => return None,
                (true, None) => Exit::Failed,
                (false, None) => Exit::StillRunning,
            };
            return Some(Deed::Ran { command: command.to_owned(), result });
        }
        let path = file.filter(|_| !result.failed && matches!(&*call.name, "Edit" | "Write" | "NotebookEdit"))?;
        Some(Deed::Changed(FileChange { path, kind: if call.name == "Write" { "written" } else { "modified" }.into() }))
    }

    /// Codex's own tools write what they are given, so a secret is put back after them.
    fn mend_placeholders(&self, action: &Action) {
        let situation = &self.run.situation;
        let rules = &self.run.permit.watched.rules;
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
        for file in files.iter().filter(|file| file.is_file() && rules.is_ordinary(file)) {
            Unmasker::new(situation).repair(file);
        }
    }
}
