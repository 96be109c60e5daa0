//! Rules on each of one run's calls: gathers the case, climbs the ladder, and says what the mod is to do.

use std::path::Path;

use checkpoint::Git;
use config::fallback::Fallback;
use config::{Environment, Settings};
use handoff::tools::{command_of, may_write, path_of};
use ladder::{Case, Concern, Exposure, HostSandbox, InGit, Rung, hints, remedies};
use protocol::{
    Advice, Appeal, Event, Gates, Hint, PermissionMode, Proviso, Ruling, SandboxState, Scene, Sign, TryInside,
};
use record::Record;
use serde_json::Value;
use shell::Script;
use standin::Restraints;
use tokio::sync::OnceCell;

use super::confinement::{Confinement, Hold};
use super::exposure;
use super::grants::why_no_network;
use super::hooks::Hooks;
use super::permit::Permit;
use super::stakes::Appraiser;
use super::writes::Writes;
use crate::policy::grants;
use crate::request::{Known, Situation};
use crate::services::Services;

const SIGNING: &str = "Commits are signed here, and the sandbox closes the key. The allow rules Bash(git add:*), \
    Bash(git commit:*) would let them run outside it, as Claude's do.";

pub(crate) struct Referee {
    /// As the run began.
    situation: Situation,
    /// The stand-in's name.
    who: String,
    is_codex: bool,
    /// The sandbox is Codex's whoever stands in, and Codex may be missing.
    restraints: OnceCell<Restraints>,
    hooks: OnceCell<Hooks>,
    push_aliases: OnceCell<Vec<String>>,
}

impl Referee {
    pub(crate) fn new(situation: Situation, fallback: Option<&Fallback>) -> Self {
        let is_codex = fallback.is_none_or(|fallback| fallback.server.is_none());
        Self {
            situation,
            who: crate::wording::who(fallback),
            is_codex,
            restraints: OnceCell::new(),
            hooks: OnceCell::new(),
            push_aliases: OnceCell::new(),
        }
    }

    async fn restraints(&self, settings: &Settings) -> anyhow::Result<&Restraints> {
        let find = || self.situation.services.engines.restraints(settings, &self.situation.scene.project);
        Ok(self.restraints.get_or_try_init(find).await?)
    }

    async fn is_read_only(&self, settings: &Settings) -> bool {
        self.is_codex && self.restraints(settings).await.is_ok_and(|own| own.sandbox == sandbox::Sandbox::ReadOnly)
    }

    /// Where a call would go. Nothing is run or said.
    pub(crate) async fn assess(
        &self,
        scene: &Scene,
        appeal: &Appeal,
        is_claude_limited: bool,
    ) -> anyhow::Result<(Rung, Advice)> {
        let situation = &self.situation.in_scene(scene);
        let known = situation.known()?;
        let settings = &situation.settings()?;
        let Appeal { tool, input, verdict, .. } = appeal;
        let hooks = self.hooks.get_or_init(async || Hooks::of(&situation.services, known)).await;
        let in_folder = command_of(tool, input).and_then(shell::out_of_folder);
        let script = in_folder.as_ref().map(|(_, command)| *command).or(command_of(tool, input)).map(Script::read);
        let runs_git =
            |script: &Script| script.commands.iter().any(|it| it.words.iter().any(|it| it.text.ends_with("git")));
        let push_aliases = if script.as_ref().is_some_and(runs_git) {
            self.push_aliases.get_or_init(|| push_aliases(situation.folder())).await.as_slice()
        } else {
            &[]
        };
        let grants = &grants::of(&situation.record, settings);
        let folder = appeal.shell_folder.join(in_folder.as_ref().map_or("", |(folder, _)| folder));
        let mut users_stake = None;
        if let Some(script) = script.as_ref().filter(|_| grants.commits) {
            users_stake =
                Appraiser { record: &situation.record, project: situation.folder() }.users_stake(script, &folder).await;
        }
        let case = Case {
            tool,
            input,
            script: script.as_ref(),
            is_folder_in_project: sandbox::resolved(&folder).starts_with(sandbox::resolved(situation.folder())),
            users_stake,
            mode: scene.mode(),
            verdict,
            part_verdicts: appeal.part_verdicts.as_deref(),
            gates: match appeal.gates {
                Gates::Unseen if !(is_claude_limited && hooks.has_model_gate(tool)) => Gates::Judged,
                gates => gates,
            },
            is_claude_limited,
            grants,
            host_sandbox: host_sandbox(known),
            reads_closed_place: match command_of(tool, input) {
                Some(command) => {
                    names_switched_off(&situation.services.environment, settings, command, &appeal.shell_folder)
                }
                None => reads_closed_place(&situation.services, situation.folder(), settings, input).await,
            },
            push_aliases,
            exposure: exposure(&situation.services.environment, &situation.record, situation.folder(), known, appeal),
            has_jj_in_git: has_jj_in_git(situation.folder()),
            is_read_only: self.is_read_only(settings).await,
        };

        let rung = ladder::climb(&case);
        let remedy = remedies::remedy(&case, &rung, self.why_no_network(known, settings).await.is_none());
        let hints = hints_for(&situation.record, situation.folder(), &case, &rung).await;
        let try_inside = try_inside(&rung, scene);
        Ok((rung, Advice { remedy, hints, concern: None, try_inside }))
    }

    pub(crate) async fn why_no_network(&self, known: &Known, settings: &Settings) -> Option<String> {
        why_no_network(known, self.restraints(settings).await.ok()?)
    }

    /// `scene` is the chat's as it is now, with its mode and its worktree.
    pub(crate) async fn rule(&self, scene: &Scene, appeal: &Appeal, is_claude_limited: bool) -> anyhow::Result<Event> {
        let (rung, mut advice) = self.assess(scene, appeal, is_claude_limited).await?;
        let situation = &self.situation.in_scene(scene);
        let mode = scene.mode();
        let Appeal { tool, input, .. } = appeal;
        let known = situation.known()?;
        let settings = &situation.settings()?;
        let hooks = self.hooks.get_or_init(async || Hooks::of(&situation.services, known)).await;
        let grants = &grants::of(&situation.record, settings);
        // In `auto` such a hook would not have heard of Claude's command, which goes to the classifier.
        let has_hook = mode != PermissionMode::Auto && hooks.hears("PermissionRequest", tool);
        let proviso = if has_hook { Proviso::AfterPermissionHooks } else { Proviso::None };
        let ask = |advice: &mut Advice, concern: &Concern| Ruling::Ask {
            question: advice.concern.insert(concern.question(&self.who)).clone(),
            // In `auto` the host ends a turn after ten calls on which its classifier gave no verdict.
            refuses_if_alone: mode == PermissionMode::Auto && !scene.attended,
        };
        let ruling = match rung {
            Rung::NeedsVerdicts(commands) => return Ok(Event::NeedVerdicts { commands }),
            Rung::Host => Ruling::Host,
            Rung::User(concern) => ask(&mut advice, &concern),
            Rung::Run => Ruling::Run { wrapped: None, proviso },
            Rung::RunIfReading => Ruling::Run { wrapped: None, proviso: Proviso::OnlyReads },
            Rung::Sandbox(_) | Rung::Guarded => {
                let is_guard = rung == Rung::Guarded;
                let hold = if let Rung::Sandbox(in_git) = rung { Hold::Sandbox(in_git) } else { Hold::Guard };
                let wrapped = async {
                    let permit = &Permit::read_only(situation, settings, self.restraints(settings).await?.clone())?;
                    let shell_folder = &appeal.shell_folder;
                    let confinement = Confinement { situation, settings, permit, grants, shell_folder, hold };
                    confinement.wrap(&appeal.id, tool, input).await
                };
                match wrapped.await {
                    Ok(wrapped) => Ruling::Run { wrapped: Some(wrapped), proviso },
                    Err(error) => {
                        tracing::warn!(%error, "no sandbox can be made for a command");
                        situation.record.tell_once(format!(
                            "{}'s commands are left to Claude Code to ask about, since they cannot be sandboxed. {error:#}", self.who
                        ));
                        advice.hints.clear();
                        // The classifier of `auto` mode is Claude too.
                        let has_no_judge = mode == PermissionMode::Auto && is_claude_limited;
                        let is_read_only = self.is_read_only(settings).await;
                        match unkept(&situation.record, situation.folder()) {
                            Some(why) => ask(&mut advice, &Concern::Unkept(why)),
                            None if has_no_judge || is_guard || is_read_only => ask(&mut advice, &Concern::NoSandbox),
                            None => Ruling::Host,
                        }
                    }
                }
            }
        };
        if command_of(tool, input).is_some()
            && grants.reaches_out()
            && let Some(why) = self.why_no_network(known, settings).await
        {
            situation.record.tell_once(format!("Your grant of the network has no effect. {why}"));
        }
        Ok(Event::Ruling { ruling, advice })
    }
}

async fn hints_for(record: &Record, folder: &Path, case: &Case<'_>, rung: &Rung) -> Vec<Hint> {
    if *rung == Rung::Guarded {
        return Vec::from_iter(unkept(record, folder).as_deref().map(hints::when_guarded));
    }
    let (Rung::Sandbox(in_git), Some(script)) = (rung, case.script) else { return Vec::new() };
    let signs = async || Git::new(folder).text(&["config", "--type=bool", "commit.gpgsign"]).await;
    if *in_git != InGit::Nothing && signs().await.is_ok_and(|signs| signs == "true") {
        record.tell_once(format!("If the stand-in's commit fails: {SIGNING}"));
        let sign = Sign::Says(vec!["failed to write commit object".into()]);
        return vec![Hint { sign, text: format!("{SIGNING} Do not commit unsigned.") }];
    }
    hints::when_sandboxed(case, script, in_git, unkept(record, folder))
}

/// In a mode that asks, the second try would be one more question.
fn try_inside(rung: &Rung, scene: &Scene) -> TryInside {
    if *rung != Rung::User(Concern::LeavesSandbox) || !scene.mode().is_unattended() {
        TryInside::Never
    } else if scene.attended {
        TryInside::IfUnanswered
    } else {
        TryInside::IfDeclined
    }
}

/// Why some places are read-only, if any is.
fn unkept(record: &Record, folder: &Path) -> Option<String> {
    exposure::explain(&*record.kept(folder)?, &sandbox::resolved(folder))
}

/// A call that can write does not come this far without a checkpoint.
fn exposure(
    environment: &Environment,
    record: &Record,
    folder: &Path,
    known: &Known,
    Appeal { tool, input, shell_folder, .. }: &Appeal,
) -> Exposure {
    let Some(kept) = record.kept(folder).filter(|_| may_write(tool)) else {
        return Exposure::None;
    };
    let rules = environment.rules(folder, &super::permit::deny_rules(&known.context));
    let is_read_only = |place: &Path| known.context.host_sandbox.is_on() && rules.is_denied(place);
    let writes = Writes::of(tool, input, shell_folder);
    exposure::of(&writes, command_of(tool, input).is_some(), &kept, &sandbox::resolved(folder), is_read_only)
}

fn has_jj_in_git(folder: &Path) -> bool {
    sandbox::checkout_around(folder).is_some_and(|top| top.join(".jj").is_dir())
}

fn host_sandbox(known: &Known) -> Option<HostSandbox> {
    let settings = &known.context.settings.sandbox;
    let state = known.context.host_sandbox;
    let excluded = settings["excludedCommands"].as_array().into_iter().flatten();
    state.is_on().then(|| HostSandbox {
        runs_unasked: state == SandboxState::Confirmed && settings["autoAllowBashIfSandboxed"] != false,
        excluded: excluded.map(|pattern| pattern.as_str().unwrap_or_default().to_owned()).collect(),
    })
}

/// The host's own sandbox does not close such a project, and a command that a rule allows has no sandbox at all.
pub(crate) fn names_switched_off(
    environment: &Environment,
    settings: &Settings,
    command: &str,
    shell_folder: &Path,
) -> bool {
    let is_opened = |path: &Path| {
        settings.readable.iter().any(|open| path.starts_with(sandbox::resolved(&environment.expanded(open))))
    };
    let words = super::gate::words(command).filter(|word| word.starts_with(['/', '~']) || word.contains(".."));
    let mut paths = words.filter_map(|word| shell_folder.join(environment.expanded(word.as_ref())).canonicalize().ok());
    paths.any(|path| !is_opened(&path) && config::switched_off_around(&path).is_some())
}

/// In `auto` mode the host's file tools read anywhere unasked.
async fn reads_closed_place(services: &Services, folder: &Path, settings: &Settings, input: &Value) -> bool {
    let Some(path) = path_of(input) else { return false };
    let path = sandbox::resolved(&folder.join(services.environment.expanded(Path::new(path))));
    if path.starts_with(sandbox::resolved(folder)) {
        return false;
    }
    let opened: Vec<_> = settings.readable.iter().map(|open| services.environment.expanded(open)).collect();
    let closed = sandbox::real_places(services.closed_places(folder, true).await, &opened);
    // A search of a folder reads what lies in it.
    closed.iter().any(|place| path.starts_with(place) || place.starts_with(&path))
}

pub(crate) async fn push_aliases(folder: &Path) -> Vec<String> {
    // Git fails where there is no alias.
    ladder::push_aliases(&Git::new(folder).text(&["config", "--get-regexp", r"^alias\."]).await.unwrap_or_default())
}
