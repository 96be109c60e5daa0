//! Whether a person is at work on this machine.

use std::path::Path;
use std::time::SystemTime;

/// Linux dates a terminal's last input, to within eight seconds. Those count in which a program stands in `project`,
/// apart from the terminal of `host`.
#[cfg(target_os = "linux")]
pub(crate) fn last_input(host: i32, project: &Path, since: SystemTime) -> Option<SystemTime> {
    use std::collections::HashMap;
    use std::os::unix::fs::MetadataExt;

    let own = procfs::process::Process::new(host).ok()?.stat().ok()?.tty_nr;
    let typed_in = |terminal: std::fs::DirEntry| {
        let found = terminal.metadata().ok()?;
        let number = i32::try_from(found.rdev()).ok().filter(|number| *number != own)?;
        // A new terminal is dated too.
        let opened = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(found.ctime().unsigned_abs() + 1);
        Some((number, found.accessed().ok().filter(|input| *input > since.max(opened))?))
    };
    let terminals: HashMap<_, _> = Path::new("/dev/pts").read_dir().ok()?.flatten().filter_map(typed_in).collect();
    if terminals.is_empty() {
        return None;
    }
    let processes = procfs::process::all_processes().ok()?.flatten();
    let here = processes.filter(|process| process.cwd().is_ok_and(|folder| folder.starts_with(project)));
    here.filter_map(|process| terminals.get(&process.stat().ok()?.tty_nr).copied()).max()
}

/// macOS knows when the keyboard or the mouse was last used, and not for what.
#[cfg(not(target_os = "linux"))]
pub(crate) fn last_input(_host: i32, _project: &Path, since: SystemTime) -> Option<SystemTime> {
    let mut ioreg = crate::command("/usr/sbin/ioreg");
    let listed = ioreg.args(["-r", "-d", "1", "-c", "IOHIDSystem"]).output();
    let listed = listed.inspect_err(|error| tracing::debug!(%error, "the idle time is not known")).ok()?;
    let listed = String::from_utf8_lossy(&listed.stdout);
    let idle = listed.split_once("\"HIDIdleTime\" = ")?.1.split_whitespace().next()?.parse().ok()?;
    SystemTime::now().checked_sub(std::time::Duration::from_nanos(idle)).filter(|input| *input > since)
}
