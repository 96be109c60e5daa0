//! Paths as the system sees them.

use std::path::{Path, PathBuf};

/// `path` with its links followed, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let real =
        |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?).components().collect());
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}

/// `path` as the user would name it from `project`.
pub fn relative(path: &Path, project: &Path) -> String {
    let inside = path.strip_prefix(project).ok().or_else(|| path.strip_prefix(project.canonicalize().ok()?).ok());
    handoff::text::line(&inside.unwrap_or(path).to_string_lossy(), 1_000)
}

/// The nearest folder around `folder`, or that itself, that has a `.git`.
pub fn checkout_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|top| top.join(".git").exists())
}

/// Whether Codex takes `path` as it stands, and not for a glob.
pub(crate) fn is_plain(path: &Path) -> bool {
    path.to_str().is_some_and(|text| !text.contains(['*', '?', '[', ']']))
}
