//! What Codex may do, as a permission profile that is given with each run. Codex's own settings are never written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::{Error, Version};

const PROFILE: &str = "nightshift";
/// The oldest version known to let a denial of a link's target outweigh the right to write the link.
const CLOSES_LINKS: Version = Version(0, 177, 3);

/// Where tools that insist on writing outside the project are sent instead, under the scratch folder.
const SCRATCH_VARIABLES: &[(&str, &str)] = &[
    // zsh keeps here-documents under this, and not under TMPDIR.
    ("TMPPREFIX", "zsh"),
    ("GOCACHE", "go-build"),
    ("npm_config_cache", "npm"),
    ("UV_CACHE_DIR", "uv"),
    ("CCACHE_DIR", "ccache"),
];

/// The caches, from the home folder, that a package manager must write in place. None holds a program that is run by
/// name, or a manager's settings.
const PACKAGE_CACHES: &[&str] = &[
    ".cargo/registry",
    ".cargo/git",
    "go/pkg",
    ".cache/pip",
    ".cache/pypoetry",
    ".cache/yarn",
    ".cache/pnpm",
    ".local/share/pnpm/store",
    ".yarn/berry/cache",
    ".bun/install/cache",
    ".m2/repository",
    ".gradle/caches",
    "Library/Caches/pip",
    "Library/Caches/Yarn",
    "Library/pnpm/store",
];
/// A variable that moves a cache, that cache's usual place, and its place under the scratch folder.
const MOVABLE_CACHES: &[(&str, &str, &str)] = &[("GOPATH", "go/pkg", "go"), ("PIP_CACHE_DIR", ".cache/pip", "pip")];

#[derive(Clone, Debug, PartialEq)]
pub enum Sandbox {
    ReadOnly,
    /// The project is writable, with the user's further folders.
    Project {
        also: Vec<PathBuf>,
        network: bool,
    },
    /// A profile of the user's own.
    Profile(String),
    /// No sandbox, unless one is needed for the user's own rules.
    Lifted,
}

/// In order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Write,
    Read,
    Deny,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    pub sandbox: Sandbox,
    /// Absolute paths, and paths relative to the project. Only a denied one may be a glob.
    rules: BTreeMap<PathBuf, Access>,
    /// The strictest of the rules that are the user's own, and so must not be given up.
    users_strictest: Option<Access>,
    scratch: Option<PathBuf>,
    closed_link: Option<String>,
    /// The package caches that do not exist yet, and so cannot be made writable.
    missing_caches: Vec<&'static (&'static str, &'static str, &'static str)>,
}

impl Permissions {
    pub fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            rules: BTreeMap::new(),
            users_strictest: None,
            scratch: None,
            closed_link: None,
            missing_caches: Vec::new(),
        }
    }

    /// Sets the access to `path`. Of two rules for one path, the stricter holds.
    pub fn limit(&mut self, path: PathBuf, access: Access) {
        self.rules.entry(path).and_modify(|known| *known = access.max(*known)).or_insert(access);
    }

    /// As [`Self::limit`], for a rule of the user's own. Codex does not run where it cannot be enforced.
    pub fn enforce(&mut self, path: PathBuf, access: Access) {
        self.users_strictest = self.users_strictest.max(Some(access));
        self.limit(path, access);
    }

    /// Closes `target`, to which the project's `.codex`, `.agents` or `.git` is a link. The sandbox starts only once
    /// its own guard on such a link is lifted. That makes the target writable, and only a denial outweighs it.
    pub fn close_link(&mut self, name: &str, target: PathBuf) {
        self.limit(name.into(), Access::Write);
        self.limit(target, Access::Deny);
        self.closed_link = Some(name.to_owned());
    }

    /// Fails if a Codex of this `version` would start, and not enforce these permissions.
    pub(crate) fn check(&self, version: Version) -> Result<(), Error> {
        let link = self.closed_link.clone().filter(|_| version < CLOSES_LINKS && self.sandbox != Sandbox::ReadOnly);
        link.map_or(Ok(()), |link| Err(Error::CannotGuard { link, version }))
    }

    /// Makes the rules for `project` hold both there and in `copy`, where Codex is to work.
    pub fn follow(&mut self, project: &Path, copy: &Path) {
        for (path, access) in self.rules.clone().into_iter().filter(|(path, _)| path.is_relative()) {
            self.limit(project.join(&path), access);
            // Naming a path that does not exist would leave a placeholder there.
            if project.join(&path).exists() && !copy.join(&path).exists() {
                self.rules.remove(&path);
            }
        }
    }

    /// Gives commands a `TMPDIR` of their own, since the shared ones are read-only.
    pub fn use_scratch(&mut self, folder: PathBuf) {
        self.scratch = Some(folder);
    }

    /// Lets package managers fill their caches in `home`.
    pub fn open_caches(&mut self, home: &Path) {
        let caches = PACKAGE_CACHES.iter().filter_map(|cache| home.join(cache).canonicalize().ok());
        caches.collect::<Vec<_>>().into_iter().for_each(|cache| self.limit(cache, Access::Write));
        self.missing_caches = MOVABLE_CACHES.iter().filter(|(_, cache, _)| !home.join(cache).exists()).collect();
    }

    pub fn closes_anything(&self) -> bool {
        !self.is_unconfined() && self.rules.values().any(|access| *access == Access::Deny)
    }

    fn is_unconfined(&self) -> bool {
        self.sandbox == Sandbox::Lifted && self.users_strictest.is_none()
    }

    /// The profile's name.
    pub(crate) fn profile(&self) -> &'static str {
        if self.is_unconfined() { ":danger-full-access" } else { PROFILE }
    }

    /// Fails if the profile `in_force` allows more than these permissions do.
    pub(crate) fn accept(&self, in_force: &str, only_reads: bool) -> Result<(), Error> {
        let is_narrower = self.is_unconfined() || (only_reads && self.users_strictest != Some(Access::Deny));
        if in_force == self.profile() || is_narrower { Ok(()) } else { Err(Error::Overruled(format!("`{in_force}`"))) }
    }

    /// The variables that commands get, so that everyday tools find somewhere to write.
    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        let Some(scratch) = self.scratch.as_ref().filter(|_| self.sandbox != Sandbox::Lifted) else {
            return Vec::new();
        };
        let others = SCRATCH_VARIABLES.iter().map(|(name, place)| (*name, scratch.join(place)));
        let moved = self.missing_caches.iter().map(|(name, _, place)| (*name, scratch.join(place)));
        others.chain(moved).chain([("TMPDIR", scratch.clone())]).collect()
    }

    /// Settings overrides, by dotted key. Without `default_permissions` among them, every turn fails.
    pub(crate) fn config(&self) -> Map<String, Value> {
        let mut config = Map::from_iter([("default_permissions".to_owned(), self.profile().into())]);
        if self.is_unconfined() {
            return config;
        }
        let (mut profile, also): (_, &[PathBuf]) = match &self.sandbox {
            Sandbox::Lifted => (json!({"filesystem": {":root": "write"}, "network": {"enabled": true}}), &[]),
            Sandbox::ReadOnly => (json!({"extends": ":read-only", "filesystem": {}}), &[]),
            Sandbox::Profile(name) => (json!({"extends": name, "filesystem": {}}), &[]),
            Sandbox::Project { also, network } => {
                let filesystem = json!({":slash_tmp": "read", ":tmpdir": "read"});
                (json!({"extends": ":workspace", "filesystem": filesystem, "network": {"enabled": network}}), also)
            }
        };
        for folder in also.iter().chain(&self.scratch) {
            profile["filesystem"][&*folder.to_string_lossy()] = "write".into();
        }
        for (name, value) in self.variables() {
            config.insert(format!("shell_environment_policy.set.{name}"), value.to_string_lossy().into());
        }
        for (path, access) in &self.rules {
            let table = &mut profile["filesystem"];
            let table = if path.is_absolute() { table } else { &mut table[":workspace_roots"] };
            table[&*path.to_string_lossy()] = format!("{access:?}").to_lowercase().into();
        }
        config.insert(format!("permissions.{PROFILE}"), profile);
        config
    }
}
