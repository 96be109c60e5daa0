//! Permissions as a profile that Codex is given with each run. Codex's own settings are never written.

use std::path::PathBuf;

use sandbox::{Access, Permissions, Sandbox};
use serde_json::{Map, Value, json};

use crate::{Error, Version};

const PROFILE: &str = "nightshift";
/// The oldest version known to let a denial of a link's target outweigh the right to write the link.
const CLOSES_LINKS: Version = Version(0, 177, 3);

pub(crate) trait Profile {
    /// The profile's name.
    fn profile(&self) -> &'static str;
    /// Fails if a Codex of this `version` would start, and not enforce these permissions.
    fn check(&self, version: Version) -> Result<(), Error>;
    /// Fails if the profile `in_force` allows more than these permissions do.
    fn accept(&self, in_force: &str, only_reads: bool) -> Result<(), Error>;
    /// Settings overrides, by dotted key. Without `default_permissions` among them, every turn fails.
    fn config(&self) -> Map<String, Value>;
}

impl Profile for Permissions {
    fn profile(&self) -> &'static str {
        if self.is_unconfined() { ":danger-full-access" } else { PROFILE }
    }

    fn check(&self, version: Version) -> Result<(), Error> {
        let link = self.closed_link().filter(|_| version < CLOSES_LINKS && self.sandbox != Sandbox::ReadOnly);
        link.map_or(Ok(()), |link| Err(Error::CannotGuard { link: link.to_owned(), version }))
    }

    fn accept(&self, in_force: &str, only_reads: bool) -> Result<(), Error> {
        let is_narrower = self.is_unconfined() || (only_reads && self.users_strictest() != Some(Access::Deny));
        if in_force == self.profile() || is_narrower { Ok(()) } else { Err(Error::Overruled(format!("`{in_force}`"))) }
    }

    fn config(&self) -> Map<String, Value> {
        let mut config = Map::from_iter([("default_permissions".to_owned(), self.profile().into())]);
        if self.is_unconfined() {
            return config;
        }
        let (mut profile, also): (_, &[PathBuf]) = match &self.sandbox {
            Sandbox::Lifted => (json!({"filesystem": {":root": "write"}, "network": {"enabled": true}}), &[]),
            Sandbox::ReadOnly => (json!({"extends": ":read-only", "filesystem": {}}), &[]),
            Sandbox::Profile(name) => (json!({"extends": name, "filesystem": {}}), &[]),
            Sandbox::Project { also, network } => {
                let filesystem = json!({":slash_tmp": "read", ":tmpdir": "read"});
                (json!({"extends": ":workspace", "filesystem": filesystem, "network": {"enabled": network}}), also)
            }
        };
        if let Some(hosts) = self.proxied_hosts() {
            let domains: Value = hosts.iter().map(|host| (host, "allow")).collect();
            // Local binding sends loopback past the proxy, so a command then reaches its own servers and no others.
            let keeps_loopback = !hosts.iter().any(|host| host == "localhost");
            profile["network"] = json!({"enabled": true, "domains": domains, "allow_local_binding": keeps_loopback});
            config.insert("features.network_proxy".into(), true.into());
        }
        for folder in also.iter().map(PathBuf::as_path).chain(self.scratch()) {
            profile["filesystem"][&*folder.to_string_lossy()] = "write".into();
        }
        for (name, value) in self.environment() {
            config.insert(format!("shell_environment_policy.set.{name}"), value.into());
        }
        for (path, access) in self.rules() {
            let table = &mut profile["filesystem"];
            let table = if path.is_absolute() { table } else { &mut table[":workspace_roots"] };
            table[&*path.to_string_lossy()] = match access {
                Access::Write => "write",
                Access::Read => "read",
                Access::Deny => "deny",
            }
            .into();
        }
        config.insert(format!("permissions.{PROFILE}"), profile);
        config
    }
}
