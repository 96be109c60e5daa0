//! The permissions for one run of Codex, and what the user must know about them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use handoff::text::line;

use crate::paths::{is_plain, resolved};
use crate::permissions::{Access, Permissions, Sandbox};
use crate::rules::{CODEX_FOLDERS, Rules};
use crate::sensitive::Inventory;
use crate::survey::{Survey, with_link_targets};
use crate::{Error, logins, repositories, sockets};

/// Each path is a mount, and slows the start of every command. Past this many, whole folders are closed instead.
const MAX_PATHS: usize = 200;

/// What Yarn writes at every install, inside a folder that is otherwise protected.
const YARN_STATE: &[&str] = &["cache", "unplugged", "install-state.gz"];

/// The places beside the project that bear on its sandbox.
#[derive(Clone, Debug, Default)]
pub struct OwnPlaces {
    /// Codex's `TMPDIR`.
    pub scratch: Option<PathBuf>,
    /// State and sockets, which Codex may not read.
    pub private: Vec<PathBuf>,
    /// The user's settings, which Codex may not write even if they are kept in the project.
    pub settings: Vec<PathBuf>,
    /// The writable folders beside the project. Their sensitive files are protected like the project's.
    pub extra_folders: Vec<PathBuf>,
    pub home: PathBuf,
    /// The user's logins and other projects, which Codex may not read.
    pub closed: Vec<PathBuf>,
    /// The sockets that the user's variables name, such as tmux's.
    pub sockets: Vec<PathBuf>,
    /// What the user has opened among those two.
    pub opened: Vec<PathBuf>,
    /// Files that the rules close, and that Git must read all the same.
    pub readable_for_git: Vec<PathBuf>,
    /// The files that hold secrets, for tools whose results cannot be masked. They are closed as a deny rule would.
    pub secret_files: Vec<PathBuf>,
    /// Where the shell stands.
    pub shell_folder: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub permissions: Permissions,
    /// What the user must know before Codex works, once in a chat.
    pub notices: Vec<String>,
    /// The sensitive files and the repositories, as the plan has found them.
    pub inventory: Inventory,
}

impl Plan {
    /// Walks the project, so it blocks.
    pub fn new(mut sandbox: Sandbox, rules: &Rules, own: &OwnPlaces) -> Result<Self, Error> {
        rules.check()?;
        let project = &rules.project;
        let mut survey = Survey::take(rules);
        for file in &own.readable_for_git {
            survey.closed.entry(file.clone()).and_modify(|access| *access = Access::Read);
        }
        survey.closed.extend(own.secret_files.iter().map(|file| (file.clone(), Access::Deny)));
        let mut notices = fit_rules(&mut survey, project)?;

        // On macOS, a writable folder behind a link fails every command.
        if let Sandbox::Project { also, .. } = &mut sandbox {
            *also = also.iter().map(|folder| resolved(folder)).collect();
        }
        let mut permissions = Permissions::new(sandbox);
        if let Some(folder) = &own.scratch {
            permissions.use_scratch(resolved(folder));
        }
        let is_read_only = permissions.sandbox == Sandbox::ReadOnly;
        let tops = [project].into_iter().chain(&own.extra_folders).filter(|_| !is_read_only).cloned().collect();
        let inventory = Inventory::take(tops, Some(own.shell_folder.as_deref().unwrap_or(project)));
        let mut protected = if is_read_only { Vec::new() } else { protected(&inventory, project, own) };
        if protected.len() > MAX_PATHS {
            protected.truncate(MAX_PATHS);
            notices.push(format!(
                "This project has more sensitive files and repositories than Codex's sandbox can guard. The {MAX_PATHS} nearest to its top are read-only there."
            ));
        }
        let yarn = protected.iter().filter(|path| path.ends_with(".yarn"));
        for path in yarn.flat_map(|yarn| YARN_STATE.iter().map(|name| yarn.join(name))) {
            if path.exists() && !path.is_symlink() && !rules.is_denied(&path) {
                permissions.limit(short(&path, project).to_owned(), Access::Write);
            }
        }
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
        let mut closed = closed_places(&permissions.sandbox, project, own);
        // A worktree needs its repository, which may lie in a project that is otherwise closed.
        let git_folders = repositories::git_folders(&project.join(".git"));
        closed.retain(|place| !git_folders.iter().any(|folder| folder.starts_with(place)));
        let private = own.private.iter().filter_map(|path| path.canonicalize().ok());
        let closed = private.chain(closed).map(|path| (path, Access::Deny));
        for (path, access) in closed.chain(protected.into_iter().map(|path| (path, Access::Read))) {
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
        Ok(Self { permissions, notices, inventory })
    }

    /// The plan for a command that would run with no sandbox, and gets one only for the sake of [`Self::spare`].
    pub fn lifted(scratch: Option<PathBuf>) -> Self {
        let mut permissions = Permissions::new(Sandbox::Lifted);
        if let Some(folder) = scratch {
            permissions.use_scratch(resolved(&folder));
        }
        Self { permissions, notices: Vec::new(), inventory: Inventory::default() }
    }

    /// Makes `unkept` read-only, since nothing could put them back. `exceptions` lie in them, and stay writable.
    pub fn spare(&mut self, unkept: &[&Path], exceptions: &[&Path], project: &Path) -> Result<(), Error> {
        let is_limited = |place: &Path| {
            let mut rules = self.permissions.rules();
            rules.any(|(path, access)| access > Access::Write && place.starts_with(project.join(path)))
        };
        let open = unkept.iter().filter(|place| !is_limited(place));
        let (around, inside): (Vec<&Path>, Vec<&Path>) = open.partition(|place| project.starts_with(place));
        let mut places = inside.into_iter().map(|place| (place.to_owned(), Access::Read)).collect();
        fit(&mut places, project).map_err(|_| Error::TooManyUnkept)?;
        // The sandbox cannot mount a link, and would leave a placeholder for what is gone.
        let real = places.into_keys().filter(|place| place.symlink_metadata().is_ok_and(|found| !found.is_symlink()));
        for place in real.chain(around.into_iter().map(Path::to_owned)) {
            for (name, access) in spelled(&place, Access::Read)? {
                self.permissions.enforce(name, access);
            }
        }
        for place in exceptions {
            self.permissions.limit(place.to_path_buf(), Access::Write);
        }
        Ok(())
    }

    /// Makes the repositories' Git folders writable, apart from their settings and hooks.
    pub fn open_git(&mut self, project: &Path) {
        let project = resolved(project);
        for folder in self.inventory.git_folders() {
            let inner = ["gitdir", "info", "modules", "objects/info", "worktrees"].iter().chain(repositories::SETTINGS);
            for path in inner.filter_map(|name| folder.join(name).canonicalize().ok()) {
                self.permissions.limit(short(&path, &project).to_owned(), Access::Read);
            }
            self.permissions.limit(short(&folder, &project).to_owned(), Access::Write);
        }
    }
}

/// Makes the user's rules few enough for the sandbox. Returns what they must be told of how those hold there.
fn fit_rules(survey: &mut Survey, project: &Path) -> Result<Vec<String>, Error> {
    let mut notices = Vec::new();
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
        notices.push(format!("Codex's sandbox enforces these deny rules of Claude's only in the project: {rules}."));
    }
    Ok(notices)
}

impl Rules {
    /// Names the rules that are not about paths, for runs in which Claude Code does not see Codex's actions.
    pub fn not_carried(&self) -> Option<String> {
        let rules = line(&self.not_carried.join(", "), 1_500);
        (!rules.is_empty()).then(|| format!("Codex's sandbox cannot enforce these deny rules of Claude's: {rules}."))
    }
}

/// The real paths that stay read-only although their folder can be written. The most important come first.
fn protected(inventory: &Inventory, project: &Path, own: &OwnPlaces) -> Vec<PathBuf> {
    let names_files = |entry: &&PathBuf| {
        project.ancestors().any(|around| Some(around) == entry.parent())
            || repositories::git_folders(entry).iter().any(|folder| repositories::may_name_files(folder))
    };
    let work_trees = inventory.repositories.iter().filter(names_files).filter_map(|entry| entry.parent());
    let named = work_trees.flat_map(|work_tree| repositories::named_files(work_tree, &own.home));
    let pointers = inventory.repositories.iter().filter(|entry| entry.is_file()).cloned();
    let is_writable = |path: &PathBuf| {
        own.extra_folders.iter().map(PathBuf::as_path).chain([project]).any(|top| resolved(path).starts_with(top))
    };
    let settings = own.settings.iter().cloned().chain(named).filter(is_writable);
    let all = settings.chain(inventory.git_settings()).chain(pointers).chain(inventory.files.iter().cloned());
    // The sandbox guards the project's own Git folder whole.
    let is_open = |path: &PathBuf| !path.starts_with(project.join(".git")) && !project.starts_with(path);
    all.flat_map(|path| with_link_targets(&path)).filter(is_open).collect()
}

/// The real paths of the logins, the other projects and the sockets that are closed.
fn closed_places(sandbox: &Sandbox, project: &Path, own: &OwnPlaces) -> Vec<PathBuf> {
    let opened: Vec<_> = own.opened.iter().map(|path| resolved(path)).collect();
    let mut closed = logins::real_places(own.closed.clone(), &opened);
    if matches!(sandbox, Sandbox::Project { network: true, .. }) {
        let own_folders = || opened.iter().chain(&own.scratch).map(PathBuf::as_path).chain([project]);
        let is_foreign = |socket: &PathBuf| !own_folders().any(|folder| socket.starts_with(folder));
        closed.extend(sockets::of_daemons(&own.home, &own.sockets).into_iter().filter(is_foreign));
    }
    closed.retain(|path| !project.starts_with(path));
    closed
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
    let plain = path.ancestors().find(|path| is_plain(path)).filter(|plain| plain.file_name().is_some());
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
