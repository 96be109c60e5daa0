//! The real hosts, and other tools from npm, installed at pinned versions under `target/hosts`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// An installed Claude Code and an installed Codex.
#[derive(Clone, Debug)]
pub struct Hosts {
    bin: PathBuf,
}

impl Hosts {
    /// The versions that Nightshift is developed against.
    pub fn pinned() -> Self {
        Self::versions("2.1.358", "0.177.3")
    }

    /// The oldest versions that Nightshift supports.
    pub fn oldest() -> Self {
        Self::versions("2.1.286", "0.159.0")
    }

    pub fn versions(claude: &str, codex: &str) -> Self {
        let packages = [&format!("@anthropic-ai/claude-code@{claude}"), &format!("@openai/codex@{codex}")];
        Self { bin: install("hosts", &packages.map(String::as_str), link_hosts).join("bin") }
    }

    pub fn claude(&self) -> PathBuf {
        self.bin.join("claude")
    }

    pub fn codex(&self) -> PathBuf {
        self.bin.join("codex")
    }

    /// A folder that holds `claude`, `codex` and nothing else.
    pub fn bin(&self) -> PathBuf {
        self.bin.clone()
    }
}

/// Installs `packages` (each `name@version`) once, and returns the folder that holds their `node_modules`.
pub fn npm(name: &str, packages: &[&str]) -> PathBuf {
    install(name, packages, |_| {})
}

fn install(name: &str, packages: &[&str], finish: fn(&Path)) -> PathBuf {
    // The versions are part of the name, so that changing a pin installs afresh.
    let versions: Vec<_> = packages.iter().filter_map(|package| package.rsplit('@').next()).collect();
    let name = format!("{name}-{}", versions.join("-"));
    let parent = crate::workspace().join("target/hosts");
    let folder = parent.join(&name);
    if folder.exists() {
        return folder;
    }
    fs::create_dir_all(&parent).expect("create target/hosts");
    let lock = File::create(parent.join(format!("{name}.lock"))).expect("create the install lock");
    lock.lock().expect("take the install lock");
    if folder.exists() {
        return folder;
    }

    let staging = tempfile::tempdir_in(&parent).expect("create a staging folder");
    let output = Command::new("npm")
        .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
        .arg(staging.path())
        .args(packages)
        .stdin(Stdio::null())
        .output()
        .unwrap_or_else(|error| panic!("cannot run npm to install {packages:?}: {error}. Install Node.js."));
    assert!(output.status.success(), "npm cannot install {packages:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    finish(staging.path());
    fs::rename(staging.keep(), &folder).expect("move the installation into place");
    folder
}

/// Claude Code's install script, which is not run, would pick the native program. The links are relative so
/// that they survive the move out of the staging folder.
fn link_hosts(folder: &Path) {
    let os = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let claude = ["", "-musl"]
        .map(|libc| format!("node_modules/@anthropic-ai/claude-code-{os}-{arch}{libc}/claude"))
        .into_iter()
        .find(|path| folder.join(path).exists())
        .unwrap_or_else(|| panic!("npm installed no Claude Code for {os}-{arch}"));
    let bin = folder.join("bin");
    fs::create_dir(&bin).expect("create the hosts' bin folder");
    symlink(Path::new("..").join(claude), bin.join("claude")).expect("link claude");
    symlink("../node_modules/.bin/codex", bin.join("codex")).expect("link codex");
    assert!(bin.join("codex").exists(), "npm installed no Codex");
}
