//! How a turn and a command have ended. The words that are stored for these are read back only here.

use std::fmt;

use serde::{Deserialize, Serialize};

const TURN_CUT_OFF: &str = "Claude Code or Nightshift's helper stopped in the middle of it";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredOutcome", into = "StoredOutcome")]
pub enum Outcome {
    /// Still going, or cut off by a crash that has not been looked into yet.
    #[default]
    Running,
    Finished,
    Interrupted,
    /// Another turn took it over: the mode or the folder changed, a failure was retried, or a fallback stepped in.
    Continued,
    /// Claude Code or the helper has ended in the middle of it.
    CutOff,
    Failed {
        cause: String,
    },
}

impl Outcome {
    /// Why it has failed, if it has.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::CutOff => Some(TURN_CUT_OFF),
            Self::Failed { cause } => Some(cause),
            Self::Running | Self::Finished | Self::Interrupted | Self::Continued => None,
        }
    }
}

/// How the request stood when a turn finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Completion {
    /// The stand-in has said that it is done.
    #[default]
    Done,
    /// It has said that it waits for the user, or for something in the background.
    Waiting,
    /// It has said neither, although it was asked.
    Unknown,
    /// Claude has taken over in the middle of it.
    HandedBack,
}

impl Completion {
    /// Why someone has to look at the request again, if anyone does.
    pub fn doubt(self) -> Option<&'static str> {
        match self {
            Self::Waiting => Some("the stand-in waits for an answer, or for work in the background"),
            Self::Unknown => Some("the stand-in stopped without saying that it is done"),
            Self::Done | Self::HandedBack => None,
        }
    }
}

/// An outcome as a chat's record and `report --json` have it.
#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
enum StoredOutcome {
    Running,
    Finished,
    Interrupted,
    Continued,
    Failed { cause: String },
}

impl From<StoredOutcome> for Outcome {
    fn from(stored: StoredOutcome) -> Self {
        match stored {
            StoredOutcome::Running => Self::Running,
            StoredOutcome::Finished => Self::Finished,
            StoredOutcome::Interrupted => Self::Interrupted,
            StoredOutcome::Continued => Self::Continued,
            StoredOutcome::Failed { cause } if cause == TURN_CUT_OFF => Self::CutOff,
            StoredOutcome::Failed { cause } => Self::Failed { cause },
        }
    }
}

impl From<Outcome> for StoredOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Running => Self::Running,
            Outcome::Finished => Self::Finished,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Continued => Self::Continued,
            Outcome::CutOff => Self::Failed { cause: TURN_CUT_OFF.into() },
            Outcome::Failed { cause } => Self::Failed { cause },
        }
    }
}

/// What has become of a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Exit {
    Code(i64),
    /// It has ended with 0, but an earlier part may have failed.
    LastPartPassed,
    /// A search has ended with 1.
    NothingFound,
    /// A comparison has ended with 1.
    NoMatch,
    /// With no code.
    Failed,
    StillRunning,
    /// It was under way at a crash.
    CutOff,
    /// Such as "declined" or "interrupted".
    Other(String),
}

impl Exit {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed | Self::Code(_)) && *self != Self::Code(0)
    }

    /// Whether Claude and the user must hear of it, however many commands follow.
    pub fn matters(&self) -> bool {
        self.is_failure() || matches!(self, Self::StillRunning | Self::CutOff)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::LastPartPassed => f.write_str("exit 0, of its last part only"),
            Self::NothingFound => f.write_str("exit 1, nothing found"),
            Self::NoMatch => f.write_str("exit 1, no match"),
            Self::Failed => f.write_str("failed"),
            Self::StillRunning => f.write_str("still running"),
            Self::CutOff => f.write_str("under way at a crash, so its result is unknown"),
            Self::Other(words) => f.write_str(words),
        }
    }
}

impl From<Exit> for String {
    fn from(exit: Exit) -> Self {
        exit.to_string()
    }
}

impl From<String> for Exit {
    fn from(words: String) -> Self {
        if let Some(code) = words.strip_prefix("exit ").and_then(|code| code.parse().ok()) {
            return Self::Code(code);
        }
        let known =
            [Self::LastPartPassed, Self::NothingFound, Self::NoMatch, Self::Failed, Self::StillRunning, Self::CutOff];
        known.into_iter().find(|exit| exit.to_string() == words).unwrap_or(Self::Other(words))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// A change of wording would change what the records of earlier releases mean.
    #[test]
    fn the_words_that_were_stored_keep_their_meaning() {
        let crash =
            json!({"state": "failed", "cause": "Claude Code or Nightshift's helper stopped in the middle of it"});
        assert_eq!(from_value::<Outcome>(crash.clone()).unwrap(), Outcome::CutOff);
        assert_eq!(json!(Outcome::CutOff), crash);
        for (words, exit) in [
            ("exit 2", Exit::Code(2)),
            ("exit 0, of its last part only", Exit::LastPartPassed),
            ("exit 1, nothing found", Exit::NothingFound),
            ("exit 1, no match", Exit::NoMatch),
            ("failed", Exit::Failed),
            ("still running", Exit::StillRunning),
            ("under way at a crash, so its result is unknown", Exit::CutOff),
            ("declined", Exit::Other("declined".into())),
        ] {
            assert_eq!(json!(exit), words);
            assert_eq!(from_value::<Exit>(words.into()).unwrap(), exit);
        }
    }
}
