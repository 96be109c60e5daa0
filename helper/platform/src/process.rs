//! Nothing outlives its owner.
//!
//! The owner may be killed outright, so it cannot be the one that cleans up. Each child runs under a supervisor that
//! holds one end of a pipe, the lifeline. When the other end closes, for whatever reason, the supervisor ends the
//! child and all of its descendants, and removes the files they would leave. If the supervisor dies or freezes, the
//! owner does that.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::supervisor::{GRACE, remove};
pub use crate::supervisor::{exec_tied, supervise};

const STDERR_KEPT: usize = 8 * 1024;
const MAX_OUTPUT: u64 = 32 * 1024 * 1024;
/// How many lines of one child's stderr go to the log.
const LINES_LOGGED: usize = 200;

/// A supervised child. Dropping this ends it.
#[derive(Debug)]
pub struct Supervised {
    /// The exit code, once all is gone. A signal is counted from 128.
    ended: watch::Receiver<Option<i32>>,
    supervisor: Option<u32>,
    lifeline: Option<(ChildStdin, DropGuard)>,
    pub stdout: Option<ChildStdout>,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Supervised {
    /// Runs `argv` with `input` on its stdin. `litter` is the sockets that it would leave.
    pub async fn spawn(supervisor: Command, argv: &[&OsStr], input: &str, litter: &[&Path]) -> io::Result<Self> {
        Self::start(supervisor, argv, input, litter, LINES_LOGGED).await
    }

    /// For a child whose complaints may hold a secret.
    pub async fn spawn_unlogged(supervisor: Command, argv: &[&OsStr]) -> io::Result<Self> {
        Self::start(supervisor, argv, "", &[], 0).await
    }

    async fn start(
        mut supervisor: Command,
        argv: &[&OsStr],
        input: &str,
        litter: &[&Path],
        lines_logged: usize,
    ) -> io::Result<Self> {
        supervisor.arg("supervise");
        for path in litter {
            supervisor.arg("--remove").arg(path);
        }
        // A group of its own, or a signal meant for the owner's group would take the supervisor too.
        supervisor.arg("--").args(argv).process_group(0);
        let mut supervisor = supervisor.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let id = supervisor.id();
        let stdin = supervisor.stdin.take();
        let stdout = supervisor.stdout.take();
        let stderr = supervisor.stderr.take().map(|stderr| tokio::spawn(tail_logging(stderr, lines_logged)));
        let (code, ended) = watch::channel(None);
        let released = CancellationToken::new();
        let mut lifeline = stdin.map(|stdin| (stdin, released.clone().drop_guard()));
        let litter = litter.iter().map(|path| path.to_path_buf()).collect();
        tokio::spawn(async move { code.send_replace(Some(outlive(supervisor, released, litter).await)) });
        if let Some((stdin, _)) = &mut lifeline {
            let line = format!("{}\n{input}", input.len());
            let written = crate::timeout(GRACE * 4, stdin.write_all(line.as_bytes())).await;
            written.map_err(|_| io::ErrorKind::TimedOut)??;
        }
        Ok(Self { ended, supervisor: id, lifeline, stdout, stderr })
    }

    pub fn has_ended(&mut self) -> bool {
        self.ended.borrow().is_some()
    }

    /// Whether the child is stopped, or the `program` that it is only a launcher for.
    pub fn is_frozen(&self, program: &str) -> bool {
        self.supervisor.is_some_and(|id| crate::frozen::has_stopped_child(id, program))
    }

    /// Ends the child and its descendants, and waits until they are gone.
    pub async fn stop(&mut self) {
        self.lifeline = None;
        self.exit_code().await;
    }

    /// Waits for its end.
    pub async fn exit_code(&mut self) -> Option<i32> {
        *self.ended.wait_for(Option::is_some).await.ok()?
    }

    /// Says why a child that has stopped answering ended: its signal, or the last thing it complained of.
    pub async fn cause_of_death(&mut self) -> String {
        let code = timeout(Duration::from_secs(1), self.exit_code()).await.unwrap_or_default();
        self.stop().await;
        let stderr = self.complaints().await;
        let mut lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
        let complaint = lines.clone().rfind(|line| line.to_lowercase().starts_with("error")).or(lines.next_back());
        match (code, complaint) {
            (Some(code @ 129..=192), _) => format!("killed by signal {}", code - 128),
            (Some(_), Some(complaint)) => complaint.to_owned(),
            (Some(code), None) => format!("exit status {code}"),
            (None, _) => "it stopped answering".to_owned(),
        }
    }

    /// The end of what a child that has ended wrote to stderr.
    pub async fn complaints(&mut self) -> String {
        let stderr = match self.stderr.take() {
            Some(task) => timeout(GRACE, task).await.ok().and_then(Result::ok).unwrap_or_default(),
            None => Vec::new(),
        };
        String::from_utf8_lossy(&stderr).into_owned()
    }

    /// Waits for the child's end. If it fails, the error is all that it has complained of.
    pub async fn success(&mut self) -> Result<(), String> {
        if let Some(mut stdout) = self.stdout.take() {
            tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await.map_err(|error| error.to_string())?;
        }
        if self.exit_code().await == Some(0) { Ok(()) } else { Err(self.complaints().await) }
    }

    /// All that the child prints, or why it failed.
    pub async fn output(&mut self) -> Result<String, String> {
        let mut output = Vec::new();
        if let Some(stdout) = self.stdout.take() {
            stdout.take(MAX_OUTPUT).read_to_end(&mut output).await.map_err(|error| error.to_string())?;
        }
        match self.exit_code().await {
            Some(0) => Ok(String::from_utf8_lossy(&output).into_owned()),
            _ => Err(self.cause_of_death().await),
        }
    }
}

/// Waits for the supervisor's end, and does its work if it was killed, or does not end once it is `released`.
async fn outlive(mut supervisor: Child, released: CancellationToken, litter: Vec<PathBuf>) -> i32 {
    let group = supervisor.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let overdue = async {
        released.cancelled().await;
        tokio::time::sleep(GRACE * 2).await;
    };
    let status = tokio::select! {
        status = supervisor.wait() => status.ok(),
        () = overdue => None,
    };
    if let Some(code) = status.and_then(|status| status.code()) {
        return code;
    }
    tracing::warn!(?status, "a supervisor was killed or has frozen, so its group is ended");
    if let Some(group) = group.filter(|group| kill_process_group(*group, Signal::TERM).is_ok()) {
        let is_empty = async {
            while test_kill_process_group(group).is_ok() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        if timeout(GRACE, is_empty).await.is_err()
            && let Err(error) = kill_process_group(group, Signal::KILL)
        {
            tracing::warn!(%error, "the group cannot be killed");
        }
    }
    for path in &litter {
        remove(path);
    }
    128 + status.and_then(|status| status.signal()).unwrap_or(Signal::KILL.as_raw())
}

/// Drains stderr, so that the child never blocks on it, logs it, and keeps the end.
pub async fn tail(stderr: ChildStderr) -> Vec<u8> {
    tail_logging(stderr, LINES_LOGGED).await
}

/// As [`tail`], with `room` for so many lines in the log.
async fn tail_logging(mut stderr: ChildStderr, mut room: usize) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut buffer = [0; 4096];
    let mut is_in_line = false;
    while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
        let text = String::from_utf8_lossy(&buffer[..read]);
        for line in text.lines().skip(usize::from(is_in_line)).filter_map(gist).take(room) {
            tracing::info!(target: "stderr", "{line}");
            room = room.saturating_sub(1);
        }
        is_in_line = !text.ends_with('\n');
        kept.extend_from_slice(&buffer[..read]);
        kept.drain(..kept.len().saturating_sub(STDERR_KEPT));
    }
    kept
}

/// A complaint without its details. Those may quote a command, a file or the chat, none of which the log may hold.
fn gist(line: &str) -> Option<&str> {
    let opening = line.split(": ").next().unwrap_or_default().to_lowercase();
    let is_complaint = opening.split(' ').any(|word| ["error", "warn", "warning", "bwrap", "panicked"].contains(&word));
    let details = line.match_indices(": ").nth(1).map(|(at, _)| at);
    let end = details.into_iter().chain(line.find(['"', '`', '\'', '{', '='])).min().unwrap_or(line.len());
    is_complaint.then(|| &line[..line.floor_char_boundary(end.min(240))])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_log_gets_a_complaint_without_what_it_quotes() {
        let line = "2026-01-01T00:00:00Z ERROR codex_core::tools: patch failed: cannot find my secret plan";
        assert_eq!(super::gist(line), Some("2026-01-01T00:00:00Z ERROR codex_core::tools: patch failed"));
        assert_eq!(super::gist("error: no such file `plan.md`"), Some("error: no such file "));
        assert_eq!(super::gist("the second line of a quoted file"), None);
    }
}
