//! The plugin's names, and its place.

use std::path::PathBuf;

use config::Environment;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const PLUGIN: &str = "nightshift@nightshift";
/// Where the mod looks for the helper, within the plugin.
pub(crate) const HELPER: &str = "libexec/nightshift";
pub(crate) const MARKETPLACE: &str = "nightshift";

pub(crate) fn plugin_folder(environment: &Environment) -> PathBuf {
    environment.data.join("plugin")
}
