//! Finding Codex, also where Claude Code's `PATH` does not reach.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::process::Command;

use crate::process::Supervised;
use crate::{Error, Model, UserConfig};

pub const OLDEST: Version = Version(0, 159, 0);

/// Where installers put Codex, relative to the home folder.
const INSTALL_FOLDERS: &[&str] = &[
    ".local/bin",
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    ".volta/bin",
    ".bun/bin",
    ".npm-global/bin",
    ".linuxbrew/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
];

/// Claude's login is of no use to Codex or to the commands it runs.
const CLAUDE_LOGINS: &[&str] = &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first `major.minor.patch` in a program's `--version` output.
    pub fn find(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| {
            let mut numbers = word.split(['.', '-', '+']).map(str::parse);
            Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next()?.ok()?))
        })
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// What the caller knows of the user's machine.
#[derive(Clone, Debug)]
pub struct Search {
    /// A program that the user named. Nothing else is tried then.
    pub program: Option<PathBuf>,
    pub path: OsString,
    pub home: PathBuf,
    pub codex_home: PathBuf,
    /// A program whose `supervise` command calls [`crate::process::supervise`].
    pub supervisor: PathBuf,
}

impl Search {
    /// Changes when the user signs in or out. Only the file's date is looked at.
    pub fn login_stamp(&self) -> Option<SystemTime> {
        self.codex_home.join("auth.json").metadata().and_then(|file| file.modified()).ok()
    }

    fn candidates(&self) -> Vec<PathBuf> {
        if let Some(program) = &self.program {
            return vec![program.clone()];
        }
        let home = PathBuf::from(glob::Pattern::escape(&self.home.to_string_lossy()));
        let installed = INSTALL_FOLDERS.iter().filter_map(|folder| glob::glob(home.join(folder).to_str()?).ok());
        let folders = std::env::split_paths(&self.path).chain(installed.flatten().flatten());
        // A relative entry would find a `codex` that the project, or Codex itself, put there.
        folders
            .filter(|folder| folder.is_absolute())
            .filter_map(|folder| which::which(folder.join("codex")).ok())
            .collect()
    }
}

/// An installed Codex that is new enough.
#[derive(Clone, Debug)]
pub struct Codex {
    pub program: PathBuf,
    pub version: Version,
    pub(crate) search: Search,
    path: OsString,
    /// The whole environment, where ours is not to be inherited.
    only: Option<Vec<(OsString, OsString)>>,
    added: Vec<(&'static str, OsString)>,
}

impl Codex {
    /// From now on Codex gets no other variables than these and `PATH`.
    pub fn keep_only(&mut self, variables: Vec<(OsString, OsString)>) {
        self.only = Some(variables);
    }

    pub fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.added.push((name, value.into()));
        self
    }

    /// The first Codex that works, or what is wrong with the first one found.
    pub async fn locate(search: &Search) -> Result<Self, Error> {
        let mut first_error = None;
        for found in search.candidates() {
            match Self::probe(&found, search).await {
                Ok(codex) => return Ok(codex),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(Error::NotInstalled))
    }

    async fn probe(found: &Path, search: &Search) -> Result<Self, Error> {
        // A launcher script needs the Node that stands beside it.
        let folders = std::env::split_paths(&search.path).chain(found.parent().map(Path::to_owned));
        let path = std::env::join_paths(folders).unwrap_or_else(|_| search.path.clone());
        let program = native_program(found).unwrap_or_else(|| found.to_owned());
        let mut codex = Self { program, version: OLDEST, search: search.clone(), path, only: None, added: Vec::new() };
        let answer = codex.ask(&["--version"]).await?;
        codex.version = Version::find(&answer).ok_or_else(|| codex.cannot_start("it gave no version"))?;
        if codex.version < OLDEST { Err(Error::TooOld(codex.version)) } else { Ok(codex) }
    }

    /// The model catalog, for when there is no app-server to ask.
    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        let catalog = serde_json::from_str(&self.ask(&["debug", "models"]).await?);
        Ok(Model::list(&catalog.map_err(|error| Error::Failed(error.to_string()))?))
    }

    /// Whether a login is stored. A custom provider needs none, so this means nothing there.
    pub async fn has_login(&self) -> bool {
        self.ask(&["login", "status"]).await.is_ok()
    }

    /// Signed out, `codex exec` would send its prompt anyway, and retry for 14 seconds.
    pub async fn check_login(&self) -> Result<(), Error> {
        let needs_none = UserConfig::read(&self.search.codex_home)?.model_provider.is_some();
        if needs_none || self.has_login().await { Ok(()) } else { Err(Error::SignedOut) }
    }

    /// Runs a short command to its end and returns what it printed.
    async fn ask(&self, args: &[&str]) -> Result<String, Error> {
        let mut child = self.spawn(args, Path::new("/"), "", &[]).await?;
        let output = tokio::time::timeout(Duration::from_secs(15), child.output()).await;
        output.unwrap_or_else(|_| Err("no answer in 15 s".into())).map_err(|cause| self.cannot_start(cause))
    }

    /// Starts Codex under a supervisor, which removes `litter` once Codex has ended.
    pub(crate) async fn spawn(
        &self,
        args: &[impl AsRef<OsStr>],
        cwd: &Path,
        input: &str,
        litter: &[&Path],
    ) -> Result<Supervised, Error> {
        let mut command = Command::new(&self.search.supervisor);
        if let Some(variables) = &self.only {
            command.env_clear().envs(variables.clone());
        }
        command.current_dir(cwd).env("PATH", &self.path).env("NO_COLOR", "1").envs(self.added.clone());
        for name in CLAUDE_LOGINS {
            command.env_remove(name);
        }
        let argv: Vec<_> = std::iter::once(self.program.as_os_str()).chain(args.iter().map(AsRef::as_ref)).collect();
        Supervised::spawn(command, &argv, input, litter).await.map_err(|error| self.cannot_start(error))
    }

    pub(crate) fn cannot_start(&self, cause: impl ToString) -> Error {
        Error::CannotStart { program: self.program.clone(), cause: cause.to_string() }
    }
}

/// The program behind npm's launcher. Starting it directly needs no Node and saves about 70 ms.
fn native_program(found: &Path) -> Option<PathBuf> {
    let launcher = found.canonicalize().ok().filter(|path| path.ends_with("bin/codex.js"))?;
    let package = glob::Pattern::escape(launcher.parent()?.parent()?.to_str()?);
    let system = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    let program = format!("vendor/{}-*{system}*/bin/codex", std::env::consts::ARCH);
    let places = ["node_modules/@openai/codex-*", "../codex-*", "."];
    let mut matches = places.iter().filter_map(|place| glob::glob(&format!("{package}/{place}/{program}")).ok());
    matches.find_map(|mut paths| paths.next()?.ok()?.canonicalize().ok())
}
