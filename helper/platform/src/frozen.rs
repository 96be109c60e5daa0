//! Processes of ours that have been stopped while others wait for them.

use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Resolves once process `id` has been found stopped twice in a row, and was killed.
pub async fn kill_if_frozen(id: i32) {
    let pid = Pid::from_u32(id.unsigned_abs());
    let mut system = System::new();
    let mut was_stopped = false;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            true,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        let stopped = system.process(pid).filter(|process| process.status() == ProcessStatus::Stop);
        if std::mem::replace(&mut was_stopped, stopped.is_some()) && stopped.is_some_and(sysinfo::Process::kill) {
            tracing::warn!(id, "a caller had frozen, and was killed");
            return;
        }
    }
}

/// Whether a child of process `id` is stopped, or a child of that whose name starts with `program`.
pub(crate) fn has_stopped_child(id: u32, program: &str) -> bool {
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
    let is_child = |pid| system.process(pid).and_then(sysinfo::Process::parent) == Some(Pid::from_u32(id));
    system.processes().values().filter(|process| process.status() == ProcessStatus::Stop).any(|process| {
        let is_program = process.name().to_string_lossy().starts_with(program);
        is_child(process.pid()) || (is_program && process.parent().is_some_and(is_child))
    })
}
