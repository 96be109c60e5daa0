//! What would let a declined call through next time. The tests apply each of these, and see the call run.

use handoff::text::{len, line};
use protocol::{Decider, Decision, PermissionMode};
use shell::{Command, Kind, written};

use crate::commits::{self, Commits};
use crate::prelude::*;
use crate::reasons::Reason;
use crate::rungs::{Case, Concern, Rung};

pub const ONLY_YOU: &str = "Only you can allow that.";
/// A longer rule would be cut where it is shown.
const MAX_RULE: usize = 120;
/// A rule for one verb of these is narrow enough for `auto` mode, which sets broad ones aside.
const WITH_VERBS: &[&str] = &["git", "npm", "pnpm", "yarn", "cargo", "go", "pip", "uv", "docker"];
/// After these verbs comes a program of the user's choice.
const RUNNING_VERBS: &[&str] = &["run", "exec", "x", "dlx", "create", "init", "tool"];

/// `can_grant_network` is false where that grant would have no effect.
pub fn remedy(case: &Case, rung: &Rung, can_grant_network: bool) -> String {
    let reason = Reason::read(&case.verdict.reason);
    let (Some(script), Some(command)) = (case.script, case.input["command"].as_str()) else {
        return match rung {
            Rung::User(_) => ONLY_YOU.into(),
            _ if reason == Reason::Safety => ONLY_YOU.into(),
            _ => for_tool(case, reason),
        };
    };
    let in_folder = shell::out_of_folder(command);
    let command = in_folder.as_ref().map_or(command, |(_, command)| command);
    let is_stopped =
        matches!(rung, Rung::User(concern) if !matches!(concern, Concern::Publishes | Concern::LeavesSandbox));
    if is_stopped || !reason.is_the_modes() {
        return ONLY_YOU.into();
    }
    let is_chain = (reason == Reason::NoRule || in_folder.is_some())
        && script.is_plain
        && script.commands.iter().all(|it| !it.is_nested);
    let rules = is_chain.then(|| rules_for(&script.commands)).flatten();
    // `auto` mode sets a rule aside if the shell would compute a part of its command. A redirection is an edit of its own.
    let is_beyond_rules = match case.mode {
        PermissionMode::Auto => command.contains(['$', '`']) || !script.written_files.is_empty(),
        mode => mode != PermissionMode::AcceptEdits && !script.written_files.is_empty(),
    };
    // The host holds a path beyond the chat's folders against any rule for the command.
    let rules = rules
        .or_else(|| Some(vec![exact_rule(command).filter(|_| !is_beyond_rules)?]))
        .filter(|_| reason != Reason::Outside);
    let rules = rules.map(|rules| format!("allow rule{} {}", if rules.len() > 1 { "s" } else { "" }, rules.join(", ")));

    let is_sandboxed = case.mode.is_unattended() && case.host_sandbox.is_none();
    let may_commit = (is_sandboxed || case.mode == PermissionMode::Default) && case.host_sandbox.is_none();
    let grant = match commits::classify(script) {
        Commits::Covered if !case.grants.commits && may_commit => Some("/nightshift allow commits"),
        Commits::No | Commits::Refused
            if *rung == Rung::User(Concern::LeavesSandbox) && is_sandboxed && can_grant_network =>
        {
            Some("/nightshift allow network, if it needs only the network,").filter(|_| !case.grants.network)
        }
        _ => None,
    };
    match (grant, rules) {
        (Some(grant), Some(rules)) => format!("{grant} or the {rules} would let it through."),
        (Some(grant), None) => format!("{grant} would let it through."),
        (None, Some(rules)) => format!("The {rules} would let it through."),
        (None, None) => ONLY_YOU.into(),
    }
}

/// For a call that a rule or a hook has decided.
pub fn decided_by(decider: &Decider, decision: Decision) -> String {
    let decider = &match decider {
        Decider::Rule(rule) => format!("the rule {rule}"),
        Decider::Hook(event) => format!("a {event} hook"),
        Decider::Setting(name) => format!("the setting {name}"),
        Decider::Plugin(name) => format!("the plugin {name}"),
        Decider::Organization => "your organization".into(),
    };
    match decision {
        Decision::Deny => format!("It is denied by {}.", line(decider, 100)),
        _ => format!("You are asked because of {}.", line(decider, 100)),
    }
}

fn for_tool(case: &Case, reason: Reason) -> String {
    let path = case.input["file_path"].as_str().or(case.input["notebook_path"].as_str());
    let rule = match (case.tool, path) {
        ("AskUserQuestion" | "ExitPlanMode", _) => return "Only you can answer that.".into(),
        ("Read", Some(path)) => format!("Read(/{path})"),
        (_, Some(path)) => format!("Edit(/{path})"),
        (tool, None) if reason == Reason::NotGranted => tool.to_owned(),
        _ => return ONLY_YOU.into(),
    };
    format!("The allow rule {} would let it through.", line(&rule, 300))
}

/// A rule for each command of a chain, since the host wants each allowed.
fn rules_for(commands: &[Command]) -> Option<Vec<String>> {
    let mut rules = Vec::new();
    for Command { words, .. } in commands {
        let is_verb = |text: &str| text.starts_with(char::is_alphabetic) && !RUNNING_VERBS.contains(&text);
        let rule = match words.as_slice() {
            [program, verb, ..] if WITH_VERBS.contains(&&*program.written) && is_verb(&verb.written) => {
                format!("Bash({} {}:*)", program.written, verb.written)
            }
            words if words.iter().all(|word| word.kind == Kind::Literal) => exact_rule(&written(words))?,
            _ => return None,
        };
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    (len(&rules.concat()) <= 2 * MAX_RULE).then_some(rules)
}

/// Nothing for a command that a rule could not hold as it stands, or that has a secret in it.
fn exact_rule(command: &str) -> Option<String> {
    let is_plain = line(command, MAX_RULE) == command && !command.contains(['*', '\\']);
    (is_plain && handoff::mask::secrets(command) == command).then(|| format!("Bash({command})"))
}
