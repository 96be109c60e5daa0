//! What is known of one path at one moment.

use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// A larger file that Git does not have is only stamped: a change to it is named, but cannot be taken back.
pub const MAX_FILE: u64 = 64 << 20;
pub(crate) const SECOND: i64 = 1_000_000_000;

/// Names content as Git names a blob, so that the two can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Id(pub [u8; 20]);

impl Id {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize().into())
    }

    pub fn from_hex(hex: &[u8]) -> Option<Self> {
        let digit = |at: usize| char::from(hex[at]).to_digit(16).map(|digit| digit as u8);
        let mut id = (hex.len() == 40).then_some([0; 20])?;
        for (at, byte) in id.iter_mut().enumerate() {
            *byte = digit(2 * at)? << 4 | digit(2 * at + 1)?;
        }
        Some(Self(id))
    }

    pub fn hex(self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    File,
    Link,
    Folder,
    /// A folder whose inside is not watched: it is ignored, closed, unreadable, or a repository's `.git`.
    ShutFolder,
    /// A pipe, a socket or a device.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Content {
    /// Git's index holds these very bytes. They are copied only once the file has changed.
    InGit(Id),
    Known(Id),
    Ignored,
    /// A deny rule covers it.
    Closed,
    /// Too large or unreadable, or a folder.
    Unknown,
}

/// What the file system says of a file. Times are in Unix nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    /// No program can set this time back.
    pub changed: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub shape: Shape,
    pub mode: u32,
    pub stamp: Stamp,
    pub content: Content,
}

impl Entry {
    pub fn new(found: &Metadata) -> Self {
        let shape = match found.file_type() {
            kind if kind.is_file() => Shape::File,
            kind if kind.is_symlink() => Shape::Link,
            kind if kind.is_dir() => Shape::Folder,
            _ => Shape::Special,
        };
        let time = |seconds: i64, nanoseconds| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        let (modified, changed) = (time(found.mtime(), found.mtime_nsec()), time(found.ctime(), found.ctime_nsec()));
        let stamp = Stamp { inode: found.ino(), size: found.len(), modified, changed };
        Self {
            shape,
            mode: if shape == Shape::Link { 0 } else { found.mode() & 0o7777 },
            stamp,
            content: Content::Unknown,
        }
    }

    pub fn folder() -> Self {
        Self { shape: Shape::Folder, mode: 0o755, stamp: Stamp::default(), content: Content::Unknown }
    }

    /// What is at `path` now, with its content named if that can be read.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        let entry = match path.symlink_metadata() {
            Ok(found) => Self::new(&found),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let content = entry.read(path).map_or(Content::Unknown, |bytes| Content::Known(Id::of(&bytes)));
        Ok(Some(Self { content, ..entry }))
    }

    /// A file's bytes or a link's target. Nothing if it is neither, too large or unreadable.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.shape {
            Shape::Link => bytes = path.read_link().ok()?.into_os_string().into_vec(),
            Shape::File if self.stamp.size <= MAX_FILE => {
                std::fs::File::open(path).ok()?.take(MAX_FILE + 1).read_to_end(&mut bytes).ok()?;
            }
            _ => return None,
        }
        (bytes.len() as u64 <= MAX_FILE).then_some(bytes)
    }

    pub fn id(&self) -> Option<Id> {
        match self.content {
            Content::InGit(id) | Content::Known(id) => Some(id),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.shape, Shape::Folder | Shape::ShutFolder)
    }

    /// Whether the bytes are the same. Where they are not known, size and date must do.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self.id(), other.id()) {
            _ if self.is_folder() || other.is_folder() => self.is_folder() && other.is_folder(),
            _ if self.shape != other.shape => false,
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => (self.stamp.size, self.stamp.modified) == (other.stamp.size, other.stamp.modified),
        }
    }
}

/// Whether two sides of a path have the same bytes and mode, or are both absent.
pub(crate) fn are_equal(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.has_content_of(other) && one.mode == other.mode,
        (one, other) => one.is_none() && other.is_none(),
    }
}

/// The time in Unix nanoseconds, as checkpoints count it.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos().try_into().unwrap_or(i64::MAX))
}
