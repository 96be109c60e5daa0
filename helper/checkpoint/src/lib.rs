//! Snapshots of a work tree: what changed between two, their diff, and undoing it.
//!
//! Git does the work, in the user's repository but with an index and an object folder of our own. So the user's
//! index, stash, branches and objects are never written, and content that Git already has is not copied.

mod git;
mod snapshot;
mod stamps;
mod undo;

pub use git::Git;
pub use snapshot::{Change, Checkpoints, Comparison, Kind, MAX_FILE, Scope};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git {command} failed: {cause}")]
    Git { command: String, cause: String },
    #[error("{0}")]
    Untracked(String),
    #[error("these files were changed again in the same places: {}", .0.join(", "))]
    Overlap(Vec<String>),
    #[error("the checkpoint cannot be read or saved: {0}")]
    Io(#[from] std::io::Error),
    #[error("the checkpoint is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
}
