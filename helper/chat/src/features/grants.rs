//! `/nightshift allow` and `/nightshift deny`.

use anyhow::{Context, bail, ensure};
use config::settings::{self, choices};
use handoff::replay;
use handoff::text::line;
use protocol::Choice;

use super::grammar::{Grant, Grantable};
use super::settings::with_saving;
use crate::record::Stored;
use crate::request::Situation;
use crate::tools::catalog::{server_of, spelled};

pub fn set(situation: &Situation, Grant { what, server }: Grant, allows: bool) -> anyhow::Result<String> {
    if let Some(word) = server.as_ref().filter(|_| what != Some(Grantable::Mcp)) {
        bail!("Nothing was done, because of `{}`. Name one thing at a time.", line(word, 40));
    }
    let (change, may, may_not): (fn(&mut Stored, bool), _, _) = match what {
        None | Some(Grantable::All) => {
            let choice = if !allows {
                Choice::Deny
            } else if what.is_some() {
                Choice::AllowAll
            } else {
                Choice::Allow
            };
            ensure!(situation.services.questions.answer(None, choice), "No question is waiting.");
            return Ok(if allows { "Allowed." } else { "Denied." }.into());
        }
        Some(Grantable::Mcp) => return mcp(situation, server, allows),
        Some(Grantable::Edits) => (
            |stored, allows| stored.edits_allowed = allows,
            "Codex may edit the project's files with its own tools in this chat, except in plan mode.",
            "Codex must ask before it edits, wherever Claude must.",
        ),
        Some(Grantable::Takeover) => (
            |stored, allows| stored.takeover_allowed = allows,
            "Codex may take over this chat.",
            "Where your organization has data rules, you are asked before Codex takes over.",
        ),
        Some(Grantable::Network) => (
            |stored, allows| stored.network_allowed = Some(allows),
            "Codex's sandboxed commands may reach the network and the package caches in this chat.",
            "Codex's sandboxed commands get no network in this chat, unless its own settings give it.",
        ),
        Some(Grantable::Commits) => (
            |stored, allows| stored.commits_allowed = Some(allows),
            "Codex may stage and commit in this chat.",
            "Codex may commit in this chat only as Claude's rules allow.",
        ),
    };
    situation.record.update(|stored| change(stored, allows));
    Ok(if allows { may } else { may_not }.into())
}

fn mcp(situation: &Situation, typed: Option<String>, allows: bool) -> anyhow::Result<String> {
    let (services, tools) = (&situation.services, &situation.known()?.context.tools);
    let mut settings = services.settings.get()?;
    let connected =
        tools.iter().filter(|tool| tool.name != handoff::CODEX_TOOL).filter_map(|tool| server_of(&tool.name));
    let mut servers: Vec<_> =
        if allows { connected.collect() } else { settings.mcp.iter().map(String::as_str).collect() };
    servers.dedup();
    ensure!(
        !servers.is_empty(),
        if allows { "This chat has no MCP server." } else { "Codex is offered no MCP server." }
    );
    let typed = typed.with_context(|| format!("Name the server. {}", choices("", &servers)))?;
    let server = servers.iter().find(|server| spelled(server) == spelled(&typed));
    let server = server
        .with_context(|| format!("There is no server `{}`. {}", line(&typed, 40), choices(&typed, &servers)))?
        .to_string();

    settings.mcp.retain(|name| spelled(name) != spelled(&server));
    settings.mcp.extend(allows.then(|| server.clone()));
    services.settings.set(settings.clone());
    let outcome = match (allows, situation.settings().is_ok_and(|here| here.replay.context == replay::Context::Text)) {
        (true, false) => format!("From its next turn, Codex may use {server}. What that returns goes to OpenAI."),
        (true, true) => format!("Codex may use {server}, but not here: `context = \"text\"` offers no MCP server."),
        (false, _) => format!("From its next turn, Codex is not offered {server}."),
    };
    Ok(with_saving(situation, outcome, settings::save_list(&services.environment.settings, "mcp", &settings.mcp)))
}
