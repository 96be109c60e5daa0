//! The permissions for one run of Codex, and what the user must know about them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use codex::{Access, Permissions, Sandbox};
use handoff::text::line;

use crate::Error;
use crate::rules::{CODEX_FOLDERS, HOST_FILES, Rules, resolved};
use crate::survey::Survey;

/// Each path is a mount, and slows the start of every command. Past this many, whole folders are closed instead.
const MAX_PATHS: usize = 200;

/// Nightshift's and the hosts' own places.
#[derive(Clone, Debug, Default)]
pub struct OwnPlaces {
    /// Codex's `TMPDIR`.
    pub scratch: Option<PathBuf>,
    /// State and sockets, which Codex may not read.
    pub private: Vec<PathBuf>,
    /// The user's settings, which Codex may not write even if they are kept in the project.
    pub settings: Vec<PathBuf>,
    /// The writable folders beside the project. The hosts' files at their tops are protected like the project's.
    pub extra_folders: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub permissions: Permissions,
    /// What the user must know before Codex works, once in a chat.
    pub notices: Vec<String>,
}

impl Plan {
    /// Walks the project, so it blocks.
    pub fn new(sandbox: Sandbox, rules: &Rules, own: &OwnPlaces) -> Result<Self, Error> {
        rules.check()?;
        let (project, mut survey, mut notices) = (&rules.project, Survey::take(rules), Vec::new());
        let widened = fit(&mut survey.closed, project)?;
        if !widened.is_empty() {
            let names: Vec<_> = widened.iter().map(|folder| short(folder, project).display().to_string()).collect();
            notices.push(format!(
                "Claude's deny rules match more files than Codex's sandbox can list, so they hold there for all of: {}.",
                line(&names.join(", "), 600)
            ));
        }
        if !survey.only_in_project.is_empty() {
            let rules = line(&survey.only_in_project.join(", "), 1_500);
            notices
                .push(format!("Codex's sandbox enforces these deny rules of Claude's only in the project: {rules}."));
        }

        let mut permissions = Permissions::new(sandbox);
        own.scratch.iter().for_each(|folder| permissions.use_scratch(resolved(folder)));
        let is_writable =
            |path: &&PathBuf| own.extra_folders.iter().chain([project]).any(|top| resolved(path).starts_with(top));
        own.settings.iter().filter(is_writable).for_each(|path| survey.protect(path));
        let beside = own.extra_folders.iter().flat_map(|folder| HOST_FILES.iter().map(|name| folder.join(name)));
        beside.filter(|path| path.exists()).for_each(|path| survey.protect(&path));
        let mut limits = survey.closed.clone();
        let is_guarded = !matches!(permissions.sandbox, Sandbox::ReadOnly | Sandbox::Lifted);
        for name in CODEX_FOLDERS.iter().filter(|name| is_guarded && project.join(name).is_symlink()) {
            let target = resolved(&project.join(name));
            if project.starts_with(&target) {
                return Err(Error::ClosesProject(target.display().to_string()));
            }
            permissions.close_link(name, short(&target, project).to_owned());
            limits.insert(target, Access::Deny);
            notices
                .push(format!("{name} is a link, which Codex's sandbox cannot make read-only. So it is closed there."));
        }
        let private = own.private.iter().filter_map(|path| Some((path.canonicalize().ok()?, Access::Deny)));
        let protected = survey.protected.into_iter().filter(|path| !project.starts_with(path));
        for (path, access) in private.chain(protected.map(|path| (path, Access::Read))) {
            limits.entry(path).and_modify(|known| *known = access.max(*known)).or_insert(access);
        }
        for (path, access) in &limits {
            // The sandbox cannot mount anything inside a folder that it has closed.
            if path.ancestors().skip(1).any(|folder| limits.get(folder).is_some_and(|outer| outer >= access)) {
                continue;
            }
            let is_users = survey.closed.keys().any(|closed| closed.starts_with(path));
            for (name, access) in spelled(short(path, project), *access)? {
                if is_users { permissions.enforce(name, access) } else { permissions.limit(name, access) }
            }
        }
        Ok(Self { permissions, notices })
    }
}

impl Rules {
    /// Names the rules that are not about paths, for runs in which Claude Code does not see Codex's actions.
    pub fn not_carried(&self) -> Option<String> {
        let rules = line(&self.not_carried.join(", "), 1_500);
        (!rules.is_empty()).then(|| format!("Codex's sandbox cannot enforce these deny rules of Claude's: {rules}."))
    }
}

/// A path in the project is given from its top, so that it also holds in a job's copy.
fn short<'a>(path: &'a Path, project: &Path) -> &'a Path {
    path.strip_prefix(project).unwrap_or(path)
}

/// Replaces the deepest paths by their folders until few enough are left. Returns those folders.
fn fit(closed: &mut BTreeMap<PathBuf, Access>, project: &Path) -> Result<Vec<PathBuf>, Error> {
    let exact = closed.clone();
    let mut depth = closed.keys().map(|path| path.components().count()).max().unwrap_or(0);
    while closed.len() > MAX_PATHS && depth > 1 {
        depth -= 1;
        let mut groups = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
        for path in closed.keys().filter(|path| path.components().count() > depth) {
            groups.entry(path.components().take(depth).collect()).or_default().push(path.clone());
        }
        let mut groups: Vec<_> = groups.into_iter().filter(|(_, paths)| paths.len() > 1).collect();
        groups.sort_by_key(|(_, paths)| std::cmp::Reverse(paths.len()));
        for (folder, paths) in groups {
            if closed.len() > MAX_PATHS {
                let strictest = paths.iter().chain([&folder]).filter_map(|path| closed.remove(path)).max();
                closed.extend(strictest.map(|access| (folder, access)));
            }
        }
    }
    match closed.keys().find(|path| project.starts_with(path)) {
        Some(folder) => Err(Error::ClosesProject(folder.display().to_string())),
        None => Ok(closed.keys().filter(|path| !exact.contains_key(*path)).cloned().collect()),
    }
}

/// Codex reads a path with a wildcard character in it as a glob, and takes a glob only for a denial.
fn spelled(path: &Path, access: Access) -> Result<Vec<(PathBuf, Access)>, Error> {
    let is_plain = |path: &&Path| path.to_str().is_some_and(|text| !text.contains(['*', '?', '[', ']']));
    let plain = path.ancestors().find(is_plain).filter(|plain| plain.file_name().is_some());
    match (plain, path.to_str()) {
        (Some(plain), text) if plain == path || access == Access::Read || text.is_none() => {
            Ok(vec![(plain.to_owned(), access)])
        }
        (_, Some(text)) => {
            let glob = globset::escape(text);
            Ok(vec![(format!("{glob}/**").into(), Access::Deny), (glob.into(), Access::Deny)])
        }
        (_, None) => Err(Error::ClosesProject(format!("the folder of {}", path.display()))),
    }
}
