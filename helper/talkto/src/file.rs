//! The file on disk. Nightshift's writers take a lock on it; a hand or an editor does not, and must lose nothing either.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use crate::line::Line;
use crate::{Discussion, Error, MAX_BODY, MAX_FILE, Post, Posted, Seen};

const NAME: &str = "talkto.md";
const RULES: &str = include_str!("rules.md");
const POLL: Duration = Duration::from_millis(20);
/// After this long without a change, a writer is taken to have stopped.
const REST: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Talkto {
    pub path: PathBuf,
}

impl Talkto {
    /// The main checkout's file, unless only `cwd` has one.
    pub fn locate(cwd: &Path) -> Self {
        let main = main_checkout(cwd).as_deref().unwrap_or(cwd).join(NAME);
        let here = cwd.join(NAME);
        Self { path: if here.exists() && !main.exists() { here } else { main } }
    }

    /// Writes the rules, unless the file already holds something. True if it did.
    pub fn init(&self) -> Result<bool, Error> {
        // Asks for no right to write where none is needed.
        if self.path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(false);
        }
        let mut file = self.lock(true)?;
        let is_new = file.metadata()?.len() == 0;
        if is_new {
            file.write_all(RULES.as_bytes())?;
        }
        Ok(is_new)
    }

    /// A missing file is an empty discussion: an editor may be replacing it.
    pub fn read(&self) -> Result<Discussion, Error> {
        match self.lock(false) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => Ok(Discussion::default()),
            file => {
                let file = file?;
                let bytes = contents(&file)?;
                Ok(Discussion::parse(&encoding_rs::UTF_8.decode(&bytes).0, is_at_rest(&file.metadata()?)))
            }
        }
    }

    /// Reads the discussion now and after each change, until `is_enough` or the timeout. Returns the last reading.
    pub fn watch(&self, timeout: Duration, is_enough: impl Fn(&Discussion) -> bool) -> Result<Discussion, Error> {
        // Polled, since change events do not cross every sandbox and mount.
        let stamp = || {
            let file = self.path.metadata().ok()?;
            Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec(), is_at_rest(&file)))
        };
        let start = Instant::now();
        loop {
            let before = stamp();
            let discussion = self.read()?;
            if is_enough(&discussion) {
                return Ok(discussion);
            }
            loop {
                if start.elapsed() >= timeout {
                    return Ok(discussion);
                }
                std::thread::sleep(POLL);
                if stamp() != before {
                    break;
                }
            }
        }
    }

    /// Appends the message and updates the status.
    pub fn post(&self, post: &Post, seen: &Seen) -> Result<Posted, Error> {
        if post.body.len() > MAX_BODY {
            return Err(Error::LongBody);
        }
        self.init()?;
        // Someone who is writing by hand gets to finish.
        let is_resting = || self.path.metadata().is_ok_and(|file| is_at_rest(&file));
        self.watch(PATIENCE, |discussion| discussion.unfinished().is_none() || is_resting())?;

        let mut file = self.lock(true)?;
        let before = contents(&file)?;
        let (text, encoding, _) = encoding_rs::UTF_8.decode(&before);
        if encoding != encoding_rs::UTF_8 {
            return Err(Error::Encoding);
        }
        let discussion = Discussion::parse(&text, true);
        let post = post.addressed(&discussion);
        let mut added = post.after(&text, &discussion, seen);
        if text.contains("\r\n") {
            added = added.replace('\n', "\r\n");
        }
        // Room for a longer status is appended with the message. What moves then ends where this write ends, and
        // anything that is appended meanwhile stays untouched.
        let status = format!("**Waiting on:** {}", post.waiting_on());
        let old = status_line(&before);
        let room = old.as_ref().map_or(0, |old| status.len().saturating_sub(old.len()));
        if before.len() + added.len() + room > MAX_FILE {
            return Err(Error::LongFile);
        }
        file.write_all((added + &"\n".repeat(room)).as_bytes())?;
        let end = usize::try_from(file.stream_position()?).map_err(io::Error::other)?;

        // Opened again, since Linux appends every write to a file that was opened for appending.
        let in_place = options().write(true).open(&self.path)?;
        if !is_same(&file.metadata()?, &in_place.metadata()?) {
            return Err(Error::Replaced);
        }
        if let Some(old) = old {
            let now = contents(&in_place)?;
            let rest = now.get(old.end..end - room).filter(|_| now.starts_with(&before)).ok_or(Error::Replaced)?;
            let padding = b" ".repeat(old.len().saturating_sub(status.len()));
            let moved = if room > 0 { rest } else { &[] };
            in_place.write_all_at(&[status.as_bytes(), &padding, moved].concat(), old.start as u64)?;
        }
        Ok(Posted { heading: post.heading(&discussion), unread: discussion.unread(&post.from, seen).len() })
    }

    /// The lock ends with the handle, so a killed writer leaves none behind.
    fn lock(&self, to_write: bool) -> Result<File, Error> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if self.path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
                return Err(Error::NotAFile);
            }
            let file = options().append(to_write).create(to_write).open(&self.path)?;
            match if to_write { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        Err(Error::Locked)
    }
}

/// A link that came with a repository could point a post at any of the user's files.
fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
    options
}

fn contents(file: &File) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE { Err(Error::LongFile) } else { Ok(bytes) }
}

fn is_at_rest(file: &Metadata) -> bool {
    file.modified().is_ok_and(|at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()) >= REST)
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// The first `Waiting on:` line under a `Status` heading that comes before any message.
fn status_line(bytes: &[u8]) -> Option<std::ops::Range<usize>> {
    let mut start = 0;
    let mut is_status = false;
    for raw in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
        let line = String::from_utf8_lossy(raw);
        match Line::of(line.trim_end()) {
            Line::Heading(heading) if is_status || heading.is_dated => return None,
            Line::Waiting(_) if is_status => {
                return Some(start..start + raw.iter().take_while(|byte| !b"\r\n".contains(byte)).count());
            }
            _ if line.starts_with('#') => {
                is_status = line.trim_start_matches(['#', ' ']).to_lowercase().starts_with("status");
            }
            _ => {}
        }
        start += raw.len();
    }
    None
}

fn main_checkout(cwd: &Path) -> Option<PathBuf> {
    let git = |args: &[&str]| {
        let mut git = platform::command("git");
        // Set by a Git hook, these would point at another repository.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_COMMON_DIR");
        let output = git.args(args).current_dir(cwd).output();
        let output = output.inspect_err(|error| tracing::warn!(%error, "Git cannot be asked for the main checkout"));
        let output = output.ok().filter(|output| output.status.success())?;
        Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.strip_suffix('\n')?))
    };
    let folder = |flag| cwd.join(git(&["rev-parse", flag])?).canonicalize().ok();
    let common = folder("--git-common-dir")?;
    if !common.ends_with(".git") {
        // A submodule, or a checkout whose repository is kept elsewhere.
        if let Some(checkout) = git(&["config", "core.worktree"]) {
            return common.join(checkout).canonicalize().ok();
        } else if folder("--git-dir")? == common {
            return folder("--show-toplevel");
        }
    }
    common.parent().map(Path::to_owned)
}
