//! What a sandboxed command may do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::caches::{self, MOVABLE_CACHES, Movable, PACKAGE_CACHES, SCRATCH_VARIABLES};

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

/// Codex's sandbox is another program on each, and the same settings mean other things there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    Linux,
    MacOs,
}

impl System {
    pub const THIS: Self = if cfg!(target_os = "macos") { Self::MacOs } else { Self::Linux };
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
    missing_caches: Vec<&'static Movable>,
    /// The hosts that a command reaches through the sandbox's proxy, if it has that.
    proxied_hosts: Option<Vec<String>>,
    more_variables: BTreeMap<String, String>,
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
            proxied_hosts: None,
            more_variables: BTreeMap::new(),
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

    pub fn closed_link(&self) -> Option<&str> {
        self.closed_link.as_deref()
    }

    /// Gives commands a proxy that leads only to `hosts`, and on Linux a loopback of their own. With no network at all,
    /// Python's asyncio hangs and Node cannot start a child.
    pub fn use_proxy(&mut self, hosts: Vec<String>) {
        self.proxied_hosts = Some(hosts);
    }

    /// Nothing where the network is open, or a profile of the user's own decides. On macOS only the proxy closes
    /// daemons' sockets, so there the whole network is reached through it too.
    pub fn proxied_hosts(&self, system: System) -> Option<Vec<String>> {
        match (&self.sandbox, system) {
            (Sandbox::ReadOnly | Sandbox::Project { network: false, .. }, _) => self.proxied_hosts.clone(),
            (Sandbox::Project { network: true, .. }, System::MacOs) => {
                self.proxied_hosts.as_ref().map(|_| ["*", "localhost", "127.0.0.1"].map(String::from).into())
            }
            _ => None,
        }
    }

    /// Adds one of Git's settings for the commands. `inherited` is how many the user's own variables give.
    pub fn set_in_git(&mut self, inherited: usize, key: &str, value: &str) {
        let count = self.more_variables.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok());
        let at: usize = count.unwrap_or(inherited);
        self.set_variable(&format!("GIT_CONFIG_KEY_{at}"), key);
        self.set_variable(&format!("GIT_CONFIG_VALUE_{at}"), value);
        self.set_variable("GIT_CONFIG_COUNT", (at + 1).to_string());
    }

    pub fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.more_variables.insert(name.to_owned(), value.into());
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

    /// Drops the rules on what has vanished from a folder such as `/tmp`. The sandbox would try to put a placeholder
    /// there, and fail in a folder that is read-only.
    pub fn forget_vanished(&mut self) {
        let is_gone = |path: &Path| {
            let is_glob = path.to_string_lossy().contains(['*', '?', '[']);
            let is_nested = path.ancestors().skip(1).any(|folder| self.rules.contains_key(folder));
            path.is_absolute() && !is_glob && is_nested && path.symlink_metadata().is_err()
        };
        let gone: Vec<_> = self.rules.keys().filter(|path| is_gone(path)).cloned().collect();
        self.rules.retain(|path, access| *access == Access::Write || !gone.contains(path));
    }

    /// Gives commands a `TMPDIR` in which nothing is the user's.
    pub fn use_scratch(&mut self, folder: PathBuf) {
        self.scratch = Some(folder);
    }

    /// Lets package managers fill their caches in `home`.
    pub fn open_caches(&mut self, home: &Path) {
        caches::create_missing(home);
        let caches = PACKAGE_CACHES.iter().filter_map(|cache| home.join(cache).canonicalize().ok());
        for cache in caches.collect::<Vec<_>>() {
            self.limit(cache, Access::Write);
        }
        self.missing_caches = MOVABLE_CACHES.iter().filter(|(_, cache, _)| !home.join(cache).exists()).collect();
    }

    pub fn closes_anything(&self) -> bool {
        !self.is_unconfined() && self.rules.values().any(|access| *access == Access::Deny)
    }

    pub fn is_unconfined(&self) -> bool {
        self.sandbox == Sandbox::Lifted && self.users_strictest.is_none()
    }

    pub fn rules(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.rules.iter().map(|(path, access)| (path.as_path(), *access))
    }

    pub fn users_strictest(&self) -> Option<Access> {
        self.users_strictest
    }

    pub fn scratch(&self) -> Option<&Path> {
        self.scratch.as_deref()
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

    /// All the variables that commands get.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let places = self.variables().into_iter().map(|(name, path)| (name.into(), path.to_string_lossy().into()));
        places.chain(self.more_variables.clone()).collect()
    }
}
