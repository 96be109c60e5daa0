//! What is stored of one turn. Its parts are stored side by side, in one JSON object.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, Checked, Completion, Declined, Exit, FileChange, Goal, Outcome, Ran, SetAside, Tokens};
use crate::claims::Claim;
use crate::mask;
use crate::text::{clip, line};
use crate::transcript::Position;
use crate::turn_id::TurnId;
use crate::weakening::Weakening;
use crate::worktrees::task_folder_around;

/// Of a turn's commands, this many that succeeded are kept. Those that failed have room of their own.
const MAX_COMMANDS: usize = 40;
const MAX_FAILED: usize = 200;
const MAX_DECLINED: usize = 50;
/// In characters.
const MAX_ANSWER: usize = 40_000;

/// One turn of a stand-in's, or one stretch of Claude's in a night.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// Turns that have ended are in the order of their ends.
    pub id: TurnId,
    /// Earlier turns that were merged into this one.
    pub merged: usize,
    pub request: String,
    pub answer: String,
    pub commands: Vec<Ran>,
    pub commands_left_out: usize,
    pub outcome: Outcome,
    /// Nothing if it has not finished, or if the stand-in was not asked.
    pub completion: Option<Completion>,
    /// The folder that Codex worked in.
    pub project: std::path::PathBuf,
    /// The main checkout that `project` belongs to. A worktree may be gone by the morning.
    pub repository: Option<std::path::PathBuf>,
    pub is_claudes: bool,
    /// Claude knows of this turn for good: it asked for it, or read its note before a compaction.
    pub settled: bool,
    /// It failed before Codex had said or done anything.
    pub is_idle: bool,
    /// The subagent that Codex stood in for.
    pub agent: Option<String>,
    /// It is no answer, but the applying of the job that `request` names.
    pub is_apply: bool,
    /// The id of that job.
    pub job: Option<String>,
    /// The fallback that answered in place of the user's plan.
    pub fallback: Option<String>,
    /// Shared by the turns that served one request, and so are undone together.
    pub group: Option<String>,
    /// How far the chat went when the turn began. A rewind takes that away.
    pub position: Option<Position>,
    pub goal: Option<Goal>,
    /// The chat that it is of, in a report of several.
    #[serde(skip)]
    pub chat: String,
    pub declined: Vec<Declined>,
    /// The to-dos that were open at its end.
    pub todos: Vec<String>,
    #[serde(flatten)]
    pub times: Times,
    #[serde(flatten)]
    pub watch: Watch,
    #[serde(flatten)]
    pub changes: Changes,
    #[serde(flatten)]
    pub undo: Undoing,
    #[serde(flatten)]
    pub git: InGit,
    #[serde(flatten)]
    pub checks: Checks,
    #[serde(flatten)]
    pub usage: Usage,
}

/// When it began and ended. The first format has none of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Times {
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::optional")]
    pub started_at: Option<Timestamp>,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::optional")]
    pub ended_at: Option<Timestamp>,
    /// When Claude next answered, if no other turn of Codex's came first.
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::optional")]
    pub handed_back_at: Option<Timestamp>,
}

/// What its changes are worked out from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// Checkpoint ids.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The checkpoint after it could not be taken yet.
    pub awaits_checkpoint: bool,
    /// When Codex cannot have been the one to change a file, in Unix nanoseconds.
    pub absences: Vec<std::ops::Range<i64>>,
    /// The actions that could have changed a file. An earlier release has recorded only `absences`.
    pub claims: Option<Vec<Claim>>,
}

/// What it has changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub files: Vec<FileChange>,
    /// The files that Codex may have changed, or someone else.
    pub doubted: Vec<FileChange>,
    /// Why `files` may be incomplete.
    pub untracked: Option<String>,
    /// The places whose changes `files` cannot show.
    pub unwatched: Vec<String>,
    /// How many files changed, where `files` sums some up by folder.
    pub file_count: usize,
    /// The lines added to and removed from each file.
    pub lines: BTreeMap<String, (usize, usize)>,
    /// What it edited on purpose in folders that builds and installers make. There is no copy of those.
    pub rebuildable_edits: Vec<String>,
    pub set_aside: Vec<SetAside>,
    /// What it did that could make a check pass with less.
    pub weakened: Vec<Weakening>,
}

/// How much of it has been undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Undoing {
    pub undone: bool,
    /// The files and folders that have been undone by themselves, named as in `files`.
    pub undone_paths: Vec<String>,
    /// What an undo has left as it was. It can still be undone by name.
    pub spared: Vec<String>,
}

/// What it has done in Git.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InGit {
    /// The commit that was checked out at its first checkpoint.
    pub head: Option<String>,
    pub commits: Vec<String>,
    pub branch: Option<String>,
}

/// How the project's check stood.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    /// The project's check as it began, whether or not it came to be run.
    pub check_command: Option<String>,
    pub check: Option<Check>,
    /// How the check went when Claude last ran it.
    pub check_before: Option<Checked>,
}

/// What it has cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The percentage of Codex's week that was used at its start and at its end.
    pub week_used: (Option<f64>, Option<f64>),
    pub tokens: Tokens,
    /// Codex has answered past the limits of its plan, and so for credits.
    pub spent_credits: bool,
}

/// Those who answered in `turns`, in order. Such as "Codex and qwen3 at localhost:11434".
pub fn who_answered<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> String {
    let mut names = Vec::new();
    for name in turns.into_iter().filter(|turn| !turn.is_idle).map(Turn::who) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match names.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{} and {last}", earlier.join(", ")),
        Some((only, [])) => (*only).to_owned(),
        None => "Codex".to_owned(),
    }
}

impl Turn {
    pub fn who(&self) -> &str {
        if self.is_claudes { "Claude" } else { self.fallback.as_deref().unwrap_or("Codex") }
    }

    /// Whether it was made in the worktree of a task, and so has changed none of the user's files.
    pub fn is_of_a_task(&self) -> bool {
        task_folder_around(&self.project).is_some()
    }

    pub fn is_running(&self) -> bool {
        self.outcome == Outcome::Running
    }

    pub fn start(&self) -> Timestamp {
        self.times.started_at.unwrap_or(self.id.time())
    }

    /// Its start, until it has ended.
    pub fn end(&self) -> Timestamp {
        self.times.ended_at.unwrap_or(self.start())
    }

    pub(crate) fn lasts_beyond(&self, time: Timestamp) -> bool {
        self.outcome == Outcome::Running || self.end() >= time
    }

    /// Why its request may be unfinished although it has not failed.
    pub fn doubt(&self) -> Option<&'static str> {
        self.completion?.doubt()
    }

    pub fn ran(&mut self, command: &str, result: Exit) {
        let ran = Ran { command: shown_command(command), result, passed_later: false };
        // A command that fails again and again is one failure.
        let repeated = self
            .commands
            .iter()
            .position(|earlier| ran.result.matters() && earlier.result.matters() && earlier.command == ran.command);
        let matters = ran.result.matters();
        let max = if ran.result.matters() { MAX_FAILED } else { MAX_COMMANDS };
        self.passed(&ran);
        self.commands.push(ran);
        let alike = || (0..self.commands.len()).filter(|at| self.commands[*at].result.matters() == matters);
        if let Some(at) = repeated.or_else(|| alike().next().filter(|_| alike().count() > max)) {
            self.commands.remove(at);
            self.commands_left_out += 1;
        }
    }

    /// Settles what `later` makes good: a failure of the same command, or its having been declined.
    pub(super) fn passed(&mut self, later: &Ran) {
        if later.result != Exit::Code(0) {
            return;
        }
        for ran in self.commands.iter_mut().filter(|ran| ran.result.is_failure() && ran.command == later.command) {
            ran.passed_later = true;
        }
        self.declined.retain(|declined| declined.what != later.command);
    }

    /// Whether Claude could still make something of it good.
    pub fn has_loose_ends(&self) -> bool {
        let has_failure = self.commands.iter().any(|ran| ran.result.is_failure() && !ran.passed_later);
        has_failure || !self.declined.is_empty() || !self.todos.is_empty()
    }

    pub fn decline(&mut self, declined: Declined) {
        let declined =
            Declined { what: shown_command(&declined.what), remedy: shown_command(&declined.remedy), ..declined };
        if self.declined.len() < MAX_DECLINED && !self.declined.contains(&declined) {
            self.declined.push(declined);
        }
    }

    pub fn changed_files(&self) -> usize {
        self.changes.file_count.max(self.changes.files.len())
    }

    /// Whether an undo has anything of this turn to look at.
    pub fn has_edits(&self) -> bool {
        let stands = |change: &FileChange| !self.was_meant_by_undo(&change.path);
        let has_unknown = self.changes.untracked.is_some() || !self.changes.rebuildable_edits.is_empty();
        !self.undo.undone && (self.changes.files.iter().chain(&self.changes.doubted).any(stands) || has_unknown)
    }

    pub fn is_undone(&self, change: &FileChange) -> bool {
        self.was_meant_by_undo(&change.path) && !self.undo.spared.contains(&change.path)
    }

    fn was_meant_by_undo(&self, file: &str) -> bool {
        self.undo.undone || self.undo.undone_paths.iter().any(|path| Path::new(file).starts_with(path))
    }

    pub fn answered(&mut self, text: &str) {
        self.answer = clip(&mask::secrets(text), MAX_ANSWER);
    }

    /// Adds a change, unless that file is listed already.
    pub fn changed(&mut self, change: FileChange) {
        if !self.changes.files.iter().any(|known| known.path == change.path) {
            self.changes.files.push(change);
        }
    }
}

pub(super) fn shown_command(command: &str) -> String {
    line(&mask::secrets(&clip(command, 4_000)), 200)
}
