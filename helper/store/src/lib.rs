//! State on disk: private, versioned, written atomically, pruned.

use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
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
pub fn load_up_to<T: DeserializeOwned + Default>(newest: u32, path: &Path) -> Result<T, Unreadable> {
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
    save_as(VERSION, path, data)
}

pub fn save_as<T: Serialize>(version: u32, path: &Path, data: &T) -> io::Result<()> {
    write(path, &serde_json::to_vec(&Versioned { version, data })?)
}

/// Replaces `path` in one step, with a file that only the user can read.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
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
    let file = path.metadata()?;
    if !file.is_file() || file.len() > MAX_TEXT {
        return Err(io::Error::other("it is not a text file of at most 256 KiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}
