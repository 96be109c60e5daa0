//! Gets past a `chmod` that has locked the user out of their own files, for as long as one operation takes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const READ: u32 = 0o400;
const ENTER: u32 = 0o100;
const LIST: u32 = 0o500;
const CHANGE: u32 = 0o700;

/// The paths that were given more rights, with the modes that they get back when this is dropped.
#[derive(Default)]
pub(crate) struct Unlocked(Vec<(PathBuf, u32)>);

impl Unlocked {
    /// Lets `path` be looked at.
    pub(crate) fn to_reach(path: &Path) -> Self {
        let mut unlocked = Self::default();
        unlocked.way_to(path, ENTER);
        unlocked
    }

    /// Lets each of `paths` be made, renamed or removed.
    pub(crate) fn to_change(paths: &[&Path]) -> Self {
        let mut unlocked = Self::default();
        for path in paths {
            unlocked.way_to(path, CHANGE);
        }
        unlocked
    }

    /// Lets `folder` be listed too.
    pub(crate) fn list(&mut self, folder: &Path) {
        self.grant(folder, LIST);
    }

    fn way_to(&mut self, path: &Path, rights_in_its_folder: u32) {
        let Some(folder) = path.parent() else { return };
        let above: Vec<_> = folder.ancestors().skip(1).collect();
        for outer in above.into_iter().rev() {
            self.grant(outer, ENTER);
        }
        self.grant(folder, rights_in_its_folder);
    }

    fn grant(&mut self, path: &Path, rights: u32) {
        let user = rustix::process::geteuid();
        if user.is_root() {
            return;
        }
        let Ok(found) = path.symlink_metadata() else { return };
        let mode = found.mode() & 0o7777;
        let is_meant = if rights == READ { found.is_file() } else { found.is_dir() };
        if !is_meant || found.uid() != user.as_raw() || mode & rights == rights {
            return;
        }
        match fs::set_permissions(path, PermissionsExt::from_mode(mode | rights)) {
            Ok(()) => self.0.push((path.to_owned(), mode)),
            Err(error) => tracing::info!(%error, "a locked path stays locked"),
        }
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (path, mode) in self.0.iter().rev() {
            if let Err(error) = fs::set_permissions(path, PermissionsExt::from_mode(*mode)) {
                tracing::warn!(%error, "a path did not get its mode back");
            }
        }
    }
}

/// Opens a file of the user's for reading, whatever its mode.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut unlocked = Unlocked::to_reach(path);
            unlocked.grant(path, READ);
            File::open(path)
        }
        opened => opened,
    }
}
