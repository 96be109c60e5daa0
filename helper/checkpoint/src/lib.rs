//! Snapshots of a work tree: what changed between two, their diff, and undoing or applying it.
//!
//! Everything here works on bytes and modes. Git says only which files are ignored, and lends content that it is known
//! to hold unconverted. The user's repository is never written, and none of its filters or hooks is run.
//!
//! Files change in two stages. A [`Plan`] is made first and touches nothing. [`Plan::carry_out`] then saves whatever
//! it will overwrite or remove, and either finishes or leaves everything as it was.

mod authors;
mod between;
mod changes;
mod checkpoints;
mod diff;
mod entry;
mod git;
mod plan;
#[cfg(test)]
mod properties;
mod released;
mod repository;
mod rewrite;
mod snapshot;
mod stamps;
mod vault;
mod walk;

pub use changes::{Author, Change, Comparison, Extent, Kind, Span};
pub use checkpoints::Checkpoints;
pub use entry::{MAX_FILE, now};
pub use git::Git;
pub use plan::{Doubt, Plan};
pub use rewrite::recover;
pub use snapshot::Scope;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git {command} failed: {cause}")]
    Git { command: String, cause: String },
    #[error("{0}")]
    Untracked(String),
    #[error("these files were changed again in the same places: {}", .0.join(", "))]
    Overlap(Vec<String>),
    #[error("it is in doubt what should become of: {}", .0.join(", "))]
    InDoubt(Vec<String>),
    #[error("the checkpoint cannot be read or saved: {0}")]
    Io(#[from] std::io::Error),
    #[error("the checkpoint is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("the checkpoints cannot be read or saved: {0}")]
    Vault(#[from] rusqlite::Error),
    #[error("the checkpoint is damaged: {0}")]
    Undecodable(#[from] postcard::Error),
    #[error("the checkpoints are from a newer Nightshift")]
    Newer,
    #[error("its checkpoint is no longer kept")]
    Gone,
    /// The files are as they were.
    #[error("{path} cannot be changed: {cause}")]
    Unchanged { path: std::path::PathBuf, cause: std::io::Error },
    /// A failure could not be taken back at once. [`recover`] tries again.
    #[error("{cause}, and the files could not all be put back. Their old contents are in {saved}")]
    HalfDone { cause: String, saved: std::path::PathBuf },
}
