//! Turns what the stand-in asks for into calls of the host's tools.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use config::Settings;
use handoff::tools::{command_of, path_of};
use protocol::HostCall;
use sandbox::Rules;
use serde_json::Value;
use standin::ToolCall;

use super::catalog::{Catalog, PATCH_TOOL};
use super::habits;
use super::ids::new_call_id;
use super::patch::{self, Patcher, ShellPatch};
use super::secrets::Unmasker;
use crate::policy::referee::names_switched_off;
use crate::request::Situation;
use crate::wording::{dialog_byline, request_for, unanswered};

pub(crate) struct Translator<'a> {
    pub situation: &'a Situation,
    pub settings: &'a Settings,
    pub rules: &'a Rules,
    pub catalog: &'a Catalog,
    pub shell_folder: &'a Path,
    /// The stand-in's name.
    pub who: String,
}

impl Translator<'_> {
    pub(crate) async fn calls(&self, ToolCall { tool, arguments, .. }: &ToolCall) -> anyhow::Result<Vec<HostCall>> {
        if tool == PATCH_TOOL {
            let text = [&arguments["input"], &arguments["patch"], arguments].into_iter().find_map(Value::as_str);
            return self.patch(text.context("Give the patch as `input`.")?, self.situation.folder(), None).await;
        }
        // A model may go by the host's name for a tool, as the chat's history has it.
        let offered = super::catalog::offered_name(tool);
        let mut tool = offered.as_str();
        if !self.catalog.has(tool) {
            tool = habits::meant_by(tool).map_err(|pointer| anyhow!(pointer))?;
        }
        let name = self.catalog.host_name(tool, arguments).map_err(|why| anyhow!(why))?;
        let given = arguments.as_object().context("Give the arguments as an object.")?.clone();
        let mut input = habits::forgiven(tool, given, &self.catalog.schema_of(tool));
        if tool == "Bash" {
            let workdir = input.shift_remove("workdir").and_then(|it| Some(self.situation.folder().join(it.as_str()?)));
            let workdir = workdir.filter(|folder| sandbox::resolved(folder) != sandbox::resolved(self.shell_folder));
            if let Some(Value::String(command)) = input.get_mut("command") {
                if let Some(found) = patch::in_command(command) {
                    return self.shell_patch(found?, workdir).await;
                }
                if let Some(folder) = workdir {
                    *command = shell::in_folder(&folder.to_string_lossy(), command);
                }
            }
        }
        Ok(vec![self.on_terms(name, Unmasker::new(self.situation).input(name, &input.into(), self.shell_folder)?)])
    }

    async fn shell_patch(&self, found: ShellPatch, workdir: Option<PathBuf>) -> anyhow::Result<Vec<HostCall>> {
        // The shell stays in the folder of a `cd`, as it would after any other command.
        let cd = found.folder.as_deref().filter(|_| workdir.is_none()).map(|folder| patch::command(&["cd", folder]));
        let folder = workdir.as_deref().unwrap_or(self.shell_folder).join(found.folder.as_deref().unwrap_or_default());
        self.patch(&found.text, &folder, cd.transpose()?).await
    }

    async fn patch(&self, text: &str, folder: &Path, first: Option<patch::Call>) -> anyhow::Result<Vec<HostCall>> {
        let Self { situation, settings, rules, .. } = *self;
        let calls = Patcher { situation, settings, rules }.calls(text, folder).await?;
        if let Some((missing, _)) = calls.iter().find(|(name, _)| !self.catalog.has(name)) {
            anyhow::bail!("The patch needs the {missing} tool, which this chat does not have.");
        }
        let calls = first.into_iter().chain(calls);
        Ok(calls.map(|(name, input)| HostCall { is_of_patch: true, ..self.on_terms(name, input) }).collect())
    }

    pub(crate) fn check(&self, command: &str) -> HostCall {
        let input = check_input(command, self.situation.folder(), self.shell_folder);
        HostCall { byline: self.byline("Nightshift", "to run your check"), ..self.on_terms("Bash", input) }
    }

    fn byline(&self, who: &str, request: &str) -> Option<String> {
        self.situation.scene.attended.then(|| dialog_byline(who, request))
    }

    fn on_terms(&self, name: &str, input: Value) -> HostCall {
        let timeout = self.settings.approval_timeout;
        let folder = sandbox::resolved(self.situation.folder());
        let names_switched_off = |command| {
            names_switched_off(&self.situation.services.environment, self.settings, command, self.shell_folder)
        };
        HostCall {
            id: new_call_id(),
            needs_ruling: self.catalog.is_read_only
                || command_of(name, &input).is_some_and(names_switched_off)
                || path_of(&input).is_some_and(|path| {
                    !sandbox::resolved(&folder.join(path)).starts_with(&folder) || path.starts_with('~')
                }),
            is_of_patch: false,
            timeout_ms: timeout.as_millis().try_into().unwrap_or(u32::MAX),
            unanswered: unanswered(timeout),
            byline: self.byline(&format!("{}, standing in for Claude,", self.who), &request_for(name)),
            name: name.to_owned(),
            input,
        }
    }
}

/// The input of the Bash call that runs the project's check in `folder`, for as long as the host lets a command run.
pub(crate) fn check_input(check: &str, folder: &Path, shell_folder: &Path) -> Value {
    let mut command = check.to_owned();
    if shell::Ending::of(&command).hides_failures && command.contains('|') {
        command = format!("(set -o pipefail\n{command}\n)");
    }
    if sandbox::resolved(folder) != sandbox::resolved(shell_folder) {
        command = shell::in_folder(&folder.to_string_lossy(), &command);
    }
    serde_json::json!({"command": command, "description": "Run the project's check", "timeout": 600_000})
}
