//! Sets a damaged vault aside, and carries what is whole in it over to a new one.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, OptionalExtension, Row};

use super::copies::inflate;
use super::{Vault, unpack, version_2};
use crate::Error;
use crate::entry::Id;

/// After this many rows in a row that cannot be read, the rest of a table is given up.
const MAX_MISSES: u32 = 50_000;

pub(crate) fn is_damage(error: &Error) -> bool {
    match error {
        Error::DamagedCopy | Error::Undecodable(_) => true,
        Error::Vault(rusqlite::Error::SqliteFailure(failure, _)) => {
            // The last is what a table that is gone gives.
            matches!(failure.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
        }
        // A value has the wrong type.
        Error::Vault(_) => true,
        _ => false,
    }
}

pub(crate) fn damaged_file(store: &Path) -> PathBuf {
    store::damaged(&super::file(store))
}

/// If this fails, as on a full disk, the damaged vault stays in its place for the next try.
pub(crate) fn salvage(store: &Path) -> Result<(), Error> {
    let file = super::file(store);
    let new_file = tempfile::NamedTempFile::new_in(store)?.into_temp_path();
    let new = Vault::open_file(&new_file)?;
    let old = Connection::open(&file)?;
    // Only then does SQLite read a file that is shorter than its header says.
    if let Err(error) = old.execute_batch("PRAGMA writable_schema = ON") {
        tracing::warn!(%error, "nothing can be read of the damaged checkpoints");
    }
    let pair = |row: &Row| Ok((Id(row.get(1)?), row.get::<_, Vec<u8>>(2)?));
    each_row(&old, "id, deflated FROM copies", pair, |(id, deflated)| match inflate(id, &deflated) {
        Some(_) => new.put_deflated(id, &deflated),
        None => Ok(()),
    })?;
    let whole = new.ids()?;
    each_row(&old, "id, chunks FROM recipes", pair, |(id, chunks)| match unpack::<Vec<Id>>(&chunks) {
        Ok(chunks) if chunks.iter().all(|chunk| whole.contains(chunk)) => new.put_recipe(id, &chunks),
        _ => Ok(()),
    })?;
    let mut last_step = None;
    let packed = |row: &Row| row.get::<_, Vec<u8>>(1);
    each_row(&old, "step FROM steps", packed, |step| match unpack(&step) {
        Ok(step) => new.put_step(last_step.insert(step)),
        Err(_) => Ok(()),
    })?;
    if last_step.is_none()
        && let Err(error) = version_2::migrate(&old, &new)
    {
        tracing::info!(%error, "no further snapshot of format 2 can be read");
    }
    carry_base_over(&old, &new)?;
    new.commit()?;
    drop(old);

    store::set_aside(&file)?;
    Ok(new_file.persist(&file).map_err(|error| error.error)?)
}

/// The base is of use only if every step after it is whole too.
fn carry_base_over(old: &Connection, new: &Vault) -> Result<(), Error> {
    let base = old.query_row("SELECT taken_at, snapshot FROM base", [], |row| <(i64, Vec<u8>)>::try_from(row));
    let Ok((taken_at, snapshot)) = base else { return Ok(()) };
    let mut expected = Some(taken_at);
    new.steps(taken_at, i64::MAX, |step| {
        expected = expected.filter(|moment| step.since == Some(*moment)).map(|_| step.head.taken_at);
    })?;
    if expected.is_some() && miniz_oxide::inflate::decompress_to_vec_zlib(&snapshot).is_ok() {
        new.0.execute("INSERT INTO base VALUES (?, ?)", (taken_at, snapshot))?;
    }
    Ok(())
}

/// Rows are read one by one, so that a damaged page costs only its own.
fn each_row<T>(
    old: &Connection,
    columns_and_table: &str,
    read: impl Fn(&Row) -> rusqlite::Result<T>,
    mut keep: impl FnMut(T) -> Result<(), Error>,
) -> Result<(), Error> {
    let Ok(mut select) = old.prepare(&format!("SELECT rowid, {columns_and_table} WHERE rowid >= ? LIMIT 1")) else {
        return Ok(());
    };
    let mut next: i64 = 0;
    let mut misses = 0;
    while misses < MAX_MISSES {
        match select.query_row([next], |row| Ok((row.get::<_, i64>(0)?, read(row)?))).optional() {
            Ok(None) => break,
            Ok(Some((number, value))) if (next..i64::MAX).contains(&number) => {
                keep(value)?;
                next = number + 1;
                misses = 0;
            }
            _ => {
                next = next.saturating_add(1);
                misses += 1;
            }
        }
    }
    Ok(())
}
