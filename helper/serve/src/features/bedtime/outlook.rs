//! What the night's likely calls would meet. None of them is run.

use std::collections::BTreeSet;
use std::path::Path;

use config::network::Destination;
use config::{Grant, Settings};
use handoff::text::line;
use handoff::tools::{command_of, path_of};
use handoff::transcript::Entry;
use ladder::commits::{self, Commits};
use ladder::needs::{self, Need};
use ladder::{Rung, remedies};
use protocol::{Appeal, Decision, PermissionMode, ProposedCall};
use sandbox::relative;
use shell::Script;

use super::project;
use crate::policy::grants;
use crate::policy::referee::Referee;
use crate::policy::verdicts::{Verdicts, shell_call};
use crate::request::Situation;
use crate::tools::catalog::{Catalog, server_of};

const MAX_CALLS: usize = 60;
const COMMIT: &str = "git commit -am message";

#[derive(Default)]
pub(super) struct Outlook {
    /// What a stand-in would be asked about, each with its remedy.
    pub asked: Vec<String>,
    /// What only the permission mode would ask Claude about.
    pub asked_of_claude: Vec<String>,
    /// The MCP servers that a stand-in is not offered, and that the chat has not used.
    pub withheld: BTreeSet<String>,
    /// Why a grant of the network would change nothing.
    pub no_network: Option<String>,
    grants: Vec<Grant>,
}

impl Outlook {
    pub(super) async fn of(
        situation: &Situation,
        check: Option<&str>,
        verdicts: &mut Verdicts<'_>,
    ) -> anyhow::Result<Self> {
        let known = situation.known()?;
        let settings = situation.settings().ok();
        let referee = Referee::new(situation.clone(), None);
        let withheld = settings.as_ref().map(|settings| Catalog::new(known, settings).withheld).unwrap_or_default();
        let mut outlook = Self { withheld: withheld.iter().cloned().collect(), ..Self::default() };
        for call in likely_calls(situation, check)? {
            let server = server_of(&call.tool).filter(|server| withheld.contains(*server));
            if let Some(server) = server {
                outlook.withheld.remove(server);
                outlook.need(Grant::Mcp(server.to_owned()));
            }
            let appeal = verdicts.appeal(&call, situation.folder());
            let Some(appeal) = appeal.filter(|appeal| appeal.verdict.decision == Decision::Ask) else { continue };
            let shown = line(&situation.record.mask(&label(situation.folder(), &call)), 50);
            if let Some(by) = &appeal.verdict.by {
                outlook.asked.push(format!("{shown}. {}", remedies::decided_by(by, Decision::Ask)));
                continue;
            }
            if situation.scene.mode() != PermissionMode::Auto {
                outlook.asked_of_claude.push(shown.replace(COMMIT, "git commit"));
            }
            if let Some(settings) = settings.as_ref().filter(|_| server.is_none()) {
                outlook.weigh(situation, settings, &referee, appeal, verdicts, &shown).await?;
            }
        }
        if let Some(settings) = &settings {
            outlook.add_standing_needs(situation, settings, &referee).await?;
        }
        Ok(outlook)
    }

    /// The grants that the work will probably need, and does not have.
    pub(super) fn grants(&self) -> Vec<Grant> {
        let mut grants = self.grants.clone();
        if grants.contains(&Grant::Network) {
            grants.retain(|grant| !matches!(grant, Grant::Place(_)));
        }
        grants
    }

    fn need(&mut self, grant: Grant) {
        if !self.grants.contains(&grant) {
            self.grants.push(grant);
        }
    }

    async fn weigh(
        &mut self,
        situation: &Situation,
        settings: &Settings,
        referee: &Referee,
        mut appeal: Appeal,
        verdicts: &mut Verdicts<'_>,
        shown: &str,
    ) -> anyhow::Result<()> {
        let (mut rung, mut advice) = referee.assess(&situation.scene, &appeal, true).await?;
        if let Rung::NeedsVerdicts(parts) = &rung {
            appeal.part_verdicts = verdicts.on_parts(parts);
            (rung, advice) = referee.assess(&situation.scene, &appeal, true).await?;
        }
        let script = command_of(&appeal.tool, &appeal.input).map(Script::read);
        let commits = script.as_ref().is_some_and(|script| commits::classify(script) == Commits::Covered);
        if commits && !grants::of(&situation.record, settings).commits {
            self.need(Grant::Commits);
            return Ok(());
        }
        match rung {
            Rung::Host | Rung::User(_) => {
                self.asked.push(format!("{shown}. {}", situation.record.mask(&advice.remedy)));
            }
            Rung::Sandbox(_) => {
                for need in script.iter().flat_map(needs::of) {
                    self.need(match need {
                        Need::Place(place) => Grant::Place(place),
                        Need::WholeNetwork => Grant::Network,
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds what any night here needs. Leaves out what is granted, ruled out or of no use.
    async fn add_standing_needs(
        &mut self,
        situation: &Situation,
        settings: &Settings,
        referee: &Referee,
    ) -> anyhow::Result<()> {
        if project::has_packages(situation.folder()) {
            self.need(Grant::Place(Destination::Registries));
        }
        self.need(Grant::Outages);
        let granted = grants::of(&situation.record, settings);
        let denied_commits = situation.record.read(|stored| stored.commits_allowed == Some(false));
        self.grants.retain(|grant| match grant {
            Grant::Commits => !settings.forbids_commits && !denied_commits,
            Grant::Network => !settings.forbids_network && !granted.network,
            Grant::Place(place) => {
                !settings.forbids_network && !granted.network && !granted.destinations.contains(place)
            }
            Grant::Mcp(server) => !settings.grants_of(&situation.scene.project).contains(&Grant::Mcp(server.clone())),
            Grant::Outages => !settings.outages,
        });
        let is_network = |grant: &Grant| matches!(grant, Grant::Network | Grant::Place(_));
        if self.grants.iter().any(is_network) {
            self.no_network = referee.why_no_network(situation.known()?, settings).await;
        }
        if self.no_network.is_some() {
            self.grants.retain(|grant| !is_network(grant));
        }
        Ok(())
    }
}

/// The check, a commit, and the chat's newest calls that differ in more than their text.
fn likely_calls(situation: &Situation, check: Option<&str>) -> anyhow::Result<Vec<ProposedCall>> {
    let mut calls = Vec::from_iter(check.map(shell_call));
    if config::repository_of(situation.folder()).join(".git").exists() {
        calls.push(shell_call(COMMIT));
    }
    for entry in situation.transcript()?.entries.iter().rev() {
        let Entry::Tool(call) = entry else { continue };
        match command_of(&call.name, &call.input) {
            Some(command) => calls.push(shell_call(command)),
            None if call.name == handoff::CODEX_TOOL => {}
            None => calls.push(ProposedCall { tool: call.name.clone(), input: call.input.clone() }),
        }
    }
    let mut seen = BTreeSet::new();
    calls.retain(|call| seen.insert(label(situation.folder(), call)));
    calls.truncate(MAX_CALLS);
    Ok(calls)
}

fn label(folder: &Path, ProposedCall { tool, input }: &ProposedCall) -> String {
    let path = path_of(input).map(|path| format!("{tool} {}", relative(path.as_ref(), folder)));
    command_of(tool, input).map(str::to_owned).or(path).unwrap_or(tool.clone())
}
