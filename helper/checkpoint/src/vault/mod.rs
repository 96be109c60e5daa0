//! The SQLite file that holds one project's snapshots and copies, for one chat or job.

mod copies;
mod salvage;
mod steps;
mod version_2;

use std::path::{Path, PathBuf};

use rusqlite::Connection;

pub(crate) use self::copies::CHUNKED_FROM;
pub(crate) use self::salvage::{damaged_file, is_damage, salvage};
use crate::Error;

pub(crate) const VERSION: u32 = 3;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS copies (id BLOB PRIMARY KEY, deflated BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS recipes (id BLOB PRIMARY KEY, chunks BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS steps (number INTEGER PRIMARY KEY, taken_at INTEGER UNIQUE NOT NULL, step BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS base (taken_at INTEGER NOT NULL, snapshot BLOB NOT NULL);";

/// All that is done through one of these is one transaction, which [`Vault::commit`] ends.
pub(crate) struct Vault(Connection);

pub(crate) fn file(store: &Path) -> PathBuf {
    store.join("checkpoints.sqlite")
}

impl Vault {
    pub(crate) fn open(store: &Path) -> Result<Self, Error> {
        store::private_folder(store)?;
        Self::open_file(&file(store))
    }

    fn open_file(file: &Path) -> Result<Self, Error> {
        let db = Connection::open(file)?;
        db.busy_timeout(std::time::Duration::from_secs(60))?;
        #[cfg(test)]
        if FULL.lock().iter().any(|store| file.starts_with(store)) {
            db.pragma_update_and_check(None, "max_page_count", 1, |_| Ok(()))?;
        }
        let version = || db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        if version()? == 0 {
            db.execute_batch("PRAGMA auto_vacuum = FULL")?;
        }
        // With less, a power cut can take a commit back, and macOS leaves it in the disk's own cache.
        db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; BEGIN IMMEDIATE")?;
        let version = version()?;
        if version > VERSION {
            return Err(Error::Newer);
        }
        let vault = Self(db);
        if version < VERSION {
            vault.0.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}"))?;
        }
        if version == 2 {
            version_2::migrate(&vault.0, &vault)?;
            vault.0.execute_batch("DROP TABLE snapshots")?;
        }
        Ok(vault)
    }

    pub(crate) fn commit(self) -> Result<(), Error> {
        Ok(self.0.execute_batch("COMMIT")?)
    }

    /// Reads everything, and fails if any of it is damaged.
    pub(crate) fn verify(&self) -> Result<(), Error> {
        let verdict: String = self.0.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::DamagedCopy);
        }
        self.verify_copies()?;
        self.steps(i64::MIN, i64::MAX, |_| {})
    }

    /// In bytes.
    pub(crate) fn size(&self) -> Result<u64, Error> {
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(self.0.query_row(size, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
    }
}

fn deflate(content: &[u8]) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec(content, 1)
}

/// `value` with a checksum, since SQLite has none.
fn pack<T: serde::Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    Ok(miniz_oxide::deflate::compress_to_vec_zlib(&postcard::to_stdvec(value)?, 1))
}

fn unpack<T: serde::de::DeserializeOwned>(packed: &[u8]) -> Result<T, Error> {
    let bytes = miniz_oxide::inflate::decompress_to_vec_zlib(packed).map_err(|_| Error::DamagedCopy)?;
    Ok(postcard::from_bytes(&bytes)?)
}

/// The stores whose vaults cannot grow. SQLite then fails as it does on a full disk.
#[cfg(test)]
static FULL: parking_lot::Mutex<Vec<PathBuf>> = parking_lot::Mutex::new(Vec::new());

#[cfg(test)]
pub(crate) fn fill_disk(store: &Path, is_full: bool) {
    FULL.lock().retain(|other| other != store);
    if is_full {
        FULL.lock().push(store.to_owned());
    }
}
