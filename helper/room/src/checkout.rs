//! A work tree, and what Git knows of it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use checkpoint::Git;

use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub root: PathBuf,
    /// The `.git` folder that all worktrees of the repository share.
    pub repository: PathBuf,
}

impl Checkout {
    pub async fn around(folder: &Path) -> Result<Self, Error> {
        // Every hook comes here, in every project, and starting Git would be a fifth of its time.
        let folder = &folder.canonicalize().map_err(|_| Error::NoRepository)?;
        let root = folder.ancestors().find(|folder| folder.join(".git").exists()).ok_or(Error::NoRepository)?;
        if let Ok(repository) = root.join(".git/HEAD").metadata().and_then(|_| root.join(".git").canonicalize()) {
            return Ok(Self { root: root.to_owned(), repository });
        }
        let found = Git::new(folder).text(&["rev-parse", "--show-toplevel", "--git-common-dir"]).await;
        let checkout = |found: String| {
            let (root, repository) = found.split_once('\n')?;
            Some(Self { root: root.into(), repository: folder.join(repository).canonicalize().ok()? })
        };
        found.ok().and_then(checkout).ok_or(Error::NoRepository)
    }

    /// The worktree of this repository that `file` is in, and its path there. The file need not exist.
    pub(crate) async fn place(&self, file: &Path) -> Option<(Self, String)> {
        let (real, rest) =
            file.ancestors().find_map(|part| Some((part.canonicalize().ok()?, file.strip_prefix(part).ok()?)))?;
        let file: PathBuf = real.components().chain(rest.components()).collect();
        let top = file.ancestors().find(|folder| *folder == self.root || folder.join(".git").exists())?;
        let checkout = if top == self.root { self.clone() } else { Self::around(top).await.ok()? };
        let path = crate::api::relative(file.strip_prefix(&checkout.root).ok()?.to_str()?).ok()?;
        (checkout.repository == self.repository && !Path::new(&path).starts_with(".git")).then_some((checkout, path))
    }

    /// The same for everyone who works in this folder, and it names neither the folder nor the machine.
    pub(crate) fn id(&self) -> String {
        let inode = self.root.metadata().map_or(0, |folder| folder.ino()).to_string();
        crate::digest(&[&rustix::system::uname().nodename().to_string_lossy(), &self.root.to_string_lossy(), &inode])
    }

    /// What the command printed, if it succeeded. It takes no lock, so it cannot get in the user's way.
    pub async fn git(&self, args: &[&str]) -> Option<String> {
        Git::new(&self.root).env("GIT_OPTIONAL_LOCKS", "0").text(args).await.ok()
    }

    pub(crate) async fn branch(&self) -> Option<String> {
        match self.git(&["symbolic-ref", "--short", "HEAD"]).await {
            None => self.git(&["rev-parse", "--short", "HEAD"]).await,
            branch => branch,
        }
    }

    pub(crate) async fn ignores(&self, path: &str) -> bool {
        let listed = self.git(&["ls-files", "--others", "--ignored", "--exclude-standard", "--", path]).await;
        listed.is_some_and(|listed| !listed.is_empty())
    }

    /// Whether `revision` is in the history of `tip`.
    pub(crate) async fn contains(&self, tip: &str, revision: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", "--end-of-options", revision, tip]).await.is_some()
    }

    /// The branches that work is merged into, here and at `origin`.
    pub(crate) async fn trunks(&self) -> Vec<String> {
        let default = self.git(&["symbolic-ref", "--short", "refs/remotes/origin/HEAD"]).await;
        let names = default.as_deref().and_then(|name| name.strip_prefix("origin/"));
        let names = names.map_or(vec!["main", "master"], |name| vec![name]);
        names.iter().flat_map(|name| [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")]).collect()
    }

    /// A file's text in a commit. A large one counts as binary.
    pub(crate) async fn text_at(&self, revision: &str, path: &str) -> Option<String> {
        let object = format!("{revision}:{path}");
        match self.git(&["cat-file", "-s", &object]).await?.parse() {
            Ok(..=store::MAX_TEXT) => self.git(&["cat-file", "blob", &object]).await,
            _ => Some(crate::marks::BINARY.to_owned()),
        }
    }
}
