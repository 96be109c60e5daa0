//! Tries what a takeover does, short of asking the model: a command in the sandbox, and a thread.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use codex::{AppServer, Codex, Error, Setup, UserConfig};
use config::Environment;
use platform::Runtime;
use sandbox::Plan;
use tokio::time::timeout;

use super::claude_settings::ClaudeSettings;
use super::finding::{Finding, PATIENCE, cause, found};

const NAMESPACE_FIX: &str = "Codex's sandbox needs user namespaces. On Ubuntu 24.04 and later, run `sudo apt install \
    bubblewrap apparmor-profiles`, then `sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict` \
    and copy that file to /etc/apparmor.d. In a container, let it create user namespaces.";

pub(super) struct Trial<'a> {
    pub environment: &'a Environment,
    pub project: &'a Path,
    pub runtime: &'a Runtime,
    pub codex: &'a Codex,
    pub config: &'a UserConfig,
}

impl Trial<'_> {
    pub(super) async fn run_command(&self, claude: &ClaudeSettings) -> Finding<Setup> {
        let Self { environment, project, runtime, codex, config } = *self;
        let rules = environment.rules(project, &claude.deny_rules());
        let Plan { permissions, .. } = Plan::new(config.sandbox(), &rules, &environment.own_places(project, runtime))?;
        config.admit(&permissions)?;
        let mut command = codex.sandboxed(project, &permissions, &["/bin/sh", "-c", ":"]).await?;
        match timeout(PATIENCE, command.output()).await {
            Ok(Ok(_)) => {}
            Ok(Err(cause)) if cause.contains("bwrap:") || cause.contains("namespace") => {
                bail!("No command can run ({cause}). {NAMESPACE_FIX}")
            }
            Ok(Err(cause)) => bail!("No command can run ({cause}). Run `codex sandbox -- true` here to see more."),
            Err(_) => bail!("A command did not end in {} s. Run `codex sandbox -- true` here.", PATIENCE.as_secs()),
        }
        found(Setup::new(project, permissions), "runs a command")
    }

    pub(super) async fn prove_promises(&self) -> Finding {
        let Self { environment, runtime, codex, .. } = *self;
        for has_network in [false, true] {
            let breaches = serve::try_sandbox(codex, environment, runtime, has_network, true).await;
            serve::refuse_breaches(&breaches.context("They could not be tried")?)?;
        }
        found((), "no write outside or to a protected file, no closed file, no localhost, no socket")
    }
}

pub(super) async fn start_thread(server: &AppServer, setup: &Setup) -> Finding {
    server.prepare(None, setup).await.map_err(|error| match error {
        Error::Failed(cause) if cause.contains("required MCP server") => anyhow!(
            "None can start ({cause}). Repair that server, or remove its `required = true` from Codex's config.toml."
        ),
        Error::Overruled(_) => error.into(),
        other => anyhow!("None can start ({}). Run `codex` here to see more.", cause(other)),
    })?;
    found((), "starts")
}
