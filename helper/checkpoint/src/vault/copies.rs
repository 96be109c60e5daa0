//! The contents of files. A large one is a recipe of chunks, so that its next version costs only what has changed.

use std::collections::HashSet;
use std::io::{Read, Write};

use fastcdc::v2020::StreamCDC;
use rayon::prelude::*;
use rusqlite::OptionalExtension;

use super::{Vault, deflate, pack, unpack};
use crate::Error;
use crate::entry::{Id, Naming};

/// In bytes.
pub(crate) const CHUNKED_FROM: u64 = 256 << 10;
const SMALLEST_CHUNK: usize = 16 << 10;
const USUAL_CHUNK: usize = 64 << 10;
const LARGEST_CHUNK: usize = 256 << 10;
/// How many chunks are in memory at once.
const BATCH: usize = 64;

impl Vault {
    pub(crate) fn has(&self, id: Id) -> Result<bool, Error> {
        let either = "SELECT 1 FROM copies WHERE id = ?1 UNION ALL SELECT 1 FROM recipes WHERE id = ?1";
        Ok(self.0.prepare_cached(either)?.exists([id.0])?)
    }

    pub(crate) fn put(&self, content: &[u8]) -> Result<Id, Error> {
        let size = content.len() as u64;
        let id = if size < CHUNKED_FROM { self.put_all(&[content])?.pop() } else { self.put_in_chunks(content, size)? };
        id.ok_or(Error::Gone)
    }

    /// Stores each of `contents` whole.
    pub(crate) fn put_all(&self, contents: &[impl AsRef<[u8]> + Sync]) -> Result<Vec<Id>, Error> {
        let ids: Vec<_> = contents.par_iter().map(|content| Id::of(content.as_ref())).collect();
        let mut is_stored = self.0.prepare_cached("SELECT 1 FROM copies WHERE id = ?")?;
        let mut new = Vec::new();
        for (id, content) in ids.iter().zip(contents) {
            if !is_stored.exists([id.0])? {
                new.push((*id, content.as_ref()));
            }
        }
        for (id, deflated) in new.par_iter().map(|(id, content)| (*id, deflate(content))).collect::<Vec<_>>() {
            self.put_deflated(id, &deflated)?;
        }
        Ok(ids)
    }

    pub(super) fn put_deflated(&self, id: Id, deflated: &[u8]) -> Result<(), Error> {
        self.0.prepare_cached("INSERT OR IGNORE INTO copies VALUES (?, ?)")?.execute((id.0, deflated))?;
        Ok(())
    }

    /// Stores the first `size` bytes of `source`. Nothing if it has fewer, or cannot be read.
    pub(crate) fn put_in_chunks(&self, source: impl Read, size: u64) -> Result<Option<Id>, Error> {
        let mut chunks = StreamCDC::new(source.take(size), SMALLEST_CHUNK, USUAL_CHUNK, LARGEST_CHUNK);
        let mut naming = Naming::new(size);
        let mut recipe = Vec::new();
        loop {
            let batch: Result<Vec<_>, _> = chunks.by_ref().take(BATCH).map(|chunk| chunk.map(|it| it.data)).collect();
            let Ok(batch) = batch.inspect_err(|error| tracing::warn!(%error, "a file cannot be read to its end"))
            else {
                return Ok(None);
            };
            if batch.is_empty() {
                break;
            }
            for chunk in &batch {
                naming.add(chunk);
            }
            recipe.extend(self.put_all(&batch)?);
        }
        let Some(id) = naming.finish() else { return Ok(None) };
        self.put_recipe(id, &recipe)?;
        Ok(Some(id))
    }

    pub(super) fn put_recipe(&self, id: Id, chunks: &[Id]) -> Result<(), Error> {
        self.0.prepare_cached("INSERT OR IGNORE INTO recipes VALUES (?, ?)")?.execute((id.0, pack(&chunks)?))?;
        Ok(())
    }

    /// Nothing for a copy that is missing.
    pub(crate) fn get(&self, id: Id) -> Result<Option<Vec<u8>>, Error> {
        if !self.has(id)? {
            return Ok(None);
        }
        let mut content = Vec::new();
        self.copy_out(id, &mut content)?;
        Ok(Some(content))
    }

    pub(crate) fn copy_out(&self, id: Id, to: &mut impl Write) -> Result<(), Error> {
        let mut select = self.0.prepare_cached("SELECT deflated FROM copies WHERE id = ?")?;
        for chunk in self.chunks(id)? {
            let deflated: Option<Vec<u8>> = select.query_row([chunk.0], |row| row.get(0)).optional()?;
            to.write_all(&deflated.and_then(|deflated| inflate(chunk, &deflated)).ok_or(Error::DamagedCopy)?)?;
        }
        Ok(())
    }

    /// What is stored whole is its own only chunk.
    fn chunks(&self, id: Id) -> Result<Vec<Id>, Error> {
        let mut select = self.0.prepare_cached("SELECT chunks FROM recipes WHERE id = ?")?;
        let recipe: Option<Vec<u8>> = select.query_row([id.0], |row| row.get(0)).optional()?;
        recipe.map_or(Ok(vec![id]), |recipe| unpack(&recipe))
    }

    pub(crate) fn ids(&self) -> Result<HashSet<Id>, Error> {
        let mut select = self.0.prepare("SELECT id FROM copies UNION ALL SELECT id FROM recipes")?;
        Ok(select.query_map([], |row| row.get(0).map(Id))?.collect::<Result<_, _>>()?)
    }

    pub(super) fn verify_copies(&self) -> Result<(), Error> {
        let mut select = self.0.prepare("SELECT id, deflated FROM copies")?;
        let mut rows = select.query_map([], |row| Ok((Id(row.get(0)?), row.get::<_, Vec<u8>>(1)?)))?.peekable();
        while rows.peek().is_some() {
            let batch = rows.by_ref().take(BATCH).collect::<Result<Vec<_>, _>>()?;
            if batch.par_iter().any(|(id, deflated)| inflate(*id, deflated).is_none()) {
                return Err(Error::DamagedCopy);
            }
        }
        for recipe in self.0.prepare("SELECT chunks FROM recipes")?.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
            unpack::<Vec<Id>>(&recipe?)?;
        }
        Ok(())
    }

    /// Deletes all but `needed`.
    pub(crate) fn sweep(&self, needed: HashSet<Id>) -> Result<(), Error> {
        let mut staying = needed.clone();
        for id in needed {
            staying.extend(self.chunks(id)?);
        }
        for id in self.ids()?.difference(&staying) {
            self.0.prepare_cached("DELETE FROM copies WHERE id = ?")?.execute([id.0])?;
            self.0.prepare_cached("DELETE FROM recipes WHERE id = ?")?.execute([id.0])?;
        }
        Ok(())
    }
}

/// Nothing unless it comes out as what `id` names.
pub(super) fn inflate(id: Id, deflated: &[u8]) -> Option<Vec<u8>> {
    miniz_oxide::inflate::decompress_to_vec(deflated).ok().filter(|content| Id::of(content) == id)
}
