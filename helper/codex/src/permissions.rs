//! What Codex may do, as a permission profile that is given with each run. Codex's own settings are never written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Error;

const PROFILE: &str = "nightshift";

/// The few keys of the user's `config.toml` that bear on a run.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserConfig {
    pub model: Option<String>,
    pub model_reasoning_effort: Option<String>,
    pub model_provider: Option<String>,
    approval_policy: Option<Value>,
    sandbox_mode: Option<String>,
    default_permissions: Option<String>,
    sandbox_workspace_write: WorkspaceWrite,
    projects: BTreeMap<PathBuf, Project>,
    mcp_servers: BTreeMap<String, Extension>,
    plugins: BTreeMap<String, Extension>,
    model_providers: BTreeMap<String, Provider>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Provider {
    env_key: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Extension {
    enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct WorkspaceWrite {
    writable_roots: Vec<PathBuf>,
    network_access: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Project {
    trust_level: Option<String>,
}

impl UserConfig {
    pub fn read(codex_home: &Path) -> Result<Self, Error> {
        let path = codex_home.join("config.toml");
        let parsed = match std::fs::read_to_string(&path) {
            Ok(text) => toml_edit::de::from_str(&text).map_err(|error| error.message().to_owned()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        };
        parsed.map_err(|cause| Error::BadConfig { path, cause })
    }

    /// The sandbox that the user's settings name, or else the project alone.
    pub fn sandbox(&self) -> Sandbox {
        match (self.default_permissions.as_deref(), self.sandbox_mode.as_deref()) {
            (Some(":danger-full-access"), _) | (None, Some("danger-full-access")) => Sandbox::Lifted,
            (Some(":read-only"), _) | (None, Some("read-only")) => Sandbox::ReadOnly,
            (Some(profile), _) => Sandbox::Profile(profile.to_owned()),
            (None, mode) => {
                let named = mode.map(|_| self.sandbox_workspace_write.clone()).unwrap_or_default();
                Sandbox::Project { also: named.writable_roots, network: named.network_access }
            }
        }
    }

    /// Whether Codex can use desktop apps. That comes as a plugin or an MCP server called computer-use.
    pub fn has_desktop_tool(&self) -> bool {
        let is_desktop = |name: &str| name.replace('_', "-").contains("computer-use");
        self.mcp_servers
            .iter()
            .chain(&self.plugins)
            .any(|(name, extension)| is_desktop(name) && extension.enabled != Some(false))
    }

    /// The name of the variable in which the user's model provider expects its key.
    pub fn key_variable(&self) -> Option<&str> {
        self.model_providers.get(self.model_provider.as_ref()?)?.env_key.as_deref()
    }

    /// Overrides that turn off all that reaches past the sandbox. `--ignore-user-config` would hide the provider too.
    pub(crate) fn isolation(&self) -> Map<String, Value> {
        let servers = self.mcp_servers.keys().map(|name| (name.clone(), json!({"enabled": false}))).collect();
        let features = ["apps", "hooks", "plugins"].map(|name| (format!("features.{name}"), false.into()));
        let rest = [
            ("mcp_servers", servers),
            ("notify", json!([])),
            ("web_search", "disabled".into()),
            ("shell_environment_policy.inherit", "core".into()),
        ];
        features.into_iter().chain(rest.map(|(key, value)| (key.to_owned(), value))).collect()
    }

    pub fn never_asks(&self) -> bool {
        self.approval_policy.as_ref().is_some_and(|policy| policy == "never")
    }

    /// Whether the user has told Codex how far to trust `project`.
    pub(crate) fn has_judged(&self, project: &Path) -> bool {
        let root = project.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(project);
        [project, root].iter().any(|folder| self.projects.get(*folder).is_some_and(|entry| entry.trust_level.is_some()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sandbox {
    ReadOnly,
    /// The project is writable, with the user's further folders.
    Project {
        also: Vec<PathBuf>,
        network: bool,
    },
    /// A profile of the user's own.
    Profile(String),
    /// No sandbox at all: no rule can be enforced.
    Lifted,
}

/// In order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Write,
    Read,
    Deny,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    pub sandbox: Sandbox,
    /// Absolute paths, and paths relative to the project. Only a denied one may be a glob.
    rules: BTreeMap<PathBuf, Access>,
    scratch: Option<PathBuf>,
}

impl Permissions {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, rules: BTreeMap::new(), scratch: None }
    }

    /// Sets the access to `path`. Of two rules for one path, the stricter holds.
    pub fn limit(&mut self, path: PathBuf, access: Access) {
        self.rules.entry(path).and_modify(|known| *known = access.max(*known)).or_insert(access);
    }

    /// Makes the rules for `project` hold both there and in `copy`, where Codex is to work.
    pub fn follow(&mut self, project: &Path, copy: &Path) {
        for (path, access) in self.rules.clone().into_iter().filter(|(path, _)| path.is_relative()) {
            self.limit(project.join(&path), access);
            // Naming a path that does not exist would leave a placeholder there.
            if project.join(&path).exists() && !copy.join(&path).exists() {
                self.rules.remove(&path);
            }
        }
    }

    /// Gives commands a `TMPDIR` of their own, since the shared ones are read-only.
    pub fn use_scratch(&mut self, folder: PathBuf) {
        self.scratch = Some(folder);
    }

    /// The profile's name.
    pub(crate) fn profile(&self) -> &'static str {
        if self.sandbox == Sandbox::Lifted { ":danger-full-access" } else { PROFILE }
    }

    /// Settings overrides, by dotted key. Without `default_permissions` among them, every turn fails.
    pub(crate) fn config(&self) -> Map<String, Value> {
        let mut config = Map::from_iter([("default_permissions".to_owned(), self.profile().into())]);
        let mut profile =
            match &self.sandbox {
                Sandbox::Lifted => return config,
                Sandbox::ReadOnly => json!({"extends": ":read-only", "filesystem": {}}),
                Sandbox::Profile(name) => json!({"extends": name, "filesystem": {}}),
                Sandbox::Project { also, network } => {
                    let mut profile = json!({"extends": ":workspace", "network": {"enabled": network}});
                    profile["filesystem"] = json!({":slash_tmp": "read", ":tmpdir": "read"});
                    for folder in also.iter().chain(&self.scratch) {
                        profile["filesystem"][&*folder.to_string_lossy()] = "write".into();
                    }
                    config.extend(self.scratch.iter().map(|folder| {
                        ("shell_environment_policy.set.TMPDIR".to_owned(), folder.to_string_lossy().into())
                    }));
                    profile
                }
            };
        for (path, access) in &self.rules {
            let table = &mut profile["filesystem"];
            let table = if path.is_absolute() { table } else { &mut table[":workspace_roots"] };
            table[&*path.to_string_lossy()] = format!("{access:?}").to_lowercase().into();
        }
        config.insert(format!("permissions.{PROFILE}"), profile);
        config
    }
}
