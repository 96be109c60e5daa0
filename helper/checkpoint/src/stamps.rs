//! Fingerprints of the guarded files that no snapshot reaches: those behind a link, or in a folder that is too wide.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Keeps a huge guarded folder from stalling a turn. Shallow files, where settings live, are stamped first.
const MAX_GUARDED_FILES: usize = 20_000;

pub(crate) type Stamps = BTreeMap<String, String>;

/// Includes the change time, which a program cannot set back.
pub(crate) fn of(file: &Metadata) -> String {
    format!("{}:{}.{}", file.len(), file.ctime(), file.ctime_nsec())
}

/// Stamps every file at or under `paths`, ignored by Git or not, by its path from `base`.
pub(crate) fn guarded(base: &Path, paths: &[PathBuf]) -> Stamps {
    let mut stamps = Stamps::new();
    for path in paths {
        let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_key(|entry| entry.file_type().is_dir());
        // Claude Code keeps whole checkouts here.
        let walk = walk.into_iter().filter_entry(|entry| !entry.path().ends_with(crate::WORKTREES));
        for entry in walk.take(MAX_GUARDED_FILES) {
            let (file, stamp) = match &entry {
                Ok(entry) => {
                    (Some(entry.path()), entry.metadata().ok().filter(|file| !file.is_dir()).map(|file| of(&file)))
                }
                // A link to nowhere can be given its target later.
                Err(error) => {
                    (error.path(), error.path().and_then(|link| link.symlink_metadata().ok()).map(|link| of(&link)))
                }
            };
            if let Some((file, stamp)) = file.zip(stamp) {
                stamps.insert(file.strip_prefix(base).unwrap_or(file).to_string_lossy().into_owned(), stamp);
            }
        }
    }
    stamps
}

/// A short name for `content`.
pub(crate) fn name(content: &[u8]) -> String {
    format!("{:.24x}", Sha256::digest(content))
}
