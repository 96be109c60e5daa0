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
/// How often the descendants are noted. That lists all processes.
const CENSUS_INTERVAL: Duration = Duration::from_secs(30);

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
    // On Linux orphans become our own children. Elsewhere they go to init, and are known by a variable.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut family = Family::default();
    if cfg!(not(target_os = "linux")) {
        family.mark(command);
    }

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

    let code = loop {
        match endings.recv_timeout(CENSUS_INTERVAL) {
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

/// This process's descendants.
#[derive(Default)]
struct Family {
    /// Each by its id and start time, since ids are reused.
    known: HashSet<(sysinfo::Pid, u64)>,
    /// An entry of the environment that only they have, and the second in which the first of them started.
    mark: Option<(OsString, u64)>,
}

impl Family {
    fn mark(&mut self, command: &mut std::process::Command) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        // A supervisor under this one adds a variable of its own.
        let name = format!("NIGHTSHIFT_UNDER_{}", std::process::id());
        command.env(&name, now.as_nanos().to_string());
        self.mark = Some((format!("{name}={}", now.as_nanos()).into(), now.as_secs()));
    }

    fn census(&mut self) {
        let mut system = System::new();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
        self.add_orphans(&mut system);
        let alive = || system.processes().values().filter(|process| process.status() != sysinfo::ProcessStatus::Zombie);
        let me = sysinfo::Pid::from_u32(std::process::id());
        self.known = alive().map(identity).filter(|known| self.known.contains(known)).collect();
        loop {
            let parents: HashSet<_> = self.known.iter().map(|(pid, _)| *pid).chain([me]).collect();
            let known = self.known.len();
            self.known.extend(
                alive().filter(|process| process.parent().is_some_and(|pid| parents.contains(&pid))).map(identity),
            );
            if self.known.len() == known {
                return;
            }
        }
    }

    fn add_orphans(&mut self, system: &mut System) {
        let Some((mark, since)) = &self.mark else { return };
        // A start time is counted from the boot, which is known only to the second.
        let is_young = |process: &&sysinfo::Process| process.start_time() + 2 >= *since;
        let young: Vec<_> = system.processes().values().filter(is_young).map(sysinfo::Process::pid).collect();
        let variables = ProcessRefreshKind::nothing().without_tasks().with_environ(sysinfo::UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&young), true, variables);
        self.known.extend(system.processes().values().filter(|process| process.environ().contains(mark)).map(identity));
    }

    /// Takes several rounds, because a process can fork between the census and the signal.
    fn kill(&mut self) {
        for _ in 0..20 {
            self.census();
            if self.known.is_empty() {
                return;
            }
            for pid in self.known.iter().filter_map(|(pid, _)| Pid::from_raw(pid.as_u32().try_into().ok()?)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn identity(process: &sysinfo::Process) -> (sysinfo::Pid, u64) {
    (process.pid(), process.start_time())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_orphan_that_no_census_has_seen_is_known_by_its_mark() {
        let mut family = Family::default();
        let mut shell = std::process::Command::new("sh");
        family.mark(shell.args(["-c", "sleep 5 > /dev/null 2>&1 & echo $!; sleep 0.3"]));
        let orphan: u32 = String::from_utf8(shell.output().unwrap().stdout).unwrap().trim().parse().unwrap();
        family.census();
        assert!(family.known.iter().any(|(pid, _)| pid.as_u32() == orphan));
        kill_process(Pid::from_raw(orphan.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
    }
}
