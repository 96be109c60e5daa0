//! Taking snapshots, and comparing two.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::git::{self, Git};
use crate::stamps::{self, Stamps};

/// A larger file that Git does not have yet is only stamped: its changes are named, but cannot be undone.
pub const MAX_FILE: u64 = 16 << 20;
const VERSION: u32 = 1;

/// What a snapshot covers, beyond the files that Git does not ignore.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Absolute paths that are watched even if ignored, or outside Git.
    pub guarded: Vec<PathBuf>,
    /// Matches the absolute paths whose content must not be copied.
    pub excluded: GlobSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Added,
    Modified,
    Deleted,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Absolute.
    pub path: PathBuf,
    pub kind: Kind,
    /// Whether the content was kept, so that the change can be shown and undone.
    pub kept: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub changes: Vec<Change>,
    /// Why only the guarded paths were compared.
    pub untracked: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    version: u32,
    /// The Git tree, or why there is none.
    tree: Result<String, String>,
    guarded: Stamps,
    /// Changed files that were too large, or unreadable.
    unkept: Stamps,
    /// What Git ignored then. If an ignore rule is dropped, those files must not count as new.
    ignored: BTreeSet<String>,
}

impl Snapshot {
    pub(crate) fn tree(&self) -> Result<&str, Error> {
        self.tree.as_deref().map_err(|why| Error::Untracked(why.clone()))
    }

    pub(crate) fn lacks_content_of(&self, path: &Path) -> bool {
        self.unkept.contains_key(&*path.to_string_lossy())
            || path.ancestors().any(|path| self.ignored.contains(&*path.to_string_lossy()))
    }
}

/// One side of a change to a file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blob {
    pub mode: String,
    pub id: String,
}

pub(crate) type TreeChanges = BTreeMap<PathBuf, (Option<Blob>, Option<Blob>)>;

/// One chat's checkpoints of one project.
#[derive(Debug)]
pub struct Checkpoints {
    project: PathBuf,
    pub(crate) store: PathBuf,
    /// Git at the repository's top level, once that has been found.
    git: Option<Git>,
    /// The tree that our index holds.
    tree: Option<String>,
}

impl Checkpoints {
    /// Keeps the checkpoints of `project` under `store`, which nothing else may write to at the same time.
    pub fn new(project: &Path, store: &Path) -> Self {
        let store = store.join(stamps::name(project.as_os_str().as_bytes()));
        Self { project: project.to_owned(), store, git: None, tree: None }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    /// Takes a snapshot and returns its id. Outside Git it covers only the guarded paths.
    pub async fn take(&mut self, scope: &Scope) -> Result<String, Error> {
        let json = serde_json::to_vec(&self.snapshot(scope).await?)?;
        let id = stamps::name(&json);
        if !self.file(&id).exists() {
            let mut file = tempfile::NamedTempFile::new_in(&self.store)?;
            file.write_all(&json)?;
            file.persist(self.file(&id)).map_err(|error| error.error)?;
        }
        Ok(id)
    }

    pub async fn compare(&mut self, before: &str, after: &str) -> Result<Comparison, Error> {
        let (before, after) = (self.load(before)?, self.load(after)?);
        let mut changes = BTreeMap::new();
        let mut add = |path: PathBuf, sides, kept| {
            let kind = match sides {
                (false, _) => Kind::Added,
                (true, true) => Kind::Modified,
                (true, false) => Kind::Deleted,
            };
            changes.entry(path.clone()).or_insert(Change { path, kind, kept });
        };
        let untracked = before.tree().and(after.tree()).err().map(|why| why.to_string());
        if untracked.is_none() {
            let top = self.git().await?.folder().to_owned();
            for (path, (old, new)) in self.kept_changes(&before, &after).await? {
                add(top.join(path), (old.is_some(), new.is_some()), true);
            }
            for (path, (old, _)) in differences(&before.unkept, &after.unkept) {
                add(top.join(path), (old, top.join(path).exists()), false);
            }
        }
        for (path, sides) in differences(&before.guarded, &after.guarded) {
            add(self.project.join(path), sides, false);
        }
        Ok(Comparison { changes: changes.into_values().collect(), untracked })
    }

    /// The changes as a unified diff, with paths from the repository's top level.
    pub async fn diff(&mut self, before: &str, after: &str) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.diff_as("--patch", before, after).await?).into_owned())
    }

    /// The changes for `git apply`, binary files too.
    pub async fn patch(&mut self, before: &str, after: &str) -> Result<Vec<u8>, Error> {
        self.diff_as("--binary", before, after).await
    }

    async fn diff_as(&mut self, form: &str, before: &str, after: &str) -> Result<Vec<u8>, Error> {
        let (before, after) = (self.load(before)?, self.load(after)?);
        let paths: Vec<_> = self.kept_changes(&before, &after).await?.into_keys().collect();
        let mut diff = Vec::new();
        for paths in paths.chunks(200) {
            let mut args = vec!["diff-tree", "-r", form, "--no-ext-diff", before.tree()?, after.tree()?, "--"];
            args.extend(paths.iter().filter_map(|path| path.to_str()));
            diff.extend(self.git().await?.run(&args, &[]).await?);
        }
        Ok(diff)
    }

    pub(crate) async fn snapshot(&mut self, scope: &Scope) -> Result<Snapshot, Error> {
        std::fs::create_dir_all(self.store.join("objects"))?;
        let guarded = stamps::guarded(&self.project, &scope.guarded);
        let mut snapshot = Snapshot {
            version: VERSION,
            tree: Err(String::new()),
            guarded,
            unkept: Stamps::new(),
            ignored: BTreeSet::new(),
        };
        snapshot.tree = self.write_tree(scope, &mut snapshot).await.map_err(|error| error.to_string());
        Ok(snapshot)
    }

    /// Costs one `git status`, and two more commands only if something changed.
    async fn write_tree(&mut self, scope: &Scope, snapshot: &mut Snapshot) -> Result<String, Error> {
        let git = self.git().await?;
        let status =
            ["status", "--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames", "--ignore-submodules=all"];
        let status = git.run(&status, &[]).await?;
        let (mut gone, mut changed) = (Vec::new(), Vec::new());
        for line in git::fields(&status) {
            // The first letter compares our index with the user's HEAD, which is of no interest.
            let [_, state, b' ', name @ ..] = line else { continue };
            let path = git.folder().join(git::path(name));
            let text = || String::from_utf8_lossy(name).trim_end_matches('/').to_owned();
            let is_nested_repository = name.ends_with(b"/");
            match (state, path.symlink_metadata()) {
                (b'!', _) => drop(snapshot.ignored.insert(text())),
                (b' ', _) => {}
                _ if is_nested_repository || path.ancestors().any(|path| scope.excluded.is_match(path)) => {}
                (b'D', _) | (_, Err(_)) => gone.extend([name, b"\0"].concat()),
                (_, Ok(file))
                    if file.is_symlink()
                        || (file.is_file() && file.len() <= MAX_FILE && std::fs::File::open(&path).is_ok()) =>
                {
                    changed.extend([name, b"\0"].concat());
                }
                (_, Ok(file)) => drop(snapshot.unkept.insert(text(), stamps::of(&file))),
            }
        }
        for (names, flag) in [(gone, "--force-remove"), (changed, "--remove")] {
            if !names.is_empty() {
                self.tree = None;
                git.run(&["update-index", "--add", "--replace", flag, "-z", "--stdin"], &names).await?;
            }
        }
        let tree = match self.tree.take() {
            Some(tree) => tree,
            None => git.text(&["write-tree", "--missing-ok"]).await?,
        };
        Ok(self.tree.insert(tree).clone())
    }

    pub(crate) async fn git(&mut self) -> Result<Git, Error> {
        if let Some(git) = &self.git {
            return Ok(git.clone());
        }
        let args = ["rev-parse", "--show-toplevel", "--git-path", "objects", "--git-path", "index"];
        let found = Git::new(&self.project).text(&args).await.unwrap_or_default();
        let [top, objects, index] =
            found.lines().map(|path| self.project.join(path)).collect::<Vec<_>>().try_into().map_err(|_| {
                Error::Untracked("this folder is not in a Git repository, or Git is not installed".into())
            })?;
        std::fs::create_dir_all(self.store.join("objects/info"))?;
        std::fs::write(self.store.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        let own_index = self.store.join("index");
        // Left by a crash. Nobody else writes here.
        let _ = std::fs::remove_file(self.store.join("index.lock"));
        if !own_index.exists() && index.exists() {
            // The user's index knows which files are unchanged. Its date tells Git which of those it can trust.
            std::fs::copy(&index, &own_index)?;
            std::fs::File::open(&own_index)?.set_modified(index.metadata()?.modified()?)?;
        }
        let git =
            Git::new(&top).env("GIT_INDEX_FILE", own_index).env("GIT_OBJECT_DIRECTORY", self.store.join("objects"));
        Ok(self.git.insert(git).clone())
    }

    /// The changed files whose content both snapshots have.
    pub(crate) async fn kept_changes(&mut self, before: &Snapshot, after: &Snapshot) -> Result<TreeChanges, Error> {
        let mut changes = self.tree_changes(before.tree()?, after.tree()?).await?;
        changes
            .retain(|path, _| !before.lacks_content_of(path) && !after.unkept.contains_key(&*path.to_string_lossy()));
        Ok(changes)
    }

    pub(crate) async fn tree_changes(&mut self, old: &str, new: &str) -> Result<TreeChanges, Error> {
        if old == new {
            return Ok(TreeChanges::new());
        }
        let raw = self.git().await?.run(&["diff-tree", "-r", "-z", "--no-renames", old, new], &[]).await?;
        let fields: Vec<_> = git::fields(&raw).collect();
        let blob = |mode: &str, id: &str| (mode != "000000").then(|| Blob { mode: mode.to_owned(), id: id.to_owned() });
        let change = |pair: &[&[u8]]| match std::str::from_utf8(pair[0]).ok()?.split([':', ' ']).collect::<Vec<_>>()[..]
        {
            [_, old_mode, new_mode, old, new, _] => {
                Some((git::path(pair[1]).to_owned(), (blob(old_mode, old), blob(new_mode, new))))
            }
            _ => None,
        };
        Ok(fields.chunks_exact(2).filter_map(change).collect())
    }

    pub(crate) fn load(&self, id: &str) -> Result<Snapshot, Error> {
        Ok(serde_json::from_slice(&std::fs::read(self.file(id))?)?)
    }

    fn file(&self, id: &str) -> PathBuf {
        self.store.join(format!("{id}.json"))
    }
}

/// The paths whose stamps differ, and whether each side has one.
fn differences<'a>(old: &'a Stamps, new: &'a Stamps) -> impl Iterator<Item = (&'a str, (bool, bool))> {
    let changed = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
    changed.map(|path| (path.as_str(), (old.contains_key(path), new.contains_key(path))))
}
