//! What is stored of a job.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use standin::{Failure, Fault};

/// How many characters of what the user has asked are kept with a job.
pub const MAX_TASK: usize = 1 << 18;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// A random UUID.
    pub id: String,
    /// Whose it is, in its front end's terms. Nobody else finds it.
    pub owner: String,
    pub kind: Kind,
    pub title: String,
    pub project: PathBuf,
    /// Unix milliseconds.
    pub created_at: i64,
    pub state: State,
    /// Codex's messages so far.
    pub messages: Vec<String>,
    pub worktree: Option<Worktree>,
    /// What it changed in its worktree, from the top of the repository.
    pub changed: Vec<String>,
    pub is_applied: bool,
    /// The checkpoints around its work. A job of an earlier version has only its patch file.
    #[serde(default)]
    pub harvest: Option<Harvest>,
    /// All that the user has asked of it, for carrying it on. Its title is only the start of that.
    #[serde(default)]
    pub task: Option<String>,
    /// What it is doing, while it runs.
    #[serde(default)]
    pub progress: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Task,
    Review,
    /// Codex only reads, and answers with a patch against `base_head`.
    Proposal {
        workspace: String,
        base_head: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Completed,
    Failed {
        cause: Cause,
        message: String,
    },
    Cancelled,
    TimedOut,
    /// Its process ended first.
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    UnknownWorkspace,
    CodexUnavailable,
    /// A login, a plan's limit or a cap.
    Account,
    /// Its message may quote the provider.
    CodexFailed,
    NoAnswer,
    Internal,
}

impl Job {
    pub fn new(owner: &str, kind: Kind, title: String, project: &Path) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            owner: owner.to_owned(),
            kind,
            title,
            project: project.to_owned(),
            created_at: jiff::Timestamp::now().as_millisecond(),
            state: State::Queued,
            messages: Vec::new(),
            worktree: None,
            changed: Vec::new(),
            is_applied: false,
            harvest: None,
            task: None,
            progress: None,
        }
    }

    /// Says where the work is that its patch does not hold, if there is any.
    pub fn left_behind(&self) -> Option<String> {
        let harvest = self.harvest.as_ref().filter(|harvest| !harvest.left_behind.is_empty())?;
        let names = harvest.left_behind.join(", ");
        let folder = harvest.folder.display();
        Some(format!("Its patch cannot hold {names}. Its worktree is kept for 30 days, in {folder}"))
    }
}

impl State {
    pub fn has_ended(&self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed { .. } => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed out",
            Self::Interrupted => "interrupted",
        }
    }
}

impl From<Failure> for State {
    fn from(failure: Failure) -> Self {
        let cause = match failure.fault {
            Fault::Setup => Cause::CodexUnavailable,
            Fault::Account => Cause::Account,
            Fault::Silence => Cause::NoAnswer,
            Fault::Provider => Cause::CodexFailed,
        };
        Self::Failed { cause, message: handoff::mask::secrets(&failure.message) }
    }
}

impl From<crate::Error> for State {
    fn from(error: crate::Error) -> Self {
        Self::Failed { cause: Cause::Internal, message: error.to_string() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub(crate) folder: PathBuf,
    /// The checkpoint from before Codex began.
    pub(crate) before: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Harvest {
    pub(crate) folder: PathBuf,
    pub(crate) before: String,
    pub(crate) after: String,
    /// What it changed that no patch can hold: ignored and large files, and new repositories.
    pub(crate) left_behind: Vec<String>,
}
