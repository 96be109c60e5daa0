//! A chat's record on disk: `chat.json`, and a journal of what has happened since that was written.
//!
//! Versions 2 and 3 of `chat.json` add fields to version 1. In version 3 whole turns are in the journal too, so the file
//! alone may be far behind.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use config::network::Destination;
use handoff::ledger::{Check, Declined, Exit, FileChange, Ledger, MAX_FILES, SetAside, TurnId};
use handoff::replay::Keepsakes;
use handoff::transcript::Position;
use serde::{Deserialize, Serialize};
use store::Twins;

use crate::actions::Action;

const VERSION: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    pub seen: Position,
    /// A thread that was told the full history must not outlive `context = "text"`.
    pub saw_tools: bool,
    /// A digest of what a thread cannot change: its provider, its model, and the names of its tools.
    #[serde(default)]
    pub make: String,
    /// What it was last told of the user's grants.
    #[serde(default)]
    pub grants: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub thread: Option<Thread>,
    pub ledger: Ledger,
    pub keepsakes: Keepsakes,
    /// The user has let Codex edit, although Claude must ask.
    pub edits_allowed: bool,
    /// The user has let Codex take over despite the organization's data rules.
    pub takeover_allowed: bool,
    /// What the user has said of these in this chat. It outweighs their settings.
    pub network_allowed: Option<bool>,
    pub destinations_allowed: Option<Vec<Destination>>,
    pub commits_allowed: Option<bool>,
    /// Makes this chat's placeholders for secrets its own. It is no secret of the user's.
    pub(crate) salt: Option<String>,
    /// The rules of the last run, for completing its record after a crash.
    pub deny_rules: Vec<handoff::deny::Rule>,
    /// The folders beside its project that the last run could write, for the same purpose.
    pub folders: Vec<PathBuf>,
    /// The projects that are switched off, and that Claude has read in.
    pub switched_off_read: BTreeSet<PathBuf>,
    /// What is said once in a chat.
    pub told: BTreeSet<String>,
    /// The undos that can be taken back, oldest first.
    pub undos: Vec<Undo>,
    /// Those of the turns that are open, or of the last.
    pub(crate) actions: Vec<Action>,
    /// Claude is to review the stand-in's work once it is back.
    pub is_review_due: bool,
    /// Counts the writes of `chat.json`. A journal line of an earlier one is in it already.
    pub(crate) generation: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub turns: Vec<TurnId>,
    /// For each turn, the paths that were undone, if not all were.
    #[serde(default)]
    pub paths: Vec<Vec<String>>,
    /// For each turn, what earlier undos had left.
    #[serde(default)]
    pub spared_before: Vec<Vec<String>>,
    /// Each project, and the folder in which its files were saved.
    pub saved: Vec<(PathBuf, PathBuf)>,
}

/// One thing that Codex did in a turn.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Ran { command: String, result: Exit },
    Changed(FileChange),
    Declined(Declined),
    Checked(Check),
    EditedRebuildable { path: String },
    SetAside(SetAside),
    Began(Action),
    StillAsked { call: String, at: i64 },
    Attended { call: String, at: i64 },
    Ended { call: String, at: i64, goes_on: bool },
    NeverRan { call: String },
}

impl Stored {
    pub fn apply(&mut self, id: TurnId, deed: Deed) {
        match (deed, self.ledger.turn(id)) {
            (Deed::Ran { command, result }, _) => self.ledger.ran(id, &command, result),
            (Deed::Changed(change), Some(turn)) => turn.changed(change),
            (Deed::Declined(declined), Some(turn)) => turn.decline(declined),
            (Deed::Checked(check), Some(turn)) => turn.checks.check = Some(check),
            (Deed::EditedRebuildable { path }, Some(turn)) => {
                if turn.changes.rebuildable_edits.len() < MAX_FILES && !turn.changes.rebuildable_edits.contains(&path) {
                    turn.changes.rebuildable_edits.push(path);
                }
            }
            (Deed::SetAside(file), Some(turn)) => {
                if turn.changes.set_aside.len() < MAX_FILES {
                    turn.changes.set_aside.push(file);
                }
            }
            (Deed::Attended { call, at }, _) => {
                if let Some(action) = self.open_action(&call) {
                    action.attended_at = Some(at);
                }
            }
            (Deed::Began(action), _) => self.actions.push(action),
            (Deed::StillAsked { call, at }, _) => {
                if let Some(action) = self.open_action(&call) {
                    action.asked_until = Some(at);
                }
            }
            (Deed::Ended { call, at, goes_on }, _) => {
                if let Some(action) = self.open_action(&call) {
                    action.ended = Some(at);
                    action.goes_on = goes_on;
                }
            }
            (Deed::NeverRan { call }, _) => self.actions.retain(|action| action.call != call || action.ended.is_some()),
            (_, None) => {}
        }
    }

    fn open_action(&mut self, call: &str) -> Option<&mut Action> {
        self.actions.iter_mut().rfind(|action| action.call == call && action.ended.is_none())
    }
}

pub(crate) fn file(folder: &Path) -> PathBuf {
    folder.join("chat.json")
}

pub(crate) fn twins(folder: &Path) -> Twins {
    Twins { file: file(folder), version: VERSION }
}

pub(crate) fn checkpoints(folder: &Path) -> PathBuf {
    folder.join("checkpoints")
}
