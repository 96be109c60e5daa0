//! Gives Claude Code and Codex the room's hooks and tools, and takes them away.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use config::Environment;
use room::hook::SERVER;

use super::entries::{Events, Layout, Made, Settings, add_hooks, add_server, remove_hooks, remove_server};
use super::others;
use super::program::{hook_command, program};
use super::rooms::stored_rooms;
use crate::hosts::claude::Claude;
use crate::hosts::plugin::{HELPER, plugin_folder};

const CLAUDE_EVENTS: Events = &[
    ("SessionStart", ""),
    ("UserPromptSubmit", ""),
    ("PreToolUse", "^(Edit|MultiEdit|Write|NotebookEdit|Bash|mcp__nightshift-room__.*)$"),
    ("PostToolUse", "^(Edit|MultiEdit|Write|NotebookEdit|Bash)$"),
    ("PostToolUseFailure", "^Bash$"),
    ("Stop", ""),
    ("SessionEnd", ""),
];
/// Changing one of these, or the command, costs every user the approval of that hook.
pub(super) const CODEX_EVENTS: Events = &[
    ("SessionStart", ""),
    ("UserPromptSubmit", ""),
    ("PreToolUse", "^(apply_patch|Bash)$"),
    ("PostToolUse", "^(apply_patch|Bash)$"),
    ("Stop", ""),
    ("SessionEnd", ""),
];
/// Codex allows no more than 3 s at the end of a chat.
const LAYOUT: Layout = Layout::Grouped { timeout: 3 };

/// After an upgrade, gives a member the hooks of this version, and leads them to the new program.
pub(crate) async fn update(environment: &Environment) -> anyhow::Result<()> {
    if program(environment).is_symlink() {
        add(environment).await?;
    }
    Ok(())
}

fn link(environment: &Environment) -> io::Result<()> {
    let installed = plugin_folder(environment).join(HELPER);
    store::private_folder(&environment.data)?;
    let target = if installed.exists() { &installed } else { &environment.helper }.canonicalize()?;
    let link = tempfile::Builder::new().make_in(&environment.data, |path| std::os::unix::fs::symlink(&target, path))?;
    link.persist(program(environment)).map_err(|error| error.error)
}

/// Returns a line about each host.
pub(super) async fn add(environment: &Environment) -> anyhow::Result<Vec<String>> {
    let claude = Claude::locate(environment, Path::new("/")).await;
    let codex = codex::Codex::locate(&environment.codex_search()).await;
    let mut made: Made = store::load(&record(environment)).unwrap_or_default();
    // All are read before any is written, so that a mistake in one leaves them all as they were.
    let mut files = Vec::new();
    if claude.is_ok() {
        files.push(Settings::edit(claude_settings(environment), &mut made, |text, made| {
            add_hooks(text, CLAUDE_EVENTS, LAYOUT, &hook_command(environment, "claude")?, made)
        })?);
    }
    if codex.is_ok() {
        let [hooks, config] = codex_settings(environment);
        files.push(Settings::edit(hooks, &mut made, |text, made| {
            add_hooks(text, CODEX_EVENTS, LAYOUT, &hook_command(environment, "codex")?, made)
        })?);
        files.push(Settings::edit(config, &mut made, |text, _| add_server(text, &program(environment)))?);
    }
    let others: Vec<_> = others::all(environment).into_iter().filter(|other| other.is_installed(environment)).collect();
    for other in &others {
        files.extend(other.joined(environment, &mut made)?);
    }
    link(environment)
        .and_then(|()| store::save(&record(environment), &made))
        .context("Nightshift's folders cannot be written. Make room there")?;
    files.iter().try_for_each(Settings::save)?;

    if let Ok(claude) = &claude {
        withdraw_tools(claude).await;
        let add = ["mcp", "add", "--scope", "user", SERVER, "--"].map(OsStr::new);
        let program = program(environment);
        claude.run(&[&add[..], &[program.as_os_str(), "room".as_ref(), "mcp".as_ref()]].concat()).await?;
    }
    let skipped = |host: &str, why: String| format!("{host}: left out. {why} Then join again.");
    let hosts = [
        claude.map_or_else(
            |why| skipped("Claude Code", why.to_string()),
            |_| "Claude Code: takes part from its next start.".into(),
        ),
        codex.map_or_else(
            |why| skipped("Codex", why.to_string()),
            |_| "Codex: takes part once its hooks are approved, under /hooks in Codex.".into(),
        ),
    ];
    let others = others.iter().map(|other| format!("{}: takes part from its next start.", other.title));
    Ok(hosts.into_iter().chain(others).collect())
}

/// Returns whether anything had been added.
pub(super) async fn remove(environment: &Environment) -> anyhow::Result<bool> {
    if !record(environment).exists() && !program(environment).is_symlink() {
        return Ok(false);
    }
    let mut made: Made = store::load(&record(environment)).unwrap_or_default();
    let [hooks, config] = codex_settings(environment);
    let mut places = Vec::new();
    let mut files = vec![
        Settings::edit(claude_settings(environment), &mut made, |text, made| {
            remove_hooks(text, &hook_command(environment, "claude")?, made, &mut Vec::new())
        })?,
        Settings::edit(hooks.clone(), &mut made, |text, made| {
            remove_hooks(text, &hook_command(environment, "codex")?, made, &mut places)
        })?,
        Settings::edit(config, &mut made, |text, _| remove_server(text, &hooks, &places))?,
    ];
    for other in others::all(environment) {
        files.extend(other.left(environment, &mut made)?);
    }
    files.iter().try_for_each(Settings::save)?;
    if let Ok(claude) = Claude::locate(environment, Path::new("/")).await {
        withdraw_tools(&claude).await;
    }
    for file in [program(environment), record(environment)] {
        std::fs::remove_file(file)
            .unwrap_or_else(|error| tracing::info!(%error, "a file of the hooks was not removed"));
    }
    Ok(true)
}

pub(super) fn claude_has_hooks(environment: &Environment) -> bool {
    let text = store::read_text(&claude_settings(environment)).unwrap_or_default();
    let settings: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    let has_hook = |(event, _): &(&str, &str)| settings["hooks"][event].to_string().contains("room hook claude");
    settings["disableAllHooks"] != true && CLAUDE_EVENTS.iter().all(has_hook)
}

async fn withdraw_tools(claude: &Claude<'_>) {
    // This fails when there is nothing to remove.
    let _ = claude.run(&["mcp", "remove", "--scope", "user", SERVER]).await;
}

fn record(environment: &Environment) -> PathBuf {
    stored_rooms(environment).0.join("hosts.json")
}

fn claude_settings(environment: &Environment) -> PathBuf {
    environment.claude_config.join("settings.json")
}

fn codex_settings(environment: &Environment) -> [PathBuf; 2] {
    ["hooks.json", "config.toml"].map(|name| environment.codex_home.join(name))
}
