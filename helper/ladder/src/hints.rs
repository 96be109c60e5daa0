//! What a model is told of a sandboxed command: only what the sandbox has done to it, and which grant would help.

use protocol::{Hint, Sign};
use shell::Script;

use crate::commits::{self, Commits};
use crate::grants::Grants;
use crate::needs::{self, Need};
use crate::prelude::*;
use crate::rungs::{Case, InGit};

const REFUSED_WRITE: &[&str] = &[
    "Read-only file system",
    "read-only file system",
    "Operation not permitted",
    "operation not permitted",
    "resource busy",
    "readonly database",
];
const REFUSED_READ: &[&str] = &["Permission denied", "permission denied"];
const REFUSED_CONNECTION: &[&str] = &[
    "Could not resolve host",
    "failure in name resolution",
    "ENOTFOUND",
    "EAI_AGAIN",
    "ENETUNREACH",
    "etwork is unreachable",
    "tunnel failed",
    "Tunnel connection failed",
    "blocked-by-allowlist",
    "403 Forbidden",
    "403: Forbidden",
    "\": Forbidden",
];
/// Where commands have no loopback of their own.
const REFUSED_LOOPBACK: &[&str] = &["listen EPERM", "connect EPERM", "bind: operation not permitted", "[Errno 1]"];
const WAY_OUT: &str =
    "If it cannot be done otherwise, run it with dangerouslyDisableSandbox: true, which asks the user.";
const GIT_STAYED: &str = "The project's Git folder was read-only for this command. So its Git commands changed nothing \
    there, also where they printed no error, and what came after them ran on the files as they were.";
const HOW_TO_RESPELL: &str = "Send those by themselves, one step to a call, with no variable, no `$(…)` and no redirection \
    to a file. Put `--` before paths, and give a long message as `git commit -F - <<'EOF'`.";
const NOT_COVERED: &str = "No grant covers passing over a hook, forcing, or deleting a branch or a stash.";

/// For a command that only has what cannot be put back closed to it. `unkept` says what that is.
pub fn when_guarded(unkept: &str) -> Hint {
    Hint { sign: says(REFUSED_WRITE), text: format!("{unkept} {WAY_OUT}") }
}

/// `unkept` says which places of the project are read-only.
pub fn when_sandboxed(case: &Case, script: &Script, in_git: &InGit, unkept: Option<String>) -> Vec<Hint> {
    let of_git = if *in_git == InGit::Nothing { of_git(case, script) } else { None };
    let unkept = unkept.map(|why| format!(" {why}")).unwrap_or_default();
    let of_writes = Hint {
        sign: says(REFUSED_WRITE),
        text: format!(
            "This ran in a sandbox, which writes in the chat's folders and in $TMPDIR. Elsewhere it changes nothing that \
             is the user's, and Git's settings and the files that Claude Code calls sensitive are read-only.{unkept} {WAY_OUT}"
        ),
    };
    let of_reads = Hint {
        sign: says(REFUSED_READ),
        text:
            "This ran in a sandbox, where the user's logins, denied paths and daemons' sockets are closed. If that is \
               the cause, go on without it: the user's `readable` setting would open one."
                .into(),
    };
    let mut hints = vec![of_git.unwrap_or(of_writes), of_reads];
    hints.extend(of_network(case.grants, script));
    hints
}

fn of_git(case: &Case, script: &Script) -> Option<Hint> {
    let is_jj_look = case.has_jj_in_git && commits::classify_jj_look(script) == Commits::Respell;
    let why = match (commits::classify(script), &case.users_stake) {
        (Commits::No, _) if is_jj_look => HOW_TO_RESPELL.to_owned(),
        (Commits::No, _) => return None,
        (Commits::Refused, _) => format!("{NOT_COVERED} {WAY_OUT}"),
        _ if !case.grants.commits => {
            "Go on without it, and say that `/nightshift allow commits` would help.".to_owned()
        }
        (_, Some(stake)) => format!("It could have destroyed {stake}. Take back only your own work."),
        (Commits::Covered | Commits::Respell, None) => HOW_TO_RESPELL.to_owned(),
    };
    Some(Hint { sign: Sign::Always, text: format!("{GIT_STAYED} {why}") })
}

fn of_network(grants: &Grants, script: &Script) -> Vec<Hint> {
    if grants.network {
        return Vec::new();
    }
    let text = |grant: &str| {
        format!(
            "This ran in a sandbox. {} Say that `/nightshift allow {grant}` would help. {WAY_OUT}",
            grants.of_network()
        )
    };
    let missing = needs::of(script).into_iter().find_map(|need| match need {
        Need::Place(place) => (!grants.destinations.contains(&place)).then(|| format!("network {place}")),
        Need::WholeNetwork => Some("network".to_owned()),
    });
    let mut hints = match missing {
        Some(grant) => vec![
            Hint { sign: Sign::Failure, text: text(&grant) },
            Hint { sign: says(REFUSED_CONNECTION), text: text(&grant) },
        ],
        None => vec![Hint { sign: says(REFUSED_CONNECTION), text: text("network") }],
    };
    if !grants.has_loopback() {
        hints.push(Hint { sign: says(REFUSED_LOOPBACK), text: text("network localhost") });
    }
    hints
}

fn says(words: &[&str]) -> Sign {
    Sign::Says(words.iter().map(|it| (*it).to_owned()).collect())
}
