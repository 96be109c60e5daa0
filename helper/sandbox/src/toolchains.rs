//! The variables that let Java, Gradle, pre-commit and Git LFS work in the sandbox, and that keep Git from pushing.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::caches;
use crate::permissions::{Permissions, Sandbox};

/// How the address of a remote on another machine starts.
const REMOTE_PREFIXES: &[&str] = &["https://", "http://", "ssh://", "git://", "git@"];
/// A push is sent to this address in the remote's place. Git cannot reach it, and names it in its error.
const NO_PUSH: &str = "ask-the-user-to-push://";

/// The user's set-up of those tools.
#[derive(Clone, Debug, Default)]
pub struct Toolchains {
    pub gradle_home: PathBuf,
    pub pre_commit_home: PathBuf,
    pub has_pnpm: bool,
    /// `JAVA_TOOL_OPTIONS`.
    pub java_options: String,
    /// `GIT_CONFIG_COUNT`.
    pub git_settings: usize,
}

impl Toolchains {
    /// It looks at the disk, so it blocks.
    pub fn accommodate(&self, permissions: &mut Permissions) {
        let Some(scratch) = permissions.scratch().filter(|_| permissions.sandbox != Sandbox::Lifted) else { return };
        let scratch = scratch.to_owned();
        if let Err(error) = caches::furnish(&scratch, &self.gradle_home, &self.pre_commit_home) {
            tracing::warn!(%error, "Gradle or pre-commit will start with nothing cached");
        }
        let gradle_cache = self.gradle_home.join("caches");
        if gradle_cache.join("modules-2").is_dir() {
            permissions.set_variable("GRADLE_RO_DEP_CACHE", gradle_cache.to_string_lossy());
        }
        permissions.set_variable("JAVA_TOOL_OPTIONS", self.java_options_for(&scratch));

        // A script can push where no reading of the command would show it.
        for prefix in REMOTE_PREFIXES {
            permissions.set_in_git(self.git_settings, &format!("url.{NO_PUSH}.pushInsteadOf"), prefix);
        }
    }

    /// For a command that may write in Git's folders, though not their settings.
    pub fn accommodate_commits(&self, permissions: &mut Permissions) {
        permissions.set_in_git(self.git_settings, "branch.autoSetupMerge", "false");
    }

    /// For one that may not. Git LFS stores each changed file even to say that it has changed, so its store is moved
    /// for the repositories in `git_folders`. It blocks.
    pub fn accommodate_looks(&self, permissions: &mut Permissions, git_folders: &BTreeSet<PathBuf>) -> io::Result<()> {
        let Some(scratch) = permissions.scratch() else { return Ok(()) };
        let settings = scratch.join("git-lfs.config");
        let store = scratch.join("git-lfs").to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        for folder in git_folders.iter().filter(|folder| folder.join("lfs").is_dir()) {
            store::jot(&settings, format!("[lfs]\nstorage = \"{store}\"\n").as_bytes())?;
            for pattern in [folder.clone(), folder.join("worktrees/*")] {
                let key = format!("includeIf.gitdir:{}.path", pattern.display());
                permissions.set_in_git(self.git_settings, &key, &settings.to_string_lossy());
            }
        }
        Ok(())
    }

    /// Lets package managers fill their caches in `home`.
    pub fn open_caches(&self, permissions: &mut Permissions, home: &Path) {
        // pnpm refuses a project whose packages came from another store, so its store cannot be moved.
        if self.has_pnpm
            && let Err(error) = std::fs::create_dir_all(home.join(caches::PNPM_STORE))
        {
            tracing::info!(%error, "pnpm's store cannot be made");
        }
        permissions.open_caches(home);
    }

    /// Java ignores `TMPDIR`.
    fn java_options_for(&self, scratch: &Path) -> String {
        format!("{} -Djava.io.tmpdir=\"{}\"", self.java_options, scratch.display()).trim().to_owned()
    }
}
