//! The files through which something could later run outside any sandbox: which exist, and which a command has planted.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::repositories;
use crate::rules::HOST_FILES;
use crate::survey::{MAX_ENTRIES, open};

/// The other names that Claude Code calls sensitive, in any folder. A test holds them to its verdicts.
const NAMES: &str = ".claude.json .gitconfig .gitmodules .bashrc .bash_profile .bash_login .bash_aliases .bash_logout \
    .zshrc .zprofile .zshenv .zlogin .zlogout .profile .envrc .ripgreprc .npmrc .yarnrc .yarnrc.yml .pnp.cjs \
    .pnp.loader.mjs .pnpmfile.cjs .pnpmfile.mjs bunfig.toml .bunfig.toml .bazelrc .bazelversion .bazeliskrc \
    .pre-commit-config.yaml .pre-commit-config.yml prek.toml lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml \
    lefthook-local.yml gradle-wrapper.properties maven-wrapper.properties .devcontainer.json pyrightconfig.json \
    .vscode .idea .husky .cargo .devcontainer .yarn .mvn";
/// Settings that are known only by the folder that they are in.
const SETTINGS: &[(&str, &str)] = &[(".config", "git"), (".jj/repo", "config.toml"), (".jj", "workspace-config.toml")];
/// Installers fill these folders, with such files among the rest, and must be able to replace them.
const INSTALLED: &[&str] = &["node_modules", "target", "site-packages", "__pycache__", ".pnpm-store"];
/// The same holds here, but people also keep repositories in it.
const VENDORED: &str = "vendor";

/// Whether Claude Code asks before a file or folder of this `name` is written.
pub fn is_sensitive(name: &std::ffi::OsStr) -> bool {
    static ALL: std::sync::LazyLock<BTreeSet<&str>> =
        std::sync::LazyLock::new(|| NAMES.split(' ').chain(HOST_FILES.iter().copied()).collect());
    name.to_str().is_some_and(|name| ALL.contains(&*name.to_ascii_lowercase()))
}

/// What stood in some folders at one moment.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    tops: Vec<PathBuf>,
    /// In Unix seconds.
    taken_at: i64,
    /// The nearest to a top come first.
    pub(crate) files: Vec<PathBuf>,
    /// Each `.git`, and each bare repository.
    pub(crate) repositories: Vec<PathBuf>,
    known: BTreeSet<Identity>,
}

/// A folder's device and inode, and a name in it. That outlasts a move of the folder, and an editor's save.
type Identity = (u64, u64, OsString);

impl Inventory {
    /// Walks `tops`, so it blocks. A repository around the shell's `folder` counts wherever it is.
    pub fn take(tops: Vec<PathBuf>, folder: Option<&Path>) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut inventory = Self { taken_at: now.try_into().unwrap_or(i64::MAX), tops, ..Self::default() };
        inventory.walk();
        for around in folder.into_iter().flat_map(Path::ancestors) {
            let bare = repositories::is_git_folder(around).then(|| around.to_owned());
            let found = Some(around.join(".git")).filter(|entry| entry.exists()).or(bare);
            inventory.repositories.extend(found.filter(|entry| !inventory.repositories.contains(entry)));
        }
        inventory.known =
            inventory.files.iter().cloned().chain(inventory.git_settings()).filter_map(identity).collect();
        inventory
    }

    fn walk(&mut self) {
        // Each folder comes with whether its files are the user's own.
        let mut folders: VecDeque<_> = self.tops.iter().map(|top| (top.clone(), true)).collect();
        let mut entries_seen = 0;
        while let Some((folder, is_users)) = folders.pop_front().filter(|_| entries_seen < MAX_ENTRIES) {
            for entry in open(&folder).into_iter().flatten().flatten() {
                entries_seen += 1;
                let name = entry.file_name();
                if name.eq_ignore_ascii_case(".git") {
                    self.repositories.push(entry.path());
                } else if name == "HEAD" && repositories::is_git_folder(&folder) {
                    self.repositories.push(folder.clone());
                } else if is_sensitive(&name)
                    || SETTINGS.iter().any(|(place, file)| name == *file && folder.ends_with(place))
                {
                    if is_users {
                        self.files.push(entry.path());
                    }
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !INSTALLED.iter().any(|known| name == *known)
                {
                    folders.push_back((entry.path(), is_users && name != VENDORED));
                }
            }
        }
    }

    /// The real Git folders of all the repositories.
    pub fn git_folders(&self) -> BTreeSet<PathBuf> {
        self.repositories.iter().flat_map(|entry| repositories::git_folders(entry)).collect()
    }

    /// The settings and hooks that exist in them.
    pub(crate) fn git_settings(&self) -> Vec<PathBuf> {
        let folders = self.git_folders();
        let settings = folders.iter().flat_map(|folder| repositories::SETTINGS.iter().map(|name| folder.join(name)));
        settings.filter(|path| path.symlink_metadata().is_ok()).collect()
    }

    /// What has appeared since, and could run a program. No sandbox can guard a path that does not exist. It blocks.
    pub fn planted_since(&self, folder: Option<&Path>) -> Vec<PathBuf> {
        let now = Self::take(self.tops.clone(), folder);
        let is_new = |path: &PathBuf| {
            let is_recent = path.symlink_metadata().is_ok_and(|file| file.ctime() >= self.taken_at.saturating_sub(1));
            is_recent && identity(path.clone()).is_some_and(|identity| !self.known.contains(&identity))
        };
        let settings = now.git_settings().into_iter().filter(is_new).filter(|path| !repositories::is_harmless(path));
        let is_empty_folder = |path: &PathBuf| path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        now.files.into_iter().filter(is_new).filter(|path| !is_empty_folder(path)).chain(settings).collect()
    }
}

fn identity(path: PathBuf) -> Option<Identity> {
    let folder = path.parent()?.metadata().ok()?;
    Some((folder.dev(), folder.ino(), path.file_name()?.to_owned()))
}
