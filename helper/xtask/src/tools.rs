//! Installs what the checks need and the machine lacks.

use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};

use crate::consent;
use crate::shell::{command, run};

/// A system package, by its name in apt, and a command that succeeds once it is installed.
type Package = (&'static str, &'static [&'static str]);

/// For the voice program, on Linux. On macOS, CoreAudio comes with the system.
const ALSA: &[Package] =
    &[("pkg-config", &["pkg-config", "--version"]), ("libasound2-dev", &["pkg-config", "--exists", "alsa"])];
/// Homebrew has the same names for these three.
const GIT: Package = ("git", &["git", "--version"]);
const TMUX: Package = ("tmux", &["tmux", "-V"]);
const ZSH: Package = ("zsh", &["zsh", "--version"]);
const CHROMIUM: Package = ("chromium", &["chromium", "--version"]);
/// Claude Code's own sandbox needs these on Linux.
const HOST_SANDBOX: &[Package] = &[("bubblewrap", &["bwrap", "--version"]), ("socat", &["socat", "-V"])];
/// For the slow tests, on Linux: OpenClaw over SSH, a keychain, and everyday tools in the sandbox.
const SLOW: &[Package] = &[
    ("dbus", &["dbus-daemon", "--version"]),
    ("gnome-keyring", &["gnome-keyring-daemon", "--version"]),
    ("golang-go", &["go", "version"]),
    ("python3-venv", &["/usr/bin/python3", "-c", "import ensurepip"]),
    ("openssh-client", &["ssh", "-V"]),
    ("openssh-server", &["test", "-x", testkit::Sshd::PROGRAM]),
    ("sudo", &["sudo", "-V"]),
];

pub(crate) fn tsc() -> Result<Command> {
    from_npm("tsc", "typescript@7.1.2")
}

pub(crate) fn biome() -> Result<Command> {
    from_npm("biome", "@biomejs/biome@2.6.11")
}

fn from_npm(program: &str, package: &str) -> Result<Command> {
    require_npm()?;
    Ok(command(testkit::hosts::npm(program, &[package]).join("node_modules/.bin").join(program)))
}

/// Installs what compiling the whole workspace needs.
pub(crate) fn prepare_build() -> Result<()> {
    if cfg!(target_os = "linux") { install_packages(ALSA) } else { Ok(()) }
}

/// Installs what a `testkit::World` needs to show a terminal.
pub(crate) fn prepare_terminals() -> Result<()> {
    install_packages(&[TMUX])?;
    prepare_worlds()
}

/// Installs what a `testkit::World` needs for chats without a terminal.
pub(crate) fn prepare_worlds() -> Result<()> {
    require_npm()?;
    install_packages(&[GIT])?;
    eprintln!("Claude Code and Codex come from npm, and are downloaded to target/hosts on first use.");
    testkit::Hosts::pinned();
    Ok(())
}

/// Installs what only the ignored tests run.
pub(crate) fn prepare_slow_tests() -> Result<()> {
    install_packages(&[ZSH])?;
    if testkit::chromium().is_none() {
        ensure!(cfg!(target_os = "linux"), "The browser's tests need Chrome or Chromium. Install either.");
        install_packages(&[CHROMIUM])?;
    }
    if cfg!(target_os = "linux") {
        install_packages(&[SLOW, HOST_SANDBOX].concat())?;
    }
    testkit::Hosts::oldest();
    testkit::hosts::openclaw();
    Ok(())
}

fn require_npm() -> Result<()> {
    ensure!(which::which("npm").is_ok(), "npm is missing. Install Node.js, then run this again.");
    Ok(())
}

fn install_packages(packages: &[Package]) -> Result<()> {
    let missing: Vec<_> = packages.iter().filter(|(_, probe)| !succeeds(probe)).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    let has = |program| which::which(program).is_ok();
    if cfg!(target_os = "macos") && has("brew") && consent::allows(&format!("run `brew install {names}`"))? {
        return run(command("brew").arg("install").args(missing));
    }
    let root = rustix::process::geteuid().is_root();
    if !(has("apt-get") && (root || has("sudo")) && consent::allows(&format!("run `sudo apt-get install {names}`"))?) {
        let names = names.replace("libasound2-dev", "libasound2-dev (on Fedora, alsa-lib-devel)");
        bail!("Install these with your package manager, then run this again: {names}");
    }
    let as_root = |words: &[&str]| {
        let sudo: &[_] = if root { &[] } else { &["sudo"] };
        run(command("env").args(sudo).args(["env", "DEBIAN_FRONTEND=noninteractive"]).args(words))
    };
    if missing.contains(&"openssh-server") {
        // The package would start a service that listens on every address. The tests start an sshd of their own.
        eprintln!("The system's SSH service stays off until you delete /etc/ssh/sshd_not_to_be_run.");
        as_root(&["install", "-D", "-m", "644", "/dev/null", "/etc/ssh/sshd_not_to_be_run"])?;
    }
    as_root(&["apt-get", "-qq", "update"])?;
    as_root(&[&["apt-get", "-qq", "install", "--yes", "--no-install-recommends"], &*missing].concat())
}

fn succeeds(words: &[&str]) -> bool {
    let status = command(words[0]).args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
