//! What a checkpoint has left without a copy. Only taking one makes a [`Kept`], and a sandbox that may write needs it.

use std::path::{Path, PathBuf};

use crate::entry::{Content, Shape};
use crate::places::WORKTREES;
use crate::snapshot::{Scope, Snapshot, path_of};

#[derive(Clone, Debug)]
pub struct Kept {
    id: String,
    is_too_wide: bool,
    unkept: Vec<PathBuf>,
    /// These have no copy either, but are guarded only against a call that names them.
    apart: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    caches: Vec<PathBuf>,
    rebuildable: Vec<PathBuf>,
}

impl Kept {
    pub(crate) fn of(snapshot: &Snapshot, id: String, project: &Path, scope: &Scope) -> Self {
        let mut kept = Self {
            id,
            is_too_wide: snapshot.head.untracked.is_some(),
            unkept: Vec::new(),
            apart: Vec::new(),
            roots: crate::take::roots(project, scope),
            caches: scope.caches.clone(),
            rebuildable: Vec::new(),
        };
        if kept.is_too_wide {
            kept.unkept.clone_from(&kept.roots);
            return kept;
        }
        for (key, entry) in snapshot.entries.iter().filter(|(_, it)| it.id().is_none() && it.shape != Shape::Folder) {
            let path = path_of(key, project);
            match (entry.shape, entry.content) {
                (Shape::ShutFolder, Content::Rebuildable) => kept.rebuildable.push(path),
                (_, Content::Rebuildable | Content::Spared) => {}
                // What cannot be listed cannot be emptied either, and the repository must stay open to commits.
                (Shape::ShutFolder, Content::Unknown) => kept.apart.push(path),
                _ => kept.unkept.push(path),
            }
        }
        kept.apart.extend(project.join(WORKTREES).read_dir().into_iter().flatten().flatten().map(|it| it.path()));
        kept
    }

    /// The checkpoint's.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Nothing at all is kept, as in the home folder.
    pub fn is_too_wide(&self) -> bool {
        self.is_too_wide
    }

    /// The files and folders that must not be written unasked.
    pub fn unkept(&self) -> &[PathBuf] {
        &self.unkept
    }

    /// Whether `path` is the project, or one of the further folders.
    pub fn is_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root == path)
    }

    /// The places that lie in an unkept folder, and may be written all the same.
    pub fn exceptions(&self) -> impl Iterator<Item = &PathBuf> {
        let is_enclosed =
            |place: &&PathBuf| self.unkept.iter().any(|outer| place.starts_with(outer) && *place != outer);
        self.roots.iter().filter(|root| !self.unkept.contains(root)).chain(&self.caches).filter(is_enclosed)
    }

    /// The place without a copy that writing, moving or removing `path` could harm.
    pub fn at_risk_from(&self, path: &Path) -> Option<&Path> {
        let holds = |place: &Path| {
            path.starts_with(place) && !self.exceptions().any(|open| path.starts_with(open) && open.starts_with(place))
        };
        let unkept = self.unkept.iter().find(|place| place.starts_with(path) || holds(place));
        // The project is named by `cp x .` and by `rm *.log`, and the host asks before it is removed.
        let apart = || self.apart.iter().find(|place| (place.starts_with(path) && !self.is_root(path)) || holds(place));
        unkept.or_else(apart).map(PathBuf::as_path)
    }

    /// Whether `path` lies in a folder that a build or an installer makes.
    pub fn is_rebuildable(&self, path: &Path) -> bool {
        self.rebuildable.iter().any(|folder| path.starts_with(folder) && !self.caches.contains(folder))
    }
}
