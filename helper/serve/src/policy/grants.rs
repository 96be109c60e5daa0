//! The grants that hold in a chat.

use config::Settings;
use ladder::Grants;
use record::Record;
use sandbox::Sandbox;
use standin::Restraints;

use crate::request::Known;

pub(crate) fn of(record: &Record, settings: &Settings) -> Grants {
    let mut grants = record.read(|stored| Grants {
        network: stored.network_allowed.unwrap_or(settings.network),
        destinations: stored.destinations_allowed.clone().unwrap_or_else(|| settings.destinations.clone()),
        commits: stored.commits_allowed.unwrap_or(settings.commits),
    });
    if settings.forbids_network {
        grants.network = false;
        grants.destinations = Vec::new();
    }
    grants.commits &= !settings.forbids_commits;
    grants
}

/// All that is allowed, each as it is typed after `/nightshift allow`.
pub(crate) fn names(record: &Record, settings: &Settings) -> Vec<String> {
    let mut names = of(record, settings).names();
    names.extend(settings.mcp.iter().map(|server| format!("mcp {server}")));
    if settings.outages {
        names.push("outages".to_owned());
    }
    names
}

/// Why a grant of the network would change nothing here, and what would.
pub(crate) fn why_no_network(known: &Known, restraints: &Restraints) -> Option<String> {
    if known.context.host_sandbox.is_on() {
        return Some(
            "Commands run in Claude Code's own sandbox here, so its `sandbox.network` settings decide what they reach."
                .into(),
        );
    }
    match &restraints.sandbox {
        Sandbox::Profile(name) => Some(format!(
            "Codex's settings name the profile `{}` in `default_permissions`, so that decides what commands reach. Give it the network there, or remove that line.",
            handoff::text::line(name, 60)
        )),
        Sandbox::ReadOnly => {
            Some("Codex's settings make its sandbox read-only, with no network. Change that in its config.toml.".into())
        }
        Sandbox::Project { .. } | Sandbox::Lifted => None,
    }
}
