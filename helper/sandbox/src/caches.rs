//! Where everyday tools write, when the home folder is read-only.
//!
//! A cache that holds programs which are run by name is moved to the scratch folder. A package cache is opened in place.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Where tools that insist on writing outside the project are sent instead, under the scratch folder.
pub(crate) const SCRATCH_VARIABLES: &[(&str, &str)] = &[
    // zsh keeps here-documents under this, and not under TMPDIR.
    ("TMPPREFIX", "zsh"),
    ("GOCACHE", "go-build"),
    ("npm_config_cache", "npm"),
    ("UV_CACHE_DIR", "uv"),
    ("CCACHE_DIR", "ccache"),
    ("GRADLE_USER_HOME", "gradle"),
    ("PRE_COMMIT_HOME", "pre-commit"),
];

/// The caches, from the home folder, that a package manager must write in place.
pub(crate) const PACKAGE_CACHES: &[&str] = &[
    ".cargo/registry",
    ".cargo/git",
    "go/pkg",
    ".cache/pip",
    ".cache/pypoetry",
    ".cache/yarn",
    ".cache/pnpm",
    PNPM_STORE,
    ".yarn/berry/cache",
    ".bun/install/cache",
    ".m2/repository",
    "Library/Caches/pip",
    "Library/Caches/Yarn",
];
/// A variable that moves a cache, that cache's usual place, and its place under the scratch folder.
pub(crate) type Movable = (&'static str, &'static str, &'static str);
pub(crate) const MOVABLE_CACHES: &[Movable] = &[("GOPATH", "go/pkg", "go"), ("PIP_CACHE_DIR", ".cache/pip", "pip")];
/// No variable moves these alone, so they are made where their tool's folder exists.
const FIXED_CACHES: &[&str] = &[".cargo/registry", ".cargo/git", ".m2/repository"];

pub(crate) const PNPM_STORE: &str =
    if cfg!(target_os = "macos") { "Library/pnpm/store" } else { ".local/share/pnpm/store" };

/// The folders of `home` that hold nothing but what a tool fetches or builds again.
pub fn caches_in(home: &Path) -> impl Iterator<Item = PathBuf> {
    let others = [".cache", ".npm", ".gradle/caches", ".gradle/wrapper", ".rustup/toolchains", "Library/Caches"];
    PACKAGE_CACHES.iter().copied().chain(others).map(|cache| home.join(cache))
}

/// Only what exists can be made writable.
pub(crate) fn create_missing(home: &Path) {
    let is_missing = |cache: &PathBuf| cache.parent().is_some_and(Path::is_dir) && !cache.exists();
    for cache in FIXED_CACHES.iter().map(|cache| home.join(cache)).filter(is_missing) {
        if let Err(error) = std::fs::create_dir(&cache) {
            tracing::info!(%error, "a package cache cannot be made");
        }
    }
}

/// Gives the moved homes of Gradle and pre-commit what the user's own have, so that they work with no network.
pub(crate) fn furnish(scratch: &Path, gradle_home: &Path, pre_commit_home: &Path) -> io::Result<()> {
    let moved = scratch.join("gradle");
    for name in ["gradle.properties", "init.d", "init.gradle", "init.gradle.kts"] {
        link(scratch, &gradle_home.join(name), &moved.join(name))?;
    }
    // The wrapper takes a lock beside each distribution, so only what stands around that lock is linked.
    let files = store::children(&gradle_home.join("wrapper/dists"))
        .flat_map(|it| store::children(&it))
        .flat_map(|it| store::children(&it));
    for file in files.filter(|file| file.extension().is_none_or(|kind| kind != "lck")) {
        link(scratch, &file, &moved.join(file.strip_prefix(gradle_home).map_err(io::Error::other)?))?;
    }
    // The index names each hook's environment by its whole path, so those are used in place.
    let index = pre_commit_home.join("db.db");
    let copy = scratch.join("pre-commit/db.db");
    if index.is_file() && is_vacant(scratch, &copy)? {
        io::copy(&mut std::fs::File::open(index)?, &mut std::fs::File::create_new(copy)?)?;
    }
    Ok(())
}

fn link(scratch: &Path, target: &Path, place: &Path) -> io::Result<()> {
    if target.exists() && is_vacant(scratch, place)? { symlink(target, place) } else { Ok(()) }
}

/// Makes the folder of `place`, unless something stands there. A command may have left a link on the way to it.
fn is_vacant(scratch: &Path, place: &Path) -> io::Result<bool> {
    if place.symlink_metadata().is_ok() || !crate::paths::resolved(place).starts_with(scratch) {
        return Ok(false);
    }
    place.parent().map_or(Ok(()), std::fs::create_dir_all).map(|()| true)
}
