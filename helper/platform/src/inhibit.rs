//! Holds off the machine's idle sleep.

use std::ffi::OsStr;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{ChildStdin, Command};

/// Each runs a command, and keeps the machine awake until that ends.
#[cfg(target_os = "macos")]
const INHIBITOR: (&str, &[&str]) = ("caffeinate", &["-i"]);
/// Desktops suspend an idle machine in spite of a lock on `idle` alone.
#[cfg(not(target_os = "macos"))]
const INHIBITOR: (&str, &[&str]) =
    ("systemd-inhibit", &["--what=idle:sleep", "--who=Nightshift", "--why=Work is under way or due"]);

/// The hold is a `cat` that reads from this process. So it ends when this is dropped, and also when the process dies.
pub struct Awake {
    _lifeline: Option<ChildStdin>,
}

impl Awake {
    pub fn hold(path: &OsStr) -> io::Result<Self> {
        let mut child = inhibitor(path).arg("cat").stdin(Stdio::piped()).spawn()?;
        let awake = Self { _lifeline: child.stdin.take() };
        tokio::spawn(async move {
            if !child.wait().await.is_ok_and(|status| status.success()) {
                tracing::warn!("sleep cannot be held off");
            }
        });
        Ok(awake)
    }

    /// Why a hold would not work, if so.
    pub async fn obstacle(path: &OsStr) -> Option<String> {
        let mut trial = inhibitor(path);
        match crate::timeout(Duration::from_secs(3), trial.arg("true").stdin(Stdio::null()).kill_on_drop(true).status())
            .await
        {
            Ok(Ok(status)) if status.success() => None,
            Ok(Err(_)) => Some(format!("{} is not installed", INHIBITOR.0)),
            _ => Some(format!("{} is refused", INHIBITOR.0)),
        }
    }
}

fn inhibitor(path: &OsStr) -> Command {
    let mut command = crate::async_command(INHIBITOR.0);
    command.args(INHIBITOR.1).env("PATH", path).current_dir("/").stdout(Stdio::null()).stderr(Stdio::null());
    command
}
