//! Finds Claude Code, and registers the plugin's folder with it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use codex::Version;
use config::Environment;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::plugin::{MARKETPLACE, PLUGIN};
use super::run::run_host;

const OLDEST_CLAUDE: Version = Version(2, 1, 286);

/// Where installers put Claude Code, relative to the home folder. `*` stands for each version of Node.
const CLAUDE_FOLDERS: &[&str] = &[
    ".local/bin",
    ".claude/local",
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    ".volta/bin",
    ".bun/bin",
    ".npm-global/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
];

/// The plugin as Claude Code lists it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Registered {
    id: String,
    pub version: String,
    pub enabled: bool,
    pub errors: Vec<serde_json::Value>,
    install_path: PathBuf,
    read_from_folder: Option<PathBuf>,
}

impl Registered {
    /// Its files. Newer hosts name the local folder that they read in place of their copy.
    pub(crate) fn folder(&self) -> &Path {
        self.read_from_folder.as_deref().unwrap_or(&self.install_path)
    }
}

/// Claude Code's command line. It alone edits Claude Code's settings.
pub(crate) struct Claude<'a> {
    pub program: PathBuf,
    pub version: Version,
    environment: &'a Environment,
    cwd: &'a Path,
}

impl<'a> Claude<'a> {
    /// The one that the user's shell would start, or else the first in a usual place. It is run in `cwd`.
    pub(crate) async fn locate(environment: &'a Environment, cwd: &'a Path) -> anyhow::Result<Self> {
        let claude = Self::any(environment, cwd).context(
            "Claude Code is not installed. Install it with `npm install -g @anthropic-ai/claude-code`, \
             or add its folder to PATH.",
        )?;
        let version = Version::find(&claude.run(&["--version"]).await?)
            .with_context(|| format!("{} gave no version. Install Claude Code again.", claude.program.display()))?;
        ensure!(
            version >= OLDEST_CLAUDE,
            "Claude Code {version} is too old: Nightshift needs {OLDEST_CLAUDE} or later. Run `claude update`."
        );
        Ok(Self { version, ..claude })
    }

    /// The same, whatever its version: an old one can still remove a plugin.
    pub(crate) fn any(environment: &'a Environment, cwd: &'a Path) -> Option<Self> {
        candidates(environment).next().map(|program| Self { program, version: OLDEST_CLAUDE, environment, cwd })
    }

    /// The plugin, if it is installed. Of several scopes, one where it is enabled.
    pub(crate) async fn plugin(&self) -> anyhow::Result<Option<Registered>> {
        let plugins: Vec<Registered> = self.list(&["plugin", "list", "--json"]).await?;
        Ok(plugins.into_iter().filter(|plugin| plugin.id == PLUGIN).max_by_key(|plugin| plugin.enabled))
    }

    pub(crate) async fn register(&self, folder: &Path) -> anyhow::Result<()> {
        let settings = self.environment.claude_config.join("settings.json");
        if is_read_only(&settings) {
            return self.register_by_hand(&settings, folder).await;
        }
        // Claude Code keeps the source and the copy that it has for as long as the version number stands.
        self.forget().await?;
        self.run(&["plugin".as_ref(), "marketplace".as_ref(), "add".as_ref(), folder.as_os_str()]).await?;
        self.run(&["plugin", "install", PLUGIN]).await.map(drop)
    }

    /// Settings that Nix or a dotfile manager keeps read-only must be changed where they are made.
    async fn register_by_hand(&self, settings: &Path, folder: &Path) -> anyhow::Result<()> {
        let source = json!({"source": {"source": "directory", "path": folder.to_string_lossy()}});
        let entries = json!({"enabledPlugins": {PLUGIN: true}, "extraKnownMarketplaces": {MARKETPLACE: source}});
        let written: Value = serde_json::from_str(&store::read_text(settings)?).unwrap_or_default();
        let has_entries =
            written["enabledPlugins"][PLUGIN] == true && written["extraKnownMarketplaces"][MARKETPLACE] == source;
        ensure!(
            has_entries,
            "{} is read-only, so Claude Code cannot add the plugin to it. Add these entries where you make that file, \
             then run `nightshift install` again:\n{entries:#}",
            settings.display()
        );
        Ok(())
    }

    /// Removes the marketplace, wherever it came from, and the plugin with it. False if there was none.
    pub(crate) async fn forget(&self) -> anyhow::Result<bool> {
        let known: Vec<serde_json::Value> = self.list(&["plugin", "marketplace", "list", "--json"]).await?;
        let is_known = known.iter().any(|marketplace| marketplace["name"] == MARKETPLACE);
        if is_known {
            self.run(&["plugin", "marketplace", "remove", MARKETPLACE]).await?;
        }
        Ok(is_known)
    }

    async fn list<T: DeserializeOwned>(&self, args: &[&str]) -> anyhow::Result<Vec<T>> {
        serde_json::from_str(&self.run(args).await?).map_err(|error| {
            anyhow!("`claude {}` gave no list ({error}). Update Claude Code and Nightshift.", args.join(" "))
        })
    }

    pub(crate) async fn run(&self, args: &[impl AsRef<OsStr>]) -> anyhow::Result<String> {
        run_host(self.environment, &self.program, self.cwd, args).await
    }
}

fn is_read_only(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|found| found.permissions().readonly() || std::fs::File::options().append(true).open(file).is_err())
}

pub(crate) fn cached_copies(environment: &Environment) -> PathBuf {
    environment.claude_config.join("plugins/cache").join(MARKETPLACE)
}

fn candidates(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let expand = |pattern: &&str| match pattern.split_once("/*/") {
        None => vec![environment.home.join(pattern)],
        Some((versions, rest)) => {
            let versions = environment.home.join(versions).read_dir().into_iter().flatten().flatten();
            versions.map(|version| version.path().join(rest)).collect()
        }
    };
    let folders = std::env::split_paths(&environment.path).chain(CLAUDE_FOLDERS.iter().flat_map(expand));
    // A relative entry would find a `claude` that a project put there.
    folders.filter(|folder| folder.is_absolute()).filter_map(|folder| which::which(folder.join("claude")).ok())
}
