//! Counts the work of another process's descendants, to find the times in which they did none.

/// Two of these are only good for comparing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    /// It stays the same only while none of them runs.
    pub ran: u64,
    /// It stays the same only while none of them writes a byte, begins or ends.
    pub wrote: u64,
}

/// Leaves out this process and its own children.
#[cfg(target_os = "linux")]
pub(crate) fn of_children(parent: i32) -> Option<Activity> {
    use procfs::process::Process;

    let children = |process: &Process| -> Option<Vec<u32>> {
        let of_each_thread = process.tasks().ok()?.map(|task| task.ok()?.children().ok());
        Some(of_each_thread.collect::<Option<Vec<_>>>()?.concat())
    };
    let parent = Process::new(parent).ok()?;
    // A child that has come and gone between two looks shows only in its parent's count of page faults.
    let reaped = parent.stat().ok()?.cminflt;
    let mut activity = Activity { ran: reaped, wrote: reaped };
    let mut pending = children(&parent)?;
    pending.retain(|pid| *pid != std::process::id());
    while let Some(pid) = pending.pop() {
        let process = Process::new(pid.try_into().ok()?).ok()?;
        let mut ran = u64::from(pid);
        for task in process.tasks().ok()? {
            ran = ran.wrapping_add(task.ok()?.schedstat().ok()?.sum_exec_runtime);
        }
        // A program may hide what it writes. Then any work of its own may be a write.
        let wrote = process.io().map_or(ran, |io| io.wchar.wrapping_add(io.write_bytes).wrapping_add(pid.into()));
        activity.ran = activity.ran.wrapping_add(ran);
        activity.wrote = activity.wrote.wrapping_add(wrote).wrapping_add(process.stat().ok()?.cminflt);
        pending.extend(children(&process)?);
    }
    Some(activity)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn of_children(_parent: i32) -> Option<Activity> {
    None
}
