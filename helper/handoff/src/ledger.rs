//! What Codex did in a chat, turn by turn, and which of it Claude has still to hear.
//!
//! Delivery is not recorded here. A note names the turns it covers, and a turn counts as told while such a note
//! stands in the transcript. So a crash, an interrupt or a rewind can neither lose a note nor repeat one.

use serde::{Deserialize, Serialize};

use crate::text::{clip, line};
use crate::{Speaker, Transcript, mask, note};

/// Past this many turns, the oldest are merged.
const MAX_TURNS: usize = 1_000;
const MAX_COMMANDS: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Outcome {
    /// Still going, or cut off by a crash that has not been looked into yet.
    #[default]
    Running,
    Finished,
    Interrupted,
    Failed {
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    pub command: String,
    /// Such as "exit 0" or "declined".
    pub result: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// "added", "modified" or "deleted".
    pub kind: String,
}

/// One turn of Codex's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// Its start in Unix milliseconds, made unique within the chat.
    pub id: u64,
    /// Earlier turns that were merged into this one.
    pub merged: usize,
    pub request: String,
    pub answer: String,
    pub commands: Vec<Ran>,
    pub commands_left_out: usize,
    pub files: Vec<FileChange>,
    pub outcome: Outcome,
    /// The folder that Codex worked in.
    pub project: std::path::PathBuf,
    /// Checkpoint ids.
    pub before: Option<String>,
    pub after: Option<String>,
    /// Why `files` may be incomplete.
    pub untracked: Option<String>,
    pub undone: bool,
    /// Claude knows of this turn for good: it asked for it, or read its note before a compaction.
    pub settled: bool,
}

impl Turn {
    pub fn ran(&mut self, command: &str, result: &str) {
        self.commands.push(Ran { command: line(&mask::secrets(command), 200), result: line(result, 200) });
        if self.commands.len() > MAX_COMMANDS {
            self.commands.remove(0);
            self.commands_left_out += 1;
        }
    }

    pub fn answered(&mut self, text: &str) {
        self.answer = clip(&mask::secrets(text), 600);
    }

    /// Adds a change, unless that file is listed already.
    pub fn changed(&mut self, change: FileChange) {
        if !self.files.iter().any(|known| known.path == change.path) {
            self.files.push(change);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ledger {
    turns: Vec<Turn>,
}

impl Ledger {
    /// Records the start of a turn and returns its id.
    pub fn begin(&mut self, mut turn: Turn) -> u64 {
        turn.id = turn.id.max(self.turns.last().map_or(0, |last| last.id.saturating_add(1)));
        turn.request = line(&mask::secrets(&turn.request), 200);
        let id = turn.id;
        self.turns.push(turn);
        if self.turns.len() > MAX_TURNS {
            self.merge_oldest();
        }
        id
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    pub fn turn(&mut self, id: u64) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.id == id)
    }

    /// Forgets a turn in which Codex never got to work.
    pub fn forget(&mut self, id: u64) {
        self.turns.retain(|turn| turn.id != id);
    }

    /// Whether a note could be due. Only the transcript can tell for certain.
    pub fn is_open(&self) -> bool {
        self.unsettled().next().is_some()
    }

    /// The note that Claude's next prompt must carry.
    pub fn note(&self, transcript: &Transcript) -> Option<String> {
        let told = |turn: &&Turn| transcript.notes.iter().any(|note| note.turns.contains(&turn.id));
        note::write(&self.unsettled().filter(|turn| !told(turn)).collect::<Vec<_>>())
    }

    /// The note that was delivered last.
    pub fn last_note(&self, transcript: &Transcript) -> Option<String> {
        let turns = &transcript.notes.last()?.turns;
        note::write(&self.turns.iter().filter(|turn| turns.contains(&turn.id)).collect::<Vec<_>>())
    }

    /// Settles the turns whose notes Claude had read in `transcript`, which `by` has just replaced with a summary.
    /// Any other note went unread, and is due again.
    pub fn compacted(&mut self, transcript: &Transcript, by: Speaker) {
        let answered =
            |at: usize| transcript.entries[at..].iter().any(|entry| entry.speaker() == Some(Speaker::Claude));
        for note in transcript.notes.iter().filter(|note| by == Speaker::Claude || answered(note.at)) {
            self.turns.iter_mut().filter(|turn| note.turns.contains(&turn.id)).for_each(|turn| turn.settled = true);
        }
    }

    fn unsettled(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().filter(|turn| !turn.settled && turn.outcome != Outcome::Running)
    }

    fn merge_oldest(&mut self) {
        let oldest = self.turns.remove(0);
        if let Some(next) = self.turns.iter_mut().find(|turn| !oldest.settled && !turn.settled) {
            next.merged += oldest.merged + 1;
            next.commands_left_out += oldest.commands_left_out + oldest.commands.len();
            oldest.files.into_iter().for_each(|change| next.changed(change));
        }
    }
}
