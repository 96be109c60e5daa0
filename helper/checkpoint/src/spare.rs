//! A spare of the project's own `.git`, for the day that a command removes it.
//!
//! Git never writes into an object, so a second name keeps it, and costs no room. The other files are copied: Git appends
//! to some, and Claude Code makes no worktree in a repository where they have two names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::entry::{Content, Entry, Stamp, birth, now};
use crate::repository::bytes;
use crate::{Git, stamps};

/// In bytes. A name cannot reach another disk, so there a repository is copied, up to this size.
const MAX_COPIED: u64 = 512 << 20;
/// In bytes. A file that is larger gets a second name wherever it is, since there may be no room for it twice.
pub(crate) const ALWAYS_LINKED: u64 = 32 << 20;
const FOLDER: &str = "repositories";

/// Where the spare of `git_folder` is, which `entry` describes. A repository that takes its place gets another.
pub(crate) fn place(git_folder: &Path, entry: &Entry, store: &Path) -> PathBuf {
    let identity = format!(" {} {}", entry.stamp.inode, entry.stamp.modified);
    store.join(FOLDER).join(stamps::name(&[bytes(git_folder), identity.as_bytes()].concat()))
}

/// Brings the spare up to date, and notes in `entry` whether there is one. That of a broken repository is left as it is.
pub(crate) fn renew(git_folder: &Path, entry: &mut Entry, before: Option<&Entry>, store: &Path) -> io::Result<()> {
    // A file system hands a freed inode out again at once, so the folder is known by its birth too.
    entry.stamp = Stamp { modified: birth(git_folder).unwrap_or(0), size: 0, ..entry.stamp };
    let spare = place(git_folder, entry, store);
    let too_large = spare.with_extension("too-large");
    if ["HEAD", "objects", "refs"].iter().any(|name| !git_folder.join(name).exists()) || too_large.exists() {
        entry.content = Content::Unknown;
        return Ok(());
    }
    let is_known = before.is_some_and(|before| before.content == Content::Spared && before.is_the_file(entry));
    let date = spare.with_extension("date");
    let since = store::load::<i64>(&date).ok().filter(|_| is_known && spare.exists()).unwrap_or(0);
    let began = now();
    let mut mirror = Mirror { since, room: MAX_COPIED, has_changed: false };
    match mirror.folder(git_folder, &spare, false) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            tracing::warn!("the repository is on another disk, and too large for a spare");
            entry.content = Content::Unknown;
            fs::remove_dir_all(&spare)?;
            store::write(&too_large, &[])
        }
        Ok(()) if mirror.has_changed => store::jot_down(&date, &began),
        outcome => outcome,
    }
}

/// Git on the objects of each spare under `store`, and of their submodules.
pub(crate) fn lenders(store: &Path) -> Vec<Git> {
    let mut lenders = Vec::new();
    for spare in store.join(FOLDER).read_dir().into_iter().flatten().flatten().map(|spare| spare.path()) {
        let mut folders = walkdir::WalkDir::new(&spare).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        while let Some(Ok(folder)) = folders.next() {
            if folder.file_name() == "objects" {
                lenders.push(Git::bare(&spare).env("GIT_DIR", &spare).env("GIT_OBJECT_DIRECTORY", folder.path()));
                folders.skip_current_dir();
            }
        }
    }
    lenders
}

struct Mirror {
    /// When it was last renewed.
    since: i64,
    room: u64,
    has_changed: bool,
}

impl Mirror {
    /// An object stays when Git drops it: a snapshot may have counted on it.
    fn folder(&mut self, original: &Path, spare: &Path, holds_objects: bool) -> io::Result<()> {
        let has_changed = Entry::new(&original.metadata()?).stamp.is_too_recent_at(self.since);
        let is_of_loose_objects = holds_objects && original.file_name().is_some_and(|name| name.len() == 2);
        if is_of_loose_objects && !has_changed {
            return Ok(());
        }
        if has_changed {
            self.has_changed = true;
            store::private_folder(spare)?;
        }
        let mut names = HashSet::new();
        for entry in original.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            let kind = entry.file_type()?;
            let outcome = if kind.is_dir() {
                self.folder(&entry.path(), &spare.join(&name), holds_objects || name == "objects")
            } else if (has_changed || !holds_objects)
                && (kind.is_file() || kind.is_symlink())
                && !name.as_encoded_bytes().ends_with(b".lock")
            {
                self.file(&entry.path(), &spare.join(&name), holds_objects && !original.ends_with("info"))
            } else {
                Ok(())
            };
            match outcome {
                Err(error) if is_passed_over(&error) => tracing::debug!(%error, "a file of Git's gets no spare"),
                outcome => outcome?,
            }
            names.insert(name);
        }
        if has_changed && !holds_objects {
            for stale in spare.read_dir()?.flatten().filter(|entry| !names.contains(&entry.file_name())) {
                // A submodule's history is dropped by nothing but a removal.
                if !stale.path().iter().any(|part| part == "modules") {
                    fs::remove_file(stale.path()).or_else(|_| fs::remove_dir_all(stale.path()))?;
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, original: &Path, spare: &Path, is_object: bool) -> io::Result<()> {
        let found = original.symlink_metadata()?;
        if let Ok(kept) = spare.symlink_metadata() {
            if Entry::new(&kept).has_content_of(&Entry::new(&found)) {
                return Ok(());
            }
            fs::remove_file(spare).or_else(|_| fs::remove_dir_all(spare))?;
        }
        if found.is_symlink() {
            return std::os::unix::fs::symlink(original.read_link()?, spare);
        }
        if (is_object || found.len() > ALWAYS_LINKED) && fs::hard_link(original, spare).is_ok() {
            return Ok(());
        }
        self.room = self.room.checked_sub(found.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        fs::copy(original, spare)?;
        fs::File::open(spare)?.set_modified(found.modified()?)
    }
}

/// Git is at work beside us, and parts of a repository can be another user's.
fn is_passed_over(error: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidInput, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | PermissionDenied | AlreadyExists | InvalidInput)
}
