//! Turns what the stand-in asks for into calls of the host's tools.

use anyhow::{Context, anyhow, ensure};
use config::Settings;
use protocol::HostCall;
use sandbox::Rules;
use serde_json::Value;
use standin::{Action, Approval, ToolCall};

use super::catalog::{Catalog, PATCH_TOOL};
use super::ids::new_call_id;
use super::secrets::Unmasker;
use super::{edits, patch};
use crate::policy::referee::{command_of, path_of};
use crate::request::Situation;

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

/// How the stand-in has asked, and so how it is answered.
#[derive(Debug)]
pub enum Asker {
    Tool(ToolCall),
    /// Its built-in patch tool wants to write.
    Patch(Approval),
}

impl Asker {
    /// What is asked for, without a command's description, which a model words anew each time.
    pub fn gist(&self) -> String {
        match self {
            Self::Tool(ToolCall { tool, arguments, .. }) => match command_of(tool, arguments) {
                Some(command) if tool == "Bash" => command.to_owned(),
                _ => format!("{tool} {arguments}"),
            },
            Self::Patch(approval) => format!("{:?}", approval.action),
        }
    }
}

pub fn may_write(call: &HostCall) -> bool {
    !READING.contains(&&*call.name)
}

pub struct Translator<'a> {
    pub situation: &'a Situation,
    pub settings: &'a Settings,
    pub rules: &'a Rules,
    pub catalog: &'a Catalog,
}

impl Translator<'_> {
    pub fn calls(&self, asker: &Asker) -> anyhow::Result<Vec<HostCall>> {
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
                        return Ok(vec![self.on_terms(name, unmasker.input(arguments)?)]);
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
        let calls = edits::calls(&files, self.rules)?;
        if let Some((missing, _)) = calls.iter().find(|(name, _)| !self.catalog.has(name)) {
            anyhow::bail!("The patch needs the {missing} tool, which this chat does not have.");
        }
        Ok(calls.into_iter().map(|(name, input)| self.on_terms(name, input)).collect())
    }

    fn on_terms(&self, name: &str, input: Value) -> HostCall {
        let (timeout, folder) = (self.settings.approval_timeout, sandbox::resolved(self.situation.folder()));
        HostCall {
            id: new_call_id(),
            needs_ruling: path_of(&input).is_some_and(|path| {
                !sandbox::resolved(&folder.join(path)).starts_with(&folder) || path.starts_with('~')
            }),
            timeout_ms: timeout.as_millis().try_into().unwrap_or(u32::MAX),
            unanswered: format!(
                "Declined, since nobody answered in {} s. Go on without it, and say so at the end.",
                timeout.as_secs()
            ),
            name: name.to_owned(),
            input,
        }
    }
}
