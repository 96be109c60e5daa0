//! The private folder that holds one process's sockets.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use codex::process::Supervised;

use crate::machine::Machine;
use crate::store;

/// A socket's path may have 104 bytes on macOS. This leaves room for the names under it.
const MAX_TMP: usize = 58;

/// The folder is removed when this is dropped, and also when the process is killed.
#[derive(Debug)]
pub struct Runtime {
    folder: tempfile::TempDir,
    _janitor: Supervised,
}

impl Runtime {
    pub async fn create(machine: &Machine) -> anyhow::Result<Self> {
        let tmp = if machine.tmp.as_os_str().len() <= MAX_TMP { &machine.tmp } else { Path::new("/tmp") };
        let parent = users_folder(tmp).or_else(|_| users_folder(Path::new("/tmp")))?;
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("").permissions(private).tempdir_in(&parent)?;
        let mut janitor = tokio::process::Command::new(&machine.helper);
        janitor.current_dir("/");
        let janitor = Supervised::spawn(janitor, &[], "", &[folder.path()]).await?;
        Ok(Self { folder, _janitor: janitor })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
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
