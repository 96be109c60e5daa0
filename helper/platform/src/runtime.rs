//! The private folder that holds one process's sockets.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Stdio};

use anyhow::{Context, ensure};

/// A socket's path may have 104 bytes on macOS. This leaves room for the names under it.
const MAX_TMP: usize = 58;

/// Waits for its owner to end. A shell, since it stays for the whole chat and takes a fifth of a supervisor's memory.
/// It ignores signals, which a host that quits sends to all its descendants.
/// Where an app-server's socket is still in the folder, that server's supervisor removes both.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1/serve" "$1/chat" "$1/files"; rmdir -- "$1""#;

/// The folder is removed once this is dropped or the process is killed.
#[derive(Debug)]
pub struct Runtime {
    folder: PathBuf,
    _janitor: Option<ChildStdin>,
}

impl Runtime {
    pub fn create(tmp: &Path) -> anyhow::Result<Self> {
        let tmp = if tmp.as_os_str().len() <= MAX_TMP { tmp } else { Path::new("/tmp") };
        let parent = users_folder(tmp).or_else(|_| users_folder(Path::new("/tmp")))?;
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("").permissions(private).tempdir_in(&parent)?.keep();
        let mut janitor = crate::command("/bin/sh");
        janitor.args(["-c", JANITOR, "nightshift-janitor"]).arg(&folder).current_dir("/").process_group(0);
        let mut janitor = janitor
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let lifeline = janitor.stdin.take();
        std::thread::Builder::new().name("janitor".into()).spawn(move || janitor.wait())?;
        Ok(Self { folder, _janitor: lifeline })
    }

    /// Where `serve` listens.
    pub fn socket(&self) -> PathBuf {
        self.folder().join("serve")
    }

    /// For files that must not outlast the process. The folder may not exist yet.
    pub fn files(&self) -> PathBuf {
        self.folder().join("files")
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

/// One folder for all of the user's chats, so that a single rule closes every socket to Codex.
fn users_folder(tmp: &Path) -> anyhow::Result<PathBuf> {
    let uid = rustix::process::getuid().as_raw();
    let folder = tmp.join(format!("nightshift-{uid}"));
    store::private_folder(&folder).with_context(|| format!("{} cannot be created. Set TMPDIR", folder.display()))?;
    let found = folder.symlink_metadata()?;
    let is_private = found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0;
    ensure!(is_private, "{} is not private to you. Remove it, or set TMPDIR", folder.display());
    Ok(folder)
}
