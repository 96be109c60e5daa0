//! Prebuilt tools from conda-forge, installed at pinned versions under `target/tools`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{command, run};

/// Installs `packages` (each `name=version`) once, and returns the folder of their programs.
pub(crate) fn install(packages: &[&str]) -> Result<PathBuf> {
    let parent = testkit::workspace().join("target/tools");
    // The versions are part of the name, so that changing a pin installs afresh.
    let name = packages.join("_").replace('=', "-").replace('*', "");
    let folder = parent.join(&name);
    fs::create_dir_all(&parent)?;
    let lock = File::create(parent.join(format!("{name}.lock")))?;
    lock.lock()?;
    // A mark, since conda's packages cannot be moved into place once they are whole.
    let mark = folder.join("installed");
    if !mark.exists() {
        let micromamba = which::which("micromamba").ok().or_else(|| std::env::var_os("MAMBA_EXE").map(PathBuf::from));
        let micromamba = micromamba.with_context(|| {
            format!(
                "micromamba is missing, and is needed to fetch {} from conda-forge. Install it (with Homebrew: \
                 `brew install micromamba`), put it on PATH, then run this again.",
                packages.join(", ")
            )
        })?;
        if folder.exists() {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot clear {}", folder.display()))?;
        }
        let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
        run(command(micromamba).args(create).arg(&folder).args(packages))?;
        File::create(mark)?;
    }
    Ok(folder.join("bin"))
}

/// A command for the program that `package` is named after.
pub(crate) fn program(package: &str) -> Result<Command> {
    let name = package.split('=').next().unwrap_or(package);
    Ok(command(install(&[package])?.join(name)))
}
