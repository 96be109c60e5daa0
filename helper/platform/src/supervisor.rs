//! The supervisor: the process that stands between an owner and its child. See [`crate::process`].
//!
//! It has no log. A signal to a process that is gone, or the removal of a file that is gone, is no error here.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::signal::unix::{SignalKind, signal};

/// How long a child has between SIGTERM and SIGKILL. Codex takes two seconds when it has an MCP server.
pub(crate) const GRACE: Duration = Duration::from_millis(2_500);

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
    // If its owner dies while this process is stopped, the kernel hangs up on it. It must live to clean up.
    let signals = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _hangups = signals.block_on(async { signal(SignalKind::hangup()) })?;
    let mut length = String::new();
    let mut input = Vec::new();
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
        Some((program, args)) => watch(tied(program).args(args), input, ended, &endings),
        None => endings.recv().map(|_| 0).map_err(io::Error::other),
    };
    for path in litter {
        remove(path);
    }
    code
}

/// On Linux the child is started through [`exec_tied`], so that it ends even if the supervisor and its owner are killed.
fn tied(program: &OsString) -> std::process::Command {
    if cfg!(not(target_os = "linux")) {
        return std::process::Command::new(program);
    }
    let mut command = std::process::Command::new("/proc/self/exe");
    command.args(["supervise", "--tied", "--"]).arg(program);
    command
}

/// Becomes `argv`, which is told to end when its parent dies. Returns only if it cannot be started.
pub fn exec_tied(argv: &[OsString]) -> io::Error {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::set_parent_process_death_signal(Some(Signal::TERM)) {
        return error.into();
    }
    match argv.split_first() {
        Some((program, args)) => std::process::Command::new(program).args(args).exec(),
        None => io::ErrorKind::InvalidInput.into(),
    }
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
    let pid = Pid::from_child(&child);
    let stdin = child.stdin.take();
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
pub(crate) fn remove(link: &Path) {
    if let Ok(socket) = link.read_link() {
        let _ = std::fs::remove_file(socket.with_extension("lock"));
        let _ = std::fs::remove_file(socket);
    }
    let _ = std::fs::remove_file(link);
    let _ = link.parent().map(std::fs::remove_dir);
}
