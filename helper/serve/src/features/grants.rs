//! `/nightshift allow` and `/nightshift deny`.

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use config::Grant as Remembered;
use config::Settings;
use config::network::Destination;
use config::settings::{self, choices};
use handoff::replay;
use handoff::text::line;
use protocol::Choice;
use record::Stored;

use super::grammar::{Grant, Grantable};
use super::settings::with_saving;
use crate::policy::grants::why_no_network;
use crate::request::Situation;
use crate::services::Services;
use crate::tools::catalog::{server_of, spelled};

pub(super) async fn set(situation: &Situation, Grant { what, names }: Grant, allows: bool) -> anyhow::Result<String> {
    let mut grants = vec![Grant { what, names: Vec::new() }];
    for word in names.iter().map(|word| word.trim_matches(',')).filter(|word| !word.is_empty()) {
        let Some(last) = grants.last_mut() else { break };
        match (Grantable::from_str(word, true), last.what) {
            (_, Some(Grantable::Mcp)) if last.names.is_empty() => last.names.push(word.into()),
            (Ok(next), Some(earlier)) if ![next, earlier].contains(&Grantable::All) => {
                grants.push(Grant { what: Some(next), names: Vec::new() });
            }
            (_, Some(Grantable::Mcp)) => grants.push(Grant { what: Some(Grantable::Mcp), names: vec![word.into()] }),
            (_, Some(Grantable::Network)) => {
                word.parse::<Destination>().map_err(|error| anyhow::anyhow!("Nothing was done: {error}."))?;
                last.names.push(word.into());
            }
            _ => bail!("Nothing was done, because of `{}`. See /nightshift help.", line(word, 40)),
        }
    }
    // What can fail comes first. Asking for the chat's context starts the command again, so that is done before any.
    grants.sort_by_key(|grant| grant.what != Some(Grantable::Mcp));
    if grants.len() > 1 {
        situation.known()?;
    }
    let mut said = Vec::new();
    for grant in grants {
        match set_one(situation, grant, allows).await {
            Ok(outcome) => said.push(outcome),
            Err(error) if said.is_empty() => return Err(error),
            Err(error) => bail!("{}\nThe rest was not done. {error}", said.join("\n")),
        }
    }
    Ok(said.join("\n"))
}

async fn set_one(situation: &Situation, Grant { what, names }: Grant, allows: bool) -> anyhow::Result<String> {
    let project = situation.settings().unwrap_or_default();
    let is_forbidden = match what {
        Some(Grantable::Network) => project.forbids_network,
        Some(Grantable::Commits) => project.forbids_commits,
        _ => false,
    };
    ensure!(!(allows && is_forbidden), "This project's .nightshift.toml rules that out. Remove its line there first.");
    let (change, may, may_not): (fn(&mut Stored, bool), _, _) = match what {
        None | Some(Grantable::All) => {
            let choice = if !allows {
                Choice::Deny
            } else if what.is_some() {
                Choice::AllowAll
            } else {
                Choice::Allow
            };
            if !situation.services.questions.answer(None, choice) {
                bail!("No question is waiting. {}", how_to_grant(situation, &project));
            }
            return Ok(if allows { "Allowed." } else { "Denied." }.into());
        }
        Some(Grantable::Mcp) => return mcp(situation, names.into_iter().next(), allows),
        Some(Grantable::Outages) => return outages(situation, allows),
        Some(Grantable::Night) => bail!("Type /nightshift allow night by itself."),
        Some(Grantable::Credits) => return credits(&situation.services, allows),
        Some(Grantable::Network) => return network(situation, &names, allows).await,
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
        Some(Grantable::Commits) => (
            |stored, allows| stored.commits_allowed = Some(allows),
            "Codex may stage, commit and start a branch in this chat.",
            "Codex may commit in this chat only as Claude's rules allow.",
        ),
    };
    situation.record.update(|stored| change(stored, allows));
    if what == Some(Grantable::Commits) && !allows {
        forget(situation, |grant| *grant == Remembered::Commits)?;
    }
    Ok(if allows { may } else { may_not }.into())
}

fn how_to_grant(situation: &Situation, settings: &Settings) -> String {
    let allowed = handoff::text::list(crate::policy::grants::names(&situation.record, settings));
    let allowed =
        allowed.map(|names| format!("\nAllowed so far: {names}. /nightshift deny takes one back.")).unwrap_or_default();
    format!(
        "To allow something beforehand, name it: /nightshift allow commits, network, outages, credits, edits or mcp.{allowed}"
    )
}

/// Adds `grants` to those of the chat's repository. They hold in this chat even if they cannot be saved.
pub(super) fn remember(situation: &Situation, grants: &[Remembered]) -> anyhow::Result<()> {
    // What was said in this chat outweighs the settings.
    situation.record.update(|stored| {
        for grant in grants {
            match (grant, &mut stored.destinations_allowed) {
                (Remembered::Commits, _) => stored.commits_allowed = None,
                (Remembered::Network, _) => stored.network_allowed = None,
                (Remembered::Place(place), Some(places)) => places.push(place.clone()),
                _ => {}
            }
        }
    });
    change_remembered(situation, |remembered| {
        remembered.retain(|grant| !grants.contains(grant));
        remembered.extend_from_slice(grants);
    })
}

fn forget(situation: &Situation, is_meant: impl Fn(&Remembered) -> bool) -> anyhow::Result<()> {
    let forgotten = change_remembered(situation, |remembered| remembered.retain(|grant| !is_meant(grant)));
    forgotten.context("That holds in this chat only. Remove it under [allow] in your settings too")
}

fn change_remembered(situation: &Situation, change: impl FnOnce(&mut Vec<Remembered>)) -> anyhow::Result<()> {
    let services = &situation.services;
    let mut settings = services.settings.get()?;
    let before = settings.grants_of(&situation.scene.project);
    let mut grants = before.clone();
    change(&mut grants);
    if grants == before {
        return Ok(());
    }
    let repository = config::repository_of(&situation.scene.project);
    let is_it = |(folder, _): &mut (std::path::PathBuf, _)| sandbox::resolved(folder) == repository;
    let written = settings.allowed.extract_if(.., is_it).last().map_or(repository.clone(), |(folder, _)| folder);
    settings.allowed.push((written.clone(), grants.clone()));
    services.settings.set(settings);
    settings::save_grants(&services.environment.settings, &written, &grants)
}

fn outages(situation: &Situation, allows: bool) -> anyhow::Result<String> {
    let services = &situation.services;
    if allows {
        let outcome = "In this repository, a stand-in also covers when Claude is overloaded or down.".to_owned();
        return Ok(with_saving(&services.environment, outcome, remember(situation, &[Remembered::Outages])));
    }
    let file = services.environment.settings.display();
    ensure!(!services.settings.get()?.outages, "Your settings have `outages = true`. Remove that line from {file}.");
    forget(situation, |grant| *grant == Remembered::Outages)?;
    Ok("In this repository, only Claude's limits are covered.".to_owned())
}

/// It need be said only once, so it is a setting.
fn credits(services: &Services, allows: bool) -> anyhow::Result<String> {
    let mut settings = services.settings.get()?;
    settings.credits = allows;
    services.settings.set(settings);
    let outcome = if allows {
        "Past its plan, Codex may spend your credits, in all chats. /nightshift deny credits takes that back."
    } else {
        "Past its plan, Codex waits for its reset, and spends no credits."
    };
    let saved = settings::save(&services.environment.settings, "credits", &allows.to_string());
    Ok(with_saving(&services.environment, outcome.into(), saved))
}

/// With `names`, only those places. Taking back the whole network takes them back too.
async fn network(situation: &Situation, names: &[String], allows: bool) -> anyhow::Result<String> {
    let services = &situation.services;
    let known = situation.known()?;
    let named = names.iter().map(|name| name.parse()).collect::<anyhow::Result<Vec<Destination>>>();
    let named = named.map_err(|error| anyhow::anyhow!("Nothing was done: {error}."))?;
    let settings = services.settings.get()?.with_grants_of(&situation.scene.project);
    let mut grants = crate::policy::grants::of(&situation.record, &settings);
    ensure!(
        allows || named.is_empty() || !grants.network,
        "Nothing was done, since the whole network is allowed. Run /nightshift deny network, then allow what you want."
    );
    if !allows {
        forget(situation, |grant| match grant {
            Remembered::Network => true,
            Remembered::Place(place) => named.is_empty() || named.contains(place),
            _ => false,
        })?;
    }
    grants.destinations.retain(|known| !named.contains(known) && (allows || !named.is_empty()));
    grants.network = if named.is_empty() { allows } else { grants.network };
    grants.destinations.extend(named.into_iter().filter(|_| allows));
    situation.record.update(|stored| {
        stored.network_allowed = Some(grants.network);
        stored.destinations_allowed = Some(grants.destinations.clone());
    });

    let outcome = match handoff::text::list(grants.destinations.iter().map(Destination::described)) {
        _ if grants.network => {
            "may reach the network and the package caches in this chat. A push is still asked about".into()
        }
        Some(places) => format!("may reach {places} in this chat, through its proxy"),
        None => {
            return Ok(
                "Codex's sandboxed commands get no network in this chat, unless its own settings give it.".into()
            );
        }
    };
    // Where Codex is off or cannot be asked, the first command says it.
    let config =
        async { anyhow::Ok(services.engines.codex_settings(&situation.settings()?, &situation.scene.project).await?) };
    Ok(match config.await.ok().and_then(|config| why_no_network(known, &config.restraints())) {
        Some(why) => format!("That has no effect for now. {why}"),
        None => format!("Codex's sandboxed commands {outcome}."),
    })
}

fn mcp(situation: &Situation, typed: Option<String>, allows: bool) -> anyhow::Result<String> {
    let services = &situation.services;
    let tools = &situation.known()?.context.tools;
    let offered = services.settings.get()?.with_grants_of(&situation.scene.project).mcp;
    let connected =
        tools.iter().filter(|tool| tool.name != handoff::CODEX_TOOL).filter_map(|tool| server_of(&tool.name));
    let mut servers: Vec<_> = if allows { connected.collect() } else { offered.iter().map(String::as_str).collect() };
    servers.dedup();
    ensure!(
        !servers.is_empty(),
        if allows {
            "This chat has no MCP server to offer. /mcp shows which are connected."
        } else {
            "Codex is offered no MCP server, so there is none to take back."
        }
    );
    let typed = typed.with_context(|| format!("Name the server. {}", choices("", &servers)))?;
    let server = servers.iter().find(|server| spelled(server) == spelled(&typed));
    let server = server
        .with_context(|| format!("There is no server `{}`. {}", line(&typed, 40), choices(&typed, &servers)))?
        .to_string();

    if !allows {
        forget(situation, |grant| matches!(grant, Remembered::Mcp(name) if spelled(name) == spelled(&server)))?;
    }
    let mut settings = services.settings.get()?;
    settings.mcp.retain(|name| spelled(name) != spelled(&server));
    if allows {
        settings.mcp.push(server.clone());
    }
    services.settings.set(settings.clone());
    let outcome = match (allows, situation.settings().is_ok_and(|here| here.replay.context == replay::Context::Text)) {
        (true, false) => format!("From its next turn, Codex may use {server}. What that returns goes to OpenAI."),
        (true, true) => format!("Codex may use {server}, but not here: `context = \"text\"` offers no MCP server."),
        (false, _) => format!("From its next turn, Codex is not offered {server}."),
    };
    Ok(with_saving(
        &situation.services.environment,
        outcome,
        settings::save_list(&services.environment.settings, "mcp", &settings.mcp),
    ))
}
