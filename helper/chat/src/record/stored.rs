//! A chat's record on disk: `chat.json`, and a journal of what has happened since that was written.
//!
//! Version 2 of `chat.json` adds fields to version 1, and an outcome that a reader of version 1 does not know.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use config::network::Destination;
use handoff::ledger::{Check, Declined, FileChange, Ledger, Turn};
use handoff::replay::Keepsakes;
use handoff::transcript::Position;
use serde::{Deserialize, Serialize};
use store::Unreadable;

use super::actions::Action;

const VERSION: u32 = 2;
/// In nanoseconds: how long after its last sign of life a run may still have changed a file.
const OUTLIVES_SIGN: i64 = 1_000_000_000;
/// In bytes. A longer journal is folded into `chat.json`.
pub const MAX_JOURNAL: u64 = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    pub seen: Position,
    /// A thread that was told the full history must not outlive `context = "text"`.
    pub saw_tools: bool,
    /// A digest of what a thread cannot change: its provider, and the names of its tools.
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
    pub(super) salt: Option<String>,
    /// The rules of the last run, for completing its record after a crash.
    pub deny_rules: Vec<handoff::deny::Rule>,
    /// The folders beside its project that the last run could write, for the same purpose.
    pub folders: Vec<PathBuf>,
    /// What is said once in a chat.
    pub told: BTreeSet<String>,
    /// The undos that can be taken back, oldest first.
    pub undos: Vec<Undo>,
    /// Those of the turns that are open, or of the last.
    pub(super) actions: Vec<Action>,
    /// Claude is to review the stand-in's work once it is back.
    pub is_review_due: bool,
    /// Counts the writes of `chat.json`. A journal line of an earlier one is in it already.
    generation: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub turns: Vec<u64>,
    /// For each turn, the paths that were undone, if not all were.
    #[serde(default)]
    pub paths: Vec<Vec<String>>,
    /// Each project, and the folder in which its files were saved.
    pub saved: Vec<(PathBuf, PathBuf)>,
}

/// One thing that Codex did in a turn.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Ran { command: String, result: String },
    Changed(FileChange),
    Declined(Declined),
    Checked(Check),
    Began(Action),
    StillAsked { call: String, at: i64 },
    Ended { call: String, at: i64, goes_on: bool },
    NeverRan { call: String },
}

#[derive(Serialize, Deserialize)]
struct JournalLine<D> {
    generation: u64,
    turn: u64,
    deed: D,
}

impl Stored {
    pub fn load(folder: &Path) -> Result<Self, Unreadable> {
        let mut stored: Self = store::load_up_to(VERSION, &file(folder))?;
        let lines = match std::fs::read(journal(folder)) {
            Err(error) if journal(folder).exists() => return Err(Unreadable::Io(error)),
            lines => lines.unwrap_or_default(),
        };
        for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice::<JournalLine<Deed>>(line) {
                Ok(line) if line.generation == stored.generation => stored.apply(line.turn, line.deed),
                Ok(_) => {}
                Err(_) => tracing::warn!("a line of a chat's journal was cut off, and is left out"),
            }
        }
        Ok(stored)
    }

    pub fn save(&mut self, folder: &Path) -> std::io::Result<()> {
        self.generation += 1;
        store::save_as(VERSION, &file(folder), self).inspect_err(|_| self.generation -= 1)?;
        open_journal(folder)?.set_len(0)
    }

    /// Writes `deed` to the journal, and returns the journal's size.
    pub fn append(&self, folder: &Path, turn: u64, deed: &Deed) -> std::io::Result<u64> {
        let mut journal = open_journal(folder)?;
        journal.write_all(&crate::outbox::json_line(&JournalLine { generation: self.generation, turn, deed }))?;
        Ok(journal.metadata()?.len())
    }

    /// Notes that the open turns have been absent since their last sign of life, and returns their ids.
    pub fn mark_cut_off(&mut self, folder: &Path) -> Vec<u64> {
        let gone = last_alive(folder).map_or(0, |alive| alive + OUTLIVES_SIGN);
        let mark = |turn: &mut handoff::ledger::Turn| {
            turn.absences.push(gone..i64::MAX);
            turn.id
        };
        let ids: Vec<_> = self.ledger.running().map(mark).collect();
        // How much of those turns the thread holds is unknown.
        self.thread.take_if(|_| !ids.is_empty());
        ids
    }

    pub fn apply(&mut self, id: u64, deed: Deed) {
        match (deed, self.ledger.turn(id)) {
            (Deed::Ran { command, result }, _) => self.ledger.ran(id, &command, &result),
            (Deed::Changed(change), Some(turn)) => turn.changed(change),
            (Deed::Declined(declined), Some(turn)) => turn.decline(declined),
            (Deed::Checked(check), Some(turn)) => turn.check = Some(check),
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

/// The id and the turns of each chat under `chats`, or why it cannot be read. Nothing is changed.
pub fn stored_chats(chats: &Path) -> impl Iterator<Item = (String, Result<Ledger, Unreadable>)> + use<> {
    let folders = chats.read_dir().into_iter().flatten().flatten();
    folders.map(|chat| {
        (chat.file_name().to_string_lossy().into_owned(), Stored::load(&chat.path()).map(|stored| stored.ledger))
    })
}

/// The turns of all chats in the repository around `folder`, and the chats that cannot be read.
pub fn project_turns(chats: &Path, folder: &Path) -> (Vec<Turn>, Vec<(String, Unreadable)>) {
    let top = config::top_of(&sandbox::resolved(folder));
    let mut turns = Vec::new();
    let mut unreadable = Vec::new();
    for (chat, ledger) in stored_chats(chats) {
        match ledger {
            Ok(ledger) => {
                let here = ledger.turns().iter().filter(|turn| sandbox::resolved(&turn.project).starts_with(&top));
                turns.extend(here.map(|turn| Turn { chat: chat.clone(), ..turn.clone() }));
            }
            Err(problem) => unreadable.push((chat, problem)),
        }
    }
    (turns, unreadable)
}

/// Whether the chat in `folder` was last written as version 1.
pub fn is_first_version(folder: &Path) -> bool {
    matches!(store::load::<Option<serde::de::IgnoredAny>>(&file(folder)), Ok(Some(_)))
}

/// Whether the chat in `folder` was last written by a release that had no placeholders for secrets.
pub fn is_from_before_placeholders(folder: &Path) -> bool {
    Stored::load(folder).is_ok_and(|stored| !stored.ledger.turns().is_empty() && stored.salt.is_none())
}

/// The journal's date says when a run was last known to be alive.
pub fn mark_alive(folder: &Path) -> std::io::Result<()> {
    open_journal(folder)?.set_modified(SystemTime::now())
}

/// In Unix nanoseconds.
pub(super) fn last_alive(folder: &Path) -> Option<i64> {
    let alive = [journal(folder), file(folder)].iter().filter_map(|path| path.metadata().ok()?.modified().ok()).max();
    alive?.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

pub fn file(folder: &Path) -> PathBuf {
    folder.join("chat.json")
}

fn journal(folder: &Path) -> PathBuf {
    folder.join("journal.jsonl")
}

fn open_journal(folder: &Path) -> std::io::Result<std::fs::File> {
    std::fs::File::options().create(true).append(true).mode(0o600).open(journal(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deed_counts_once_wherever_a_crash_falls() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, mut stored) = (folder.path(), Stored::default());
        let commands = || Stored::load(folder).unwrap().ledger.turns()[0].commands.len();
        let id = stored.ledger.begin(Default::default());
        stored.save(folder).unwrap();
        let before = std::fs::read(file(folder)).unwrap();

        let deed = Deed::Ran { command: "make".into(), result: "exit 0".into() };
        stored.append(folder, id, &deed).unwrap();
        stored.apply(id, deed);
        assert_eq!((commands(), std::fs::read(file(folder)).unwrap()), (1, before));

        let old_journal = [std::fs::read(journal(folder)).unwrap(), b"{\"generation\":2,\"tu".into()].concat();
        stored.save(folder).unwrap();
        std::fs::write(journal(folder), old_journal).unwrap();
        assert_eq!(commands(), 1);
    }
}
