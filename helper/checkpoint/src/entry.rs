//! What is known of one path at one moment.

use std::fs::Metadata;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::access;

/// A larger file is kept like any other, but is never held in memory. So it is not shown, merged or put in a patch.
pub(crate) const MAX_IN_MEMORY: u64 = 64 << 20;
const READ_AT_ONCE: usize = 256 << 10;
pub(crate) const SECOND: i64 = 1_000_000_000;

/// Names content as Git names a blob, so that the two can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Id(pub [u8; 20]);

impl Id {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut naming = Naming::new(bytes.len() as u64);
        naming.add(bytes);
        Self(naming.hash.finalize().into())
    }

    /// Nothing if the file changes its length meanwhile.
    pub(crate) fn of_file(path: &Path) -> io::Result<Option<Self>> {
        let file = access::open(path)?;
        let size = file.metadata()?.len();
        let mut naming = Naming::new(size);
        io::copy(&mut BufReader::with_capacity(READ_AT_ONCE, file.take(size)), &mut naming)?;
        Ok(naming.finish())
    }

    pub(crate) fn from_hex(hex: &[u8]) -> Option<Self> {
        let digit = |at: usize| char::from(hex[at]).to_digit(16).map(|digit| digit as u8);
        let mut id = (hex.len() == 40).then_some([0; 20])?;
        for (at, byte) in id.iter_mut().enumerate() {
            *byte = digit(2 * at)? << 4 | digit(2 * at + 1)?;
        }
        Some(Self(id))
    }

    pub(crate) fn hex(self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Works out the [`Id`] of content that comes in pieces.
pub(crate) struct Naming {
    hash: Sha1,
    size: u64,
    seen: u64,
}

impl Naming {
    pub(crate) fn new(size: u64) -> Self {
        Self { hash: Sha1::new().chain_update(format!("blob {size}\0")), size, seen: 0 }
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
        self.seen += bytes.len() as u64;
    }

    /// Nothing if the pieces did not come to the size.
    pub(crate) fn finish(self) -> Option<Id> {
        (self.seen == self.size).then(|| Id(self.hash.finalize().into()))
    }
}

impl io::Write for Naming {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    File,
    Link,
    Folder,
    /// A folder whose inside is not watched. Its [`Content`] says why.
    ShutFolder,
    /// A pipe, a socket or a device.
    Special,
}

/// What can be had of a file again. The stored formats go by the order of the variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Content {
    /// Git's index holds these very bytes. They are copied only once the file has changed.
    InGit(Id),
    Kept(Id),
    /// These three have no copy: they are past the budget, unreadable, or folders.
    Ignored,
    Closed,
    Unknown,
    KeptIgnored(Id),
    KeptClosed(Id),
    /// A build or an installer makes it, so it needs no copy.
    Rebuildable,
    /// A folder that is past the budget as a whole.
    TooLarge,
    /// The `.git` of one of the chat's own folders, of which there is a spare.
    Spared,
}

/// Who may be shown a file. The later ones are the more private.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Ordinary,
    /// Git ignores it.
    Ignored,
    /// A deny rule covers it.
    Closed,
    /// It is a repository's own folder.
    History,
}

impl Content {
    pub(crate) fn new(standing: Standing, copy: Option<Id>) -> Self {
        match standing {
            Standing::Ordinary | Standing::History => copy.map_or(Self::Unknown, Self::Kept),
            Standing::Ignored => copy.map_or(Self::Ignored, Self::KeptIgnored),
            Standing::Closed => copy.map_or(Self::Closed, Self::KeptClosed),
        }
    }

    pub(crate) fn standing(self) -> Standing {
        match self {
            Self::InGit(_) | Self::Kept(_) | Self::Unknown | Self::TooLarge => Standing::Ordinary,
            Self::Ignored | Self::KeptIgnored(_) | Self::Rebuildable => Standing::Ignored,
            Self::Closed | Self::KeptClosed(_) => Standing::Closed,
            Self::Spared => Standing::History,
        }
    }

    /// The copy in the vault.
    pub(crate) fn copy(self) -> Option<Id> {
        match self {
            Self::Kept(id) | Self::KeptIgnored(id) | Self::KeptClosed(id) => Some(id),
            _ => None,
        }
    }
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

impl Stamp {
    /// Whether a file with this stamp could have changed again after `moment`, and still have the same.
    pub(crate) fn is_too_recent_at(&self, moment: i64) -> bool {
        // Some file systems keep only whole seconds, or every other one.
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 20 };
        self.changed >= moment - tick
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub shape: Shape,
    pub mode: u32,
    pub stamp: Stamp,
    pub content: Content,
}

impl Entry {
    pub(crate) fn new(found: &Metadata) -> Self {
        let shape = match found.file_type() {
            kind if kind.is_file() => Shape::File,
            kind if kind.is_symlink() => Shape::Link,
            kind if kind.is_dir() => Shape::Folder,
            _ => Shape::Special,
        };
        let time = |seconds: i64, nanoseconds| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        let modified = time(found.mtime(), found.mtime_nsec());
        let changed = time(found.ctime(), found.ctime_nsec());
        let stamp = Stamp { inode: found.ino(), size: found.len(), modified, changed };
        Self {
            shape,
            mode: if shape == Shape::Link { 0 } else { found.mode() & 0o7777 },
            stamp,
            content: Content::Unknown,
        }
    }

    pub(crate) fn folder() -> Self {
        Self { shape: Shape::Folder, mode: 0o755, stamp: Stamp::default(), content: Content::Unknown }
    }

    /// What is at `path` now, with its content named if that can be read.
    pub(crate) fn at(path: &Path) -> io::Result<Option<Self>> {
        let _unlocked = access::Unlocked::to_reach(path);
        let entry = match path.symlink_metadata() {
            Ok(found) => Self::new(&found),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        Ok(Some(Self { content: Content::new(Standing::Ordinary, entry.name_content(path)), ..entry }))
    }

    /// Nothing if it is neither a file nor a link, or is unreadable.
    pub(crate) fn name_content(&self, path: &Path) -> Option<Id> {
        if self.shape != Shape::File {
            return self.read(path).map(|bytes| Id::of(&bytes));
        }
        Id::of_file(path).inspect_err(|error| tracing::debug!(%error, "a file cannot be read")).ok()?
    }

    /// A file's bytes or a link's target. Nothing if it is neither, too large or unreadable.
    pub(crate) fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.shape {
            Shape::Link => bytes = path.read_link().ok()?.into_os_string().into_vec(),
            Shape::File if self.stamp.size <= MAX_IN_MEMORY => {
                access::open(path).ok()?.take(MAX_IN_MEMORY + 1).read_to_end(&mut bytes).ok()?;
            }
            _ => return None,
        }
        (bytes.len() as u64 <= MAX_IN_MEMORY).then_some(bytes)
    }

    pub(crate) fn id(&self) -> Option<Id> {
        match self.content {
            Content::InGit(id) => Some(id),
            content => content.copy(),
        }
    }

    pub(crate) fn has_bytes(&self) -> bool {
        matches!(self.shape, Shape::File | Shape::Link)
    }

    /// Whether it is the same file as `other`, under whatever name, and has not been written since.
    pub(crate) fn is_the_file(&self, other: &Self) -> bool {
        let essence = |entry: &Self| (entry.shape, entry.stamp.inode, entry.stamp.size, entry.stamp.modified);
        essence(self) == essence(other)
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.shape, Shape::Folder | Shape::ShutFolder)
    }

    /// Whether the bytes are the same. Where they are not known, size and date must do.
    pub(crate) fn has_content_of(&self, other: &Self) -> bool {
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

/// When `path` was made, where the file system says.
pub(crate) fn birth(path: &Path) -> Option<i64> {
    path.symlink_metadata().and_then(|found| found.created()).ok().map(nanoseconds)
}

/// The time in Unix nanoseconds, as checkpoints count it.
pub fn now() -> i64 {
    nanoseconds(SystemTime::now())
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| time.as_nanos().try_into().unwrap_or(i64::MAX))
}
