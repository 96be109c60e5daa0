//! Keeps a copy of every file that a stand-in can write, tells what changed and who changed it, and undoes or applies that.
//!
//! Each file is *kept*, or *rebuildable*, or named by [`Kept`] so that it is made read-only. Everything here works on bytes
//! and modes. Git says only which files are ignored, and lends content that it is known to hold unconverted. None of the
//! repository's filters or hooks is run.
//!
//! Files change in two stages. A [`Plan`] is made first and touches nothing. [`Plan::carry_out`] then saves whatever
//! it will overwrite or remove, and either finishes or leaves everything as it was.

mod access;
mod apply;
mod authors;
mod between;
mod budget;
mod changes;
mod checkpoints;
mod contents;
mod copy;
mod diff;
mod entry;
mod git;
mod history;
mod kept;
mod places;
mod plan;
#[cfg(test)]
mod properties;
mod rebuildable;
mod released;
mod repository;
mod rewrite;
mod session;
mod snapshot;
mod spare;
mod stamps;
mod take;
mod undo;
mod upkeep;
mod vault;
mod walk;

pub use apply::Target;
pub use between::moment_of;
pub use budget::BUDGET;
pub use changes::{Author, Change, Comparison, Extent, Kind, Span};
pub use checkpoints::Checkpoints;
pub use copy::copy_project;
pub use diff::{Audience, CONFLICT_MARKER};
pub use entry::{Standing, now};
pub use git::Git;
pub use kept::Kept;
pub use places::WORKTREES;
pub use plan::{Doubt, Left, Plan};
pub use rebuildable::is_rebuildable;
pub use rewrite::recover;
pub use snapshot::Scope;
pub use take::free_space;
pub use upkeep::{set_aside, thin_out};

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
    #[error("the checkpoints cannot be read or saved: {0}")]
    Vault(#[from] rusqlite::Error),
    #[error("the checkpoint is damaged: {0}")]
    Undecodable(#[from] postcard::Error),
    #[error("a copy in the checkpoints is damaged")]
    DamagedCopy,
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
