//! Permissions as a profile that Codex is given with each run. Codex's own settings are never written.

use std::path::PathBuf;

use sandbox::{Access, Permissions, Sandbox, System};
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
    fn config(&self, system: System) -> Map<String, Value>;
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

    fn config(&self, system: System) -> Map<String, Value> {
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
                // On macOS, no rule on a path closes a daemon's socket to a command that has the network directly.
                let network = json!({"enabled": *network && system == System::Linux});
                (json!({"extends": ":workspace", "filesystem": filesystem, "network": network}), also)
            }
        };
        if let Some(hosts) = self.proxied_hosts(system) {
            let domains: Value = hosts.iter().map(|host| (host, "allow")).collect();
            let has_localhost = hosts.iter().any(|host| host == "localhost");
            // Local binding sends loopback past the proxy. On Linux that is the command's own, and on macOS the machine's.
            let binds = match system {
                System::Linux => !has_localhost,
                System::MacOs => has_localhost,
            };
            profile["network"] = json!({"enabled": true, "domains": domains, "allow_local_binding": binds});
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

#[cfg(test)]
mod tests {
    use super::*;

    /// What a command reaches on macOS, going by the source of Codex's Seatbelt policy.
    #[derive(Debug, PartialEq)]
    struct Reach {
        /// It can listen, and reaches each of the machine's ports.
        loopback: bool,
        sockets: bool,
        hosts: Vec<String>,
    }

    fn on_macos(sandbox: Sandbox, hosts: Option<&[&str]>) -> Reach {
        let mut permissions = Permissions::new(sandbox);
        if let Some(hosts) = hosts {
            permissions.use_proxy(hosts.iter().map(|host| (*host).to_owned()).collect());
        }
        let config = permissions.config(System::MacOs);
        let network = &config["permissions.nightshift"]["network"];
        let is_direct = network["enabled"] == true && !config.contains_key("features.network_proxy");
        Reach {
            loopback: is_direct || network["allow_local_binding"] == true,
            sockets: is_direct || !network["allow_unix_sockets"].is_null(),
            hosts: network["domains"].as_object().into_iter().flat_map(Map::keys).cloned().collect(),
        }
    }

    #[test]
    fn on_macos_localhost_is_reached_only_under_its_grant_and_a_socket_never() {
        let project = |network| Sandbox::Project { also: Vec::new(), network };
        for (sandbox, proxy, loopback, hosts) in [
            (project(false), Some(&[][..]), false, &[][..]),
            (Sandbox::ReadOnly, Some(&[]), false, &[]),
            (project(false), Some(&["example.com"]), false, &["example.com"]),
            (project(false), Some(&["localhost"]), true, &["localhost"]),
            (project(true), Some(&[]), true, &["*", "localhost", "127.0.0.1"]),
            // An organization may have switched the proxy off.
            (project(true), None, false, &[]),
        ] {
            let hosts = hosts.iter().map(|host| (*host).to_owned()).collect();
            assert_eq!(on_macos(sandbox, proxy), Reach { loopback, sockets: false, hosts });
        }
    }
}
