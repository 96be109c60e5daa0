//! A snapshot: every path of the project with its stamp.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::entry::{Entry, Stamp};
use crate::stamps::Stamps;
use globset::GlobSet;

/// By path from the project, which is itself the empty path. A further folder has absolute paths.
pub(crate) type Entries = BTreeMap<Vec<u8>, Entry>;

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub head: Head,
    pub entries: Entries,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Unix nanoseconds.
    pub taken_at: i64,
    /// Why only the guarded paths are covered.
    pub untracked: Option<String>,
    pub guarded: Stamps,
    /// The top of each repository, the project's first, with the stamp of its index.
    pub repositories: Vec<(Vec<u8>, Stamp)>,
}

/// Each path of either side, in order, with its entry on each.
pub(crate) fn side_by_side<'a>(
    old: &'a Entries,
    new: &'a Entries,
) -> impl Iterator<Item = (&'a [u8], Option<&'a Entry>, Option<&'a Entry>)> {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    std::iter::from_fn(move || {
        let key: &[u8] = old.peek().into_iter().chain(new.peek()).map(|(key, _)| *key).min()?;
        let sides = [&mut old, &mut new].map(|side| side.next_if(|(next, _)| *next == key).map(|(_, entry)| entry));
        Some((key, sides[0], sides[1]))
    })
}

/// What a snapshot covers, beyond the project's folder.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Absolute paths that are watched even if ignored, or outside Git.
    pub guarded: Vec<PathBuf>,
    /// Matches the absolute paths whose content must not be copied.
    pub excluded: GlobSet,
    /// The other folders in which Codex may write.
    pub folders: Vec<PathBuf>,
}
