//! Finds the voice program for the plugin. Nothing here fails an install: only Talk needs it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use config::Environment;
use tokio::time::timeout;

use crate::hosts::plugin::VERSION;

/// Its place in the plugin, beside the helper.
pub(super) const PROGRAM: &str = "libexec/nightshift-voice";
pub(crate) const NOT_BUILT: &str = "Talk, the voice call with Codex, is built at your first /nightshift talk.";
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Found {
    pub program: PathBuf,
    /// The line for the user.
    pub note: &'static str,
}

/// `plugin` is the plugin that is about to be replaced.
pub(super) async fn find(environment: &Environment, plugin: &Path) -> Option<Found> {
    // The plugin's own is the last resort, since builds from Git share a version number.
    for program in environment.voice().into_iter().chain([plugin.join(PROGRAM)]) {
        if let Some(note) = note_on(&program).await {
            return Some(Found { program, note });
        }
    }
    None
}

/// Nothing unless it is of this version.
async fn note_on(program: &Path) -> Option<&'static str> {
    let mut command = platform::async_command(program);
    command.arg("--version").current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(PATIENCE, command.output()).await.ok()?.ok()?;
    if String::from_utf8_lossy(&output.stdout).split_whitespace().last() == Some(VERSION) {
        Some("Talk, the voice call with Codex, is included.")
    } else if String::from_utf8_lossy(&output.stderr).contains("libasound") {
        // It cannot even say its version yet. A call checks that again.
        Some("Talk is included, but needs the ALSA library. Install libasound2 (on Fedora, alsa-lib).")
    } else {
        None
    }
}
