//! Walks the disk for the files that the rules close, and for the hosts' files in the project.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::ReadDir;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use codex::Access;

use crate::rules::{HOST_FILES, Pattern, Rules};

/// How many entries one walk looks at. A folder that it does not reach is closed whole, if a rule could match in it.
const MAX_ENTRIES: usize = 2_000_000;
/// How deep in the project the hosts' files are looked for. The checkpoint watches the rest.
const HOST_FILE_DEPTH: usize = 8;
/// Packages ship the hosts' files by accident, and an installer must be able to replace them.
const NOT_THE_USERS: &[&str] = &["node_modules", "target", "vendor", "site-packages"];

/// Real paths.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub closed: BTreeMap<PathBuf, Access>,
    pub protected: Vec<PathBuf>,
    /// Rules such as `//**/.env`, for which the whole disk would have to be searched.
    pub only_in_project: Vec<String>,
}

impl Survey {
    pub fn take(rules: &Rules) -> Self {
        let mut survey = Self::default();
        for pattern in &rules.patterns {
            if rules.project.ancestors().any(|folder| pattern.matches(folder)) {
                survey.close(&rules.project, pattern.access);
            } else if pattern.closed.base != rules.project {
                let searches_around = pattern.closed.pattern.contains("**") && pattern.reaches_into(&rules.project);
                if searches_around {
                    survey.only_in_project.push(pattern.closed.rule.clone());
                } else {
                    survey.walk(&pattern.closed.base, &[pattern], false);
                }
            }
        }
        survey.only_in_project.dedup();
        survey.walk(&rules.project, &rules.patterns.iter().collect::<Vec<_>>(), true);
        survey
    }

    fn walk(&mut self, top: &Path, patterns: &[&Pattern], is_project: bool) {
        patterns.iter().filter(|pattern| pattern.matches(top)).for_each(|pattern| self.close(top, pattern.access));
        // Each folder comes with how many more levels are searched for the hosts' files.
        let mut folders = VecDeque::from([(top.to_owned(), if is_project { HOST_FILE_DEPTH } else { 0 })]);
        let (mut links_followed, mut entries_seen) = (HashSet::new(), 0);
        while let Some((folder, depth)) = folders.pop_front() {
            let reaching: Vec<_> = patterns.iter().filter(|pattern| pattern.reaches_into(&folder)).collect();
            let Some(entries) = open(&folder).filter(|_| entries_seen < MAX_ENTRIES) else {
                reaching.iter().for_each(|pattern| self.close(&folder, pattern.access));
                continue;
            };
            for entry in entries.flatten() {
                entries_seen += 1;
                let (name, kind) = (entry.file_name(), entry.file_type());
                let (is_folder, is_link) = kind.map_or((false, false), |kind| (kind.is_dir(), kind.is_symlink()));
                let is_hosts = depth > 0 && HOST_FILES.iter().any(|known| name.eq_ignore_ascii_case(known));
                if reaching.is_empty() && !is_folder && !is_hosts {
                    continue;
                }
                let path = entry.path();
                let access =
                    reaching.iter().filter(|pattern| pattern.matches(&path)).map(|pattern| pattern.access).max();
                access.into_iter().for_each(|access| self.close(&path, access));
                if is_hosts {
                    self.protect(&path);
                }
                if access == Some(Access::Deny) || !(is_folder || is_link) {
                    continue;
                }
                let is_named = reaching.iter().any(|pattern| pattern.names(&path));
                let is_searched =
                    is_named || (name != ".git" && reaching.iter().any(|pattern| pattern.reaches_into(&path)));
                let is_users =
                    !name.as_encoded_bytes().starts_with(b".") && !NOT_THE_USERS.iter().any(|known| name == *known);
                let depth = if is_folder && is_users { depth.saturating_sub(1) } else { 0 };
                let mut leads_somewhere_new = || {
                    path.canonicalize().is_ok_and(|real| {
                        let is_elsewhere = !real.starts_with(top) && !top.starts_with(&real);
                        real.is_dir() && (is_named || (is_elsewhere && links_followed.insert(real)))
                    })
                };
                if (is_searched || depth > 0) && (is_folder || leads_somewhere_new()) {
                    folders.push_back((path, depth));
                }
            }
        }
    }

    fn close(&mut self, path: &Path, access: Access) {
        if let Some(real) = real(path) {
            self.closed.entry(real).and_modify(|known| *known = access.max(*known)).or_insert(access);
        }
    }

    /// Dotfile managers link single settings, hooks and skills, so the targets of links inside count too.
    pub fn protect(&mut self, path: &Path) {
        let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let inside = entries(path.to_owned()).filter(|entry| !entry.ends_with("worktrees"));
        let links = inside.flat_map(|entry| entries(entry.clone()).chain([entry])).filter(|entry| entry.is_symlink());
        self.protected.extend(links.chain([path.to_owned()]).filter_map(|path| real(&path)));
    }
}

/// Nothing for a path that is absent: naming it would leave a placeholder there.
fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| !real.starts_with("/dev"))
}

/// The folder's entries, if the sandbox could reach them. Inside it, root has no more rights than anybody.
fn open(folder: &Path) -> Option<ReadDir> {
    let user = rustix::process::geteuid();
    if user.is_root() {
        let found = folder.metadata().ok()?;
        let rights = if found.uid() == user.as_raw() { found.mode() >> 6 } else { found.mode() };
        (rights & 0o5 == 0o5).then_some(())?;
    }
    folder.read_dir().ok()
}
