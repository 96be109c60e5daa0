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

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    /// Git at the top of the work tree.
    git: Git,
    /// The folder that holds its objects.
    pub git_folder: PathBuf,
    index_file: PathBuf,
    pub index_stamp: Stamp,
}

/// By path from the top of the work tree.
#[derive(Default)]
pub(crate) struct Index {
    pub files: HashMap<Vec<u8>, Indexed>,
    /// Each folder with a tracked file somewhere in it.
    pub folders: HashSet<Vec<u8>>,
}

pub(crate) struct Indexed {
    /// Nothing in a repository that does not use SHA-1.
    pub id: Option<Id>,
    /// The file as Git last saw it, if the blob can be trusted to be that file's very bytes.
    stamp: Option<Stamp>,
}

impl Indexed {
    pub(crate) fn is_surely(&self, found: &Stamp) -> bool {
        // The index has 32 bits for these.
        self.stamp == Some(Stamp { inode: found.inode & u64::from(u32::MAX), ..*found })
    }
}

impl Repository {
    /// Nothing where there is none, where Git cannot read it, and where it ignores all of `folder`.
    pub(crate) async fn around(folder: &Path) -> Option<Self> {
        let question = ["rev-parse", "--show-cdup", "--git-common-dir", "--git-path", "index"];
        let found = Git::new(folder).run(&question, &[]).await;
        let found = found.inspect_err(|error| tracing::debug!(%error, "no repository")).ok()?;
        let lines: Vec<_> = found.strip_suffix(b"\n")?.split(|byte| *byte == b'\n').collect();
        let [top, git_folder, index] = lines[..] else { return None };
        let index_file = folder.join(git::path(index));
        let repository = Self {
            git: Git::new(&folder.join(git::path(top)).canonicalize().ok()?).env("GIT_OPTIONAL_LOCKS", "0"),
            git_folder: folder.join(git::path(git_folder)).canonicalize().ok()?,
            index_stamp: index_stamp(&index_file),
            index_file,
        };
        if !top.is_empty() {
            let name = bytes(folder.strip_prefix(repository.top()).ok()?);
            if !repository.ignored_among(&[name]).await.is_empty() {
                return None;
            }
        }
        Some(repository)
    }

    /// Whether it is as [`Self::around`] has found it, so that Git need not be asked again.
    pub(crate) fn is_current(&self) -> bool {
        self.index_stamp != Stamp::default() && self.index_stamp == index_stamp(&self.index_file)
    }

    pub(crate) fn top(&self) -> &Path {
        self.git.folder()
    }

    /// Those of `names` that match an ignore rule, tracked or not. If Git cannot say, all of them stay private.
    pub(crate) async fn ignored_among(&self, names: &[&[u8]]) -> HashSet<Vec<u8>> {
        if names.is_empty() {
            return HashSet::new();
        }
        // Without the dot, a leading colon would have a meaning.
        let asked: Vec<u8> = names.iter().flat_map(|name| [b"./", *name, b"\0"].concat()).collect();
        let git = self.git.clone().env("GIT_LITERAL_PATHSPECS", "0");
        match git.run_allowing(1, &["check-ignore", "--no-index", "-z", "--stdin"], &asked).await {
            Ok(ignored) => git::fields(&ignored).filter_map(|name| name.strip_prefix(b"./")).map(Vec::from).collect(),
            Err(error) => {
                tracing::warn!(%error, "it is not known which files are ignored");
                names.iter().map(|name| name.to_vec()).collect()
            }
        }
    }

    pub(crate) async fn index(&self) -> Result<Index, Error> {
        let with_magic = self.git.clone().env("GIT_LITERAL_PATHSPECS", "0");
        let (listed, converted, autocrlf) = tokio::try_join!(
            self.git.run(&["ls-files", "-z", "--stage", "--debug"], &[]),
            with_magic.run(&["ls-files", "-z", "--", ".", UNCONVERTED], &[]),
            self.git.run(&["config", "--default", "false", "--get", "core.autocrlf"], &[]),
        )?;
        let converted: HashSet<_> = git::fields(&converted).collect();
        let converts_all = autocrlf.trim_ascii() != b"false";
        let mut index = Index { files: HashMap::with_capacity(listed.len() / BYTES_LISTED), folders: HashSet::new() };
        let mut rest = &listed[..];
        while let Some((name, id, stamp)) = read_indexed(&mut rest) {
            // A file as new as the index may have changed since, within the clock's tick.
            let is_sure = |stamp: &Stamp| stamp.changed < self.index_stamp.modified;
            let stamp = stamp.filter(|stamp| is_sure(stamp) && !converts_all && !converted.contains(name));
            index.files.insert(name.to_vec(), Indexed { id, stamp });
            for folder in git::path(name).ancestors().skip(1).map(bytes) {
                if index.folders.contains(folder) {
                    break;
                }
                index.folders.insert(folder.to_vec());
            }
        }
        Ok(index)
    }
}

/// Without its change time, which a second name for the file moves.
fn index_stamp(file: &Path) -> Stamp {
    file.metadata().map(|found| Stamp { changed: 0, ..Entry::new(&found).stamp }).unwrap_or_default()
}

/// Reads `<mode> <id> <stage>\t<name>\0`, and the five lines of `--debug` that follow.
fn read_indexed<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<Id>, Option<Stamp>)> {
    let mut until = |end: u8| {
        let (part, after) = rest.split_at(rest.iter().position(|byte| *byte == end)?);
        *rest = &after[1..];
        Some(part)
    };
    let _mode = until(b' ')?;
    let id = until(b' ')?;
    let _stage = until(b'\t')?;
    let name = until(0)?;
    let lines = [until(b'\n')?, until(b'\n')?, until(b'\n')?, until(b'\n')?, until(b'\n')?];
    let pair = |line: &[u8]| {
        let mut numbers = line.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
        let add_digit = |sum: u32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let mut next = || numbers.next()?.iter().try_fold(0, add_digit);
        next().zip(next())
    };
    let time = |line| pair(line).map(|(seconds, nanoseconds)| i64::from(seconds) * SECOND + i64::from(nanoseconds));
    let stamp = || {
        let inode = pair(lines[2])?.1.into();
        let size = pair(lines[4])?.0.into();
        Some(Stamp { inode, size, changed: time(lines[0])?, modified: time(lines[1])? })
    };
    Some((name, Id::from_hex(id), stamp()))
}

/// The blobs among `ids` that `git` still has.
pub(crate) async fn blobs(git: &Git, ids: &[Id]) -> Result<Vec<Vec<u8>>, Error> {
    let asked: String = ids.iter().map(|id| id.hex() + "\n").collect();
    let output = git.run(&["cat-file", "--batch"], asked.as_bytes()).await?;
    let mut blobs = Vec::new();
    let mut rest = &output[..];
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

/// As `strip_prefix`, which is too slow for every file of a large project.
pub(crate) fn within<'a>(path: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}
