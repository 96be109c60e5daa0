//! Claude Code's settings files, as far as they can stop a takeover.

use std::path::{Path, PathBuf};

use anyhow::bail;
use config::Environment;
use handoff::deny::Rule;
use serde::Deserialize;

use super::finding::{Finding, found};

const MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

/// Each file with the name of its source, the weakest first.
pub(super) struct ClaudeSettings(Vec<(&'static str, PathBuf, File)>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    disable_all_hooks: Option<bool>,
    allow_managed_hooks_only: bool,
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    deny: Vec<String>,
}

impl ClaudeSettings {
    /// A file that cannot be read is passed over, as Claude Code does.
    pub(super) fn read(environment: &Environment, project: &Path) -> Self {
        let files = [
            ("user", environment.claude_config.join("settings.json")),
            ("project", project.join(".claude/settings.json")),
            ("local", project.join(".claude/settings.local.json")),
            ("policy", Path::new(MANAGED).join("managed-settings.json")),
        ];
        let read = |(source, path): (_, PathBuf)| {
            let file = serde_json::from_str(&store::read_text(&path).ok()?).ok()?;
            Some((source, path, file))
        };
        Self(files.into_iter().filter_map(read).collect())
    }

    pub(super) fn deny_rules(&self) -> Vec<Rule> {
        let rules =
            self.0.iter().flat_map(|(source, _, file)| file.permissions.deny.iter().map(move |rule| (source, rule)));
        rules.map(|(source, rule)| Rule { rule: rule.clone(), source: (*source).to_owned() }).collect()
    }

    /// The plugin is a set of hooks, so whatever switches hooks off switches it off.
    pub(super) fn allow_hooks(&self) -> Finding {
        let verdict = self.0.iter().rev().find_map(|(_, path, file)| Some((path, file.disable_all_hooks?)));
        if let Some((path, true)) = verdict {
            bail!("`disableAllHooks` keeps the plugin from running. Remove it from {}.", path.display());
        }
        if let Some((_, path, _)) =
            self.0.iter().find(|(source, _, file)| *source == "policy" && file.allow_managed_hooks_only)
        {
            bail!(
                "`allowManagedHooksOnly` in {} keeps the plugin from running. Ask your administrator.",
                path.display()
            );
        }
        found((), "allowed by Claude Code's settings")
    }
}
