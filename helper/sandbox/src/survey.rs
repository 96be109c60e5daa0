//! Walks the disk for the files that the rules close.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::ReadDir;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::permissions::Access;
use crate::rules::{Pattern, Rules};

/// How many entries one walk looks at. A folder that it does not reach is closed whole, if a rule could match in it.
pub(crate) const MAX_ENTRIES: usize = 2_000_000;

/// Real paths.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub closed: BTreeMap<PathBuf, Access>,
    /// Rules such as `//**/.env`, for which the whole disk would have to be searched.
    pub only_in_project: Vec<String>,
}

impl Survey {
    pub(crate) fn take(rules: &Rules) -> Self {
        let mut survey = Self::default();
        for pattern in &rules.patterns {
            if rules.project.ancestors().any(|folder| pattern.matches(folder)) {
                survey.close(&rules.project, pattern.access);
            } else if pattern.closed.base != rules.project {
                let searches_around = pattern.closed.pattern.contains("**") && pattern.reaches_into(&rules.project);
                if searches_around {
                    survey.only_in_project.push(pattern.closed.rule.clone());
                } else {
                    survey.walk(&pattern.closed.base, &[pattern]);
                }
            }
        }
        survey.only_in_project.dedup();
        survey.walk(&rules.project, &rules.patterns.iter().collect::<Vec<_>>());
        survey
    }

    fn walk(&mut self, top: &Path, patterns: &[&Pattern]) {
        for pattern in patterns.iter().filter(|pattern| pattern.matches(top)) {
            self.close(top, pattern.access);
        }
        let mut folders = VecDeque::from([top.to_owned()]);
        let mut links_followed = HashSet::new();
        let mut entries_seen = 0;
        while let Some(folder) = folders.pop_front() {
            let reaching: Vec<_> = patterns.iter().filter(|pattern| pattern.reaches_into(&folder)).collect();
            let Some(entries) = open(&folder).filter(|_| entries_seen < MAX_ENTRIES) else {
                for pattern in &reaching {
                    self.close(&folder, pattern.access);
                }
                continue;
            };
            for entry in entries.flatten() {
                entries_seen += 1;
                let name = entry.file_name();
                let kind = entry.file_type();
                let (is_folder, is_link) = kind.map_or((false, false), |kind| (kind.is_dir(), kind.is_symlink()));
                let path = entry.path();
                let access =
                    reaching.iter().filter(|pattern| pattern.matches(&path)).map(|pattern| pattern.access).max();
                if let Some(access) = access {
                    self.close(&path, access);
                }
                if access == Some(Access::Deny) || !(is_folder || is_link) {
                    continue;
                }
                let is_named = reaching.iter().any(|pattern| pattern.names(&path));
                let is_searched =
                    is_named || (name != ".git" && reaching.iter().any(|pattern| pattern.reaches_into(&path)));
                let mut leads_somewhere_new = || {
                    path.canonicalize().is_ok_and(|real| {
                        let is_elsewhere = !real.starts_with(top) && !top.starts_with(&real);
                        real.is_dir() && (is_named || (is_elsewhere && links_followed.insert(real)))
                    })
                };
                if is_searched && (is_folder || leads_somewhere_new()) {
                    folders.push_back(path);
                }
            }
        }
    }

    fn close(&mut self, path: &Path, access: Access) {
        if let Some(real) = real(path) {
            self.closed.entry(real).and_modify(|known| *known = access.max(*known)).or_insert(access);
        }
    }
}

/// The real place of `path`. Dotfile managers link single settings, hooks and keys, so the links inside count too.
pub(crate) fn with_link_targets(path: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let inside = entries(path.to_owned()).filter(|entry| !entry.ends_with("worktrees"));
    let links = inside.flat_map(|entry| entries(entry.clone()).chain([entry])).filter(|entry| entry.is_symlink());
    links.chain([path.to_owned()]).filter_map(|path| real(&path)).collect()
}

/// Whether the sandbox could come to `path`. It fails to start on one that it cannot.
pub(crate) fn is_reachable(path: &Path) -> bool {
    path.ancestors().skip(1).all(|folder| has_rights(folder, 0o1))
}

/// Nothing for a path that is absent: naming it would leave a placeholder there.
fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| !real.starts_with("/dev"))
}

/// The folder's entries, if the sandbox could reach them.
pub(crate) fn open(folder: &Path) -> Option<ReadDir> {
    has_rights(folder, 0o5).then(|| folder.read_dir().ok())?
}

/// False where only being root would give the `wanted` mode bits. In the sandbox, root has no more rights than anybody.
fn has_rights(folder: &Path, wanted: u32) -> bool {
    let user = rustix::process::geteuid();
    let rights = |found: std::fs::Metadata| if found.uid() == user.as_raw() { found.mode() >> 6 } else { found.mode() };
    !user.is_root() || folder.metadata().is_ok_and(|found| rights(found) & wanted == wanted)
}
