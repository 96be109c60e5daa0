//! Ends the processes that a task's commands have cut loose, as with `nohup server &`.

use std::ffi::OsString;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// A process can fork between a look and the signal.
const ROUNDS: usize = 5;

/// Ends each process that has `mark` in its environment, and does not descend from `host`. It blocks.
///
/// The host's own servers have the mark too if they have started meanwhile, and the host stops its own tasks.
pub(crate) fn end(host: i32, mark: &str) {
    let mark = OsString::from(mark);
    let host = sysinfo::Pid::from_u32(host.unsigned_abs());
    for _ in 0..ROUNDS {
        let mut system = System::new();
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let is_hosts = |process: &Process| {
            let line = std::iter::successors(Some(process), |child| system.process(child.parent()?));
            line.take(system.processes().len()).any(|ancestor| ancestor.pid() == host)
        };
        let marked = system.processes().values().filter(|process| process.environ().contains(&mark));
        let strays: Vec<_> = marked.filter(|it| it.status() != ProcessStatus::Zombie && !is_hosts(it)).collect();
        if strays.is_empty() {
            return;
        }
        for pid in strays.iter().filter_map(|stray| Pid::from_raw(stray.pid().as_u32().try_into().ok()?)) {
            if let Err(error) = kill_process(pid, Signal::KILL) {
                tracing::debug!(%error, "a stray process was not ended");
            }
        }
    }
}
