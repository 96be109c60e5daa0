//! Carries out a plan, whole or not at all.
//!
//! First the old files are saved, and the new ones are written beside them under temporary names. That is all that
//! needs room on the disk. Then each takes its place by a rename. A journal lists the steps, and its name is the state:
//! `preparing`, `changing`, `finishing` or `done`. [`recover`] completes or takes back what a crash has cut off.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::access::{self, Unlocked};
use crate::entry::{Entry, Shape, Stamp, are_equal, now};
use crate::plan::{Plan, Slot};
use crate::vault::Vault;

const VERSION: u8 = 1;
const PREPARING: &str = "preparing";
const CHANGING: &str = "changing";
const FINISHING: &str = "finishing";
const DONE: &str = "done";

/// Called before each step on the disk. Tests fail or die in it.
pub(crate) type Hazard<'a> = &'a mut dyn FnMut() -> io::Result<()>;

/// One path that changes. Its names are `OsString`s, since serde takes a `PathBuf` only if it is UTF-8.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    path: OsString,
    pub found: Option<Entry>,
    pub wanted: Option<Entry>,
    /// With an ending, the temporary name of each side. It is in a folder that stays, and so on the same disk.
    spare: OsString,
}

impl Step {
    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Where the old file is kept for good, under `saved`.
    pub(crate) fn copy_in(&self, saved: &Path) -> PathBuf {
        saved.join("files").join(self.path().strip_prefix("/").unwrap_or(self.path()))
    }

    fn spare(&self, side: &str) -> PathBuf {
        Path::new(&self.spare).with_extension(side)
    }

    fn unlock(&self) -> Unlocked {
        Unlocked::to_change(&[self.path(), self.spare.as_ref()])
    }
}

fn is_file(side: Option<Entry>) -> bool {
    side.is_some_and(|side| !side.is_folder())
}

fn is_folder(side: Option<Entry>) -> bool {
    side.is_some_and(|side| side.is_folder())
}

impl Plan {
    /// Changes the files, after saving the old ones in the new folder `saved`. Doubts are the caller's to settle.
    pub async fn carry_out(self, saved: &Path) -> Result<(), Error> {
        let saved = saved.to_owned();
        crate::git::blocking(move || self.carry_out_amid(&saved, &mut || Ok(()))).await
    }

    pub(crate) fn carry_out_amid(&self, saved: &Path, hazard: Hazard) -> Result<(), Error> {
        if !self.overlaps.is_empty() {
            return Err(Error::Overlap(self.overlaps.iter().map(|path| path.display().to_string()).collect()));
        }
        let steps = self.steps();
        let vault = Vault::open(&self.store)?;
        store::private_folder(saved)?;
        let _lock = lock(saved)?.ok_or(io::Error::from(io::ErrorKind::ResourceBusy))?;
        let mut at = saved;
        let outcome = (|| {
            hazard()?;
            let journal = postcard::to_stdvec(&(VERSION, &steps)).map_err(io::Error::other)?;
            write_new(&saved.join(PREPARING), 0o600, |file| file.write_all(&journal))?;
            for step in &steps {
                at = step.path();
                hazard()?;
                prepare(step, &self.slots[step.path()], saved, &vault)?;
            }
            advance(saved, PREPARING, CHANGING)?;
            for (step, act) in acts(&steps) {
                at = step.path();
                hazard()?;
                act.make(step)?;
            }
            hazard()?;
            sync_folders(&steps, saved)?;
            advance(saved, CHANGING, FINISHING)
        })();
        let settled = settle(saved, &steps, hazard);
        match (outcome, settled) {
            (Err(cause), Ok(())) => Err(Error::Unchanged { path: at.to_owned(), cause }),
            (Err(cause), Err(_)) => Err(Error::HalfDone { cause: cause.to_string(), saved: saved.join("files") }),
            (Ok(()), settled) => {
                settled
                    .unwrap_or_else(|error| tracing::warn!(%error, "temporary files are left for the next recovery"));
                Ok(())
            }
        }
    }

    fn steps(&self) -> Vec<Step> {
        let stays = |folder: &&Path| {
            self.slots.get(*folder).is_some_and(|slot| is_folder(slot.found) && is_folder(slot.wanted))
        };
        let changing = self.slots.iter().filter(|(_, slot)| slot.changes());
        let mark = now();
        let step = |(number, (path, slot)): (usize, (&PathBuf, &Slot))| {
            let folder = path.ancestors().skip(1).find(stays).unwrap_or(Path::new("/"));
            let spare = folder.join(format!(".nightshift-{mark:x}-{number}")).into();
            Step { path: path.into(), found: slot.found, wanted: slot.wanted, spare }
        };
        changing.enumerate().map(step).collect()
    }
}

/// Saves the old side of `step`, and writes the new one under its temporary name.
fn prepare(step: &Step, slot: &Slot, saved: &Path, vault: &Vault) -> io::Result<()> {
    let _unlocked = step.unlock();
    if let Some(found) = step.found.filter(|found| !found.is_folder()) {
        let copy = step.copy_in(saved);
        copy.parent().map_or(Ok(()), store::private_folder)?;
        // A second name costs no room. It cannot reach another disk.
        fs::hard_link(step.path(), &copy).or_else(|_| duplicate(step.path(), &copy, &found))?;
    }
    let Some(wanted) = step.wanted.filter(|wanted| !wanted.is_folder()) else { return Ok(()) };
    let new = step.spare("new");
    if let Some(id) = wanted.id().filter(|id| vault.has(*id).unwrap_or(false)) {
        if wanted.shape == Shape::Link {
            let target = vault.get(id).map_err(io::Error::other)?.ok_or(io::Error::other(Error::DamagedCopy))?;
            return std::os::unix::fs::symlink(OsStr::from_bytes(&target), new);
        }
        return write_new(&new, wanted.mode, |file| vault.copy_out(id, file).map_err(io::Error::other));
    }
    let source = slot.source.as_ref().ok_or(io::Error::other("its copy is missing or damaged"))?;
    let _source_unlocked = Unlocked::to_reach(source);
    // A file that was too large to keep may be too large to have twice.
    let is_large = wanted.id().is_none() && wanted.stamp.size > crate::spare::ALWAYS_LINKED;
    let can_be_linked = is_large && Entry::new(&source.symlink_metadata()?).mode == wanted.mode;
    if can_be_linked && fs::hard_link(source, &new).is_ok() {
        return Ok(());
    }
    duplicate(source, &new, &wanted)
}

fn write_new(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    fill(&mut file)?;
    file.set_permissions(PermissionsExt::from_mode(mode))?;
    file.sync_all()
}

/// Copies the file or link `from`, which `entry` describes.
fn duplicate(from: &Path, to: &Path, entry: &Entry) -> io::Result<()> {
    if entry.shape == Shape::Link {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    write_new(to, entry.mode, |file| {
        io::copy(&mut access::open(from)?, file)?;
        if entry.id().is_none() {
            // A file that has no copy is recognised by its date.
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(entry.stamp.modified.unsigned_abs()))?;
        }
        Ok(())
    })
}

/// Puts the new names on the disk, and those of the saved files, before the old ones are given up.
fn sync_folders(steps: &[Step], saved: &Path) -> io::Result<()> {
    let names = steps.iter().flat_map(|step| [step.path().to_owned(), step.copy_in(saved)]);
    let folders: BTreeSet<_> = names.filter_map(|name| name.parent().map(Path::to_owned)).collect();
    for folder in folders {
        // One that is gone or locked is synced with the folder around it.
        if let Ok(folder) = File::open(folder) {
            folder.sync_all()?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Act {
    SetAside,
    RemoveFolder,
    MakeFolder,
    Place,
    SetFolderMode,
}

/// What is cleared away goes deepest first, and what is built goes from the top. Folders get their modes last.
fn acts(steps: &[Step]) -> Vec<(&Step, Act)> {
    let clearing = steps.iter().rev().filter_map(|step| match step.found? {
        found if !found.is_folder() => Some((step, Act::SetAside)),
        _ => (!is_folder(step.wanted)).then_some((step, Act::RemoveFolder)),
    });
    let building = steps.iter().filter_map(|step| match step.wanted? {
        wanted if !wanted.is_folder() => Some((step, Act::Place)),
        _ => (!is_folder(step.found)).then_some((step, Act::MakeFolder)),
    });
    let modes = steps.iter().rev().filter(|step| is_folder(step.wanted)).map(|step| (step, Act::SetFolderMode));
    clearing.chain(building).chain(modes).collect()
}

impl Act {
    fn make(self, step: &Step) -> io::Result<()> {
        let _unlocked = step.unlock();
        let path = step.path();
        let newer = || io::Error::other("something else has just changed it");
        match self {
            Self::SetAside => {
                // Saving it under a second name has moved its change time.
                let essence = |stamp: Stamp| Stamp { changed: 0, ..stamp };
                let is_as_planned = Some(essence(Entry::new(&path.symlink_metadata()?).stamp))
                    == step.found.map(|found| essence(found.stamp));
                if is_as_planned { fs::rename(path, step.spare("old")) } else { Err(newer()) }
            }
            Self::RemoveFolder => fs::remove_dir(path),
            Self::MakeFolder => fs::create_dir(path),
            Self::Place if is_there(path) => Err(newer()),
            Self::Place => fs::rename(step.spare("new"), path),
            Self::SetFolderMode => set_mode(path, step.wanted),
        }
    }

    /// Does nothing if the act was never made, or has been taken back already.
    fn take_back(self, step: &Step) -> io::Result<()> {
        let _unlocked = step.unlock();
        let path = step.path();
        let current = step.path().symlink_metadata().ok();
        let is_a_folder = current.as_ref().is_some_and(fs::Metadata::is_dir);
        match self {
            Self::SetFolderMode if is_a_folder => {
                set_mode(path, step.found.filter(Entry::is_folder).or(Some(Entry::folder())))
            }
            // A file that has been edited since it was placed stays.
            Self::Place
                if !is_there(&step.spare("new")) && are_equal(Entry::at(path)?.as_ref(), step.wanted.as_ref()) =>
            {
                let is_the_old_one = is_file(step.found) && !is_there(&step.spare("old"));
                if is_the_old_one { Ok(()) } else { fs::rename(path, step.spare("new")) }
            }
            Self::MakeFolder if is_a_folder && path.read_dir()?.next().is_none() => fs::remove_dir(path),
            Self::RemoveFolder if current.is_none() => {
                fs::create_dir_all(path).and_then(|()| set_mode(path, step.found))
            }
            Self::SetAside if is_there(&step.spare("old")) && current.is_none() => {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::rename(step.spare("old"), path)
            }
            _ => Ok(()),
        }
    }
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn set_mode(path: &Path, entry: Option<Entry>) -> io::Result<()> {
    entry.map_or(Ok(()), |entry| fs::set_permissions(path, PermissionsExt::from_mode(entry.mode)))
}

fn advance(saved: &Path, from: &str, to: &str) -> io::Result<()> {
    fs::rename(saved.join(from), saved.join(to))?;
    File::open(saved)?.sync_all()
}

/// Takes back a rewrite that has not finished, and removes the temporary files of any.
fn settle(saved: &Path, steps: &[Step], hazard: Hazard) -> io::Result<()> {
    if is_there(&saved.join(CHANGING)) {
        for (step, act) in acts(steps).into_iter().rev() {
            hazard()?;
            act.take_back(step)?;
        }
        advance(saved, CHANGING, PREPARING)?;
    }
    let is_finished = is_there(&saved.join(FINISHING));
    // An old file whose place has been taken meanwhile exists only as its saved copy.
    let is_needed = steps.iter().any(|step| {
        let _unlocked = step.unlock();
        is_there(&step.spare("old"))
    });
    if is_needed && !is_finished {
        File::create(saved.join("needed"))?;
    }
    for step in steps {
        let _unlocked = step.unlock();
        for spare in [step.spare("new"), step.spare("old")].into_iter().filter(|spare| is_there(spare)) {
            hazard()?;
            fs::remove_file(spare)?;
        }
    }
    match (is_finished, is_there(&saved.join("needed"))) {
        (true, _) => advance(saved, FINISHING, DONE),
        (false, true) => fs::remove_file(saved.join(PREPARING)),
        (false, false) => fs::remove_dir_all(saved),
    }
}

/// Nothing if another process is at work in `saved`.
fn lock(saved: &Path) -> io::Result<Option<File>> {
    let folder = File::open(saved)?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

fn read_journal(file: &Path) -> Result<Vec<Step>, Error> {
    let bytes = fs::read(file)?;
    match postcard::take_from_bytes::<u8>(&bytes)? {
        (VERSION, steps) => Ok(postcard::from_bytes(steps)?),
        _ => Err(Error::Newer),
    }
}

/// The steps of the rewrite that was saved in `saved`, if it finished.
pub(crate) fn finished(saved: &Path) -> Result<Vec<Step>, Error> {
    let journal = [DONE, FINISHING].map(|state| saved.join(state)).into_iter().find(|file| is_there(file));
    read_journal(&journal.ok_or(Error::Gone)?)
}

/// Settles each rewrite under `folder` whose process has died. Returns what the user must be told. It blocks.
pub fn recover(folder: &Path) -> Vec<String> {
    let recover_one = |saved: &Path| {
        let state = || [CHANGING, FINISHING, PREPARING].into_iter().find(|state| is_there(&saved.join(state)));
        let Some((_lock, state)) = state().map(|_| lock(saved)).transpose()?.flatten().zip(state()) else {
            return Ok(false);
        };
        let steps = match read_journal(&saved.join(state)) {
            // Nothing else is written before the journal is whole.
            Err(Error::Undecodable(_)) if state == PREPARING => Vec::new(),
            steps => steps?,
        };
        settle(saved, &steps, &mut || Ok(()))?;
        Ok::<_, Error>(state == CHANGING)
    };
    let report = |saved: PathBuf| {
        let files = saved.join("files");
        match recover_one(&saved) {
            Ok(false) => None,
            Ok(true) if files.exists() => Some(format!(
                "An undo or apply was cut off halfway, and has been taken back. Files that were edited since stay as they are, and their old contents are in {}.",
                files.display()
            )),
            Ok(true) => Some("An undo or apply was cut off halfway, and has been taken back.".to_owned()),
            Err(error) => Some(format!(
                "An undo or apply was cut off halfway, and cannot be taken back ({error}). The old files are in {}.",
                files.display()
            )),
        }
    };
    folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| report(entry.path())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_journal_of_a_released_undo_can_still_be_redone() {
        let steps = super::read_journal(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/undo-version-1").as_ref()).unwrap();
        let [step] = &steps[..] else { panic!("{steps:?}") };
        assert!(step.path().ends_with("third.txt") && step.wanted.is_none());
        assert_eq!(step.found.and_then(|found| found.id()), Some(crate::entry::Id::of(b"three\n")));
    }
}
