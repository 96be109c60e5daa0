//! Running the `git` program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(120);

/// No hook or monitor runs for us, and no part of an index lands in the user's repository.
const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.quotePath=false",
    "gc.auto=0",
    // A partial clone would fetch a missing object, with a command from the repository's own settings.
    "protocol.allow=never",
];

/// Set by a Git hook that started Claude Code, these would point at another repository.
const INHERITED: &[&str] = &["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// Git, in one folder.
#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), env: Vec::new() }
    }

    /// Git in a scratch folder, with no repository around it and none of the user's settings.
    pub fn bare(folder: &Path) -> Self {
        let git = Self::new(folder).env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder));
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("XDG_CONFIG_HOME", "/dev/null")
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().to_owned()));
        self
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What the command printed, without its last newline.
    pub async fn text(&self, args: &[&str]) -> Result<String, Error> {
        let output = self.run(args, &[]).await?;
        Ok(String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)).into_owned())
    }

    /// What the command printed, given `input`. Any exit code but 0 is an error.
    pub async fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        self.run_allowing(0, args, input).await
    }

    /// As [`Self::run`], for a command that also reports success with the exit code `code`.
    pub async fn run_allowing(&self, code: i32, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        let failed =
            |cause: String| Error::Git { command: args.first().copied().unwrap_or_default().to_owned(), cause };
        let output = tokio::time::timeout(TIMEOUT, self.output(args, input)).await;
        let output = output.map_err(|_| failed(format!("no answer in {} s", TIMEOUT.as_secs())))?;
        let output = output.map_err(|error| failed(error.to_string()))?;
        if output.status.success() || output.status.code() == Some(code) {
            Ok(output.stdout)
        } else {
            Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
        }
    }

    async fn output(&self, args: &[&str], input: &[u8]) -> std::io::Result<Output> {
        let mut command = platform::async_command("git");
        for name in INHERITED {
            command.env_remove(name);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.current_dir(&self.folder).env("LC_ALL", "C").env("GIT_LITERAL_PATHSPECS", "1").envs(self.env.clone());
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let stdin = child.stdin.take();
        // If Git stops reading early, its exit status says why.
        let feed = async move { stdin?.write_all(input).await.ok() };
        tokio::join!(feed, child.wait_with_output()).1
    }
}

/// Waits for Git on a thread that may block.
pub(crate) fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(work)
}

/// The fields of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
