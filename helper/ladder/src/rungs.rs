//! The rungs of the ladder, and which of them a call reaches.

use protocol::{Decider, Decision, Gates, HostVerdict, PermissionMode};
use serde_json::Value;
use shell::{Script, written};

use crate::commits::{self, Commits, Segment};
use crate::grants::Grants;
use crate::prelude::*;
use crate::publishing::publishes;
use crate::reasons::Reason;

/// The tools that `acceptEdits` lets run, and that `auto` puts to its classifier. A test holds this to the host.
const FREE_IN_ACCEPT_EDITS: &[&str] = &["Agent", "CronCreate", "CronDelete", "ScheduleWakeup", "SendMessage"];
/// The host is asked about this many of a script's commands. A script with more is put to the user.
const MAX_PARTS: usize = 300;

/// A call, and all that bears on it.
pub struct Case<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    /// Its command, if it has one. Of one that was given a folder to run in, this is the command itself.
    pub script: Option<&'a Script>,
    /// The folder that it runs in is the project, or lies in it.
    pub is_folder_in_project: bool,
    /// What of the user's its Git commands would destroy.
    pub users_stake: Option<String>,
    pub mode: PermissionMode,
    pub verdict: &'a HostVerdict,
    /// The host's verdict on each command of [`Rung::NeedsVerdicts`], once it has been asked.
    pub part_verdicts: Option<&'a [HostVerdict]>,
    pub gates: Gates,
    /// The classifier of `auto` mode is then not to be had.
    pub is_claude_limited: bool,
    pub grants: &'a Grants,
    /// Claude Code's own sandbox, if the user has that on.
    pub host_sandbox: Option<HostSandbox>,
    /// The call reads a login, or a project that is switched off.
    pub reads_closed_place: bool,
    pub push_aliases: &'a [String],
    pub exposure: Exposure,
    /// The project is a jj repository that keeps its commits in `.git`.
    pub has_jj_in_git: bool,
    /// Codex's own settings let it change nothing, whatever Claude may do.
    pub is_read_only: bool,
}

/// Whether a call could destroy something that the last checkpoint has no copy of.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Exposure {
    #[default]
    None,
    /// It could reach what is named here, and a sandbox can make that read-only.
    Guardable(String),
    /// Only the user can decide on it.
    Unguardable(String),
}

#[derive(Clone, Debug, Default)]
pub struct HostSandbox {
    /// The host has confirmed it, and the user has not asked for a question about each command in it.
    pub runs_unasked: bool,
    /// The patterns of the commands that the host runs outside it.
    pub excluded: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rung {
    /// The host does as it would for Claude.
    Host,
    /// The host must first say what it thinks of each of these commands.
    NeedsVerdicts(Vec<String>),
    User(Concern),
    /// It runs as it is, in the host's sandbox if that is on.
    Run,
    /// The same, if the host holds that it only reads.
    RunIfReading,
    /// It runs in Codex's sandbox.
    Sandbox(InGit),
    /// It runs as it would for Claude, but what has no copy is read-only.
    Guarded,
}

/// What of a sandboxed command may write in Git's folders.
#[derive(Clone, Debug, PartialEq)]
pub enum InGit {
    Nothing,
    All,
    Some(Vec<Segment>),
}

/// Why Nightshift puts a call to the user.
#[derive(Clone, Debug, PartialEq)]
pub enum Concern {
    UnjudgedHook,
    /// One of the host's safety checks has given this reason.
    Safety(String),
    ClosedPlace,
    /// The host would stop this one of the script's commands.
    Part(String),
    TooManyParts,
    Publishes,
    LeavesSandbox,
    NoSandbox,
    /// It could destroy what has no copy, for this reason.
    Unkept(String),
}

impl Concern {
    pub fn question(&self, who: &str) -> String {
        match self {
            Self::UnjudgedHook => "One of your hooks needs Claude to judge this call, and gave no verdict.".into(),
            Self::Safety(reason) => format!("Only the user can allow this. {reason}"),
            Self::ClosedPlace => {
                format!(
                    "{who} wants to read a login, or a project that is switched off. That would go to its provider."
                )
            }
            Self::Part(part) => format!("A rule of yours or a safety check stops a part of this command: {part}"),
            Self::TooManyParts => {
                format!("This script has more than {MAX_PARTS} commands, which is too many to check.")
            }
            Self::Publishes => format!("{who} wants to push or publish."),
            Self::LeavesSandbox => format!("{who} wants to run this outside its sandbox, with the network."),
            Self::NoSandbox => format!("{who} wants to run this, and there is no sandbox for it."),
            Self::Unkept(why) => format!("{who} may change what cannot be put back. {why}"),
        }
    }
}

pub fn climb(case: &Case) -> Rung {
    let rung = by_the_rules(case);
    let is_unconfined = matches!(rung, Rung::Run | Rung::RunIfReading)
        || (rung == Rung::Host && case.verdict.decision == Decision::Allow);
    if case.is_read_only && case.script.is_some() {
        if is_unconfined {
            return Rung::Sandbox(InGit::Nothing);
        }
        if goes_to_classifier(case, &rung) {
            return Rung::User(Concern::Safety(case.verdict.reason.clone()));
        }
    }
    if case.reads_closed_place && case.script.is_some() && is_unconfined {
        return Rung::User(Concern::ClosedPlace);
    }
    let (Exposure::Guardable(why) | Exposure::Unguardable(why)) = &case.exposure else { return rung };
    let decision = &case.verdict.decision;
    let can_be_guarded = matches!(case.exposure, Exposure::Guardable(_));
    let is_unasked = match rung {
        Rung::Run => true,
        // The classifier of `auto` mode does not know what has no copy.
        Rung::Host if *decision == Decision::Ask => goes_to_classifier(case, &rung),
        Rung::Host => *decision == Decision::Allow,
        Rung::Sandbox(_) => !can_be_guarded,
        Rung::NeedsVerdicts(_) | Rung::User(_) | Rung::RunIfReading | Rung::Guarded => false,
    };
    let wants_out = case.input["dangerouslyDisableSandbox"] == true;
    let is_allowed = *decision == Decision::Allow || rung == Rung::Run;
    if !is_unasked {
        rung
    } else if can_be_guarded && is_allowed && case.host_sandbox.is_none() && !wants_out {
        Rung::Guarded
    } else {
        Rung::User(Concern::Unkept(why.clone()))
    }
}

fn goes_to_classifier(Case { verdict, mode, .. }: &Case, rung: &Rung) -> bool {
    *rung == Rung::Host && verdict.decision == Decision::Ask && verdict.by.is_none() && *mode == PermissionMode::Auto
}

fn by_the_rules(case: &Case) -> Rung {
    let HostVerdict { decision, by, reason } = case.verdict;
    if *decision == Decision::Deny {
        return Rung::Host;
    }
    if case.gates != Gates::Judged {
        return Rung::User(Concern::UnjudgedHook);
    }
    if case.reads_closed_place && case.script.is_none() && by.is_none() && case.mode != PermissionMode::Bypass {
        return Rung::User(Concern::ClosedPlace);
    }
    if *decision == Decision::Allow || by.is_some() {
        return Rung::Host;
    }
    let reason = Reason::read(reason);
    let is_auto = case.mode == PermissionMode::Auto;
    match case.script {
        Some(_) if is_auto && case.is_claude_limited && !reason.is_the_modes() => {
            Rung::User(Concern::Safety(case.verdict.reason.clone()))
        }
        _ if !reason.is_the_modes() => Rung::Host,
        Some(_) if is_auto && reason == Reason::NotGranted && case.tool == "Bash" => Rung::RunIfReading,
        Some(script) => command(case, script, reason),
        None if is_auto && reason == Reason::NotGranted && FREE_IN_ACCEPT_EDITS.contains(&case.tool) => Rung::Run,
        None => Rung::Host,
    }
}

/// For a command that only the mode would ask about.
fn command(case: &Case, script: &Script, reason: Reason) -> Rung {
    let whole = case.input["command"].as_str().unwrap_or_default();
    let in_folder = shell::out_of_folder(whole);
    let in_git = in_git(case, script, in_folder.as_ref().map_or(whole, |(_, command)| command));
    let is_all_git = in_git == InGit::All;
    let wants_out = case.input["dangerouslyDisableSandbox"] == true;
    let may_sandbox = case.mode.is_unattended() || (is_all_git && case.mode == PermissionMode::Default);
    let left_to_host = if wants_out { Rung::User(Concern::LeavesSandbox) } else { Rung::Host };
    if !may_sandbox && in_folder.is_none() {
        return left_to_host;
    }

    // For a whole script the host gives one reason, and the mode's can stand in front of a safety check's.
    let mut parts = parts(script, whole);
    if let Some((folder, command)) = &in_folder {
        parts.extend([shell::after_cd(folder, command), (*command).to_owned()]);
    }
    let verdicts = match case.part_verdicts {
        _ if parts.len() > MAX_PARTS => return Rung::User(Concern::TooManyParts),
        Some(verdicts) if verdicts.len() == parts.len() => verdicts,
        _ if parts.is_empty() => &[],
        _ => return Rung::NeedsVerdicts(parts),
    };
    if let Some((part, _)) = parts.iter().zip(verdicts).find(|(_, verdict)| is_stopped(verdict)) {
        return Rung::User(Concern::Part(handoff::text::line(part, 200)));
    }
    if let [.., after_cd, alone] = verdicts
        && in_folder.is_some()
        && case.is_folder_in_project
        && is_allowed_there(script, after_cd, alone)
    {
        return Rung::Run;
    }
    if !may_sandbox {
        return left_to_host;
    }
    if script.commands.iter().any(|command| publishes(&command.bare(), case.push_aliases)) {
        return Rung::User(Concern::Publishes);
    }
    match &case.host_sandbox {
        None if is_all_git || !wants_out => Rung::Sandbox(in_git),
        _ if wants_out => Rung::User(Concern::LeavesSandbox),
        // That sandbox closes no login, so what lies beyond the project is not read unasked.
        Some(sandbox) if sandbox.runs_unasked && !sandbox.may_exclude(script) && reason != Reason::Outside => Rung::Run,
        _ => Rung::Host,
    }
}

fn in_git(case: &Case, script: &Script, command: &str) -> InGit {
    if case.has_jj_in_git && case.mode.is_unattended() && commits::classify_jj_look(script) == Commits::Covered {
        return InGit::All;
    }
    match commits::classify(script) {
        _ if !case.grants.commits || case.users_stake.is_some() => InGit::Nothing,
        Commits::Covered => InGit::All,
        Commits::Respell => commits::segments(command).map_or(InGit::Nothing, InGit::Some),
        Commits::Refused | Commits::No => InGit::Nothing,
    }
}

/// Whether Claude could run a command unasked, once its shell stood in the command's folder. The host asks about the
/// `cd` in `auto` mode, and about Git after it in any mode, only where the two are in one call.
fn is_allowed_there(script: &Script, after_cd: &HostVerdict, alone: &HostVerdict) -> bool {
    let is_git = |command: &shell::Command| command.words.first().is_some_and(|program| program.text == "git");
    let has_rule = alone.decision == Decision::Allow && matches!(alone.by, Some(Decider::Rule(_)));
    let is_only_for_cd = match Reason::read(&after_cd.reason) {
        Reason::NoRule | Reason::NotGranted => true,
        Reason::Unchecked => script.commands.iter().all(is_git),
        Reason::Outside | Reason::Safety | Reason::Unknown => false,
    };
    after_cd.decision == Decision::Allow || (has_rule && is_only_for_cd && script.written_files.is_empty())
}

/// Each command of `script` by itself, as it is written and bare, and a write to each file that it redirects to.
fn parts(script: &Script, whole: &str) -> Vec<String> {
    let commands = script.commands.iter().flat_map(|command| [written(&command.words), written(&command.bare())]);
    let writes = script.written_files.iter().map(|file| format!("echo > {file}"));
    let parts: alloc::collections::BTreeSet<_> = commands.chain(writes).collect();
    parts.into_iter().filter(|part| !part.is_empty() && part != whole.trim()).collect()
}

fn is_stopped(HostVerdict { decision, by, reason }: &HostVerdict) -> bool {
    match decision {
        Decision::Allow => false,
        Decision::Ask => by.is_some() || Reason::read(reason) == Reason::Safety,
        Decision::Deny => true,
    }
}

impl HostSandbox {
    /// Errs toward yes, since such a command would run with no sandbox at all.
    fn may_exclude(&self, script: &Script) -> bool {
        let matches = |pattern: &String| {
            let start = pattern.split([' ', ':', '*']).next().unwrap_or_default();
            let mut words =
                script.commands.iter().flat_map(|command| command.words.iter().cloned().chain(command.bare()));
            !script.is_whole || words.any(|word| word.text.starts_with(start))
        };
        self.excluded.iter().any(matches)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NO_RULE: &str = "This command requires approval";

    fn asks(reason: &str) -> HostVerdict {
        HostVerdict { decision: Decision::Ask, by: None, reason: reason.into() }
    }

    /// The host denies `rm`, and has only the mode's word for anything else.
    fn rung(command: &str, change: impl Fn(&mut Case)) -> Rung {
        let input = json!({"command": command});
        let script = Script::read(command);
        let verdict = asks(NO_RULE);
        let grants = Grants { commits: true, ..Grants::default() };
        let judge = |part: &String| {
            if part.starts_with("rm ") { HostVerdict { decision: Decision::Deny, ..asks("") } } else { asks(NO_RULE) }
        };
        let verdicts: Vec<_> = parts(&script, command).iter().map(judge).collect();
        let mut case = Case {
            tool: "Bash",
            input: &input,
            script: Some(&script),
            is_folder_in_project: true,
            users_stake: None,
            mode: PermissionMode::Auto,
            verdict: &verdict,
            part_verdicts: Some(&verdicts),
            gates: Gates::Judged,
            is_claude_limited: true,
            grants: &grants,
            host_sandbox: None,
            reads_closed_place: false,
            push_aliases: &[],
            exposure: Exposure::None,
            has_jj_in_git: false,
            is_read_only: false,
        };
        change(&mut case);
        climb(&case)
    }

    #[test]
    fn only_the_unattended_modes_lead_to_the_sandbox_and_a_granted_commit_also_the_manual_one() {
        use PermissionMode::*;
        for (mode, builds, commits) in [
            (Auto, true, true),
            (AcceptEdits, true, true),
            (Default, false, true),
            (Plan, false, false),
            (Other, false, false),
        ] {
            assert_eq!(rung("make", |case| case.mode = mode) == Rung::Sandbox(InGit::Nothing), builds);
            assert_eq!(rung("git add .", |case| case.mode = mode) == Rung::Sandbox(InGit::All), commits);
        }
    }

    #[test]
    fn a_script_runs_only_once_the_host_has_seen_each_of_its_parts() {
        let unasked = rung("make | eval 'rm a'", |case| case.part_verdicts = None);
        assert_eq!(unasked, Rung::NeedsVerdicts(["eval 'rm a'", "make", "rm a"].map(String::from).into()));
        assert_eq!(rung("make | eval 'rm a'", |_| {}), Rung::User(Concern::Part("rm a".into())));
        let long: String = (0..=MAX_PARTS).map(|n| format!("touch {n}\n")).collect();
        assert_eq!(rung(&long, |_| {}), Rung::User(Concern::TooManyParts));
    }

    #[test]
    fn nothing_that_could_destroy_a_file_with_no_copy_runs_unguarded_and_unasked() {
        static ALLOWED: HostVerdict = HostVerdict { decision: Decision::Allow, by: None, reason: String::new() };
        let asked = Rung::User(Concern::Unkept("why".into()));
        let host_sandbox = Some(HostSandbox { runs_unasked: true, excluded: Vec::new() });
        for (exposure, is_allowed, host_sandbox, expected) in [
            (Exposure::None, true, None, Rung::Host),
            (Exposure::Guardable("why".into()), true, None, Rung::Guarded),
            (Exposure::Guardable("why".into()), false, None, Rung::Sandbox(InGit::Nothing)),
            (Exposure::Guardable("why".into()), true, host_sandbox.clone(), asked.clone()),
            (Exposure::Guardable("why".into()), false, host_sandbox, asked.clone()),
            (Exposure::Unguardable("why".into()), true, None, asked.clone()),
            (Exposure::Unguardable("why".into()), false, None, asked),
        ] {
            let rung = rung("make", |case| {
                case.exposure = exposure.clone();
                case.host_sandbox = host_sandbox.clone();
                if is_allowed {
                    case.verdict = &ALLOWED;
                }
            });
            assert_eq!(rung, expected, "{exposure:?} {is_allowed} {host_sandbox:?}");
        }
    }

    #[test]
    fn the_hosts_sandbox_is_trusted_only_for_what_it_will_hold() {
        let with = |runs_unasked| {
            move |case: &mut Case| {
                case.host_sandbox = Some(HostSandbox { runs_unasked, excluded: vec!["docker:*".into()] });
            }
        };
        assert_eq!(rung("make", with(true)), Rung::Run);
        assert_eq!(rung("make", with(false)), Rung::Host);
        assert_eq!(rung("make && env /usr/bin/docker ps", with(true)), Rung::Host);
    }
}
