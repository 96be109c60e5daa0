//! Turns the snapshots of format 2 into steps. Each was stored whole, or as the new side of its changes.

use rusqlite::Connection;
use serde::Deserialize;

use super::Vault;
use crate::Error;
use crate::entry::{Entry, Stamp};
use crate::snapshot::{Entries, Head, Key, Snapshot, Step};
use crate::stamps::Stamps;

#[derive(Deserialize)]
struct OldHead {
    taken_at: i64,
    untracked: Option<String>,
    guarded: Stamps,
    repositories: Vec<(Vec<u8>, Stamp)>,
}

/// Adds the snapshots of `old` to `vault`, as far as they can be read.
pub(super) fn migrate(old: &Connection, vault: &Vault) -> Result<(), Error> {
    let mut select = old.prepare("SELECT head, entries, is_whole FROM snapshots ORDER BY number")?;
    let mut entries = Entries::new();
    let mut previous: Option<Snapshot> = None;
    for row in select.query_map([], |row| <(Vec<u8>, Vec<u8>, bool)>::try_from(row))? {
        let (head, changes, is_whole) = row?;
        if is_whole {
            entries.clear();
        }
        for (key, entry) in postcard::from_bytes::<Vec<(Key, Option<Entry>)>>(&changes)? {
            match entry {
                Some(entry) => entries.insert(key, entry),
                None => entries.remove(&key),
            };
        }
        let OldHead { taken_at, untracked, guarded, repositories } = postcard::from_bytes(&head)?;
        let head = Head { taken_at, untracked, guarded, repositories, further: tops(&entries), unwatched: Vec::new() };
        // One that Git had failed holds no files.
        let shown = previous.as_ref().filter(|_| head.untracked.is_some()).map_or(&entries, |before| &before.entries);
        let snapshot = Snapshot { head, entries: shown.clone() };
        let step = match &previous {
            Some(before) => Step::between(before, &snapshot, |_| None),
            None => Step::first(snapshot.head.clone()),
        };
        vault.put_step(&step)?;
        previous = Some(snapshot);
    }
    previous.map_or(Ok(()), |latest| vault.rebase(&latest))
}

/// The further folders, which are the absolute paths whose own folder is not listed.
fn tops(entries: &Entries) -> Vec<Key> {
    let is_top = |key: &&Key| {
        crate::git::path(key).parent().is_some_and(|folder| !entries.contains_key(crate::repository::bytes(folder)))
    };
    entries.range(b"/".to_vec()..b"0".to_vec()).map(|(key, _)| key).filter(is_top).cloned().collect()
}
