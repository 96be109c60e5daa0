//! `nightshift confine`: the host's Bash tool runs this in the place of a command that belongs in Codex's sandbox.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};

use anyhow::Context;
use config::Environment;
use protocol::confine::{Launch, ROUTE, Request};
use serde::de::DeserializeOwned;

use crate::call::post;
use crate::executor::block_on;

const MAX_STARTS: u32 = 5;
/// In bytes.
const MAX_PROFILE: u64 = 16 << 20;
const NOT_STARTED: &str = "not started";

/// Its stdin has the definitions of the host's shell.
///
/// Ends as the command does. It adds to the output only that the sandbox did not start, or what the command has planted.
pub(crate) fn run(environment: &Environment, socket: &Path, id: &str) -> anyhow::Result<ExitCode> {
    let mut profile = Vec::new();
    std::io::stdin().take(MAX_PROFILE).read_to_end(&mut profile)?;
    let launch: Option<Launch> = ask(socket, &Request::Start { id: id.to_owned() }).unwrap_or_default();
    let launch = launch.context("The command did not run, since Nightshift's helper has restarted. Run it again.")?;
    let here = std::env::current_dir().context("The shell's folder is gone. Use `cd` to leave it.")?;

    let start = |arguments: &[String], complaints: Option<File>| -> anyhow::Result<ExitStatus> {
        let mut sandbox = sandbox(environment, &launch, arguments, &here)?;
        if let Some(complaints) = complaints {
            sandbox.stderr(complaints).env("NIGHTSHIFT_STDERR_IS_TAKEN", "1");
        }
        let mut child = sandbox.spawn().context("The command cannot be started")?;
        // A sandbox that does not start reads nothing, and its status says so.
        drop(child.stdin.take().map(|mut stdin| stdin.write_all(&profile)));
        Ok(child.wait()?)
    };
    let renew = || ask(socket, &Request::Retry { id: id.to_owned() }).unwrap_or_default();
    let status = run_once(&launch, start, renew)?;

    let shell_folder = take_folder(&launch.folder_from_command);
    let warning: anyhow::Result<Option<String>> =
        ask(socket, &Request::End { id: id.to_owned(), shell_folder: shell_folder.clone() });
    if let Some(warning) =
        warning.unwrap_or_else(|error| Some(format!("What this command left was not checked: {error}")))
    {
        eprintln!("{warning}");
    }
    if let Some(folder) = shell_folder.filter(|folder| status.success() && *folder != here)
        && let Err(error) = store::jot(&launch.folder_for_host, folder.as_os_str().as_encoded_bytes())
    {
        eprintln!("The shell stays in {}, since Nightshift cannot save its new folder: {error}", here.display());
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)))
}

fn sandbox(environment: &Environment, launch: &Launch, arguments: &[String], here: &Path) -> anyhow::Result<Command> {
    let mut sandbox = Command::new(&launch.program);
    sandbox.args(arguments).arg(here).arg(&launch.folder_from_command).arg(&launch.command);
    sandbox.envs(&launch.variables).stdin(Stdio::piped());
    if let Some(folder) = launch.first_on_path.clone() {
        sandbox
            .env("PATH", std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&environment.path)))?);
    }
    for name in &launch.removed_variables {
        sandbox.env_remove(name);
    }
    Ok(sandbox)
}

/// Starts the sandbox until it has come to the command. It fails to start if a path that it is mounting vanishes, as
/// other programs' sockets do all the time. `renew` gives the arguments for the next try.
fn run_once(
    launch: &Launch,
    start: impl Fn(&[String], Option<File>) -> anyhow::Result<ExitStatus>,
    renew: impl Fn() -> Option<Vec<String>>,
) -> anyhow::Result<ExitStatus> {
    let marker = &launch.folder_from_command;
    let mut arguments = launch.arguments.clone();
    if let Err(error) = File::create_new(marker).and_then(|mut file| file.write_all(NOT_STARTED.as_bytes())) {
        eprintln!("Warning: the sandbox's temporary folder cannot be written: {error}");
    }
    let mut starts = 0;
    loop {
        let mut complaints = tempfile::tempfile().ok().filter(|_| has_one_output());
        let status = start(&arguments, complaints.as_ref().map(File::try_clone).transpose()?)?;
        starts += 1;
        let has_started = status.code() != Some(1) || !store::read_text(marker).is_ok_and(|text| text == NOT_STARTED);
        if !has_started && starts < MAX_STARTS {
            arguments = renew().unwrap_or(arguments);
            continue;
        }
        if let Some(complaints) = &mut complaints {
            complaints.rewind()?;
            std::io::copy(complaints, &mut std::io::stderr())?;
        }
        if !has_started {
            eprintln!("The command did not run, since its sandbox does not start. `nightshift doctor` checks that.");
        }
        return Ok(status);
    }
}

/// Whether stdout and stderr are the same file, so that a command loses nothing by writing both to the first.
fn has_one_output() -> bool {
    let identity = |stream: BorrowedFd| {
        let file = File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
        Some((file.dev(), file.ino()))
    };
    identity(std::io::stdout().as_fd()).is_some_and(|stdout| Some(stdout) == identity(std::io::stderr().as_fd()))
}

/// The command could have put anything at that place, so only a folder's name is taken from it.
fn take_folder(file: &Path) -> Option<PathBuf> {
    let text = store::read_text(file).ok();
    std::fs::remove_file(file).ok()?;
    Some(PathBuf::from(text?.strip_suffix('\n')?)).filter(|folder| folder.is_absolute() && folder.is_dir())
}

fn ask<T: DeserializeOwned>(socket: &Path, request: &Request) -> anyhow::Result<T> {
    let mut reply = Vec::new();
    block_on(post(socket, ROUTE, serde_json::to_vec(request)?, &mut reply))?;
    Ok(serde_json::from_slice(&reply)?)
}
