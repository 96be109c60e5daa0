//! A private copy of the files that a patch names.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use sandbox::{Rules, resolved};
use tempfile::TempDir;

const MAX_FILE: u64 = 16 << 20;
const MAX_FILES: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Absent,
    Link,
    File(Vec<u8>),
}

pub(super) struct PrivateCopy<'a> {
    folder: TempDir,
    rules: &'a Rules,
    /// By its real path: each file's name in the copy, and how it was found.
    files: BTreeMap<PathBuf, (String, State)>,
}

impl<'a> PrivateCopy<'a> {
    pub(super) fn new(parent: &Path, rules: &'a Rules) -> anyhow::Result<Self> {
        let folder = store::private_folder(parent).and_then(|()| tempfile::tempdir_in(parent));
        let folder = folder.context("No copy of the files can be made")?;
        Ok(Self { folder, rules, files: BTreeMap::new() })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Copies `path`, unless it is there already. Returns its real path, and its name in the copy.
    pub(super) fn add(&mut self, path: &Path) -> anyhow::Result<(PathBuf, String)> {
        ensure!(self.rules.may_read(path), "The user's rules deny {}.", path.display());
        let path = without_dots(path);
        let parts = path.parent().zip(path.file_name()).context("Each file of a patch needs a name.")?;
        let path = resolved(parts.0).join(parts.1);
        if let Some((name, _)) = self.files.get(&path) {
            return Ok((path.clone(), name.clone()));
        }
        ensure!(self.files.len() < MAX_FILES, "A patch names at most {MAX_FILES} files. Split it.");
        ensure!(self.rules.may_read(&path), "The user's rules deny {}.", path.display());
        let state =
            state_of(&path).with_context(|| format!("Nothing was changed. {} cannot be patched", path.display()))?;
        let target = match state {
            State::Link if path.is_file() => self.add(&resolved(&path))?.1,
            // A link to a folder, or to nothing, can only be deleted.
            _ => "no/file".to_owned(),
        };
        let name = format!("copy-{}.file", self.files.len());
        match &state {
            State::Absent => {}
            State::Link => std::os::unix::fs::symlink(target, self.folder().join(&name))?,
            State::File(bytes) => std::fs::write(self.folder().join(&name), bytes)?,
        }
        self.files.insert(path.clone(), (name.clone(), state));
        Ok((path, name))
    }

    /// Each file as it was found, and as the copy has it now.
    pub(super) fn outcome(&self) -> anyhow::Result<BTreeMap<PathBuf, (State, State)>> {
        for entry in self.folder().read_dir()? {
            let found = entry?.file_name();
            let is_known = self.files.values().any(|(name, _)| found == **name);
            ensure!(is_known, "Nothing was changed. Start each `*** … File:` line at the margin.");
        }
        let mut outcome = BTreeMap::new();
        for (path, (name, before)) in &self.files {
            outcome.insert(path.clone(), (before.clone(), state_of(&self.folder().join(name))?));
        }
        Ok(outcome)
    }

    pub(super) fn with_real_names(&self, text: &str) -> String {
        let folders = [resolved(self.folder()), self.folder().to_owned()];
        let text =
            folders.iter().fold(text.to_owned(), |text, folder| text.replace(&format!("{}/", folder.display()), ""));
        self.files.iter().fold(text, |text, (path, (name, _))| text.replace(name, &path.to_string_lossy()))
    }
}

fn state_of(path: &Path) -> anyhow::Result<State> {
    let file = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(State::Absent),
        file => file?,
    };
    if file.is_symlink() {
        return Ok(State::Link);
    }
    ensure!(file.is_file() && file.len() <= MAX_FILE, "it is no file of at most 16 MiB");
    Ok(State::File(std::fs::read(path)?))
}

/// Codex takes `..` away by the letter, before it follows any link.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
