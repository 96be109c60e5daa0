//! Reads a chat's record from its file and its journal.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use handoff::ledger::{Outcome, TurnId};
use store::{Found, Unreadable};

use crate::stored::{Stored, checkpoints, file, twins};
use crate::{journal, nights};

/// In nanoseconds: how long after its last sign of life a run may still have changed a file.
const OUTLIVES_SIGN: i64 = 1_000_000_000;
/// A chat that has rested this long keeps only the copies that its undo needs.
const THINNED_AFTER: Duration = Duration::from_secs(2 * 24 * 60 * 60);

/// What was found damaged as a record was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Damage {
    pub is_file_damaged: bool,
    /// Its twin is damaged too, so only what the journal holds is left.
    pub is_file_lost: bool,
    pub is_journal_damaged: bool,
}

impl Stored {
    /// All that is whole of the record. Nothing is changed on the disk.
    pub fn load(folder: &Path) -> Result<(Self, Damage), Unreadable> {
        // In this order, a journal that is folded meanwhile is in the file.
        let lines = journal::read(folder).map_err(Unreadable::Io)?;
        let found = twins(folder).load()?;
        let is_file_damaged = !matches!(found, Found::Whole(_));
        let is_file_lost = matches!(found, Found::Lost);
        let mut stored = match found {
            Found::Whole(stored) | Found::Mended(stored) => stored,
            Found::Lost => Self::default(),
        };
        let generation = Some(stored.generation).filter(|_| !is_file_lost);
        let is_journal_damaged = !journal::replay(&lines, generation, &mut stored);
        Ok((stored, Damage { is_file_damaged, is_file_lost, is_journal_damaged }))
    }

    /// Notes that the open turns have been absent since their last sign of life, and returns their ids.
    pub fn mark_cut_off(&mut self, folder: &Path) -> Vec<TurnId> {
        let gone = last_alive(folder).map_or(0, |alive| alive + OUTLIVES_SIGN);
        let mark = |turn: &mut handoff::ledger::Turn| {
            turn.watch.absences.push(gone..i64::MAX);
            turn.id
        };
        let ids: Vec<_> = self.ledger.running().map(mark).collect();
        // How much of those turns the thread holds is unknown.
        self.thread.take_if(|_| !ids.is_empty());
        ids
    }
}

/// Frees most of the room that the chat in `folder` takes, if it has long been at rest. It blocks.
pub fn thin_out(folder: &Path) -> Result<(), checkpoint::Error> {
    let files = [journal::file(folder), file(folder), nights::journal(folder)];
    let is_alive = files.iter().any(|file| store::is_newer_than(THINNED_AFTER, file));
    let is_closed = |(stored, _): (Stored, _)| {
        stored.ledger.turns().iter().all(|turn| turn.outcome != Outcome::Running && !turn.watch.awaits_checkpoint)
    };
    let has_open_stretch = nights::Nights::load(folder).map_or(true, |mut it| it.claudes.running().next().is_some());
    if is_alive || has_open_stretch || !checkpoints(folder).exists() || !Stored::load(folder).is_ok_and(is_closed) {
        return Ok(());
    }
    checkpoint::thin_out(&checkpoints(folder))
}

/// Whether the chat in `folder` was last written as version 1.
pub fn is_first_version(folder: &Path) -> bool {
    matches!(store::load::<Option<serde::de::IgnoredAny>>(&file(folder)), Ok(Some(_)))
}

/// Whether the chat in `folder` was last written by a release that had no placeholders for secrets.
pub fn is_from_before_placeholders(folder: &Path) -> bool {
    Stored::load(folder).is_ok_and(|(stored, _)| !stored.ledger.turns().is_empty() && stored.salt.is_none())
}

/// In Unix nanoseconds.
pub(crate) fn last_alive(folder: &Path) -> Option<i64> {
    let files = [journal::file(folder), file(folder), nights::journal(folder)];
    let alive = files.iter().filter_map(|path| path.metadata().ok()?.modified().ok()).max();
    alive?.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}
