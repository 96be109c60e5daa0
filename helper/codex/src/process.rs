//! Nothing outlives its owner.
//!
//! The owner may be killed outright, so it cannot be the one that cleans up. Each child runs under a supervisor that
//! holds one end of a pipe, the lifeline. When the other end closes, for whatever reason, the supervisor ends the
//! child and all of its descendants, and removes the files they would leave.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

/// How long a child has between SIGTERM and SIGKILL. Codex takes two seconds when it has an MCP server.
const GRACE: Duration = Duration::from_millis(2_500);
const STDERR_KEPT: usize = 8 * 1024;
const MAX_OUTPUT: u64 = 32 * 1024 * 1024;

/// A supervised child. Dropping this ends it.
#[derive(Debug)]
pub struct Supervised {
    supervisor: Child,
    lifeline: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Supervised {
    /// Runs `argv` with `input` on its stdin. `litter` is the sockets that it would leave.
    pub async fn spawn(mut supervisor: Command, argv: &[&OsStr], input: &str, litter: &[&Path]) -> io::Result<Self> {
        supervisor.arg("supervise");
        for path in litter {
            supervisor.arg("--remove").arg(path);
        }
        // A group of its own, or a signal meant for the owner's group would take the supervisor too.
        supervisor.arg("--").args(argv).process_group(0);
        let mut supervisor = supervisor.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (mut lifeline, stdout) = (supervisor.stdin.take(), supervisor.stdout.take());
        let stderr = supervisor.stderr.take().map(|stderr| tokio::spawn(tail(stderr)));
        if let Some(lifeline) = &mut lifeline {
            lifeline.write_all(format!("{}\n{input}", input.len()).as_bytes()).await?;
        }
        Ok(Self { supervisor, lifeline, stdout, stderr })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.supervisor.try_wait(), Ok(None))
    }

    /// Ends the child and its descendants, and waits until they are gone.
    pub async fn stop(&mut self) {
        self.lifeline = None;
        let _ = tokio::time::timeout(GRACE * 2, self.supervisor.wait()).await;
    }

    /// Says why a child that has stopped answering ended: its signal, or the last thing it complained of.
    pub async fn cause_of_death(&mut self) -> String {
        let status = tokio::time::timeout(Duration::from_secs(1), self.supervisor.wait()).await;
        self.stop().await;
        let stderr = match self.stderr.take() {
            Some(task) => tokio::time::timeout(GRACE, task).await.ok().and_then(Result::ok).unwrap_or_default(),
            None => Vec::new(),
        };
        let stderr = String::from_utf8_lossy(&stderr);
        let mut lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
        let complaint = lines.clone().rfind(|line| line.to_lowercase().starts_with("error")).or(lines.next_back());
        match (status.ok().and_then(Result::ok).and_then(|status| status.code()), complaint) {
            (Some(code @ 129..=192), _) => format!("killed by signal {}", code - 128),
            (Some(_), Some(complaint)) => complaint.to_owned(),
            (Some(code), None) => format!("exit status {code}"),
            (None, _) => "it stopped answering".to_owned(),
        }
    }

    /// All that the child prints, or why it failed.
    pub async fn output(&mut self) -> Result<String, String> {
        let mut output = Vec::new();
        if let Some(stdout) = self.stdout.take() {
            stdout.take(MAX_OUTPUT).read_to_end(&mut output).await.map_err(|error| error.to_string())?;
        }
        match self.supervisor.wait().await {
            Ok(status) if status.success() => Ok(String::from_utf8_lossy(&output).into_owned()),
            _ => Err(self.cause_of_death().await),
        }
    }
}

/// Drains stderr, so that the child never blocks on it, and keeps the end.
pub async fn tail(mut stderr: ChildStderr) -> Vec<u8> {
    let (mut kept, mut buffer) = (Vec::new(), [0; 4096]);
    while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
        kept.extend_from_slice(&buffer[..read]);
        kept.drain(..kept.len().saturating_sub(STDERR_KEPT));
    }
    kept
}

enum Ending {
    OwnerGone,
    Exited(i32),
}

/// The supervisor's whole life. `lifeline` carries the length of the child's input, the input, then nothing until it
/// closes. Returns the child's exit code, with a signal counted from 128 as shells do.
pub fn supervise(
    mut lifeline: impl BufRead + Send + 'static,
    argv: &[OsString],
    litter: &[PathBuf],
) -> io::Result<i32> {
    let (mut length, mut input) = (String::new(), Vec::new());
    lifeline.read_line(&mut length)?;
    let length = length.trim().parse().unwrap_or(u64::MAX);
    // Half a prompt must not run.
    let is_whole = lifeline.by_ref().take(length).read_to_end(&mut input)? as u64 == length;

    let (ended, endings) = mpsc::sync_channel(2);
    let owner_gone = ended.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut lifeline, &mut io::sink());
        owner_gone.send(Ending::OwnerGone)
    });
    let code = match argv.split_first().filter(|_| is_whole) {
        Some((program, args)) => watch(std::process::Command::new(program).args(args), input, ended, &endings),
        None => endings.recv().map(|_| 0).map_err(io::Error::other),
    };
    litter.iter().for_each(|path| remove(path));
    code
}

fn watch(
    command: &mut std::process::Command,
    input: Vec<u8>,
    ended: mpsc::SyncSender<Ending>,
    endings: &mpsc::Receiver<Ending>,
) -> io::Result<i32> {
    // On Linux orphans become our own children. Elsewhere they go to init, so they must be known beforehand.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let census_interval = if cfg!(target_os = "linux") { Duration::from_secs(30) } else { Duration::from_millis(500) };

    let mut child = command.stdin(Stdio::piped()).spawn()?;
    let (pid, stdin) = (Pid::from_child(&child), child.stdin.take());
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    std::thread::spawn(move || {
        let status = child.wait().ok();
        ended.send(Ending::Exited(
            status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n))).unwrap_or(1),
        ))
    });

    let mut family = Family::default();
    let code = loop {
        match endings.recv_timeout(census_interval) {
            Err(mpsc::RecvTimeoutError::Timeout) => family.census(),
            Ok(Ending::Exited(code)) => break code,
            Ok(Ending::OwnerGone) | Err(mpsc::RecvTimeoutError::Disconnected) => {
                family.census();
                let _ = kill_process(pid, Signal::TERM);
                let _ = endings.recv_timeout(GRACE);
                break 128 + Signal::TERM.as_raw();
            }
        }
    };
    family.kill();
    Ok(code)
}

/// This process's descendants, each known by its id and start time, since ids are reused.
#[derive(Default)]
struct Family(HashSet<(sysinfo::Pid, u64)>);

impl Family {
    fn census(&mut self) {
        let mut system = System::new();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
        let alive = || system.processes().values().filter(|process| process.status() != sysinfo::ProcessStatus::Zombie);
        let identity = |process: &sysinfo::Process| (process.pid(), process.start_time());
        let me = sysinfo::Pid::from_u32(std::process::id());
        self.0 = alive().map(identity).filter(|known| self.0.contains(known)).collect();
        loop {
            let parents: HashSet<_> = self.0.iter().map(|(pid, _)| *pid).chain([me]).collect();
            let known = self.0.len();
            self.0.extend(
                alive().filter(|process| process.parent().is_some_and(|pid| parents.contains(&pid))).map(identity),
            );
            if self.0.len() == known {
                return;
            }
        }
    }

    /// Takes several rounds, because a process can fork between the census and the signal.
    fn kill(&mut self) {
        for _ in 0..20 {
            self.census();
            if self.0.is_empty() {
                return;
            }
            for pid in self.0.iter().filter_map(|(pid, _)| Pid::from_raw(pid.as_u32().try_into().ok()?)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// An app-server's socket path is a link to the real socket, which has a lock file beside it.
/// The link's folder goes too if that leaves it empty, as it does once the owner is gone.
fn remove(link: &Path) {
    if let Ok(socket) = link.read_link() {
        let _ = std::fs::remove_file(socket.with_extension("lock"));
        let _ = std::fs::remove_file(socket);
    }
    let _ = std::fs::remove_file(link);
    let _ = link.parent().map(std::fs::remove_dir);
}
