//! Ends a process of ours that has been stopped while others wait for it.

use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Resolves once process `id` has been found stopped twice in a row, and was killed.
pub async fn kill_if_frozen(id: i32) {
    let (pid, mut system, mut was_stopped) = (Pid::from_u32(id.unsigned_abs()), System::new(), false);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            true,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        let stopped = system.process(pid).filter(|process| process.status() == ProcessStatus::Stop);
        if std::mem::replace(&mut was_stopped, stopped.is_some()) && stopped.is_some_and(sysinfo::Process::kill) {
            return tracing::warn!(id, "a caller had frozen, and was killed");
        }
    }
}
