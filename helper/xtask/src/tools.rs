//! Installs what the checks need and the machine lacks.

use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};

use crate::shell::{command, run};

/// Each system package, by its name in both apt and Homebrew, and a command that succeeds once it is installed.
const PACKAGES: &[(&str, &[&str])] =
    &[("git", &["git", "--version"]), ("tmux", &["tmux", "-V"]), ("chromium", &["chromium", "--version"])];

pub fn tsc() -> Result<Command> {
    from_npm("tsc", "typescript@7.1.2")
}

pub fn biome() -> Result<Command> {
    from_npm("biome", "@biomejs/biome@2.6.11")
}

fn from_npm(program: &str, package: &str) -> Result<Command> {
    require_npm()?;
    Ok(command(testkit::hosts::npm(program, &[package]).join("node_modules/.bin").join(program)))
}

/// Installs everything that a `testkit::World` runs.
pub fn prepare_worlds() -> Result<()> {
    require_npm()?;
    install_packages()?;
    eprintln!("Claude Code and Codex come from npm, and are downloaded to target/hosts on first use.");
    testkit::Hosts::pinned();
    Ok(())
}

fn require_npm() -> Result<()> {
    ensure!(which::which("npm").is_ok(), "npm is missing. Install Node.js, then run this again.");
    Ok(())
}

fn install_packages() -> Result<()> {
    let missing: Vec<_> = PACKAGES.iter().filter(|(_, probe)| !succeeds(probe)).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if cfg!(target_os = "macos") && which::which("brew").is_ok() {
        return run(command("brew").arg("install").args(&missing));
    }
    let root = rustix::process::geteuid().is_root();
    if which::which("apt-get").is_err() || !(root || succeeds(&["sudo", "-n", "true"])) {
        bail!("Install these with your package manager, then run this again: {}", missing.join(" "));
    }
    let apt = || {
        let mut apt = command(if root { "env" } else { "sudo" });
        if !root {
            apt.args(["-n", "env"]);
        }
        apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        apt
    };
    run(apt().arg("update"))?;
    run(apt().args(["install", "--yes", "--no-install-recommends"]).args(&missing))
}

fn succeeds(words: &[&str]) -> bool {
    let status = command(words[0]).args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
