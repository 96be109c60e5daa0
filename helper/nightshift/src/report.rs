//! `nightshift report`: what Codex did in all of this project's chats.

use std::io::Write;
use std::path::Path;

use config::Environment;
use handoff::ledger::Turn;
use handoff::report::Report;
use jiff::tz::TimeZone;
use serde_json::json;

pub fn print(environment: &Environment, as_json: bool) -> anyhow::Result<()> {
    let here = std::env::current_dir()?.canonicalize()?;
    let top = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let is_here = |project: &Path| sandbox::resolved(project).starts_with(top);
    let mut turns: Vec<(String, Turn)> = Vec::new();
    for (session, ledger) in chat::stored_chats(&environment.chats()) {
        match ledger {
            Ok(ledger) => turns.extend(
                ledger.turns().iter().filter(|turn| is_here(&turn.project)).map(|turn| (session.clone(), turn.clone())),
            ),
            Err(problem) => writeln!(
                std::io::stderr(),
                "The record of chat {session} is left out, since it cannot be read ({problem:?})."
            )?,
        }
    }
    let report = Report::new(turns.iter().map(|(_, turn)| turn));
    let entry = |turn: &&Turn| {
        let session = turns.iter().find(|(_, known)| std::ptr::eq(known, *turn)).map(|(session, _)| session);
        json!({
            "session_id": session, "request": turn.request, "subagent": turn.agent, "fallback": turn.fallback,
            "started_at": turn.started_at, "ended_at": turn.ended_at, "outcome": turn.outcome, "undone": turn.undone,
            "files": turn.files, "commits": turn.commits, "commands": turn.commands, "declined": turn.declined, "todos": turn.todos,
            "tokens": turn.tokens,
        })
    };
    let text = match as_json {
        true => json!({"version": 1, "turns": report.turns().iter().map(entry).collect::<Vec<_>>()}).to_string(),
        false => report.text(&TimeZone::system()),
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
