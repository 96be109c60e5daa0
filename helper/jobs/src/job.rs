//! What is stored of a job. A task of a night's list is a job too.

use std::path::{Path, PathBuf};

use handoff::ledger::{Check, Checked};
use serde::{Deserialize, Serialize};
use standin::{Failure, Fault};

/// How many characters of what the user has asked are kept with a job.
pub const MAX_TASK: usize = 1 << 18;
/// In milliseconds.
const DAY: i64 = 24 * 60 * 60 * 1_000;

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
    /// It is a task of a night's list: whoever is thinking in a chat does it.
    #[serde(default)]
    pub listed: Option<Listed>,
    #[serde(default)]
    pub findings: Findings,
    #[serde(default)]
    pub is_dropped: bool,
    /// Those of `changed` that the user does not want.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// The files in which its change does not fit the user's.
    #[serde(default)]
    pub conflicts: Vec<String>,
    /// The ids of the tasks whose changes were in its worktree from the start.
    #[serde(default)]
    pub builds_on: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    /// What the user calls it by.
    pub number: u32,
    /// Tasks are done, built on and kept in this order.
    pub place: u32,
    pub branch: String,
    /// The commit at which Nightshift has left that branch.
    pub tip: Option<String>,
    /// Why it is on the list once more.
    pub sent_back: Option<SentBack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SentBack {
    WithComment(String),
    ToResolve,
}

/// What is known of its last run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// Such as "Claude and Codex".
    pub who: Option<String>,
    pub check: Option<Check>,
    /// A sentence for each test that it has weakened, and each call that was declined.
    pub warnings: Vec<String>,
    /// How many it has added and removed.
    pub lines: (usize, usize),
    /// Unix milliseconds.
    pub ended_at: Option<i64>,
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
    /// Somebody has worked on it, and it is not done.
    Unfinished,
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
            listed: None,
            findings: Findings::default(),
            is_dropped: false,
            left_out: Vec::new(),
            conflicts: Vec::new(),
            builds_on: Vec::new(),
        }
    }

    /// What the user calls it by: "t3" for a task, and else the start of its id.
    pub fn name(&self) -> String {
        match &self.listed {
            Some(listed) => format!("t{}", listed.number),
            None => self.short_id().to_owned(),
        }
    }

    /// Such as "Task t3" or "Job 1a2b3c4d".
    pub fn subject(&self) -> String {
        format!("{} {}", if self.listed.is_some() { "Task" } else { "Job" }, self.name())
    }

    pub(crate) fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }

    pub fn has_passed(&self) -> bool {
        self.state == State::Completed && self.findings.check.as_ref().is_none_or(|it| it.result == Checked::Passed)
    }

    /// Whether it has changes that the user has neither kept nor dropped.
    pub fn awaits_decision(&self) -> bool {
        self.state.has_ended() && !self.changed.is_empty() && !self.is_applied && !self.is_dropped
    }

    /// Whether it is a task that a chat is yet to take.
    pub fn is_waiting(&self) -> bool {
        self.listed.is_some() && self.state == State::Queued && !self.is_dropped
    }

    /// Whether it is a task whose chat ended in the middle of it.
    pub fn was_cut_off(&self) -> bool {
        self.is_waiting() && self.worktree.as_ref().is_some_and(Worktree::is_ready)
    }

    /// Whether it still has work to come or a decision, or has ended within the last day.
    pub fn is_current(&self) -> bool {
        let is_open = !self.state.has_ended() && !self.is_dropped;
        let age = jiff::Timestamp::now().as_millisecond() - self.findings.ended_at.unwrap_or(self.created_at);
        is_open || self.awaits_decision() || age < DAY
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
    /// The checkpoint from before the work began.
    pub(crate) before: Option<String>,
    /// The commit that it began at.
    #[serde(default)]
    pub(crate) head: Option<String>,
}

impl Worktree {
    pub(crate) fn is_ready(&self) -> bool {
        self.before.is_some() && self.folder.exists()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Harvest {
    pub(crate) folder: PathBuf,
    pub(crate) before: String,
    pub(crate) after: String,
    /// What it changed that no patch can hold: ignored and large files, and new repositories.
    pub(crate) left_behind: Vec<String>,
    /// As in its [`Worktree`].
    #[serde(default)]
    pub(crate) head: Option<String>,
}
