//! `nightshift room status`.

use std::path::Path;
use std::process::ExitCode;

use codex::{AppServer, Codex};
use config::Environment;
use handoff::text::count;
use platform::Runtime;

use super::{hosts, join, others};

/// Fails if the room cannot be read.
pub(super) async fn run(environment: &Environment) -> anyhow::Result<ExitCode> {
    let member = super::member(environment, Path::new(".")).await?;
    println!("{}", join::summary(&member.membership));
    if environment.room.is_disabled {
        println!("It is switched off here by NIGHTSHIFT_ROOM_DISABLE or AGENTMASH_DISABLE.");
    }
    if !super::program::program(environment).exists() {
        println!("The hooks' program is gone. Run `nightshift room join`.");
    }
    let claude = if hosts::claude_has_hooks(environment) { IN_PLACE } else { MISSING };
    println!("Claude Code: {claude}");
    let codex = codex(environment, &member.checkout.root).await;
    println!("Codex: {}", codex.unwrap_or_else(|error| format!("unknown. {error:#}")));
    for other in others::all(environment).iter().filter(|other| other.is_installed(environment)) {
        println!("{}: {}", other.title, if other.has_hooks() { IN_PLACE } else { MISSING });
    }
    let (file, _) = join::git_hook(environment, &member.checkout.repository)?;
    if store::read_text(&file).is_ok_and(|script| script.contains("room hook git")) {
        println!("Git: commits are reported.");
    }

    let (people, inbox) = tokio::join!(member.who_is_here(), member.inbox());
    match people {
        Ok(people) if people.is_empty() => println!("\nNobody has worked here in the last hour."),
        Ok(people) => println!("\nIn the last hour:\n  {}", people.join("\n  ")),
        Err(room::Error::Unreachable(cause)) => {
            anyhow::bail!(
                "The room cannot be reached ({cause}), so who is here is unknown. Check that its server runs."
            )
        }
        Err(error) => return Err(error.into()),
    }
    match inbox.map(|(messages, _)| messages.iter().filter(|message| !message.is_accepted).count()) {
        Ok(0) => {}
        Ok(waiting) => println!("Waiting in `nightshift room inbox`: {}.", count(waiting, "request")),
        Err(error) => println!("{error}"),
    }
    Ok(ExitCode::SUCCESS)
}

const IN_PLACE: &str = "the hooks are in place.";
const MISSING: &str = "the hooks are missing or switched off. Run `nightshift room join`.";

/// Only Codex knows whether an approval still holds.
async fn codex(environment: &Environment, project: &Path) -> anyhow::Result<String> {
    let codex = Codex::locate(&environment.codex_search()).await?;
    let runtime = Runtime::create(&environment.tmp)?;
    let server = AppServer::start(&codex, project, &runtime.folder().join("codex")).await?;
    let hooks = server.hooks().await;
    server.stop().await;
    let command = super::program::hook_command(environment, "codex")?;
    let ours: Vec<_> =
        hooks?.into_iter().filter(|hook| hook.command.as_ref() == Some(&command) && hook.enabled).collect();
    Ok(match ours.iter().all(codex::Hook::is_approved) {
        _ if ours.len() < hosts::CODEX_EVENTS.len() => MISSING,
        true => "the hooks are approved.",
        false => "the hooks are not approved, so its edits are not seen. Approve them under /hooks in Codex.",
    }
    .to_owned())
}
