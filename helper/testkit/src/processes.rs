//! Finds and ends a world's processes, and no others.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
}

/// The live processes that work in `root`, name it, or have `home` as their home, and their descendants.
pub(crate) fn within(root: &Path, home: &Path) -> Vec<Process> {
    let always = UpdateKind::Always;
    let details = ProcessRefreshKind::nothing().without_tasks().with_cmd(always).with_cwd(always).with_environ(always);
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);

    let home = OsString::from(format!("HOME={}", home.display()));
    let is_other_worlds = |variable: &OsString| {
        let other = variable.to_str().and_then(|variable| variable.strip_prefix("HOME=")).map(Path::new);
        other.and_then(Path::parent).is_some_and(|other| other != root && other.parent() == root.parent())
    };
    let mut ours = Vec::new();
    let mut others = Vec::new();
    for (pid, found) in system.processes() {
        if pid.as_u32() == std::process::id() || matches!(found.status(), ProcessStatus::Zombie | ProcessStatus::Dead) {
            continue;
        }
        let command = found.cmd().join(" ".as_ref()).to_string_lossy().into_owned();
        // A sandbox names the socket of every daemon on the machine, also those of other worlds.
        let is_named = command.contains(&*root.to_string_lossy()) && !found.environ().iter().any(is_other_worlds);
        let belongs =
            found.cwd().is_some_and(|cwd| cwd.starts_with(root)) || is_named || found.environ().contains(&home);
        let process = Process { pid: pid.as_u32(), parent: found.parent().map_or(0, |pid| pid.as_u32()), command };
        if belongs { &mut ours } else { &mut others }.push(process);
    }
    loop {
        let parents: HashSet<_> = ours.iter().map(|process| process.pid).collect();
        ours.extend(others.extract_if(.., |process| parents.contains(&process.parent)));
        if ours.len() == parents.len() {
            ours.sort_by_key(|process| process.pid);
            return ours;
        }
    }
}

pub(crate) fn kill(process: &Process) {
    signal(process, Signal::KILL);
}

pub(crate) fn freeze(process: &Process) {
    signal(process, Signal::STOP);
}

pub(crate) fn thaw(process: &Process) {
    signal(process, Signal::CONT);
}

fn signal(process: &Process, signal: Signal) {
    if let Some(pid) = i32::try_from(process.pid).ok().and_then(Pid::from_raw) {
        // It may have ended since it was listed.
        let _ = kill_process(pid, signal);
    }
}
