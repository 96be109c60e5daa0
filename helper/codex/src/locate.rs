//! Finding Codex, also where Claude Code's `PATH` does not reach.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ::config::Search;
use platform::process::Supervised;
use sandbox::{Permissions, System};

use crate::account::Catalog;
use crate::profile::Profile;
use crate::setup::as_flags;
use crate::version::{OLDEST, Version};
use crate::{Error, Model, UserConfig};

const WORKS_WITH_ANY_BUBBLEWRAP: Version = Version(0, 177, 3);

/// Where version managers keep the user's default Node, relative to the home folder. nvm names its own in a file.
const DEFAULT_FOLDERS: &[&str] = &[
    ".local/share/fnm/aliases/default/bin",
    "Library/Application Support/fnm/aliases/default/bin",
    ".volta/bin",
    ".local/share/mise/shims",
    ".asdf/shims",
];
const NVM_FOLDERS: &[&str] = &[".nvm", ".config/nvm"];

/// Where installers put Codex, relative to the home folder.
const INSTALL_FOLDERS: &[&str] = &[
    ".local/bin",
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    "Library/Application Support/fnm/node-versions/*/installation/bin",
    ".bun/bin",
    ".npm-global/bin",
    ".linuxbrew/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
];

/// Claude's login is of no use to Codex or to the commands it runs.
pub const CLAUDE_LOGINS: &[&str] = &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

fn programs_in(folders: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    // A relative entry would find a `codex` that the project, or Codex itself, put there.
    folders.filter(|folder| folder.is_absolute()).filter_map(|folder| which::which(folder.join("codex")).ok()).collect()
}

/// The `bin` folder of nvm's default Node. An alias names a version, the start of one, or another alias.
fn nvm_default(nvm: &Path) -> Option<PathBuf> {
    let follow = |alias: &String| Some(std::fs::read_to_string(nvm.join("alias").join(alias)).ok()?.trim().to_owned());
    let wanted = std::iter::successors(Some("default".to_owned()), follow).take(5).last()?;
    let start = format!("{}.", wanted.trim_start_matches('v'));
    let version = |folder: &PathBuf| Version::find(folder.file_name()?.to_str()?.trim_start_matches('v'));
    let is_wanted =
        |version: Version| matches!(&*wanted, "node" | "stable") || format!("{version}.").starts_with(&start);
    let folders = nvm.join("versions/node").read_dir().ok()?.flatten().map(|entry| entry.path());
    Some(folders.filter(|folder| version(folder).is_some_and(is_wanted)).max_by_key(version)?.join("bin"))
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
    added: Vec<(String, OsString)>,
}

impl Codex {
    /// From now on Codex gets no other variables than these and `PATH`.
    pub fn keep_only(&mut self, variables: Vec<(OsString, OsString)>) {
        self.only = Some(variables);
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.added.push((name.to_owned(), value.into()));
        self
    }

    /// The user's default Codex if it works, or else the newest that does; or what is wrong with the first one found.
    pub async fn locate(search: &Search) -> Result<Self, Error> {
        let mut working = Vec::new();
        let mut errors = Vec::new();
        for found in chosen(search) {
            match Self::probe(&found, search).await {
                Ok(codex) => return Ok(codex),
                Err(error) => errors.push(error),
            }
        }
        for found in installed(search) {
            match Self::probe(&found, search).await {
                Ok(codex) => working.push(codex),
                Err(error) => errors.push(error),
            }
        }
        let newest = working.into_iter().max_by_key(|codex| codex.version);
        newest.ok_or_else(|| errors.into_iter().next().unwrap_or(Error::NotInstalled))
    }

    async fn probe(found: &Path, search: &Search) -> Result<Self, Error> {
        if found.is_absolute() && !found.exists() {
            return Err(Error::Misplaced(found.to_owned()));
        }
        // A launcher script needs the Node that stands beside it.
        let folders = std::env::split_paths(&search.path).chain(found.parent().map(Path::to_owned));
        let path = std::env::join_paths(folders).unwrap_or_else(|_| search.path.clone());
        let program = native_program(found).unwrap_or_else(|| found.to_owned());
        let mut codex = Self { program, version: OLDEST, search: search.clone(), path, only: None, added: Vec::new() };
        let answer = codex.ask(&["--version"]).await?;
        codex.version = Version::find(&answer).ok_or_else(|| codex.cannot_start("it gave no version"))?;
        let folders = codex.own_bubblewrap().into_iter().chain(std::env::split_paths(&codex.path));
        codex.path = std::env::join_paths(folders).unwrap_or(codex.path);
        if codex.version < OLDEST { Err(Error::TooOld(codex.version)) } else { Ok(codex) }
    }

    /// The folder that must come first on `PATH`. With the system's bubblewrap, an older Codex cannot close two files.
    pub fn own_bubblewrap(&self) -> Option<PathBuf> {
        let folder = self.program.parent()?.parent()?.join("codex-resources");
        (self.version < WORKS_WITH_ANY_BUBBLEWRAP && folder.join("bwrap").exists()).then_some(folder)
    }

    /// The model catalog, for when there is no app-server to ask.
    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        let catalog = serde_json::from_str(&self.ask(&["debug", "models"]).await?);
        catalog.map(Catalog::models).map_err(|_| Error::NotUnderstood("debug models".into()))
    }

    /// Runs `argv` in `folder`, in Codex's sandbox, with no model involved. Dropping the result ends it.
    pub async fn sandboxed(
        &self,
        folder: &Path,
        permissions: &Permissions,
        argv: &[&str],
    ) -> Result<Supervised, Error> {
        self.spawn(&self.sandbox_arguments(folder, permissions, argv)?, folder, "", &[]).await
    }

    /// The arguments that make this program do the same.
    pub fn sandbox_arguments(
        &self,
        folder: &Path,
        permissions: &Permissions,
        argv: &[&str],
    ) -> Result<Vec<String>, Error> {
        permissions.check(self.version)?;
        let mut args = ["sandbox", "--include-managed-config", "-P", permissions.profile()].map(String::from).to_vec();
        args.extend(as_flags(&sandbox::resolved(folder), &permissions.config(System::THIS)));
        args.extend(["--"].iter().chain(argv).map(|word| (*word).to_owned()));
        Ok(args)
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
    pub(crate) async fn ask(&self, args: &[&str]) -> Result<String, Error> {
        let mut child = self.spawn(args, Path::new("/"), "", &[]).await?;
        let output = tokio::time::timeout(Duration::from_secs(15), child.output()).await;
        output.unwrap_or_else(|_| Err("no answer in 15 s".into())).map_err(|cause| self.cannot_start(cause))
    }

    /// Starts Codex under a supervisor, which removes `litter` once Codex has ended.
    /// Starts `argv` in the sandbox, with `input` on its stdin.
    pub async fn start_in_sandbox(
        mut self,
        folder: &Path,
        permissions: &Permissions,
        argv: &[&str],
        input: &str,
    ) -> Result<Supervised, Error> {
        self.added.extend(permissions.environment().into_iter().map(|(name, value)| (name, value.into())));
        self.spawn(&self.sandbox_arguments(folder, permissions, argv)?, folder, input, &[]).await
    }

    pub(crate) async fn spawn(
        &self,
        args: &[impl AsRef<OsStr>],
        cwd: &Path,
        input: &str,
        litter: &[&Path],
    ) -> Result<Supervised, Error> {
        let mut command = platform::async_command(&self.search.supervisor);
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

/// The programs that the user has chosen, best first: by a setting, on `PATH`, or as a version manager's default.
fn chosen(search: &Search) -> Vec<PathBuf> {
    if let Some(program) = &search.program {
        return vec![program.clone()];
    }
    let nvm = NVM_FOLDERS.iter().filter_map(|folder| nvm_default(&search.home.join(folder)));
    let defaults = nvm.chain(DEFAULT_FOLDERS.iter().map(|folder| search.home.join(folder)));
    programs_in(std::env::split_paths(&search.path).chain(defaults))
}

fn installed(search: &Search) -> Vec<PathBuf> {
    let home = PathBuf::from(glob::Pattern::escape(&search.home.to_string_lossy()));
    let folders = INSTALL_FOLDERS.iter().filter(|_| search.program.is_none());
    programs_in(folders.filter_map(|folder| glob::glob(home.join(folder).to_str()?).ok()).flatten().flatten())
}
