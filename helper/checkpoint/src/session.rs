//! The way into a vault: one transaction at a time, with what is remembered between two, and a salvage if it is damaged.

use std::collections::HashSet;
use std::path::Path;

use crate::Error;
use crate::entry::{Entry, Id, Stamp};
use crate::snapshot::Snapshot;
use crate::vault::{self, Vault};
use crate::walk::KnownRepositories;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// The vault's file as this process has left it, since it was last verified.
    trusted: Option<Stamp>,
    /// The latest snapshot, and the copies that it names and the vault lacks.
    pub latest: Option<(Snapshot, HashSet<Id>)>,
    pub repositories: KnownRepositories,
}

impl Memory {
    /// Runs `work` as one transaction. If that finds the vault damaged, it runs again on what is whole.
    pub(crate) fn transact<T>(
        &mut self,
        store: &Path,
        work: impl Fn(&mut Self, &Vault) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match self.try_once(store, &work) {
            Err(error) if vault::is_damage(&error) => {
                tracing::warn!(%error, "damaged checkpoints are set aside");
                vault::salvage(store)?;
                self.try_once(store, &work)
            }
            outcome => outcome,
        }
    }

    fn try_once<T>(&mut self, store: &Path, work: impl Fn(&mut Self, &Vault) -> Result<T, Error>) -> Result<T, Error> {
        let vault = Vault::open(store)?;
        if self.trusted != stamp(store) {
            self.trusted = None;
            self.latest = None;
        }
        let outcome = work(self, &vault).and_then(|outcome| vault.commit().map(|()| outcome));
        if outcome.is_err() {
            self.latest = None;
        }
        self.trusted = self.trusted.and_then(|_| stamp(store));
        outcome
    }

    /// Takes the latest snapshot out, to build the next on it. A vault that anyone else has written is verified first,
    /// so that no later change counts on a copy that is damaged.
    pub(crate) fn take_latest(&mut self, vault: &Vault) -> Result<Option<(Snapshot, HashSet<Id>)>, Error> {
        if self.trusted.is_none() {
            vault.verify()?;
            self.trusted = Some(Stamp::default());
        }
        if let Some(latest) = self.latest.take() {
            return Ok(Some(latest));
        }
        let Some(snapshot) = vault.latest()? else { return Ok(None) };
        let stored = vault.ids()?;
        let copies = snapshot.entries.values().filter_map(|entry| entry.content.copy());
        let lacking = copies.filter(|id| !stored.contains(id)).collect();
        Ok(Some((snapshot, lacking)))
    }
}

fn stamp(store: &Path) -> Option<Stamp> {
    vault::file(store).metadata().ok().map(|found| Entry::new(&found).stamp)
}
