//! The program that the hooks of every host run.

use std::path::PathBuf;

use config::Environment;
use room::hook::Agent;

/// What the hosts run: a link whose path never changes, since Codex's approval is for the command's text.
pub(super) fn program(environment: &Environment) -> PathBuf {
    environment.data.join("room-hook")
}

/// Any other status than 0 would show as an error, and 2 would stop the edit. So would no output, in Cursor.
pub(super) fn hook_command(environment: &Environment, caller: &str) -> anyhow::Result<String> {
    let fallback = if caller == Agent::Cursor.name() { "echo '{}'" } else { "true" };
    Ok(format!(
        "{} room hook {caller} 2>/dev/null || {fallback}",
        shlex::try_quote(&program(environment).to_string_lossy())?
    ))
}
