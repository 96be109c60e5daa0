//! The SQLite file that holds one project's snapshots and copies, for one chat or job.
//!
//! A snapshot is stored as its difference from the one before, and every so often whole.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use crate::Error;
use crate::entry::{Entry, Id};
use crate::snapshot::{Head, Snapshot};

const VERSION: u32 = 2;
/// Past this many bytes, the oldest snapshots are dropped.
const MAX_SIZE: u64 = 96 << 20;
/// The most differences that follow one whole snapshot.
const MAX_CHAIN: i64 = 200;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS copies (id BLOB PRIMARY KEY, deflated BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS snapshots (
        number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, is_whole INTEGER NOT NULL, head BLOB NOT NULL, entries BLOB NOT NULL
    );";

/// Each path with its new entry, or with none if it is gone.
type Difference<'a> = Vec<(&'a [u8], Option<Entry>)>;

/// From one snapshot to the next.
pub(crate) struct Step<'a> {
    /// When the earlier one was taken.
    pub since: i64,
    /// What the earlier one had, for each path that differs.
    pub replaced: &'a BTreeMap<Vec<u8>, Option<Entry>>,
    pub now: &'a Snapshot,
}

/// All that is done through one of these is one transaction, which [`Vault::commit`] ends.
pub(crate) struct Vault(Connection);

impl Vault {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        store::private_folder(folder)?;
        let db = Connection::open(folder.join("checkpoints.sqlite"))?;
        db.busy_timeout(std::time::Duration::from_secs(60))?;
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            // The tables join the first transaction, since each transaction waits for the disk.
            0 => db.execute_batch(&format!(
                "PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {VERSION}"
            ))?,
            VERSION => db.execute_batch("BEGIN IMMEDIATE")?,
            _ => return Err(Error::Newer),
        }
        Ok(Self(db))
    }

    pub fn commit(self) -> Result<(), Error> {
        Ok(self.0.execute_batch("COMMIT")?)
    }

    pub fn has(&self, id: Id) -> Result<bool, Error> {
        Ok(self.0.prepare_cached("SELECT 1 FROM copies WHERE id = ?")?.exists([id.0])?)
    }

    pub fn put(&self, content: &[u8]) -> Result<Id, Error> {
        let (id, deflated) = (Id::of(content), miniz_oxide::deflate::compress_to_vec(content, 1));
        self.0.prepare_cached("INSERT OR REPLACE INTO copies VALUES (?, ?)")?.execute((id.0, deflated))?;
        Ok(id)
    }

    /// Nothing for a copy that is missing or damaged.
    pub fn get(&self, id: Id) -> Result<Option<Vec<u8>>, Error> {
        let mut select = self.0.prepare_cached("SELECT deflated FROM copies WHERE id = ?")?;
        let deflated: Option<Vec<u8>> = select.query_row([id.0], |row| row.get(0)).optional()?;
        let content = deflated.and_then(|deflated| miniz_oxide::inflate::decompress_to_vec(&deflated).ok());
        Ok(content.filter(|content| Id::of(content) == id))
    }

    pub fn latest(&self) -> Result<Snapshot, Error> {
        self.at(i64::MAX)
    }

    pub fn load(&self, id: &str) -> Result<Snapshot, Error> {
        self.at(self.number(id)?.ok_or(Error::Gone)?)
    }

    /// Takes `snapshot`, which is the one called `from`, to each later one up to `to`.
    pub fn walk(&self, mut snapshot: Snapshot, from: &str, to: &str, mut visit: impl FnMut(Step)) -> Result<(), Error> {
        let numbers = (self.number(from)?.ok_or(Error::Gone)?, self.number(to)?.ok_or(Error::Gone)?);
        let select = "SELECT head, entries, is_whole FROM snapshots WHERE number > ? AND number <= ? ORDER BY number";
        let (mut select, mut since, mut replaced) = (self.0.prepare(select)?, snapshot.head.taken_at, BTreeMap::new());
        for row in select.query_map(numbers, |row| <(Vec<u8>, Vec<u8>, bool)>::try_from(row))? {
            let (head, mut entries, is_whole) = row?;
            snapshot.head = postcard::from_bytes::<Head>(&head)?;
            if is_whole {
                let whole = postcard::from_bytes::<Difference>(&entries)?.into_iter();
                let whole = whole.filter_map(|(key, entry)| Some((key.to_vec(), entry?))).collect();
                entries = difference(&snapshot, &Snapshot { entries: whole, ..Snapshot::default() })?;
            }
            for (key, entry) in postcard::from_bytes::<Difference>(&entries)? {
                let old = match entry {
                    Some(entry) => snapshot.entries.insert(key.to_vec(), entry),
                    None => snapshot.entries.remove(key),
                };
                replaced.entry(key.to_vec()).or_insert(old);
            }
            // A snapshot that Git has failed holds no files, and is passed over.
            if snapshot.head.untracked.is_none() {
                visit(Step { since, replaced: &std::mem::take(&mut replaced), now: &snapshot });
                since = snapshot.head.taken_at;
            }
        }
        Ok(())
    }

    /// Adds `snapshot` after `previous`, which must be the latest, and returns its id.
    pub fn add(&self, snapshot: &Snapshot, previous: &Snapshot) -> Result<String, Error> {
        let chain = "SELECT max(number) - (SELECT max(number) FROM snapshots WHERE is_whole) FROM snapshots";
        let is_whole = self.0.query_row(chain, [], |row| row.get::<_, Option<i64>>(0))?.is_none_or(|n| n >= MAX_CHAIN);
        let id = format!("{VERSION}-{:x}", snapshot.head.taken_at);
        let entries =
            if is_whole { difference(&Snapshot::default(), snapshot)? } else { difference(previous, snapshot)? };
        let row = (&id, is_whole, postcard::to_stdvec(&snapshot.head)?, entries);
        self.0.execute("INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?)", row)?;
        Ok(id)
    }

    /// Drops the oldest snapshots while the file is too large, but none from `needed` on.
    pub fn trim(&self, needed: &str) -> Result<(), Error> {
        let Some(needed) = self.number(needed)? else { return Ok(()) };
        let size = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        while self.0.query_row(size, [], |row| row.get::<_, i64>(0))?.unsigned_abs() > MAX_SIZE {
            let oldest: i64 = self.0.query_row("SELECT min(number) FROM snapshots", [], |row| row.get(0))?;
            if oldest == needed {
                break;
            }
            let first_kept = (oldest + needed + 1) / 2;
            tracing::info!(dropped = first_kept - oldest, "the oldest checkpoints make room");
            let whole = difference(&Snapshot::default(), &self.at(first_kept)?)?;
            self.0.execute("UPDATE snapshots SET is_whole = 1, entries = ? WHERE number = ?", (whole, first_kept))?;
            self.0.execute("DELETE FROM snapshots WHERE number < ?", [first_kept])?;
            self.sweep()?;
        }
        Ok(())
    }

    /// Deletes the copies that no snapshot names.
    fn sweep(&self) -> Result<(), Error> {
        let mut named = HashSet::new();
        for entries in self.0.prepare("SELECT entries FROM snapshots")?.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
            named.extend(postcard::from_bytes::<Difference>(&entries?)?.iter().filter_map(|(_, entry)| (*entry)?.id()));
        }
        let mut select = self.0.prepare("SELECT id FROM copies")?;
        let copies = select.query_map([], |row| row.get(0).map(Id))?.collect::<Result<Vec<_>, _>>()?;
        for id in copies.into_iter().filter(|id| !named.contains(id)) {
            self.0.prepare_cached("DELETE FROM copies WHERE id = ?")?.execute([id.0])?;
        }
        Ok(())
    }

    fn number(&self, id: &str) -> Result<Option<i64>, Error> {
        Ok(self.0.query_row("SELECT number FROM snapshots WHERE id = ?", [id], |row| row.get(0)).optional()?)
    }

    fn at(&self, number: i64) -> Result<Snapshot, Error> {
        let mut select = self.0.prepare(
            "SELECT head, entries FROM snapshots WHERE number <= ?1
             AND number >= (SELECT max(number) FROM snapshots WHERE is_whole AND number <= ?1) ORDER BY number",
        )?;
        let mut snapshot = Snapshot::default();
        for row in select.query_map([number], |row| Ok((row.get::<_, Vec<u8>>(0)?, row.get::<_, Vec<u8>>(1)?)))? {
            let (head, entries) = row?;
            snapshot.head = postcard::from_bytes::<Head>(&head)?;
            let entries = postcard::from_bytes::<Difference>(&entries)?.into_iter();
            if snapshot.entries.is_empty() {
                // Built at once, which is several times faster than one by one.
                snapshot.entries = entries.filter_map(|(key, entry)| Some((key.to_vec(), entry?))).collect();
                continue;
            }
            for (key, entry) in entries {
                match entry {
                    Some(entry) => snapshot.entries.insert(key.to_vec(), entry),
                    None => snapshot.entries.remove(key),
                };
            }
        }
        Ok(snapshot)
    }
}

fn difference(old: &Snapshot, new: &Snapshot) -> Result<Vec<u8>, Error> {
    let changed = crate::snapshot::side_by_side(&old.entries, &new.entries).filter(|(_, old, new)| old != new);
    Ok(postcard::to_stdvec(&changed.map(|(key, _, new)| (key, new.copied())).collect::<Difference>())?)
}
