//! Registers the plugin's folder with Codex. Codex's command line alone edits Codex's settings.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use codex::Codex;
use config::Environment;

use super::plugin::{MARKETPLACE, PLUGIN};
use super::run::run_host;

pub(crate) struct CodexCli<'a> {
    program: PathBuf,
    environment: &'a Environment,
}

impl<'a> CodexCli<'a> {
    pub(crate) async fn locate(environment: &'a Environment) -> Result<Self, codex::Error> {
        Ok(Self { program: Codex::locate(&environment.codex_search()).await?.program, environment })
    }

    /// With plugins off, Codex would say only that the plugin is not in its marketplace.
    pub(crate) async fn taking_plugins(environment: &'a Environment) -> anyhow::Result<Self> {
        let codex = Self::locate(environment).await?;
        let features = codex.run(&["features", "list"]).await?;
        ensure!(
            !features.lines().any(|line| line.starts_with("plugins ") && line.trim_end().ends_with("false")),
            "Plugins are switched off in Codex. Run `codex features enable plugins`, then install again."
        );
        Ok(codex)
    }

    pub(crate) async fn register(&self, folder: &Path) -> anyhow::Result<()> {
        self.forget().await?;
        self.run(&["plugin".as_ref(), "marketplace".as_ref(), "add".as_ref(), folder.as_os_str()]).await?;
        self.run(&["plugin", "add", PLUGIN]).await.map(drop)
    }

    /// Removes the plugin and its marketplace, wherever they came from.
    pub(crate) async fn forget(&self) -> anyhow::Result<()> {
        if has_plugin(self.environment) {
            self.run(&["plugin", "remove", PLUGIN]).await?;
        }
        if has_marketplace(self.environment) {
            self.run(&["plugin", "marketplace", "remove", MARKETPLACE]).await?;
        }
        Ok(())
    }

    async fn run(&self, args: &[impl AsRef<OsStr>]) -> anyhow::Result<String> {
        run_host(self.environment, &self.program, Path::new("/"), args).await
    }
}

pub(crate) fn has_plugin(environment: &Environment) -> bool {
    is_listed(environment, "plugins", PLUGIN)
}

pub(crate) fn has_marketplace(environment: &Environment) -> bool {
    is_listed(environment, "marketplaces", MARKETPLACE)
}

pub(crate) fn cached_copies(environment: &Environment) -> PathBuf {
    environment.codex_home.join("plugins/cache").join(MARKETPLACE)
}

/// Read from the settings: Codex's own lists fail once a marketplace's folder is gone, and are empty with plugins off.
fn is_listed(environment: &Environment, table: &str, key: &str) -> bool {
    let text = store::read_text(&environment.codex_home.join("config.toml")).unwrap_or_default();
    text.parse::<toml_edit::DocumentMut>().is_ok_and(|config| config.get(table).and_then(|all| all.get(key)).is_some())
}
