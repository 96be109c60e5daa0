//! Codex's own settings, as far as they bear on a run. They are never written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sandbox::{Permissions, Sandbox};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::profile::Profile;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserConfig {
    pub model: Option<String>,
    pub model_reasoning_effort: Option<String>,
    pub model_provider: Option<String>,
    pub review_model: Option<String>,
    pub developer_instructions: Option<String>,
    approval_policy: Option<Value>,
    sandbox_mode: Option<String>,
    default_permissions: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    sandbox_workspace_write: WorkspaceWrite,
    #[serde(deserialize_with = "or_empty")]
    projects: BTreeMap<PathBuf, Project>,
    #[serde(deserialize_with = "or_empty")]
    mcp_servers: BTreeMap<String, Extension>,
    #[serde(deserialize_with = "or_empty")]
    plugins: BTreeMap<String, Extension>,
    #[serde(deserialize_with = "or_empty")]
    model_providers: BTreeMap<String, Provider>,
    #[serde(deserialize_with = "or_empty")]
    features: BTreeMap<String, Value>,
    /// The only permission profiles that the organization allows, if it restricts them.
    #[serde(skip)]
    pub(crate) allowed_profiles: Option<BTreeMap<String, bool>>,
    /// Whether Codex has said that no organization sets requirements for it.
    #[serde(skip)]
    pub is_unmanaged: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Provider {
    env_key: Option<String>,
    /// The variable that holds each header's value.
    #[serde(default, deserialize_with = "or_empty")]
    env_http_headers: BTreeMap<String, String>,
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
    /// One `config.toml`. [`Codex::settings`] gives what is in force, from all of them.
    pub fn read(codex_home: &Path) -> Result<Self, Error> {
        let path = codex_home.join("config.toml");
        let parsed = match std::fs::read_to_string(&path) {
            Ok(text) => toml_edit::de::from_str(&text).map_err(|error| error.message().to_owned()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        };
        parsed.map_err(|cause| Error::BadConfig { path, cause })
    }

    /// The user's file, restricted by the project's. Whether Codex trusts the project is not known here.
    pub fn from_files(codex_home: &Path, project: &Path) -> Result<Self, Error> {
        let mut config = Self::read(codex_home)?;
        for folder in Self::project_folders(codex_home, project) {
            if Self::read(&folder)?.sandbox() == Sandbox::ReadOnly {
                config.default_permissions = Some(":read-only".into());
            }
        }
        Ok(config)
    }

    /// The `.codex` folders with settings of their own for `project`, up to the top of its repository.
    pub fn project_folders(codex_home: &Path, project: &Path) -> Vec<PathBuf> {
        let top = project.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let folders = project.ancestors().take(top + 1).map(|folder| folder.join(".codex"));
        folders.filter(|folder| folder != codex_home && folder.join("config.toml").exists()).collect()
    }

    /// Fails if the organization would replace `permissions` with wider ones.
    pub fn admit(&self, permissions: &Permissions) -> Result<(), Error> {
        let Some(profiles) = &self.allowed_profiles else { return Ok(()) };
        let allowed: Vec<_> = profiles.iter().filter(|(_, is_allowed)| **is_allowed).map(|(name, _)| name).collect();
        if allowed.iter().any(|name| *name == permissions.profile()) {
            return Ok(());
        }
        allowed.iter().try_for_each(|name| permissions.accept(name, *name == ":read-only"))
    }

    pub fn restraints(&self) -> standin::Restraints {
        standin::Restraints { sandbox: self.sandbox(), never_asks: self.never_asks(), is_unmanaged: self.is_unmanaged }
    }

    /// Whether the models come from elsewhere than OpenAI, so that Codex's catalog does not list them.
    pub fn has_custom_provider(&self) -> bool {
        self.model_provider.as_ref().is_some_and(|provider| provider != "openai")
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
        self.key_variable_of(self.model_provider.as_ref()?)
    }

    /// Overrides that leave Codex no way to act but its client's tools, its images and its web search.
    pub fn without_own_tools(&self) -> Map<String, Value> {
        let features = ["apps", "hooks", "plugins", "shell_tool", "shell_snapshot", "view_image"];
        let features = features.map(|name| (format!("features.{name}"), false.into()));
        let servers = self.mcp_servers.keys().map(|name| (format!("mcp_servers.{name}.enabled"), false.into()));
        // These would describe a sandbox, a shell and skills that the client's tools do not have.
        let descriptions =
            ["include_permissions_instructions", "include_environment_context", "skills.include_instructions"];
        let descriptions = descriptions.map(|key| (key.to_owned(), false.into()));
        // The client cuts a result itself, and says so. Codex would take out its middle.
        let whole_results = ("tool_output_token_limit".to_owned(), 100_000.into());
        features.into_iter().chain(servers).chain(descriptions).chain([whole_results]).collect()
    }

    /// Whether `name` is a provider that the user's settings define, or that Codex has built in.
    pub fn knows_provider(&self, name: &str) -> bool {
        self.model_providers.contains_key(name) || ["openai", "ollama", "lmstudio", "amazon-bedrock"].contains(&name)
    }

    /// The variable in which the provider `name` expects its key.
    pub fn key_variable_of(&self, name: &str) -> Option<&str> {
        self.model_providers.get(name)?.env_key.as_deref()
    }

    /// The names of all the variables that Codex reads for its model provider: the key's, and those of headers.
    pub fn provider_variables(&self) -> Vec<&str> {
        let provider = self.model_provider.as_ref().and_then(|name| self.model_providers.get(name));
        let headers = provider.into_iter().flat_map(|provider| provider.env_http_headers.values().map(String::as_str));
        let built_in = ["OPENAI_ORGANIZATION", "OPENAI_PROJECT"].into_iter().filter(|_| !self.has_custom_provider());
        self.key_variable().into_iter().chain(headers).chain(built_in).collect()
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

    pub(crate) fn sets_feature(&self, name: &str) -> bool {
        self.features.get(name).is_some_and(|value| !value.is_null() && *value != false)
    }

    pub fn never_asks(&self) -> bool {
        self.approval_policy.as_ref().is_some_and(|policy| policy == "never")
    }

    /// Whether the user has told Codex how far to trust `project`.
    pub(crate) fn has_judged(&self, project: &Path) -> bool {
        let root = sandbox::checkout_around(project).unwrap_or(project);
        [project, root].iter().any(|folder| self.projects.get(*folder).is_some_and(|entry| entry.trust_level.is_some()))
    }
}

/// The app-server gives `null` for a table that is not set.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
