//! What Codex may do in a chat: Claude's permission mode and deny rules, as a Codex sandbox.

use std::path::Path;

use checkpoint::Scope;
use codex::{Sandbox, Setup};
use handoff::deny::Rule;
use sandbox::{Plan, Rules};

use super::Serve;
use super::request::Exchange;
use crate::machine::Machine;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edits {
    Allowed,
    /// Claude must ask before each edit, so Codex is read-only until the user allows it edits.
    AskFirst,
    Never,
}

#[derive(Clone)]
pub struct Permit {
    pub setup: Setup,
    pub edits: Edits,
    pub scope: Scope,
    pub deny_rules: Vec<Rule>,
    /// What the user must know before Codex works, once in a chat.
    pub notices: Vec<String>,
    pub rules: Rules,
    /// The sandbox that the user's Codex settings name.
    pub configured_sandbox: Sandbox,
}

impl Serve {
    pub(super) async fn permit(&self, exchange: &Exchange, settings: &Settings) -> anyhow::Result<Permit> {
        let (known, chat, project) = (exchange.known()?, &exchange.chat, &exchange.scene.project);
        let config = self.engines.codex_settings(settings, project).await?;
        let rules = self.machine.rules(project, &known.deny_rules);
        let edits = match exchange.scene.permission_mode.as_str() {
            mode if mode == "plan" || rules.no_edits => Edits::Never,
            "acceptEdits" | "auto" | "bypassPermissions" => Edits::Allowed,
            _ if known.edits_freely || chat.read(|stored| stored.edits_allowed) => Edits::Allowed,
            _ => Edits::AskFirst,
        };
        let sandbox = if edits == Edits::Allowed { config.sandbox() } else { Sandbox::ReadOnly };
        let (own, surveyed) = (self.machine.own_places(project, &self.runtime), rules.clone());
        let Plan { permissions, mut notices } =
            tokio::task::spawn_blocking(move || Plan::new(sandbox, &surveyed, &own)).await??;
        notices.extend(rules.not_carried());
        if edits == Edits::AskFirst {
            notices.push("Claude must ask before each edit here, so Codex is read-only until you allow it edits: when it asks, or with /nightshift allow edits.".into());
        }

        let (model, effort) = self.model_and_effort(settings, &config);
        let asks = edits != Edits::Never && (edits == Edits::AskFirst || !config.never_asks());
        let setup = Setup {
            project: project.clone(),
            model,
            effort,
            permissions,
            asks,
            config: Default::default(),
            ephemeral: false,
        };
        let (scope, deny_rules) = (scope(&self.machine, project, &known.deny_rules), known.deny_rules.clone());
        Ok(Permit { setup, edits, scope, deny_rules, notices, rules, configured_sandbox: config.sandbox() })
    }
}

/// What checkpoints of `project` watch, and what they must not copy.
pub fn scope(machine: &Machine, project: &Path, rules: &[Rule]) -> Scope {
    // Playwright's MCP server keeps its screenshots in the project. They are not Codex's changes.
    let litter = Rule { rule: "Edit(/.playwright-mcp/**)".into(), source: "project".into() };
    let excluded = machine.rules(project, &[rules, &[litter]].concat()).closed_paths();
    Scope { guarded: machine.rules(project, rules).watched_paths(), excluded, folders: Vec::new() }
}
