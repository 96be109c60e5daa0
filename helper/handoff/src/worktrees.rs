//! Tells a task's worktree by its place.

use std::path::Path;

/// Where the tasks of a list have their worktrees, in the user's repository.
pub const TASK_WORKTREES: &str = ".claude/worktrees/nightshift";

/// The worktree of the task that `folder` belongs to, if it belongs to any.
pub fn task_folder_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|place| place.parent().is_some_and(|parent| parent.ends_with(TASK_WORKTREES)))
}
