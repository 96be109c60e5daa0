//! What is stored of a night: the time from `/nightshift bedtime` until its work has ended and the user is back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::{Goal, Turn};
use crate::limit::Window;
pub use crate::worktrees::{TASK_WORKTREES, task_folder_around};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Night {
    pub repository: PathBuf,
    /// The identity of the Claude Code that has it.
    pub host: String,
    pub task: Option<String>,
    pub opened_at: Timestamp,
    /// Nothing new starts after this.
    pub until: Option<Timestamp>,
    pub stage: Stage,
    pub stage_since: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub goal: Option<Goal>,
    /// Claude's last answer, unless a stand-in has answered since.
    pub last_words: Option<String>,
    /// Why some of Claude's changes are not on record.
    pub gap: Option<String>,
    /// Why its list could not go on.
    pub obstacle: Option<String>,
    /// What it has taken of Claude's plan, by the host's name for each window.
    pub plan: BTreeMap<String, Share>,
}

/// In percent of one window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// It can pass 100, across a reset.
    pub taken: f64,
    /// As last read.
    pub used: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// No work has begun.
    #[default]
    Open,
    Working,
    /// By the user, who may still go on.
    Interrupted,
    Waiting(Wait),
    Ended,
    Stopped(Stop),
}

/// What the work waits for. It goes on by itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Reset(Timestamp),
    StandIn,
    Outage,
    Background,
}

/// Why the work has ended unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    CheckFails,
    CheckUnfinished,
    GoalGivenUp,
    GoalUnmet,
    StandInUnfinished,
    SignedOut,
    Account,
    Limit,
    Outage,
    Error,
    NotStarted,
    Background,
    TimeUp,
    ChatClosed,
    ByUser,
    /// A task has taken longer than `job_timeout`.
    OutOfTime,
    Looping,
    TasksFailed,
    /// Claude's window is kept for the user, and nobody stands in.
    Spared,
    /// The night's `obstacle` says more.
    ListFailed,
}

impl Stage {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Ended | Self::Stopped(_))
    }

    /// Whether something would still happen with nobody there.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Working | Self::Waiting(_))
    }
}

impl Night {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    pub fn has_begun(&self) -> bool {
        self.stage != Stage::Open
    }

    pub fn enter(&mut self, stage: Stage, now: Timestamp) {
        if self.stage != stage {
            self.stage = stage;
            self.stage_since = now;
        }
    }

    pub fn note_usage(&mut self, windows: &[Window]) {
        for window in windows {
            let used = window.percent_used;
            let share = self.plan.entry(window.kind.clone()).or_insert(Share { taken: 0.0, used });
            // A fall is the window's reset.
            share.taken += if used < share.used { used } else { used - share.used };
            share.used = used;
        }
    }

    /// Whether any of `turn` falls into it.
    pub fn has(&self, turn: &Turn) -> bool {
        turn.lasts_beyond(self.opened_at) && self.closed_at.is_none_or(|closed| turn.start() <= closed)
    }

    /// How it stands, with no name of a file or a command. `time` words a time.
    pub fn headline(&self, time: impl Fn(Timestamp) -> String) -> String {
        let since = time(self.stage_since);
        match self.stage {
            Stage::Open => "The night is open, and no work has begun.".to_owned(),
            Stage::Working => "The work is going on.".to_owned(),
            Stage::Interrupted => format!("You interrupted the work at {since}."),
            Stage::Waiting(Wait::Reset(reset)) => format!("Work waits until {}, when a limit resets.", time(reset)),
            Stage::Waiting(Wait::StandIn) => "Work waits until a stand-in answers.".to_owned(),
            Stage::Waiting(Wait::Outage) => "Work waits, since Claude is overloaded or failing.".to_owned(),
            Stage::Waiting(Wait::Background) => "Work waits for a task in the background.".to_owned(),
            Stage::Ended => format!("Work ended at {since}."),
            Stage::Stopped(stop) => format!("Work stopped at {since}: {}.", stop.cause()),
        }
    }
}

impl Stop {
    /// Whether the next task of a list would fare no better.
    pub fn holds_up_list(self) -> bool {
        matches!(
            self,
            Self::SignedOut
                | Self::Account
                | Self::Limit
                | Self::Outage
                | Self::NotStarted
                | Self::Spared
                | Self::ListFailed
        )
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::CheckFails => "the check still fails",
            Self::CheckUnfinished => "the check gave no result",
            Self::GoalGivenUp => "the goal was given up",
            Self::GoalUnmet => "the goal is not met",
            Self::StandInUnfinished => "the stand-in did not finish",
            Self::SignedOut => "Claude's login has expired. Type /login",
            Self::Account => "Claude's account was refused. The chat says why",
            Self::Limit => "Claude is at its limit, and nobody stands in",
            Self::Outage => "Claude stayed overloaded or failing",
            Self::Error => "Claude's turn failed. The chat says why",
            Self::NotStarted => "Claude Code did not start the turn. The chat may say why",
            Self::Background => "a task in the background never ended",
            Self::TimeUp => "the time that you set was up",
            Self::ChatClosed => "the chat was closed. There, /nightshift resume now goes on",
            Self::ByUser => "you ended the night",
            Self::OutOfTime => "it ran out of time. `job_timeout` sets the limit",
            Self::Looping => "it made the same call over and over",
            Self::TasksFailed => "not every task has passed",
            Self::Spared => "the rest of Claude's window is kept for you, and nobody stands in",
            Self::ListFailed => "the list could not go on",
        }
    }
}
