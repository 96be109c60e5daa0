//! The single things that a turn has done, or was refused.

use serde::{Deserialize, Serialize};

use super::Exit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    pub command: String,
    pub result: Exit,
    /// It failed, and the same command has succeeded since.
    #[serde(default)]
    pub passed_later: bool,
}

/// One run of the project's check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub result: Checked,
    /// The last line of its output, or why it did not run.
    pub detail: String,
    /// The checkpoint of the files that it ran on.
    #[serde(default)]
    pub checkpoint: Option<String>,
    /// The files that were no longer so when its turn ended, or in a report, that are no longer so now.
    #[serde(default)]
    pub changed_since: Vec<String>,
    /// `changed_since` has just been worked out from the files.
    #[serde(skip)]
    pub is_compared: bool,
}

impl Check {
    pub fn new(command: &str, result: Checked, detail: String) -> Self {
        Self {
            command: command.to_owned(),
            result,
            detail,
            checkpoint: None,
            changed_since: Vec::new(),
            is_compared: false,
        }
    }
}

/// A file that could run a program outside the sandbox, and was therefore moved out of the project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetAside {
    pub path: String,
    /// The shell command that puts it back.
    pub way_back: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Checked {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "FAILED")]
    Failed,
    #[strum(to_string = "did not finish")]
    Unfinished,
}

/// The last verdict on the chat's goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub is_met: bool,
    pub reason: String,
}

/// Something that Codex was refused, with what would have let it through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declined {
    pub what: String,
    pub remedy: String,
    /// Nobody answered the question, so it still waits for the user.
    pub is_unanswered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// "added", "modified" or "deleted", or a folder's sum, such as "3000 files".
    pub kind: String,
}
