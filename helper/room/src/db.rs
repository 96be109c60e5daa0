//! One room's SQLite file.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Params, TransactionBehavior};
use serde::de::DeserializeOwned;

use crate::Error;
use crate::api::{Call, Context, KEPT_FOR};

const VERSION: u32 = 1;
const BUSY: Duration = Duration::from_secs(1);
/// 1 GiB, at 4 KiB a page.
const MAX_PAGES: u32 = 1 << 18;

/// Times are in milliseconds. `body` is the record as JSON, and the columns beside it are for finding it.
/// SQLite uses `unmerged_by_file` only for a query that repeats its condition word for word.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER, received_at INTEGER,
        developer TEXT, session TEXT, is_commit INTEGER, file TEXT, folder TEXT, body TEXT);
    CREATE INDEX IF NOT EXISTS by_time ON events (at);
    CREATE INDEX IF NOT EXISTS by_arrival ON events (received_at);
    CREATE INDEX IF NOT EXISTS by_session ON events (session, developer, at);
    CREATE INDEX IF NOT EXISTS by_file ON events (file, at);
    CREATE INDEX IF NOT EXISTS by_folder ON events (folder, at);
    CREATE INDEX IF NOT EXISTS unmerged_by_file ON events (file, at)
        WHERE body ->> 'git_branch' NOT IN ('main', 'master') AND body ->> 'merged' IS NULL;
    CREATE TABLE IF NOT EXISTS names (name TEXT, at INTEGER, event INTEGER, PRIMARY KEY (name, at, event)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS names_by_time ON names (at);
    CREATE TABLE IF NOT EXISTS claims (id TEXT PRIMARY KEY, ends_at INTEGER, body TEXT);
    CREATE INDEX IF NOT EXISTS by_end ON claims (ends_at);
    CREATE TABLE IF NOT EXISTS claimed (term TEXT, claim TEXT, PRIMARY KEY (term, claim)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS resolutions (file TEXT, at INTEGER, body TEXT);
    CREATE TABLE IF NOT EXISTS members (name TEXT PRIMARY KEY, key TEXT);
    CREATE TABLE IF NOT EXISTS messages (id TEXT PRIMARY KEY, recipient TEXT, at INTEGER, body TEXT);
    CREATE TABLE IF NOT EXISTS switched_off (feature TEXT PRIMARY KEY);";

pub struct Db(Connection);

impl Db {
    /// Makes the file if there is none, in a folder that only the user can read.
    pub fn open(path: &Path) -> Result<Self, Error> {
        path.parent().map_or(Ok(()), store::private_folder).map_err(|error| Error::Storage(path.into(), error))?;
        let db = Connection::open(path)?;
        db.busy_timeout(BUSY)?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
        // A checkpoint holds up every request while the disk syncs, so they are rare.
        db.pragma_update(None, "wal_autocheckpoint", 10_000)?;
        db.pragma_update(None, "max_page_count", MAX_PAGES)?;
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                db.pragma_update(None, "journal_mode", "WAL")?;
                db.execute_batch(&format!("BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {VERSION}; COMMIT;"))?;
            }
            VERSION => {}
            _ => return Err(Error::Newer(path.to_owned())),
        }
        Ok(Self(db))
    }

    /// Answers in one transaction, so that a refused call changes nothing. `key` proves a name, for the inbox.
    pub fn answer<C: Call>(&mut self, call: C, now: Timestamp, key: &str) -> Result<C::Reply, Error> {
        let behavior = if C::IS_POST { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
        let transaction = self.0.transaction_with_behavior(behavior)?;
        let reply = call.answer(&Context { db: &transaction, now, key })?;
        transaction.commit()?;
        Ok(reply)
    }

    pub fn prune(&self, now: Timestamp) -> Result<(), Error> {
        let horizon = (now - KEPT_FOR).as_millisecond();
        let ages = [
            ("events", "received_at"),
            ("names", "at"),
            ("claims", "ends_at"),
            ("resolutions", "at"),
            ("messages", "at"),
        ];
        for (table, time) in ages {
            self.0.execute(&format!("DELETE FROM {table} WHERE {time} < ?"), [horizon])?;
        }
        Ok(self.0.execute("DELETE FROM claimed WHERE claim NOT IN (SELECT id FROM claims)", []).map(drop)?)
    }

    pub fn allow_asking(&self, is_allowed: bool) -> Result<(), Error> {
        let allow = "DELETE FROM switched_off WHERE feature = 'asking'";
        let forbid = "REPLACE INTO switched_off VALUES ('asking')";
        Ok(self.0.execute(if is_allowed { allow } else { forbid }, []).map(drop)?)
    }

    /// Frees a name for a new key, and deletes what was sent to it. Returns whether it was taken.
    pub fn forget(&self, name: &str) -> Result<bool, Error> {
        self.0.execute("DELETE FROM messages WHERE recipient = ?", [name.to_lowercase()])?;
        Ok(self.0.execute("DELETE FROM members WHERE name = ?", [name.to_lowercase()])? > 0)
    }
}

impl Context<'_> {
    /// The records in the first column of a query.
    pub(crate) fn records<T: DeserializeOwned>(&self, query: &str, params: impl Params) -> Result<Vec<T>, Error> {
        let mut query = self.db.prepare_cached(query)?;
        let read = |row: &rusqlite::Row| {
            serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(|error| {
                rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, error.into())
            })
        };
        Ok(query.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn execute(&self, statement: &str, params: impl Params) -> Result<usize, Error> {
        Ok(self.db.prepare_cached(statement)?.execute(params)?)
    }
}
