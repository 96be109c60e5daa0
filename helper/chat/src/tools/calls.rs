//! Codex's calls on their way to the host, and their results on the way back.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use codex::{Action, Approval, ToolCall, Turn};
use config::Settings;
use handoff::ledger::{Declined, FileChange, Ran};
use handoff::results::ToolResult;
use handoff::text::line;
use handoff::transcript::{self, Entry, Speaker};
use protocol::{Decision, HostCall, Verdict};
use serde_json::Value;

use super::catalog::{Catalog, PATCH_TOOL};
use super::ids::new_call_id;
use super::secrets::Unmasker;
use super::{edits, patch};
use crate::policy::permit::Permit;
use crate::policy::referee::{self, command_of};
use crate::policy::remedies;
use crate::record::{Deed, Present};
use crate::request::Situation;
use crate::wording::relative;

/// These change no file, so they need no checkpoint.
const READING: &[&str] = &[
    "Read",
    "Glob",
    "Grep",
    "ToolSearch",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
    "AskUserQuestion",
    "StructuredOutput",
];
const MAX_PENDING: usize = 256;
/// Git says one of these where it cannot write. A pipe may hide that it has failed.
const REFUSED_WRITE: &[&str] = &["Read-only file system", "Operation not permitted"];

/// How Codex has asked, and so how it is answered.
pub enum Asker {
    Tool(ToolCall),
    /// Its built-in patch tool wants to write.
    Patch(Approval),
}

/// What the host has made of one step's calls.
pub struct Results {
    pub by_id: HashMap<String, ToolResult>,
    pub verdicts: Vec<Verdict>,
    /// The tools as they are now, if a ToolSearch has changed them.
    pub catalog: Option<Catalog>,
    /// Another run takes over, so they are only put on record.
    pub are_last: bool,
}

struct Pending {
    asker: Asker,
    calls: Vec<HostCall>,
    _present: Option<Present>,
}

pub struct HostTools<'a> {
    situation: &'a Situation,
    settings: &'a Settings,
    permit: &'a Permit,
    catalog: Catalog,
    /// The id of the turn on record.
    turn: u64,
    pending: Vec<Pending>,
    pub has_unanswered: bool,
    /// The calls that have changed the to-do list.
    pub todo_calls: Vec<Entry>,
}

impl<'a> HostTools<'a> {
    pub fn new(
        situation: &'a Situation,
        settings: &'a Settings,
        permit: &'a Permit,
        catalog: Catalog,
        turn: u64,
    ) -> Self {
        let (pending, todo_calls) = Default::default();
        Self { situation, settings, permit, catalog, turn, pending, todo_calls, has_unanswered: false }
    }

    pub fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The calls that the host is to make. If there can be none, Codex is told why at once.
    pub async fn ask(&mut self, asker: Asker, codex: &Turn) -> Vec<HostCall> {
        let wanted = match self.translate(&asker) {
            Ok(wanted) => wanted,
            Err(error) => {
                answer(codex, &asker, false, &self.situation.hide(&format!("{error:#}")), &[]).await;
                return Vec::new();
            }
        };
        let record = &self.situation.record;
        let may_write = wanted.iter().any(|(name, _)| !READING.contains(&&**name));
        if may_write {
            record.watch(self.turn, &self.permit.watched).await;
        }
        let calls: Vec<_> = wanted.into_iter().map(|(name, input)| self.on_terms(name, input)).collect();
        self.pending.push(Pending {
            asker,
            calls: calls.clone(),
            _present: may_write.then(|| record.presence.arrive()),
        });
        calls
    }

    fn translate(&self, asker: &Asker) -> anyhow::Result<Vec<(String, Value)>> {
        ensure!(self.pending.len() < MAX_PENDING, "Too many calls are under way. Wait for their results.");
        let (folder, unmasker) = (self.situation.folder(), Unmasker::new(self.situation));
        let mut files = match asker {
            Asker::Patch(Approval { action: Action::Edit(edits), .. }) => patch::from_edits(edits)?,
            Asker::Patch(_) => anyhow::bail!("Use the chat's tools for that."),
            Asker::Tool(ToolCall { tool, arguments, .. }) if tool == PATCH_TOOL => {
                patch::read(arguments["input"].as_str().context("Give the patch as `input`.")?, folder)?
            }
            Asker::Tool(ToolCall { tool, arguments, .. }) => {
                ensure!(arguments.is_object(), "Give the arguments as an object.");
                let command = arguments["command"].as_str().filter(|_| tool == "Bash");
                match command.and_then(|command| patch::in_command(command, folder)) {
                    Some(files) => files?,
                    None => {
                        let name = self.catalog.host_name(tool, arguments).map_err(|why| anyhow!(why))?;
                        return Ok(vec![(name.to_owned(), unmasker.input(arguments)?)]);
                    }
                }
            }
        };
        for file in &mut files {
            let target = [file.path.clone()];
            for text in file.change.texts() {
                *text = unmasker.text(text, &target)?;
            }
        }
        let calls = edits::calls(&files, &self.permit.watched.rules)?;
        if let Some((missing, _)) = calls.iter().find(|(name, _)| !self.catalog.has(name)) {
            anyhow::bail!("The patch needs the {missing} tool, which this chat does not have.");
        }
        Ok(calls.into_iter().map(|(name, input)| (name.to_owned(), input)).collect())
    }

    fn on_terms(&self, name: String, input: Value) -> HostCall {
        let (timeout, folder) = (self.settings.approval_timeout, sandbox::resolved(self.situation.folder()));
        HostCall {
            id: new_call_id(),
            needs_ruling: referee::path_of(&input).is_some_and(|path| {
                !sandbox::resolved(&folder.join(path)).starts_with(&folder) || path.starts_with('~')
            }),
            timeout_ms: timeout.as_millis().try_into().unwrap_or(u32::MAX),
            unanswered: format!(
                "Declined, since nobody answered in {} s. Go on without it, and say so at the end.",
                timeout.as_secs()
            ),
            name,
            input,
        }
    }

    /// Answers each call whose results have come, and puts it on record.
    pub async fn settle(&mut self, Results { by_id, verdicts, catalog, are_last }: Results, codex: &Turn) {
        self.catalog = catalog.unwrap_or_else(|| std::mem::take(&mut self.catalog));
        let is_complete = |pending: &mut Pending| pending.calls.iter().all(|call| by_id.contains_key(&call.id));
        for Pending { asker, calls, .. } in self.pending.extract_if(.., is_complete).collect::<Vec<_>>() {
            let (mut texts, mut images, mut is_success) = (Vec::new(), Vec::new(), true);
            for (call, result) in calls.iter().filter_map(|call| Some((call, by_id.get(&call.id)?))) {
                let verdict = verdicts.iter().find(|verdict| verdict.id == call.id).cloned().unwrap_or_default();
                self.record(call, result, &verdict);
                if !is_behind(call, &verdict) {
                    let services = &self.situation.services;
                    services.confined.forget(&call.id, &services.outbox).await;
                }
                let is_preparation = calls.len() > 1 && call.name == "Read" && !result.failed;
                texts.extend((!is_preparation).then(|| result.text.clone()));
                let has_failed = result.failed || REFUSED_WRITE.iter().any(|words| result.text.contains(words));
                let has_run = verdict.decision == Some(Decision::Allow);
                let advice = verdict.advice.and_then(|advice| if has_run { advice.hint } else { advice.concern });
                texts.extend(advice.filter(|advice| has_failed && !result.text.contains(advice)));
                texts.extend(result.loaded_tools.iter().map(|name| self.catalog.describe(name)));
                texts.extend(result.remarks.iter().map(|remark| format!("Claude Code adds: {remark}")));
                images.extend(
                    result.images.iter().map(|image| format!("data:{};base64,{}", image.media_type, image.data)),
                );
                is_success &= !result.failed;
            }
            if !are_last {
                answer(codex, &asker, is_success, &self.situation.hide(texts.join("\n\n").trim()), &images).await;
            }
        }
    }

    /// Notes the commands whose results will never come.
    pub fn abandon(&mut self, status: &str) {
        for call in self.pending.drain(..).flat_map(|pending| pending.calls) {
            if let Some(command) = command_of(&call.name, &call.input) {
                self.situation.record.note(self.turn, Deed::Ran { command: command.to_owned(), result: status.into() });
            }
        }
    }

    fn record(&mut self, call: &HostCall, result: &ToolResult, verdict: &Verdict) {
        let Situation { record, services, scene, .. } = self.situation;
        let (command, file) = (
            command_of(&call.name, &call.input),
            call.input["file_path"].as_str().or(call.input["notebook_path"].as_str()),
        );
        let file = file.map(|path| relative(Path::new(path), self.situation.folder()));
        let deed = if result.failed
            && (verdict.timed_out || matches!(verdict.decision, Some(Decision::Ask | Decision::Deny)))
        {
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
            self.has_unanswered |= verdict.timed_out;
            Deed::Declined(Declined { what, remedy, is_unanswered })
        } else if let Some(command) = command {
            let code = result
                .text
                .strip_prefix("Exit code ")
                .and_then(|rest| rest.split_whitespace().next()?.parse::<i64>().ok());
            let result = match (result.failed, code) {
                (true, Some(code)) => format!("exit {code}"),
                (true, None) => "failed".into(),
                (false, _) if is_behind(call, verdict) => Ran::STILL_RUNNING.into(),
                (false, _) => "exit 0".into(),
            };
            Deed::Ran { command: command.to_owned(), result }
        } else if let Some(path) =
            file.filter(|_| !result.failed && matches!(&*call.name, "Edit" | "Write" | "NotebookEdit"))
        {
            Deed::Changed(FileChange { path, kind: if call.name == "Write" { "written" } else { "modified" }.into() })
        } else {
            if matches!(&*call.name, "TodoWrite" | "TaskCreate" | "TaskUpdate") {
                let (name, input, output) = (call.name.clone(), call.input.clone(), result.text.clone());
                self.todo_calls.push(Entry::Tool(transcript::ToolCall {
                    by: Speaker::Codex,
                    name,
                    input,
                    output,
                    failed: result.failed,
                }));
            }
            return;
        };
        record.note(self.turn, deed);
    }
}

/// Whether the call's command goes on after its result.
fn is_behind(call: &HostCall, verdict: &Verdict) -> bool {
    call.name == "Monitor" || call.input["run_in_background"] == true || verdict.went_on
}

async fn answer(codex: &Turn, asker: &Asker, is_success: bool, text: &str, image_urls: &[String]) {
    match asker {
        Asker::Tool(call) => codex.reply(call, is_success, text, image_urls).await,
        // The built-in tool has no answer but yes or no, and a yes would apply the patch a second time.
        Asker::Patch(approval) => {
            let outcome = if is_success { "applied it. Do not apply it again" } else { "could not apply all of it" };
            let news = format!(
                "Claude Code itself, and not the user, says: your patch is reported as rejected only because Claude Code took it over, and {outcome}.\n{text}"
            );
            codex.steer(&news, &[]).await;
            codex.answer(approval, false).await;
        }
    }
}
