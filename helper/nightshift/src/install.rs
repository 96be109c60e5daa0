//! Adds the plugin to Claude Code and Codex from the files embedded in this program, and removes it again.

pub(crate) mod voice;

use std::io;
use std::path::Path;

use anyhow::Context;
use config::Environment;
use config::settings::PROJECT_FILE;
use include_dir::{Dir, include_dir};

use crate::hosts::claude::{self, Claude};
use crate::hosts::codex_plugin::{self, CodexCli};
use crate::hosts::plugin::{HELPER, VERSION, plugin_folder};

/// Named one by one, since their folders hold other files too.
const FILES: &[(&str, &str)] = &[
    (".claude-plugin/plugin.json", include_str!("../../../.claude-plugin/plugin.json")),
    (".claude-plugin/marketplace.json", include_str!("../../../.claude-plugin/marketplace.json")),
    ("plugin.json", include_str!("../../../plugin.json")),
    ("mcp.json", include_str!("../../../mcp.json")),
    // Names the variables that Codex passes to the server, for which `mcp.json` has no field.
    (".codex-plugin/plugin.json", include_str!("../../../.codex-plugin/plugin.json")),
    ("libexec/launch", include_str!("../../../libexec/launch")),
    ("libexec/obtain", include_str!("../../../libexec/obtain")),
];
static FOLDERS: [(&str, Dir); 3] = [
    ("commands", include_dir!("$CARGO_MANIFEST_DIR/../../commands")),
    ("hooks", include_dir!("$CARGO_MANIFEST_DIR/../../hooks")),
    ("skills", include_dir!("$CARGO_MANIFEST_DIR/../../skills")),
];

/// In the home folder: the command that `libexec/obtain` gives those who install from the marketplace.
const LINK: &str = ".local/bin/nightshift";

const PRIVACY: &str = "\
Once Claude is at its usage limit, or when you ask for Codex, Nightshift sends to OpenAI:
  - the chat's last 20 messages, with their tool calls
  - its first request, its latest summary, the to-do list and your CLAUDE.md
  - your memory, your list of skills and what your hooks add
  - the current request, with its images and the files it mentions
  - whatever Codex then reads, with Claude's tools and under Claude's rules
A [[fallback]] in your settings is sent the same while it stands in. With one that has a `url`, you need no Codex.
Keys and tokens are masked. The status strip also asks OpenAI for Codex's limits.
During a Talk call, and only then, your microphone goes to OpenAI too.";

pub(crate) fn install(environment: &Environment, for_codex: bool) -> anyhow::Result<()> {
    let folder = plugin_folder(environment);
    let hosts = crate::executor::block_on(Hosts::locate(environment, for_codex))?;
    let talk = crate::executor::block_on(async {
        let voice = voice::find(environment, &folder).await;
        write_plugin(environment, &folder, voice.as_ref().map(|voice| &*voice.program)).with_context(|| {
            format!("{} cannot be written. Make room there, or set XDG_DATA_HOME", environment.data.display())
        })?;
        crate::room::update(environment)
            .await
            .context("The room's hooks are not upgraded. Run `nightshift room join`")?;
        hosts.register(&folder).await?;
        Ok(voice.map_or(voice::NOT_BUILT, |voice| voice.note))
    })?;
    println!("Nightshift {VERSION} is installed in {}.", folder.display());
    if hosts.codex.is_some() {
        println!("Codex has the OpenClaw tools and the talkto.md skill from its next start.");
    }
    if hosts.claude.is_none() {
        println!("Claude Code was not found. Install again once it is there.");
        return Ok(());
    }
    crate::openclaw::offer_to_claude(environment);
    // Someone who installed from the archive has no `nightshift` on PATH.
    let on_path = which::which_in("nightshift", Some(&environment.path), "/").is_ok();
    let command = if on_path { "nightshift".into() } else { folder.join(HELPER) };
    println!("{talk}\n\n{PRIVACY}");
    println!("To send nothing from a project, put `enabled = false` in its {PROJECT_FILE}.\n");
    println!("Restart Claude Code to load it. `{} doctor --live` checks the set-up, and tries it.", command.display());
    Ok(())
}

pub(crate) fn uninstall(environment: &Environment) -> anyhow::Result<()> {
    crate::openclaw::withdraw_from_claude(environment);
    let in_codex = codex_plugin::has_plugin(environment) || codex_plugin::has_marketplace(environment);
    let in_claude = crate::executor::block_on(async {
        crate::room::leave_all(environment).await?;
        if in_codex {
            match CodexCli::locate(environment).await {
                Ok(codex) => codex.forget().await?,
                Err(error) => println!("Codex's config.toml still names the plugin. {error} Then uninstall again."),
            }
        }
        // A Claude Code that is gone has nothing to be told.
        match Claude::any(environment, Path::new("/")) {
            Some(claude) => claude.forget().await,
            None => Ok(false),
        }
    })?;
    let folder = plugin_folder(environment);
    let was_written = folder.exists();
    // Claude Code would keep its copy, with the helper in it, for days.
    let cached = claude::cached_copies(environment);
    let link = environment.home.join(LINK);
    if link.read_link().is_ok_and(|helper| helper.ends_with(HELPER) && helper.starts_with(&cached)) {
        std::fs::remove_file(&link)
            .with_context(|| format!("{} cannot be removed. Delete it yourself", link.display()))?;
    }
    for folder in [&folder, &cached, &codex_plugin::cached_copies(environment), &environment.built_voices()] {
        remove(folder).with_context(|| format!("{} cannot be removed. Delete it yourself", folder.display()))?;
    }
    let _ = std::fs::remove_dir(&environment.data);
    match in_claude || in_codex || was_written {
        true if in_codex => println!("Nightshift is removed. Restart Claude Code and Codex to unload it."),
        true => println!("Nightshift is removed. Restart Claude Code to unload it."),
        false => println!("Nightshift is not installed."),
    }
    println!(
        "Your settings and state are left alone:\n  {}\n  {}",
        environment.settings.display(),
        environment.state.display()
    );
    Ok(())
}

/// The hosts that are to get the plugin: one at least.
struct Hosts<'a> {
    claude: Option<Claude<'a>>,
    codex: Option<CodexCli<'a>>,
}

impl<'a> Hosts<'a> {
    async fn locate(environment: &'a Environment, for_codex: bool) -> anyhow::Result<Self> {
        // Codex runs a copy, which an upgrade must not leave behind.
        let with_codex = for_codex || codex_plugin::has_plugin(environment);
        if with_codex && Claude::any(environment, Path::new("/")).is_none() {
            return Ok(Self { claude: None, codex: Some(CodexCli::taking_plugins(environment).await?) });
        }
        let mut hosts = Self { claude: Some(Claude::locate(environment, Path::new("/")).await?), codex: None };
        if with_codex {
            match CodexCli::taking_plugins(environment).await {
                Ok(codex) => hosts.codex = Some(codex),
                Err(error) if for_codex => return Err(error),
                Err(error) => println!("Codex's copy of the plugin is not upgraded. {error}"),
            }
        }
        Ok(hosts)
    }

    async fn register(&self, folder: &Path) -> anyhow::Result<()> {
        if let Some(claude) = &self.claude {
            claude.register(folder).await?;
        }
        if let Some(codex) = &self.codex {
            codex.register(folder).await?;
        }
        Ok(())
    }
}

/// Builds the plugin beside `folder` and then swaps it in, so that a failure leaves the old one working.
fn write_plugin(environment: &Environment, folder: &Path, voice: Option<&Path>) -> io::Result<()> {
    store::private_folder(&environment.data)?;
    let staging = tempfile::tempdir_in(&environment.data)?;
    let new = staging.path().join("new");
    let old = staging.path().join("old");
    for (path, text) in FILES {
        store::write(&new.join(path), text.as_bytes())?;
    }
    for (name, embedded) in &FOLDERS {
        write_shipped(embedded, &new.join(name))?;
    }
    // A copy, so that the mod and its helper stay a pair when this program is moved or upgraded.
    std::fs::copy(&environment.helper, new.join(HELPER))?;
    if let Some(program) = voice {
        std::fs::copy(program, new.join(voice::PROGRAM))?;
    }
    if folder.symlink_metadata().is_ok() {
        std::fs::rename(folder, old)?;
    }
    std::fs::rename(new, folder)
}

fn write_shipped(embedded: &Dir, root: &Path) -> io::Result<()> {
    let is_shipped = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !(name.starts_with('.') || name.contains(".test.") || matches!(&*name, "tests" | "node_modules"))
    };
    for file in embedded.files().filter(|file| is_shipped(file.path())) {
        store::write(&root.join(file.path()), file.contents())?;
    }
    embedded.dirs().filter(|folder| is_shipped(folder.path())).try_for_each(|folder| write_shipped(folder, root))
}

fn remove(folder: &Path) -> io::Result<()> {
    std::fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
