//! The journal of a chat: a line for each thing that has changed since `chat.json` was written.
//!
//! So the cost of saving does not grow with the record. A line is on the disk before the work that it is about goes on.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use handoff::ledger::{Turn, TurnId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stored::{self, Deed, Stored};

/// In bytes. A longer journal is folded into `chat.json`.
const MAX_SIZE: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct DeedLine<D> {
    /// A line of an earlier one than `chat.json` has is in that file already.
    generation: u64,
    turn: TurnId,
    deed: D,
}

#[derive(Serialize, Deserialize)]
struct RevisionLine {
    generation: u64,
    /// All but the turns, if any of that has changed.
    state: Option<Value>,
    turns: Vec<Turn>,
    forgotten: Vec<TurnId>,
}

pub(crate) struct Journal {
    folder: PathBuf,
    /// What the disk has. Nothing before the first write and after a failure, and then the next write is of the whole.
    saved: Option<Saved>,
}

struct Saved {
    state: Value,
    turns: Vec<Turn>,
}

impl Journal {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), saved: None }
    }

    /// Applies `deed` to turn `turn` of `stored`, and saves that.
    pub(crate) fn note(&mut self, stored: &mut Stored, turn: TurnId, deed: Deed) -> io::Result<()> {
        let line = store::json_line(&DeedLine { generation: stored.generation, turn, deed: &deed });
        stored.apply(turn, deed);
        let Some(mut saved) = self.saved.take() else { return self.fold(stored) };
        // A later change back to what was last saved must not pass for no change.
        saved.state = Value::Null;
        self.append(stored, &line, saved)
    }

    /// Saves whatever has changed in `stored`.
    pub(crate) fn revise(&mut self, stored: &mut Stored) -> io::Result<()> {
        let Some(mut saved) = self.saved.take() else { return self.fold(stored) };
        let state = state_of(stored)?;
        let turns = stored.ledger.turns();
        let mut line = RevisionLine {
            generation: stored.generation,
            state: Some(state.clone()).filter(|state| *state != saved.state),
            turns: turns.iter().filter(|turn| find(&saved.turns, turn.id) != Some(turn)).cloned().collect(),
            forgotten: saved.turns.iter().map(|turn| turn.id).filter(|id| find(turns, *id).is_none()).collect(),
        };
        let bytes = store::json_line(&line);
        saved.state = state;
        saved.turns.retain(|turn| !line.forgotten.contains(&turn.id) && find(&line.turns, turn.id).is_none());
        saved.turns.append(&mut line.turns);
        saved.turns.sort_by_key(|turn| turn.id);
        self.append(stored, &bytes, saved)
    }

    fn append(&mut self, stored: &mut Stored, line: &[u8], saved: Saved) -> io::Result<()> {
        let mut file = open(&self.folder)?;
        file.write_all(line)?;
        file.sync_data()?;
        if file.metadata()?.len() > MAX_SIZE {
            return self.fold(stored);
        }
        self.saved = Some(saved);
        Ok(())
    }

    fn fold(&mut self, stored: &mut Stored) -> io::Result<()> {
        stored.generation += 1;
        stored::twins(&self.folder).save(stored)?;
        open(&self.folder)?.set_len(0)?;
        File::open(&self.folder)?.sync_all()?;
        self.saved = Some(Saved { state: state_of(stored)?, turns: stored.ledger.turns().to_vec() });
        Ok(())
    }
}

/// Turns are in the order of their ids.
fn find(turns: &[Turn], id: TurnId) -> Option<&Turn> {
    turns.binary_search_by_key(&id, |turn| turn.id).ok().map(|at| &turns[at])
}

fn state_of(stored: &mut Stored) -> serde_json::Result<Value> {
    let ledger = std::mem::take(&mut stored.ledger);
    let state = serde_json::to_value(&*stored);
    stored.ledger = ledger;
    state
}

pub(crate) fn read(folder: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(file(folder)).or_else(|error| if file(folder).exists() { Err(error) } else { Ok(Vec::new()) })
}

/// Applies the lines of `generation`, or else all. Returns whether each could be read.
pub(crate) fn replay(lines: &[u8], generation: Option<u64>, stored: &mut Stored) -> bool {
    let is_due = |of_line: u64| generation.is_none_or(|generation| generation == of_line);
    let mut is_whole = true;
    for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        if let Ok(line) = serde_json::from_slice::<DeedLine<Deed>>(line) {
            if is_due(line.generation) {
                stored.apply(line.turn, line.deed);
            }
            continue;
        }
        let revised = serde_json::from_slice::<RevisionLine>(line)
            .and_then(|line| if is_due(line.generation) { apply(line, stored) } else { Ok(()) });
        if revised.is_err() {
            tracing::warn!("a line of a chat's journal is damaged, and is left out");
            is_whole = false;
        }
    }
    is_whole
}

fn apply(line: RevisionLine, stored: &mut Stored) -> serde_json::Result<()> {
    if let Some(state) = line.state {
        let mut revised: Stored = serde_json::from_value(state)?;
        revised.ledger = std::mem::take(&mut stored.ledger);
        *stored = revised;
    }
    for id in line.forgotten {
        stored.ledger.forget(id);
    }
    for turn in line.turns {
        stored.ledger.put(turn);
    }
    Ok(())
}

/// The journal's date says when a run was last known to be alive.
pub(crate) fn mark_alive(folder: &Path) -> io::Result<()> {
    open(folder)?.set_modified(SystemTime::now())
}

pub(crate) fn file(folder: &Path) -> PathBuf {
    folder.join("journal.jsonl")
}

fn open(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(file(folder))
}

#[cfg(test)]
mod tests {
    use handoff::ledger::Outcome;

    use super::*;

    fn ran() -> Deed {
        Deed::Ran { command: "make".into(), result: handoff::ledger::Exit::Code(0) }
    }

    /// Returns the record after each of its writes.
    fn work(folder: &Path) -> Vec<Value> {
        let mut journal = Journal::new(folder);
        let mut stored = Stored::default();
        let mut states = Vec::new();
        for number in 0..4 {
            let id = stored.ledger.begin(Turn { request: format!("request {number}"), ..Turn::default() });
            journal.revise(&mut stored).unwrap();
            states.push(serde_json::to_value(&stored).unwrap());
            journal.note(&mut stored, id, ran()).unwrap();
            states.push(serde_json::to_value(&stored).unwrap());
            stored.ledger.turn(id).unwrap().outcome = Outcome::Finished;
            stored.edits_allowed = number % 2 == 0;
            if number == 2 {
                stored.ledger.forget(
                    stored.ledger.turns().iter().map(|turn| turn.id).rfind(|earlier| *earlier < id).unwrap_or_default(),
                );
            }
            journal.revise(&mut stored).unwrap();
            states.push(serde_json::to_value(&stored).unwrap());
        }
        states
    }

    #[test]
    fn a_journal_that_is_cut_anywhere_loses_only_the_line_that_was_cut() {
        let folder = tempfile::tempdir().unwrap();
        let states = work(folder.path());
        let lines = read(folder.path()).unwrap();
        for length in (0..lines.len()).step_by(97).chain([lines.len()]) {
            std::fs::write(file(folder.path()), &lines[..length]).unwrap();
            let (stored, damage) = Stored::load(folder.path()).unwrap();
            let whole_lines = lines[..(length + 1).min(lines.len())].iter().filter(|byte| **byte == b'\n').count();
            assert_eq!(serde_json::to_value(&stored).unwrap(), states[whole_lines], "cut at {length}");
            assert_eq!(
                damage.is_journal_damaged,
                length > 0 && !lines[length - 1..].iter().take(2).any(|it| *it == b'\n')
            );
        }
    }

    #[test]
    fn a_damaged_file_is_mended_from_its_twin_and_with_both_gone_the_journal_still_counts() {
        let folder = tempfile::tempdir().unwrap();
        let last = work(folder.path()).pop().unwrap();
        for (name, is_lost) in [("chat.json", false), ("chat.twin", true)] {
            std::fs::write(folder.path().join(name), "{\"version\":3,\"da").unwrap();
            let (stored, damage) = Stored::load(folder.path()).unwrap();
            assert_eq!(serde_json::to_value(&stored).unwrap()["ledger"], last["ledger"]);
            assert!(damage.is_file_damaged && damage.is_file_lost == is_lost);
        }
    }

    #[test]
    fn a_deed_counts_once_if_a_crash_falls_in_a_fold() {
        let folder = tempfile::tempdir().unwrap();
        work(folder.path());
        let lines = read(folder.path()).unwrap();
        let (mut stored, _) = Stored::load(folder.path()).unwrap();
        Journal::new(folder.path()).revise(&mut stored).unwrap();
        std::fs::write(file(folder.path()), lines).unwrap();
        assert_eq!(Stored::load(folder.path()).unwrap().0.ledger, stored.ledger);
    }
}
