//! Keeps a running program startable when an upgrade replaces or removes its file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, access};

/// A younger folder may be about to be locked.
const SETTLES_WITHIN: Duration = Duration::from_secs(60 * 60);

/// A link to a program, or else a copy. All who run one version share it, and it stays while any of them does.
pub struct Pinned {
    pub path: PathBuf,
    _in_use: File,
}

impl Pinned {
    /// Pins `program` in `folder`, and removes what nobody runs there any more.
    pub fn new(program: &Path, folder: &Path) -> io::Result<Self> {
        let file = program.metadata()?;
        let version = folder.join(store::name(&format!("{}-{}-{}", file.ino(), file.len(), file.mtime())));
        let path = version.join("nightshift");
        if !path.exists() {
            store::private_folder(&version)?;
            if fs::hard_link(program, &path).is_err() && !path.exists() {
                let copy = tempfile::NamedTempFile::new_in(&version)?;
                fs::copy(program, &copy)?;
                copy.as_file().sync_all()?;
                copy.persist(&path)?;
            }
        }
        let in_use = File::open(&path)?;
        in_use.try_lock_shared()?;
        // The file system may forbid running anything.
        access(&path, Access::EXEC_OK)?;
        for other in store::children(folder).filter(|other| *other != version && is_unused(other)) {
            fs::remove_dir_all(other).unwrap_or_else(|error| tracing::info!(%error, "an old helper stays"));
        }
        Ok(Self { path, _in_use: in_use })
    }
}

fn is_unused(version: &Path) -> bool {
    let is_locked = File::open(version.join("nightshift")).is_ok_and(|file| file.try_lock().is_err());
    !is_locked && !store::is_newer_than(SETTLES_WITHIN, version)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_version_stays_as_it_was_for_as_long_as_it_is_run() {
        let root = tempfile::tempdir().unwrap();
        let program = root.path().join("program");
        let upgrade = |text: &str| {
            store::write(&program, text.as_bytes()).unwrap();
            fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
            let pinned = Pinned::new(&program, &root.path().join("pinned")).unwrap();
            File::open(pinned.path.parent().unwrap()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            pinned
        };
        let running = upgrade("one");
        let ended = upgrade("two").path;
        upgrade("three");
        assert_eq!(fs::read_to_string(&running.path).unwrap(), "one");
        assert!(!ended.exists());
    }
}
