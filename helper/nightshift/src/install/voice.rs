//! Finds or builds the voice program for the plugin. Nothing here fails an install: only Talk needs it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use config::Environment;
use handoff::text::line;
use platform::process::Supervised;
use serve::voice::HOW_TO_ADD;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::timeout;

use crate::hosts::plugin::VERSION;

/// Its place in the plugin, beside the helper.
pub(super) const PROGRAM: &str = "libexec/nightshift-voice";
const PATIENCE: Duration = Duration::from_secs(10);
const BUILD_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub(super) struct Found {
    pub program: PathBuf,
    /// The line for the user.
    pub note: &'static str,
    _build: Option<TempDir>,
}

/// The program, or one line on how to add it. `plugin` is the plugin that is about to be replaced.
pub(super) async fn obtain(environment: &Environment, plugin: &Path, may_build: bool) -> Result<Found, String> {
    if let Some(found) = matching(environment.voice()).await {
        return Ok(found);
    }
    let failure = match tools(environment).await.filter(|_| may_build) {
        Some((cargo, source)) => match build(environment, &cargo, &source).await {
            Ok(found) => return Ok(found),
            Err(error) => format!("The build failed ({}). ", line(&format!("{error:#}"), 200)),
        },
        None => String::new(),
    };
    // The last resort, since builds from Git share a version number.
    matching(Some(plugin.join(PROGRAM))).await.ok_or_else(|| format!("{failure}{HOW_TO_ADD}"))
}

async fn matching(program: Option<PathBuf>) -> Option<Found> {
    let program = program?;
    let output = output(platform::async_command(&program).arg("--version")).await?;
    let note = if String::from_utf8_lossy(&output.stdout).split_whitespace().last() == Some(VERSION) {
        "Talk, the voice call with Codex, is included."
    } else if String::from_utf8_lossy(&output.stderr).contains("libasound") {
        // It cannot even say its version yet. A call checks that again.
        "Talk is included, but needs the ALSA library. Install libasound2 (on Fedora, alsa-lib)."
    } else {
        return None;
    };
    Some(Found { program, note, _build: None })
}

/// Cargo and the program's source, if a build can succeed here.
async fn tools(environment: &Environment) -> Option<(PathBuf, PathBuf)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("voice");
    // A helper that was built elsewhere names a folder that another user may have made here.
    let owner = source.join("Cargo.toml").metadata().ok()?.uid();
    if owner != 0 && owner != rustix::process::getuid().as_raw() {
        return None;
    }
    let folders = std::env::split_paths(&environment.path).chain([environment.home.join(".cargo/bin")]);
    let cargo = folders.filter(|folder| folder.is_absolute()).find_map(|dir| which::which(dir.join("cargo")).ok())?;
    let has_headers = !cfg!(target_os = "linux")
        || output(platform::async_command("pkg-config").args(["--exists", "alsa"])).await?.status.success();
    has_headers.then_some((cargo, source))
}

async fn build(environment: &Environment, cargo: &Path, source: &Path) -> anyhow::Result<Found> {
    println!("Building nightshift-voice for Talk, which takes a few minutes. `install --no-voice` skips this.");
    store::private_folder(&environment.cache)?;
    let folder = tempfile::Builder::new().prefix("voice-build").tempdir_in(&environment.cache)?;
    let root = folder.path();
    let target = folder.path().join("target");
    let mut argv = vec![cargo.as_os_str(), "install".as_ref(), "--locked".as_ref()];
    for (flag, path) in [("--path", source), ("--root", root), ("--target-dir", &target)] {
        argv.extend([flag.as_ref(), path.as_os_str()]);
    }
    let mut supervisor = platform::async_command(&environment.helper);
    supervisor.current_dir(source).env("CARGO_TERM_COLOR", "never");
    let mut cargo = Supervised::spawn(supervisor, &argv, "", &[]).await?;
    let outcome = tokio::select! {
        outcome = timeout(BUILD_TIMEOUT, cargo.output()) => outcome.ok(),
        // Caught so that the half-built files are removed, and the rest is still installed.
        Ok(()) = tokio::signal::ctrl_c() => Some(Err("interrupted".to_owned())),
    };
    cargo.stop().await;
    let Some(outcome) = outcome else { bail!("not done in {} minutes", BUILD_TIMEOUT.as_secs() / 60) };
    outcome.map_err(|cause| anyhow!(cause))?;
    let program = root.join("bin/nightshift-voice");
    ensure!(program.is_file(), "Cargo made no program");
    let found = matching(Some(program)).await.context("the source is of another version")?;
    Ok(Found { _build: Some(folder), ..found })
}

async fn output(command: &mut Command) -> Option<Output> {
    timeout(PATIENCE, command.current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output()).await.ok()?.ok()
}
