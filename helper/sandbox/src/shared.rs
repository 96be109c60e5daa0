//! Folders that all programs write in, such as `/tmp` and `~/.cache`.
//!
//! A command may add to them. What stands in one already has no copy, so each such entry is made read-only by itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::paths::is_plain;
use crate::permissions::{Access, Permissions, Sandbox};
use crate::rules::{CODEX_FOLDERS, Rules};
use crate::sensitive::is_sensitive;

/// Each entry is a mount on Linux. This many add less than a tenth of a second to a command's start.
const FEW_ENTRIES: usize = 80;
/// Hundreds take far longer, so they are only for a command that names the folder.
const MAX_ENTRIES: usize = 800;
/// The caches of these hold what they have found out, and no program.
const RESULT_CACHES: &str = "black clangd eslint golangci-lint goimports gopls jedi mypy prettier pylint rubocop_cache ruff \
    staticcheck";

#[derive(Clone, Debug)]
pub struct SharedFolder {
    /// Its real path.
    path: PathBuf,
    /// As they were before the command.
    entries: BTreeSet<PathBuf>,
    /// Those of them that the command may write, as the chat's own.
    pub own: Vec<PathBuf>,
}

impl SharedFolder {
    /// Nothing if it cannot be listed, or has too many entries. `is_named` says that the command names it. It blocks.
    pub fn list(folder: &Path, is_named: bool) -> Option<Self> {
        let path = folder.canonicalize().ok()?;
        let limit = if is_named { MAX_ENTRIES } else { FEW_ENTRIES };
        let entries = crate::survey::open(&path)?.take(limit + 1).map(|entry| Some(entry.ok()?.path()));
        let entries: BTreeSet<_> = entries.collect::<Option<_>>()?;
        (entries.len() <= limit).then_some(Self { path, entries, own: Vec::new() })
    }

    /// Opens it in `permissions`, unless they or the user's `rules` have decided on it. `is_own` entries stay writable.
    pub fn open(&mut self, permissions: &mut Permissions, rules: &Rules, is_own: impl Fn(&Path) -> bool) -> bool {
        let Sandbox::Project { also, .. } = &permissions.sandbox else { return false };
        let mut decided = also.clone();
        decided.push(rules.project.clone());
        decided.extend(permissions.scratch().map(Path::to_owned));
        decided.extend(permissions.rules().map(|(path, _)| rules.project.join(path)));
        let is_decided = decided.iter().any(|place| self.path.starts_with(place)) || rules.is_denied(&self.path);
        if is_decided || !self.entries.iter().chain([&self.path]).all(|path| is_plain(path)) {
            return false;
        }

        permissions.limit(self.path.clone(), Access::Write);
        // For these the sandbox would put placeholders there, which other programs take for a project's.
        for path in CODEX_FOLDERS.iter().chain(&[".aws"]).map(|name| self.path.join(name)) {
            if !self.entries.contains(&path) {
                permissions.limit(path, Access::Write);
            }
        }
        for entry in self.entries.iter().filter(|entry| !decided.contains(entry) && !entry.is_symlink()) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let is_cache = RESULT_CACHES.split(' ').any(|cache| cache == name) && self.path.ends_with(".cache");
            // The sandbox closes the folder of Codex's own sockets by itself.
            let is_codexs = name.starts_with("codex-daemon-");
            if is_own(entry) {
                self.own.push(entry.clone());
            } else if !is_cache && !is_codexs {
                permissions.limit(entry.clone(), Access::Read);
            }
        }
        true
    }

    /// It blocks.
    pub fn new_entries(&self) -> Vec<PathBuf> {
        store::children(&self.path).filter(|entry| !self.entries.contains(entry)).collect()
    }

    /// Whether a program that is started anywhere under the folder could obey this new entry, or the host write through it.
    pub fn is_planted(entry: &Path) -> bool {
        if entry.is_symlink() && entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"claude-")) {
            return true;
        }
        let is_obeyed = |name: &std::ffi::OsStr| is_sensitive(name) || CODEX_FOLDERS.iter().any(|it| name == *it);
        entry.file_name().is_some_and(is_obeyed) && !entry.read_dir().is_ok_and(|mut inside| inside.next().is_none())
    }
}
