//! The hooks that the user has, in Claude Code's settings and in its plugins.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::request::Known;
use crate::services::Services;

pub(crate) const TOOL_EVENTS: [&str; 4] = ["PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"];

/// Tables from an event to its hooks, as the settings have them.
pub(crate) struct Hooks(Vec<Value>);

impl Hooks {
    /// The host lists no plugin's hooks to a mod, so their files are read.
    pub(crate) fn of(services: &Services, known: &Known) -> Self {
        let installed = json(&services.environment.claude_config.join("plugins/installed_plugins.json"));
        let enabled = known.context.settings.plugins().flat_map(|name| {
            let entry = &installed["plugins"][name];
            entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice)
        });
        let enabled = enabled.filter_map(|install| install["installPath"].as_str());
        let folders = enabled.chain(services.host.values_of("--plugin-dir")).map(PathBuf::from);
        Self(
            known
                .context
                .settings
                .files
                .iter()
                .map(|file| file.hooks.clone())
                .chain(folders.flat_map(|folder| of_plugin(&folder)))
                .collect(),
        )
    }

    pub(crate) fn has_event(&self, event: &str) -> bool {
        self.0.iter().any(|table| table[event].get(0).is_some())
    }

    /// Whether any hook runs around the calls of tools.
    pub(crate) fn has_any_on_tools(&self) -> bool {
        TOOL_EVENTS.iter().any(|event| self.has_event(event))
    }

    /// Whether a hook for `event` may hear a call of `tool`.
    pub(crate) fn hears(&self, event: &str, tool: &str) -> bool {
        self.matching(event, tool).next().is_some()
    }

    /// Whether a model has to judge a call of `tool` before it runs.
    pub(crate) fn has_model_gate(&self, tool: &str) -> bool {
        self.matching("PreToolUse", tool).any(|hook| hook["type"] == "prompt" || hook["type"] == "agent")
    }

    fn matching<'a>(&'a self, event: &'a str, tool: &'a str) -> impl Iterator<Item = &'a Value> {
        let groups = self.0.iter().flat_map(move |table| table[event].as_array().into_iter().flatten());
        // A matcher that is not understood may match.
        let matches = move |group: &&Value| {
            let matcher = group["matcher"].as_str().unwrap_or_default().replace(',', "|").replace(' ', "");
            regex::Regex::new(&matcher).map_or(true, |matcher| matcher.is_match(tool))
        };
        groups.filter(matches).flat_map(|group| group["hooks"].as_array().into_iter().flatten())
    }
}

/// A plugin has its hooks in one file, and its manifest can hold or name more.
fn of_plugin(folder: &Path) -> Vec<Value> {
    let declared = match json(&folder.join(".claude-plugin/plugin.json")).get("hooks").cloned() {
        Some(Value::Array(several)) => several,
        one => one.into_iter().collect(),
    };
    let read = |entry: Value| entry.as_str().map(|file| json(&folder.join(file))).unwrap_or(entry);
    let tables = declared.into_iter().chain(["hooks/hooks.json".into()]).map(read);
    tables.map(|table| table.get("hooks").cloned().unwrap_or(table)).collect()
}

/// Null for a file that is absent or faulty. The host loads no hook from such a file either.
fn json(file: &Path) -> Value {
    store::read_text(file).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}
