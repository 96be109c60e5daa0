//! Starts the programs that the tasks are made of.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A command that runs at the root of the checkout.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(testkit::workspace());
    command
}

pub(crate) fn cargo(arguments: &[&str]) -> Command {
    cargo_at(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()), arguments)
}

pub(crate) fn cargo_at(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut cargo = command(program);
    // `cargo run` set these for xtask. Some build scripts watch them, and would rebuild every time.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo.args(arguments);
    cargo
}

/// Builds the helper with the whole workspace's features, as the tests do, and returns its path.
pub(crate) fn build_helper() -> Result<PathBuf> {
    run(on_workspace("build").arg("--all-targets"))?;
    Ok(std::env::current_exe()?.with_file_name("nightshift"))
}

/// Announces a command and runs it. It must succeed.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let line = line(command);
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("`{line}` could not start"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Announces a command and returns its standard output, which is shown only if it fails.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let line = line(command);
    eprintln!("$ {line}");
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("`{line}` could not start"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "`{line}` failed ({})\n{printed}", output.status);
    Ok(printed)
}

fn line(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    words.join(" ")
}

/// A Cargo command for each crate that can be compiled here.
pub(crate) fn on_workspace(verb: &str) -> Command {
    let mut command = cargo(&[verb, "--workspace"]);
    if !can_build_voice() {
        command.args(["--exclude", "nightshift-voice"]);
    }
    command
}

/// On Linux, the voice program needs ALSA's headers.
pub(crate) fn can_build_voice() -> bool {
    !cfg!(target_os = "linux") || command("pkg-config").args(["--exists", "alsa"]).status().is_ok_and(|it| it.success())
}
