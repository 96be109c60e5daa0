//! Registers the plugin's folder with Codex. Codex's command line alone edits Codex's settings.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use codex::Codex;

use super::{MARKETPLACE, PLUGIN, run_host};
use crate::machine::Machine;

pub struct CodexCli<'a> {
    program: PathBuf,
    machine: &'a Machine,
}

impl<'a> CodexCli<'a> {
    pub async fn locate(machine: &'a Machine) -> Result<Self, codex::Error> {
        Ok(Self { program: Codex::locate(&machine.codex_search()).await?.program, machine })
    }

    /// With plugins off, Codex would say only that the plugin is not in its marketplace.
    pub async fn taking_plugins(machine: &'a Machine) -> anyhow::Result<Self> {
        let codex = Self::locate(machine).await?;
        let features = codex.run(&["features", "list"]).await?;
        ensure!(
            !features.lines().any(|line| line.starts_with("plugins ") && line.trim_end().ends_with("false")),
            "Plugins are switched off in Codex. Run `codex features enable plugins`, then install again."
        );
        Ok(codex)
    }

    pub async fn register(&self, folder: &Path) -> anyhow::Result<()> {
        self.forget().await?;
        self.run(&["plugin".as_ref(), "marketplace".as_ref(), "add".as_ref(), folder.as_os_str()]).await?;
        self.run(&["plugin", "add", PLUGIN]).await.map(drop)
    }

    /// Removes the plugin and its marketplace, wherever they came from.
    pub async fn forget(&self) -> anyhow::Result<()> {
        if has_plugin(self.machine) {
            self.run(&["plugin", "remove", PLUGIN]).await?;
        }
        if has_marketplace(self.machine) {
            self.run(&["plugin", "marketplace", "remove", MARKETPLACE]).await?;
        }
        Ok(())
    }

    async fn run(&self, args: &[impl AsRef<OsStr>]) -> anyhow::Result<String> {
        run_host(self.machine, &self.program, Path::new("/"), args).await
    }
}

pub fn has_plugin(machine: &Machine) -> bool {
    is_listed(machine, "plugins", PLUGIN)
}

pub fn has_marketplace(machine: &Machine) -> bool {
    is_listed(machine, "marketplaces", MARKETPLACE)
}

pub fn cached_copies(machine: &Machine) -> PathBuf {
    machine.codex_home.join("plugins/cache").join(MARKETPLACE)
}

/// Read from the settings: Codex's own lists fail once a marketplace's folder is gone, and are empty with plugins off.
fn is_listed(machine: &Machine, table: &str, key: &str) -> bool {
    let text = store::read_text(&machine.codex_home.join("config.toml")).unwrap_or_default();
    text.parse::<toml_edit::DocumentMut>().is_ok_and(|config| config.get(table).and_then(|all| all.get(key)).is_some())
}
