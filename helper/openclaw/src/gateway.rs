//! One call to the Gateway, through OpenClaw's own command line, here or over SSH.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use handoff::text::line;
use platform::process::Supervised;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::Config;

/// Linux's limit on one argument, less the closing NUL.
pub(crate) const MAX_PARAMS: usize = 128 * 1024 - 1;
const MAX_REPLY: u64 = 32 << 20;
/// For connecting and for the command line's start-up, which its own timeout does not count.
const START_UP: Duration = Duration::from_secs(20);
const SSH: &str = "-T -o BatchMode=yes -o ConnectTimeout=5 -o StrictHostKeyChecking=yes \
    -o ServerAliveInterval=10 -o ServerAliveCountMax=2 --";
/// Runs its arguments with stdin as one more. A shell does not read what a substitution yields as code.
const FAR_SIDE: &str =
    r#"command -v "$1" >/dev/null || { echo "not on the far side: $1" >&2; exit 127; }; exec "$@" "$(cat)""#;
/// What `ssh`, `sudo` and [`FAR_SIDE`] say when OpenClaw was never started.
const NEVER_STARTED: [&str; 9] = [
    "ssh: connect to host",
    "ssh: Could not resolve",
    "Host key verification failed",
    ": Permission denied (",
    "sudo: a password is required",
    "sudo: unknown user",
    "sudo: error initializing",
    " is not allowed to execute ",
    "not on the far side: ",
];

#[derive(PartialEq)]
pub(crate) enum Kind {
    NotSent,
    /// By the Gateway itself.
    Refused,
    /// The call may have had its effect.
    InDoubt,
}

pub(crate) struct Failure {
    pub cause: String,
    pub kind: Kind,
}

impl Failure {
    fn new(cause: impl ToString, kind: Kind) -> Self {
        Self { cause: line(&cause.to_string(), 400), kind }
    }
}

pub struct Gateway {
    pub config: Config,
    /// Where to look for `openclaw` and `ssh`.
    pub path: OsString,
    /// The program that has the `supervise` command.
    pub supervisor: PathBuf,
}

impl Gateway {
    pub(crate) async fn call(&self, method: &str, params: &Value, seconds: u64) -> Result<Value, Failure> {
        let config = &self.config;
        let millis = (seconds * 1000).to_string();
        let params = params.to_string();
        let call = [&config.openclaw_bin, "gateway", "call", method, "--json", "--timeout", &millis, "--params"];
        let work = async {
            if !config.is_remote() {
                return self.run(&[&call[..], &[&params]].concat(), "").await;
            }
            let sudo = ["sudo", "-n", "-H", "-u", &config.run_as_user, "--"];
            let sudo = if config.run_as_user.is_empty() { &[] } else { &sudo[..] };
            let remote = shlex::try_join([sudo, &["sh", "-c", FAR_SIDE, "sh"], &call].concat())
                .map_err(|error| Failure::new(error, Kind::NotSent))?;
            let ssh: Vec<_> = ["ssh"].into_iter().chain(SSH.split(' ')).chain([&*config.ssh_host, &remote]).collect();
            self.run(&ssh, &params).await
        };
        let patience = Duration::from_secs(seconds) + START_UP;
        let late = |_| Err(Failure::new(format!("no reply in {} s", patience.as_secs()), Kind::InDoubt));
        tokio::time::timeout(patience, work).await.unwrap_or_else(late)
    }

    async fn run(&self, words: &[&str], input: &str) -> Result<Value, Failure> {
        // A relative entry would find a program that a project put there.
        let folders = std::env::split_paths(&self.path).filter(|folder| folder.is_absolute());
        let program = which::which_in(words[0], std::env::join_paths(folders).ok(), "/")
            .map_err(|_| Failure::new(format!("not found: {}", words[0]), Kind::NotSent))?;
        let argv: Vec<_> = [program.as_os_str()].into_iter().chain(words[1..].iter().map(OsStr::new)).collect();
        let mut supervisor = platform::async_command(&self.supervisor);
        supervisor.current_dir("/");
        let mut child = Supervised::spawn(supervisor, &argv, input, &[])
            .await
            .map_err(|error| Failure::new(error, Kind::NotSent))?;
        // Not `output`, since the reply to a failed call is on stdout too.
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout
                .take(MAX_REPLY)
                .read_to_end(&mut output)
                .await
                .map_err(|error| Failure::new(error, Kind::InDoubt))?;
        }
        let Some(reply) = object(&String::from_utf8_lossy(&output)) else {
            let cause = child.cause_of_death().await;
            let never_started = self.config.is_remote() && NEVER_STARTED.iter().any(|sign| cause.contains(sign));
            return Err(Failure::new(cause, if never_started { Kind::NotSent } else { Kind::InDoubt }));
        };
        let error = &reply["error"];
        if reply["ok"] != false || error.is_null() {
            return Ok(reply);
        }
        let kind = match error["reason"].as_str() {
            Some(reason) if reason.starts_with("connect ECONNREFUSED") => Kind::NotSent,
            _ if error["code"] == "INVALID_REQUEST" => Kind::Refused,
            _ => Kind::InDoubt,
        };
        let cause = error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned);
        Err(Failure::new(cause, kind))
    }
}

/// The reply, after whatever a login script has printed.
fn object(output: &str) -> Option<Value> {
    let start = if output.starts_with('{') { 0 } else { output.find("\n{")? };
    serde_json::Deserializer::from_str(&output[start..]).into_iter().next()?.ok()
}
