//! What a thread and a turn are started with, on either engine.

use std::path::{Path, PathBuf};

use sandbox::{Permissions, System};
use serde_json::{Map, Value};
use standin::{Message, Tool};

use crate::profile::Profile;
use crate::{Error, MAX_PROMPT};

/// What Codex could do without its client seeing it or being asked: work on after the turn, start agents, grant
/// itself more, and put questions that have no place on our screen.
const UNSUPERVISED: &[&str] = &[
    "agents.enabled",
    "features.goals",
    "features.multi_agent",
    "features.skill_mcp_dependency_install",
    "features.tool_suggest",
    "tools.experimental_request_user_input.enabled",
    "tools.update_plan.enabled",
];

/// More of the same: features that are off unless the user switches them on, and that not every Codex knows.
const UNSUPERVISED_EXTRAS: &[&str] = &[
    "agent_message_board",
    "artifact",
    "config_tools",
    "exec_permission_approvals",
    "memories",
    "multi_agent_v2",
    "request_permissions_tool",
];

/// How a thread is set up. Codex forgets most of this on a resume, so it is given every time.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub project: PathBuf,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permissions: Permissions,
    /// Whether Codex may ask for more than its sandbox allows. `exec` never can.
    pub asks: bool,
    /// Further settings overrides, by dotted key.
    pub config: Map<String, Value>,
    /// Keeps the thread off the disk.
    pub ephemeral: bool,
    /// Tools that the client runs, on the app-server. A thread keeps those that it was started with.
    pub tools: Vec<Tool>,
    /// Those tools are not put in a namespace, which only OpenAI's servers are sure to understand.
    pub has_plain_tools: bool,
    /// What the model is to follow also after Codex has compacted the thread, on the app-server.
    pub instructions: Option<String>,
    /// In the place of Codex's own, on the app-server.
    pub base_instructions: Option<&'static str>,
    /// The JSON schema of the turn's last message.
    pub output_schema: Option<Value>,
    /// Leaves out whatever the user has set up to run outside the sandbox. The model provider is kept.
    pub is_isolated: bool,
}

impl Setup {
    /// With Codex's own model, for a thread that is not kept and asks nothing.
    pub fn new(project: &Path, permissions: Permissions) -> Self {
        Self {
            project: project.to_owned(),
            model: Default::default(),
            effort: Default::default(),
            permissions,
            asks: false,
            config: Default::default(),
            ephemeral: true,
            tools: Default::default(),
            has_plain_tools: false,
            instructions: None,
            base_instructions: None,
            output_schema: Default::default(),
            is_isolated: false,
        }
    }

    fn overrides(&self) -> Map<String, Value> {
        self.permissions.config(System::THIS).into_iter().chain(self.config.clone()).collect()
    }

    /// The overrides for a thread that Nightshift drives. `may_be_on` tells which extra features to switch off.
    pub(crate) fn supervised(&self, may_be_on: impl Fn(&str) -> bool) -> Map<String, Value> {
        let mut overrides = self.overrides();
        overrides.extend(UNSUPERVISED.iter().map(|key| ((*key).to_owned(), false.into())));
        let extras = UNSUPERVISED_EXTRAS.iter().filter(|name| may_be_on(name));
        overrides.extend(extras.map(|name| (format!("features.{name}"), false.into())));
        // Another reviewer would grant approvals that the user never sees.
        overrides.insert("approvals_reviewer".into(), "user".into());
        overrides
    }

    /// The setup as command-line flags, for `codex exec` and `codex resume`.
    pub fn flags(&self) -> Vec<String> {
        let mut overrides = self.overrides();
        overrides.insert("approval_policy".into(), if self.asks { "on-request" } else { "never" }.into());
        overrides.extend(self.model.clone().map(|model| ("model".into(), model.into())));
        overrides.extend(self.effort.clone().map(|effort| ("model_reasoning_effort".into(), effort.into())));
        as_flags(&self.project, &overrides)
    }
}

pub(crate) fn as_flags(folder: &Path, overrides: &Map<String, Value>) -> Vec<String> {
    let settings = overrides.iter().flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={}", toml(value))]);
    ["-C".to_owned(), folder.to_string_lossy().into_owned()].into_iter().chain(settings).collect()
}

fn toml(value: &Value) -> String {
    serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new())
        .map(|value| value.to_string())
        .unwrap_or_default()
}

#[derive(Clone, Debug)]
pub struct TurnSpec {
    /// The thread to continue, or none for a new one.
    pub thread: Option<String>,
    pub setup: Setup,
    /// Only the app-server takes history. For `exec` it must be part of the prompt.
    pub history: Vec<Message>,
    pub prompt: String,
    pub images: Vec<PathBuf>,
}

impl TurnSpec {
    pub(crate) fn check_size(&self) -> Result<(), Error> {
        let size = self.prompt.chars().count();
        if size > MAX_PROMPT { Err(Error::TooLarge(size)) } else { Ok(()) }
    }
}
