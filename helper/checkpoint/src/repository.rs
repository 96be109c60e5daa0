//! What a snapshot asks of a Git repository. None of it reads a file of the work tree through a filter.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::entry::{Entry, Id, SECOND, Stamp};
use crate::git::{self, Git};

/// Matches the files that no attribute converts on their way into Git.
const UNCONVERTED: &str = ":(exclude,attr:!text !eol !crlf !filter !ident !working-tree-encoding)";
/// About what `ls-files --stage --debug` prints for one file.
const BYTES_LISTED: usize = 180;

pub(crate) struct Repository {
    /// Git at the top of the work tree.
    git: Git,
    pub index_stamp: Stamp,
}

/// Paths from the top of the work tree. A folder is among them only if it is ignored whole.
pub(crate) type Ignored = HashSet<Vec<u8>>;
/// By path from the top of the work tree.
pub(crate) type Index = HashMap<Vec<u8>, Indexed>;

pub(crate) struct Indexed {
    pub id: Id,
    /// The file as Git last saw it, if the blob can be trusted to be that file's very bytes.
    stamp: Option<Stamp>,
}

impl Indexed {
    pub fn is_surely(&self, found: &Stamp) -> bool {
        // The index has 32 bits for these.
        self.stamp == Some(Stamp { inode: found.inode & u64::from(u32::MAX), ..*found })
    }
}

impl Repository {
    pub async fn around(folder: &Path) -> Result<Self, Error> {
        let found = Git::new(folder).run(&["rev-parse", "--show-cdup", "--git-path", "index"], &[]).await;
        let found = found.inspect_err(|error| tracing::debug!(%error, "no repository")).unwrap_or_default();
        let lines: Vec<_> = found.strip_suffix(b"\n").unwrap_or_default().splitn(2, |byte| *byte == b'\n').collect();
        let [top, index] = lines[..] else {
            return Err(Error::Untracked("this folder is not in a Git repository, or Git is not installed".into()));
        };
        let index_stamp = folder.join(git::path(index)).metadata().map(|index| Entry::new(&index).stamp);
        let git = Git::new(&folder.join(git::path(top)).canonicalize()?).env("GIT_OPTIONAL_LOCKS", "0");
        Ok(Self { git, index_stamp: index_stamp.unwrap_or_default() })
    }

    pub fn top(&self) -> &Path {
        self.git.folder()
    }

    pub async fn ignored(&self) -> Result<Ignored, Error> {
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = self.git.run(&list, &[]).await?;
        let names: Vec<_> = git::fields(&ignored).map(|name| name.strip_suffix(b"/").unwrap_or(name)).collect();
        // Git also lists a folder that merely holds nothing but ignored files. It then lists those too.
        let parents: HashSet<_> = names.iter().filter_map(|name| git::path(name).parent()).collect();
        Ok(names.iter().filter(|name| !parents.contains(git::path(name))).map(|name| name.to_vec()).collect())
    }

    pub async fn index(&self) -> Result<Index, Error> {
        let with_magic = self.git.clone().env("GIT_LITERAL_PATHSPECS", "0");
        let (listed, converted, autocrlf) = tokio::try_join!(
            self.git.run(&["ls-files", "-z", "--stage", "--debug"], &[]),
            with_magic.run(&["ls-files", "-z", "--", ".", UNCONVERTED], &[]),
            self.git.run(&["config", "--default", "false", "--get", "core.autocrlf"], &[]),
        )?;
        let converted: HashSet<_> = git::fields(&converted).collect();
        let converts_all = autocrlf.trim_ascii() != b"false";
        let (mut index, mut rest) = (HashMap::with_capacity(listed.len() / BYTES_LISTED), &listed[..]);
        while let Some((name, id, stamp)) = read_indexed(&mut rest) {
            // A file as new as the index may have changed since, within the clock's tick.
            let is_sure = |stamp: &Stamp| stamp.changed < self.index_stamp.modified;
            let stamp = stamp.filter(|stamp| is_sure(stamp) && !converts_all && !converted.contains(name));
            index.extend(id.map(|id| (name.to_vec(), Indexed { id, stamp })));
        }
        Ok(index)
    }
}

/// Reads `<mode> <id> <stage>\t<name>\0`, and the five lines of `--debug` that follow.
fn read_indexed<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<Id>, Option<Stamp>)> {
    let mut until = |end: u8| {
        let (part, after) = rest.split_at(rest.iter().position(|byte| *byte == end)?);
        *rest = &after[1..];
        Some(part)
    };
    let (_mode, id, _stage, name) = (until(b' ')?, until(b' ')?, until(b'\t')?, until(0)?);
    let lines = [until(b'\n')?, until(b'\n')?, until(b'\n')?, until(b'\n')?, until(b'\n')?];
    let pair = |line: &[u8]| {
        let mut numbers = line.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
        let add_digit = |sum: u32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let mut next = || numbers.next()?.iter().try_fold(0, add_digit);
        next().zip(next())
    };
    let time = |line| pair(line).map(|(seconds, nanoseconds)| i64::from(seconds) * SECOND + i64::from(nanoseconds));
    let stamp = || {
        let (inode, size) = (pair(lines[2])?.1.into(), pair(lines[4])?.0.into());
        Some(Stamp { inode, size, changed: time(lines[0])?, modified: time(lines[1])? })
    };
    Some((name, Id::from_hex(id), stamp()))
}

/// The blobs among `ids` that the repository at `top` still has.
pub(crate) async fn blobs(top: &[u8], ids: &[Id]) -> Result<Vec<Vec<u8>>, Error> {
    let asked: String = ids.iter().map(|id| id.hex() + "\n").collect();
    let output = Git::new(&PathBuf::from(git::path(top))).run(&["cat-file", "--batch"], asked.as_bytes()).await?;
    let (mut blobs, mut rest) = (Vec::new(), &output[..]);
    while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
        let size = String::from_utf8_lossy(&rest[..end]).rsplit(' ').next().and_then(|size| size.parse().ok());
        rest = &rest[end + 1..];
        if let Some((blob, after)) = size.and_then(|size| rest.split_at_checked(size)) {
            blobs.push(blob.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
    }
    Ok(blobs)
}

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
