//! The single things that a turn has done, or was refused.

use serde::{Deserialize, Serialize};

use super::Exit;
use crate::text::line;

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

    /// From what the host's shell has returned. `goes_on` if the host has moved it to the background.
    pub fn from_output(command: &str, exit_code: Option<i64>, goes_on: bool, output: &str) -> Self {
        let last_line =
            output.lines().rfind(|it| !it.trim().is_empty() && !it.starts_with("Exit code ")).unwrap_or_default();
        let (result, detail) = match exit_code {
            Some(0) if output.contains("completed with no output") => (Checked::Passed, ""),
            Some(0) => (Checked::Passed, last_line),
            Some(_) => (Checked::Failed, last_line),
            None if goes_on => (Checked::Unfinished, "it took too long"),
            None => (Checked::Unfinished, last_line),
        };
        Self::new(command, result, line(detail.trim_matches(['=', ' ']), 200))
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
