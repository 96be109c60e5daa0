//! The host's verdicts on calls that nobody has made. The mod is asked for those that are missing.

use std::path::Path;

use protocol::{Appeal, CheckedCall, Event, Gates, HostVerdict, ProposedCall};
use serde_json::json;

pub(crate) struct Verdicts<'a> {
    checked: &'a [CheckedCall],
    missing: Vec<ProposedCall>,
}

impl<'a> Verdicts<'a> {
    pub(crate) fn new(checked: &'a [CheckedCall]) -> Self {
        Self { checked, missing: Vec::new() }
    }

    /// The appeal that `call` would lead to. Nothing until the host has given its verdict.
    pub(crate) fn appeal(&mut self, call: &ProposedCall, shell_folder: &Path) -> Option<Appeal> {
        Some(Appeal {
            id: String::new(),
            agent: None,
            tool: call.tool.clone(),
            input: call.input.clone(),
            shell_folder: shell_folder.to_owned(),
            verdict: self.on(call)?,
            part_verdicts: None,
            gates: Gates::Unseen,
        })
    }

    pub(crate) fn on_parts(&mut self, commands: &[String]) -> Option<Vec<HostVerdict>> {
        // Each missing one must be noted, and not only the first.
        let verdicts: Vec<_> = commands.iter().map(|command| self.on(&shell_call(command))).collect();
        verdicts.into_iter().collect()
    }

    /// The reply that asks for what is missing, if anything is.
    pub(crate) fn still_needed(self) -> Option<Event> {
        (!self.missing.is_empty()).then_some(Event::NeedChecks { calls: self.missing })
    }

    fn on(&mut self, call: &ProposedCall) -> Option<HostVerdict> {
        let found = self.checked.iter().find(|it| (&it.tool, &it.input) == (&call.tool, &call.input));
        if found.is_none() {
            self.missing.push(call.clone());
        }
        found.map(|it| it.verdict.clone())
    }
}

pub(crate) fn shell_call(command: &str) -> ProposedCall {
    ProposedCall { tool: "Bash".into(), input: json!({"command": command}) }
}
