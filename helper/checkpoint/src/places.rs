//! The folders in a project that are not the project's own files.

use std::path::Path;

/// Claude Code keeps other agents' checkouts here. Each has checkpoints of its own.
pub const WORKTREES: &str = ".claude/worktrees";

/// Whether Git or jj keeps a repository at `path`.
pub(crate) fn is_history(path: &Path) -> bool {
    [".git", ".jj"].iter().any(|name| path.ends_with(name))
}
