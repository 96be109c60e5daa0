//! The plugin's names, and its place.

use std::path::PathBuf;

use config::Environment;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const PLUGIN: &str = "nightshift@nightshift";
/// Where the mod looks for the helper, within the plugin.
pub const HELPER: &str = "libexec/nightshift";
pub const MARKETPLACE: &str = "nightshift";

pub fn plugin_folder(environment: &Environment) -> PathBuf {
    environment.data.join("plugin")
}
