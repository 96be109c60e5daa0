//! Packs the plugin with this platform's helper and voice program, for users without Rust.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

/// Named one by one where their folder also holds files that are not ours to ship.
const PLUGIN: &[&str] = &[
    ".claude-plugin/plugin.json",
    ".claude-plugin/marketplace.json",
    ".codex-plugin/plugin.json",
    "commands",
    "hooks",
    "libexec/launch",
    "libexec/obtain",
    "mcp.json",
    "plugin.json",
    "skills",
];
const PAPERS: &[&str] = &["LICENSE", "NOTICE", "README.md"];
const VOICE: &str = "nightshift-voice";

/// `NIGHTSHIFT_BIN` names a helper that is already built, with the voice program beside it, in place of a release
/// build. `NIGHTSHIFT_DIST` names another folder for the archive, so that a test never replaces a real one.
pub(crate) fn run() -> anyhow::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).context("xtask is not in a checkout")?;
    let helper = match std::env::var_os("NIGHTSHIFT_BIN").filter(|path| !path.is_empty()) {
        Some(path) => PathBuf::from(path),
        None => {
            crate::tools::prepare_build()?;
            // One by one, or the helper would be built with the features that only the voice program asks for.
            build(root, VOICE)?;
            build(root, "nightshift")?
        }
    };
    for program in [&helper, &helper.with_file_name(VOICE)] {
        ensure!(program.is_file(), "There is no program at {}. Build it, or unset NIGHTSHIFT_BIN.", program.display());
    }

    let name = format!("nightshift-{}-{OS}-{ARCH}", env!("CARGO_PKG_VERSION"));
    let out = std::env::var_os("NIGHTSHIFT_DIST").map_or_else(|| root.join("target/dist"), PathBuf::from);
    let archive = pack(root, &helper, &out, &name)
        .with_context(|| format!("No archive could be written in {}. Correct this and try again", out.display()))?;
    println!("Packed the plugin, {} and {VOICE} into\n{}\n", helper.display(), archive.display());
    println!("To install from it:\n  tar -xzf {name}.tar.gz\n  ./{name}/libexec/nightshift install");
    Ok(())
}

/// Cargo is asked where the program is, since its target folder can be moved.
fn build(root: &Path, package: &str) -> anyhow::Result<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--profile=dist", "--locked", "-p", package, "--message-format=json-render-diagnostics"])
        .current_dir(root)
        .stderr(Stdio::inherit())
        .output()
        .context("Cargo does not start. Install Rust")?;
    ensure!(output.status.success(), "The release build failed. Correct the errors above.");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let mut ours = messages.map_while(Result::ok).filter(|message| message["target"]["name"] == package);
    ours.find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("Cargo named no program. Build the helper, and set NIGHTSHIFT_BIN to it.")
}

fn pack(root: &Path, helper: &Path, out: &Path, name: &str) -> anyhow::Result<PathBuf> {
    fs::create_dir_all(out)?;
    let staging = tempfile::tempdir_in(out)?;
    let plugin = staging.path().join(name);
    for path in PLUGIN.iter().chain(PAPERS.iter().filter(|paper| root.join(paper).exists())) {
        copy(&root.join(path), &plugin.join(path), 0o644)?;
    }
    let notices = crate::notices::gather(&["nightshift", VOICE])?;
    fs::write(plugin.join("NOTICE"), format!("{}\n{notices}", fs::read_to_string(root.join("NOTICE"))?))?;
    copy(helper, &plugin.join("libexec/nightshift"), 0o755)?;
    copy(&helper.with_file_name(VOICE), &plugin.join("libexec").join(VOICE), 0o755)?;

    let status = Command::new("tar")
        .args(["--numeric-owner", "-czf", "archive", name])
        // Or macOS adds a `._` file for each file's attributes.
        .env("COPYFILE_DISABLE", "1")
        .current_dir(&staging)
        .status()
        .context("`tar` is not installed")?;
    ensure!(status.success(), "`tar` ended with {status}");
    let archive = out.join(format!("{name}.tar.gz"));
    fs::rename(staging.path().join("archive"), &archive)?;
    Ok(archive)
}

fn copy(from: &Path, to: &Path, mode: u32) -> anyhow::Result<()> {
    if !from.is_dir() {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(from, to).with_context(|| format!("{} cannot be copied", from.display()))?;
        return Ok(fs::set_permissions(to, fs::Permissions::from_mode(mode))?);
    }
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        if is_shipped(&name.to_string_lossy()) {
            copy(&from.join(&name), &to.join(&name), mode)?;
        }
    }
    Ok(())
}

/// The rule of `nightshift install`. The install tests check that the two ship the same files.
fn is_shipped(name: &str) -> bool {
    !(name.starts_with('.') || name.contains(".test.") || matches!(name, "tests" | "node_modules"))
}
