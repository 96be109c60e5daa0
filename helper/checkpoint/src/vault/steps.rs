//! The snapshots. Each is stored as a step with both sides of what changed, so a span is read without the whole tree.
//!
//! One recent snapshot is stored whole, as the base from which the latest is worked out.

use std::collections::HashSet;

use rusqlite::OptionalExtension;

use super::{Vault, pack, unpack};
use crate::Error;
use crate::entry::{Entry, Id};
use crate::snapshot::{Snapshot, Step};

/// The most steps that follow the base.
const MAX_CHAIN: i64 = 200;

impl Vault {
    /// Nothing before the first snapshot, and after a salvage.
    pub(crate) fn latest(&self) -> Result<Option<Snapshot>, Error> {
        let base: Option<Vec<u8>> = self.0.query_row("SELECT snapshot FROM base", [], |row| row.get(0)).optional()?;
        let Some(base) = base else { return Ok(None) };
        let (head, entries) = unpack::<(_, Vec<_>)>(&base)?;
        let mut snapshot = Snapshot { head, entries: entries.into_iter().collect() };
        self.steps(snapshot.head.taken_at, i64::MAX, |step| snapshot.apply(step))?;
        Ok(Some(snapshot))
    }

    /// The step that led to the snapshot of that moment.
    pub(crate) fn step(&self, taken_at: i64) -> Result<Option<Step>, Error> {
        let mut found = None;
        self.steps(taken_at - 1, taken_at, |step| found = Some(step))?;
        Ok(found)
    }

    /// Visits the steps after the moment `from`, up to and including `to`.
    pub(crate) fn steps(&self, from: i64, to: i64, mut visit: impl FnMut(Step)) -> Result<(), Error> {
        let mut select =
            self.0.prepare_cached("SELECT step FROM steps WHERE taken_at > ? AND taken_at <= ? ORDER BY taken_at")?;
        for packed in select.query_map([from, to], |row| row.get::<_, Vec<u8>>(0))? {
            visit(unpack(&packed?)?);
        }
        Ok(())
    }

    /// `step` leads to `snapshot`.
    pub(crate) fn add(&self, step: &Step, snapshot: &Snapshot) -> Result<(), Error> {
        self.put_step(step)?;
        let chain = "SELECT count(*) FROM steps WHERE taken_at > (SELECT taken_at FROM base)";
        if step.since.is_none() || self.0.query_row(chain, [], |row| row.get::<_, i64>(0))? >= MAX_CHAIN {
            self.rebase(snapshot)?;
        }
        Ok(())
    }

    pub(super) fn put_step(&self, step: &Step) -> Result<(), Error> {
        self.0.execute("INSERT OR IGNORE INTO steps VALUES (NULL, ?, ?)", (step.head.taken_at, pack(step)?))?;
        Ok(())
    }

    pub(super) fn rebase(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let whole = pack(&(&snapshot.head, snapshot.entries.iter().collect::<Vec<_>>()))?;
        self.0.execute("DELETE FROM base", [])?;
        self.0.execute("INSERT INTO base VALUES (?, ?)", (snapshot.head.taken_at, whole))?;
        Ok(())
    }

    pub(crate) fn has_steps_before(&self, moment: i64) -> Result<bool, Error> {
        Ok(self.0.prepare("SELECT 1 FROM steps WHERE taken_at < ?")?.exists([moment])?)
    }

    /// Drops the steps before `moment`, and the copies that only they have needed.
    pub(crate) fn drop_before(&self, moment: i64, latest: &Snapshot) -> Result<(), Error> {
        self.rebase(latest)?;
        self.0.execute("DELETE FROM steps WHERE taken_at < ?", [moment])?;
        let mut needed = self.ids_in_steps()?;
        needed.extend(latest.entries.values().filter_map(Entry::id));
        self.sweep(needed)
    }

    /// The contents that are one side of some change.
    pub(crate) fn ids_in_steps(&self) -> Result<HashSet<Id>, Error> {
        let mut ids = HashSet::new();
        self.steps(i64::MIN, i64::MAX, |step| {
            ids.extend(step.differences.iter().flat_map(|it| it.old.iter().chain(&it.new)).filter_map(Entry::id));
        })?;
        Ok(ids)
    }
}
