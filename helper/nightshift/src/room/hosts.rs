//! Gives Claude Code and Codex the room's hooks and tools, and takes them away.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use room::hook::{Agent, SERVER};

use super::entries::{Events, Layout, Made, Settings, add_hooks, add_server, remove_hooks, remove_server};
use super::others;
use crate::install::{Claude, HELPER, plugin_folder};
use crate::machine::Machine;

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
pub const CODEX_EVENTS: Events = &[
    ("SessionStart", ""),
    ("UserPromptSubmit", ""),
    ("PreToolUse", "^(apply_patch|Bash)$"),
    ("PostToolUse", "^(apply_patch|Bash)$"),
    ("Stop", ""),
    ("SessionEnd", ""),
];
/// Codex allows no more than 3 s at the end of a chat.
const LAYOUT: Layout = Layout::Grouped { timeout: 3 };

/// What the hosts run: a link whose path never changes, since Codex's approval is for the command's text.
pub fn program(machine: &Machine) -> PathBuf {
    machine.data.join("room-hook")
}

/// Any other status than 0 would show as an error, and 2 would stop the edit. So would no output, in Cursor.
pub fn hook_command(machine: &Machine, caller: &str) -> anyhow::Result<String> {
    let fallback = if caller == Agent::Cursor.name() { "echo '{}'" } else { "true" };
    Ok(format!(
        "{} room hook {caller} 2>/dev/null || {fallback}",
        shlex::try_quote(&program(machine).to_string_lossy())?
    ))
}

/// After an upgrade, leads the hooks to the new program.
pub fn relink(machine: &Machine) -> io::Result<()> {
    if program(machine).is_symlink() { link(machine) } else { Ok(()) }
}

fn link(machine: &Machine) -> io::Result<()> {
    let installed = plugin_folder(machine).join(HELPER);
    store::private_folder(&machine.data)?;
    let target = if installed.exists() { &installed } else { &machine.helper }.canonicalize()?;
    let link = tempfile::Builder::new().make_in(&machine.data, |path| std::os::unix::fs::symlink(&target, path))?;
    link.persist(program(machine)).map_err(|error| error.error)
}

/// Returns a line about each host.
pub async fn add(machine: &Machine) -> anyhow::Result<Vec<String>> {
    let (claude, codex) =
        (Claude::locate(machine, Path::new("/")).await, codex::Codex::locate(&machine.codex_search()).await);
    let mut made: Made = store::load(&record(machine)).unwrap_or_default();
    // All are read before any is written, so that a mistake in one leaves them all as they were.
    let mut files = Vec::new();
    if claude.is_ok() {
        files.push(Settings::edit(claude_settings(machine), &mut made, |text, made| {
            add_hooks(text, CLAUDE_EVENTS, LAYOUT, &hook_command(machine, "claude")?, made)
        })?);
    }
    if codex.is_ok() {
        let [hooks, config] = codex_settings(machine);
        files.push(Settings::edit(hooks, &mut made, |text, made| {
            add_hooks(text, CODEX_EVENTS, LAYOUT, &hook_command(machine, "codex")?, made)
        })?);
        files.push(Settings::edit(config, &mut made, |text, _| add_server(text, &program(machine)))?);
    }
    let others: Vec<_> = others::all(machine).into_iter().filter(|other| other.is_installed(machine)).collect();
    for other in &others {
        files.extend(other.joined(machine, &mut made)?);
    }
    link(machine)
        .and_then(|()| store::save(&record(machine), &made))
        .context("Nightshift's folders cannot be written. Make room there")?;
    files.iter().try_for_each(Settings::save)?;

    if let Ok(claude) = &claude {
        withdraw_tools(claude).await;
        let (add, program) = (["mcp", "add", "--scope", "user", SERVER, "--"].map(OsStr::new), program(machine));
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
pub async fn remove(machine: &Machine) -> anyhow::Result<bool> {
    if !record(machine).exists() && !program(machine).is_symlink() {
        return Ok(false);
    }
    let mut made: Made = store::load(&record(machine)).unwrap_or_default();
    let ([hooks, config], mut places) = (codex_settings(machine), Vec::new());
    let mut files = vec![
        Settings::edit(claude_settings(machine), &mut made, |text, made| {
            remove_hooks(text, &hook_command(machine, "claude")?, made, &mut Vec::new())
        })?,
        Settings::edit(hooks.clone(), &mut made, |text, made| {
            remove_hooks(text, &hook_command(machine, "codex")?, made, &mut places)
        })?,
        Settings::edit(config, &mut made, |text, _| remove_server(text, &hooks, &places))?,
    ];
    for other in others::all(machine) {
        files.extend(other.left(machine, &mut made)?);
    }
    files.iter().try_for_each(Settings::save)?;
    if let Ok(claude) = Claude::locate(machine, Path::new("/")).await {
        withdraw_tools(&claude).await;
    }
    for file in [program(machine), record(machine)] {
        let _ = std::fs::remove_file(file);
    }
    Ok(true)
}

pub fn claude_has_hooks(machine: &Machine) -> bool {
    let text = store::read_text(&claude_settings(machine)).unwrap_or_default();
    let settings: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    let has_hook = |(event, _): &(&str, &str)| settings["hooks"][event].to_string().contains("room hook claude");
    settings["disableAllHooks"] != true && CLAUDE_EVENTS.iter().all(has_hook)
}

async fn withdraw_tools(claude: &Claude<'_>) {
    // This fails when there is nothing to remove.
    let _ = claude.run(&["mcp", "remove", "--scope", "user", SERVER]).await;
}

fn record(machine: &Machine) -> PathBuf {
    machine.rooms().0.join("hosts.json")
}

fn claude_settings(machine: &Machine) -> PathBuf {
    machine.claude_config.join("settings.json")
}

fn codex_settings(machine: &Machine) -> [PathBuf; 2] {
    ["hooks.json", "config.toml"].map(|name| machine.codex_home.join(name))
}
