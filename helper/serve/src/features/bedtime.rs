//! `/nightshift bedtime`: what could stop the night, while there is still time to mend it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use config::Settings;
use handoff::limit::Mode;
use handoff::text::{count, line, list_up_to};
use handoff::tools::{command_of, path_of};
use handoff::transcript::Entry;
use ladder::commits::{self, Commits};
use ladder::needs::{self, Need};
use ladder::{Rung, remedies};
use platform::inhibit::Awake;
use protocol::{Appeal, CheckedCall, Decision, Event, Gates, ProposedCall};
use sandbox::relative;
use serde_json::json;
use shell::Script;

use crate::policy::referee::Referee;
use crate::policy::{allowance, grants};
use crate::request::{Exchange, Situation};
use crate::services::Services;
use crate::strip::{length, percent_left, used_today};
use crate::tools::catalog::{Catalog, server_of};

const MAX_CALLS: usize = 60;
/// Of each kind of problem.
const SHOWN: usize = 4;
const SUGGESTED: &str = "bedtime";
const SUGGESTED_FOR: Duration = Duration::from_secs(600);

/// Has the strip suggest it, once in a chat.
pub(crate) fn suggest(situation: &Situation) {
    let is_first = situation.scene.attended && !situation.record.read(|stored| stored.told.contains(SUGGESTED));
    if is_first && situation.settings().is_ok_and(|settings| settings.mode == Mode::Auto) {
        situation.record.update(|stored| stored.told.insert(SUGGESTED.into()));
        *situation.services.suggests_bedtime.lock() = Some(Instant::now() + SUGGESTED_FOR);
    }
}

/// What the chat's calls would meet under a stand-in.
#[derive(Default)]
struct Outlook {
    asked: Vec<String>,
    offline: Vec<String>,
    needs_commits: bool,
    needs_whole_network: bool,
    places: BTreeSet<String>,
    servers: BTreeSet<String>,
    /// The calls on which the host has yet to give its verdict.
    unchecked: Vec<ProposedCall>,
}

pub(crate) async fn check(exchange: &Exchange, checked: &[CheckedCall]) -> anyhow::Result<()> {
    let known = exchange.known()?;
    let settings = exchange.settings()?;
    let services = &exchange.services;
    *services.suggests_bedtime.lock() = None;
    let referee = Referee::new(exchange.situation.clone(), None);
    let calls = calls(exchange, &settings)?;
    let withheld = Catalog::new(known, &settings).withheld;
    let mut outlook = Outlook::default();
    for call in &calls {
        match server_of(&call.tool).filter(|server| withheld.contains(*server)) {
            Some(server) => drop(outlook.servers.insert(server.to_owned())),
            None => outlook.weigh(exchange, &referee, call, checked).await?,
        }
    }
    if !outlook.unchecked.is_empty() {
        exchange.reply.send(Event::NeedChecks { calls: outlook.unchecked }).await;
        return Ok(());
    }

    let no_network = referee.why_no_network(known, &settings).await.filter(|_| !outlook.offline.is_empty());
    let grants = outlook.grants(no_network.is_none());
    let named = |names: Vec<String>, text: &str| list_up_to(SHOWN, names).map(|names| text.replace("{}", &names));
    let sleep = if settings.keep_awake {
        Awake::obstacle(&services.environment.path).await
    } else {
        Some("`keep_awake` is false".into())
    };
    let more = outlook.asked.len().saturating_sub(SHOWN);
    outlook.asked.truncate(SHOWN);
    if more > 0 {
        outlook.asked.push(format!("and {more} more"));
    }
    let sections = [
        ("Stand-in", sources(&exchange.services, &exchange.scene.project, &settings).await),
        ("Asked", outlook.asked),
        ("Network", named(outlook.offline, "Would have none: {}").into_iter().chain(no_network).collect()),
        (
            "Rules",
            Vec::from_iter(named(
                known.context.settings.ask_rules().into_iter().map(|it| it.rule).collect(),
                "These always ask: {}. See /permissions.",
            )),
        ),
        ("Withheld", Vec::from_iter(named(withheld.into_iter().collect(), "{}, until /nightshift allow mcp <server>"))),
        ("Check", vec![exchange.check(&settings).unwrap_or("None. Name it: /nightshift verify <command>".into())]),
        (
            "Notify",
            vec![
                settings
                    .notify
                    .first()
                    .cloned()
                    .unwrap_or("None, so a stall waits until morning. Set `notify`.".into()),
            ],
        ),
        (
            "Sleep",
            vec![sleep.map_or("Held off, unless you close the lid.".into(), |why| {
                format!("The machine may sleep: {why}. Switch its sleep off.")
            })],
        ),
    ];
    let mut lines = vec![format!("Tried {} from this chat, and ran none.", count(calls.len(), "call"))];
    lines.extend(sections.into_iter().flat_map(|(name, items)| handoff::report::section(name, items)));
    lines.extend(grants.map(|grants| format!("To grant what this chat has used:\n/nightshift allow {grants}")));
    exchange.reply.result(lines.join("\n")).await;
    Ok(())
}

/// The project's check, and the chat's newest calls that differ in more than their text.
fn calls(situation: &Situation, settings: &Settings) -> anyhow::Result<Vec<ProposedCall>> {
    let check = situation.check(settings).map(|command| shell_call(&command));
    let made = situation.transcript()?.entries.iter().rev().filter_map(|entry| match entry {
        Entry::Tool(call) if call.name != handoff::CODEX_TOOL => Some(match command_of(&call.name, &call.input) {
            Some(command) => shell_call(command),
            None => ProposedCall { tool: call.name.clone(), input: call.input.clone() },
        }),
        _ => None,
    });
    let mut seen = BTreeSet::new();
    Ok(check
        .into_iter()
        .chain(made)
        .filter(|call| seen.insert(label(situation.folder(), call)))
        .take(MAX_CALLS)
        .collect())
}

fn shell_call(command: &str) -> ProposedCall {
    ProposedCall { tool: "Bash".into(), input: json!({"command": command}) }
}

fn label(folder: &Path, ProposedCall { tool, input }: &ProposedCall) -> String {
    let path = path_of(input).map(|path| format!("{tool} {}", relative(path.as_ref(), folder)));
    command_of(tool, input).map(str::to_owned).or(path).unwrap_or(tool.clone())
}

impl Outlook {
    async fn weigh(
        &mut self,
        situation: &Situation,
        referee: &Referee,
        call: &ProposedCall,
        checked: &[CheckedCall],
    ) -> anyhow::Result<()> {
        let mut verdict_on = |call: &ProposedCall| {
            let found = checked.iter().find(|it| (&it.tool, &it.input) == (&call.tool, &call.input));
            if found.is_none() {
                self.unchecked.push(call.clone());
            }
            found.map(|it| it.verdict.clone())
        };
        let Some(verdict) = verdict_on(call).filter(|verdict| verdict.decision == Decision::Ask) else { return Ok(()) };
        let tool = call.tool.clone();
        let input = call.input.clone();
        let shell_folder = situation.folder().to_owned();
        let mut appeal = Appeal {
            id: String::new(),
            agent: None,
            tool,
            input,
            shell_folder,
            verdict,
            part_verdicts: None,
            gates: Gates::Unseen,
        };
        let (mut rung, mut advice) = referee.assess(&situation.scene, &appeal, true).await?;
        if let Rung::NeedsVerdicts(parts) = &rung {
            let verdicts: Vec<_> = parts.iter().map(|part| verdict_on(&shell_call(part))).collect();
            appeal.part_verdicts = verdicts.into_iter().collect();
            (rung, advice) = referee.assess(&situation.scene, &appeal, true).await?;
        }

        let shown = line(&situation.record.mask(&label(situation.folder(), call)), 50);
        let script = command_of(&call.tool, &call.input).map(Script::read);
        let grants = grants::of(&situation.record, &situation.settings()?);
        let commits = script.as_ref().is_some_and(|script| commits::classify(script) == Commits::Covered);
        match (rung, &appeal.verdict.by) {
            (_, Some(by)) => self.asked.push(format!("{shown}. {}", remedies::decided_by(by, Decision::Ask))),
            _ if commits && !grants.commits => self.needs_commits = true,
            (Rung::Host | Rung::User(_), _) => {
                self.asked.push(format!("{shown}. {}", situation.record.mask(&advice.remedy)));
            }
            (Rung::Sandbox { .. }, _) if !grants.network => {
                let is_unmet = |need: &Need| !matches!(need, Need::Place(place) if grants.destinations.contains(place));
                let unmet: Vec<_> = script.iter().flat_map(needs::of).filter(is_unmet).collect();
                if !unmet.is_empty() {
                    self.offline.push(shown);
                }
                for need in unmet {
                    match need {
                        Need::Place(place) => drop(self.places.insert(place.to_string())),
                        Need::WholeNetwork => self.needs_whole_network = true,
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The words after `/nightshift allow`.
    fn grants(&self, can_grant_network: bool) -> Option<String> {
        let mut words = Vec::from_iter(self.needs_commits.then_some("commits"));
        if can_grant_network && !self.offline.is_empty() {
            words.push("network");
            words.extend(self.places.iter().filter(|_| !self.needs_whole_network).map(String::as_str));
        }
        words.extend(self.servers.iter().flat_map(|server| ["mcp", server]));
        (!words.is_empty()).then(|| words.join(" "))
    }
}

/// Each source in its order, with what it has left.
async fn sources(services: &Services, project: &Path, settings: &Settings) -> Vec<String> {
    let mut lines = Vec::new();
    for (at, source) in settings.sources().into_iter().enumerate() {
        let state = match source {
            Some(fallback) => {
                let key = futures_util::future::OptionFuture::from(
                    fallback.server.as_ref().map(|it| services.servers.prepare(it)),
                );
                let problem = key.await.and_then(Result::err).or(allowance::check_cap(services, fallback).err());
                let used = used_today(services, fallback).map(|used| format!("today {used}"));
                format!("{fallback}: {}", problem.map(|it| it.message).or(used).unwrap_or_default())
            }
            None => {
                let account = services.account.fresh(project, settings).await;
                let usage = account.usage.unwrap_or_default();
                let left = usage
                    .current(jiff::Timestamp::now().as_second())
                    .map(|it| format!("{} {}% left", length(it), percent_left(it)));
                let held = settings.reserve.and_then(|reserve| allowance::check_reserve(services, reserve).err());
                let state = account.problem.or(held.map(|it| it.message)).or(list_up_to(SHOWN, left));
                format!("Codex: {}", state.unwrap_or("its limits are unknown".into()))
            }
        };
        lines.push(format!("{}. {state}", at + 1));
    }
    if settings.mode == Mode::Claude {
        lines.push("Nobody covers in mode `claude`. Type /nightshift auto.".into());
    }
    lines
}
