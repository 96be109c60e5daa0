//! State on disk: private, versioned, written atomically and durably, pruned.

use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;
pub const MAX_TEXT: u64 = 256 << 10;
/// As long as Claude Code keeps a chat by default.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

#[derive(Debug)]
pub enum Unreadable {
    Newer,
    Damaged,
    /// The file may be whole: the disk or its permissions are at fault.
    Io(io::Error),
}

/// The stored value, or the default if nothing is stored.
pub fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Unreadable> {
    load_up_to(VERSION, path)
}

/// As [`load`], for a format whose versions up to `newest` can all be read as `T`.
fn load_up_to<T: DeserializeOwned + Default>(newest: u32, path: &Path) -> Result<T, Unreadable> {
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(_) if !path.exists() => return Ok(T::default()),
        Err(error) => return Err(Unreadable::Io(error)),
    };
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    if serde_json::from_slice(&bytes).is_ok_and(|header: Header| header.version > newest) {
        return Err(Unreadable::Newer);
    }
    serde_json::from_slice(&bytes).map(|stored: Versioned<T>| stored.data).map_err(|_| Unreadable::Damaged)
}

pub fn save<T: Serialize>(path: &Path, data: &T) -> io::Result<()> {
    write(path, &serde_json::to_vec(&Versioned { version: VERSION, data })?)
}

/// As [`save`], for what can be had again after a power cut. It does not wait for the disk.
pub fn jot_down<T: Serialize>(path: &Path, data: &T) -> io::Result<()> {
    jot(path, &serde_json::to_vec(&Versioned { version: VERSION, data })?)
}

/// Replaces `path` in one step, with a file that only the user can read. It is on the disk when this returns.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = draft(path, bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(path.with_file_name("."))?.sync_all()
}

/// As [`write`], for what can be had again after a power cut. It does not wait for the disk.
pub fn jot(path: &Path, bytes: &[u8]) -> io::Result<()> {
    draft(path, bytes)?.persist(path)?;
    Ok(())
}

fn draft(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file)
}

/// A record that undo depends on. It is written twice, so that damage to one file loses nothing.
pub struct Twins {
    pub file: PathBuf,
    /// The newest version, which is the one written. All earlier ones can be read as the same type.
    pub version: u32,
}

/// What [`Twins::load`] has found.
#[derive(Debug, PartialEq)]
pub enum Found<T> {
    /// The default, if nothing is stored.
    Whole(T),
    /// The file is damaged, and this is from its twin.
    Mended(T),
    /// Both are damaged.
    Lost,
}

impl Twins {
    pub fn save<T: Serialize>(&self, data: &T) -> io::Result<()> {
        let bytes = serde_json::to_vec(&Versioned { version: self.version, data })?;
        write(&self.twin(), &bytes)?;
        write(&self.file, &bytes)
    }

    /// Changes nothing on the disk.
    pub fn load<T: DeserializeOwned + Default>(&self) -> Result<Found<T>, Unreadable> {
        let is_missing = !self.file.exists() && self.twin().exists();
        match load_up_to(self.version, &self.file) {
            Err(Unreadable::Damaged) => {}
            Ok(_) if is_missing => {}
            loaded => return loaded.map(Found::Whole),
        }
        let twin = load_up_to::<Option<T>>(self.version, &self.twin());
        Ok(twin.ok().flatten().map_or(Found::Lost, Found::Mended))
    }

    fn twin(&self) -> PathBuf {
        self.file.with_extension("twin")
    }
}

/// Where [`set_aside`] puts `file`.
pub fn damaged(file: &Path) -> PathBuf {
    file.with_extension("damaged")
}

/// Moves a damaged file out of the way, if it is there. Its date then says when that was.
pub fn set_aside(file: &Path) -> io::Result<()> {
    if !file.exists() {
        return Ok(());
    }
    std::fs::rename(file, damaged(file))?;
    std::fs::File::open(damaged(file))?.set_modified(std::time::SystemTime::now())
}

/// What `folder` holds. Nothing if it cannot be listed.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether `file` has been written within the last `span`.
pub fn is_newer_than(span: Duration, file: &Path) -> bool {
    let date = file.metadata().and_then(|found| found.modified());
    date.is_ok_and(|date| date.elapsed().unwrap_or_default() < span)
}

pub fn private_folder(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// `id` as a file name. Ids come from outside, so any unusual one is hashed.
pub fn name(id: &str) -> String {
    let is_plain =
        (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if is_plain { id.to_owned() } else { format!("{:.24x}", Sha256::digest(id)) }
}

/// Removes whatever in `folder` has not been written to for a month.
pub fn prune(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|entry| entry.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR)
            && let Err(error) = std::fs::remove_dir_all(entry.path()).or_else(|_| std::fs::remove_file(entry.path()))
        {
            tracing::info!(%error, "old state cannot be removed");
        }
    }
}

/// A small file that a person has written, in UTF-8 or with a byte-order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_up_to(MAX_TEXT, path)
}

/// As [`read_text`], for a file of up to `size` bytes.
pub fn read_text_up_to(size: u64, path: &Path) -> io::Result<String> {
    let file = path.metadata()?;
    if !file.is_file() || file.len() > size {
        return Err(io::Error::other(format!("it is not a text file of at most {} KiB", size >> 10)));
    }
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

/// `message` as a line of JSON.
pub fn json_line(message: &impl serde::Serialize) -> Vec<u8> {
    let line = serde_json::to_vec(message).inspect_err(|error| tracing::error!(%error, "a message has no JSON form"));
    [line.unwrap_or_default(), b"\n".into()].concat()
}
