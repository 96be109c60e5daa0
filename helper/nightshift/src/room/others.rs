//! Gives the room's hooks and tools to the other agents that are installed, and takes them away.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use config::Environment;
use jsonc_parser::json;
use room::hook::{Agent, SERVER};

use super::entries::{self, Events, Layout, Made, Settings};
use super::program::{hook_command, program};

const GEMINI_EVENTS: Events = &[
    ("SessionStart", ""),
    ("BeforeAgent", ""),
    ("BeforeTool", "^(replace|write_file|run_shell_command|mcp_nightshift-room_.*)$"),
    ("AfterTool", "^(replace|write_file|run_shell_command)$"),
    ("AfterAgent", ""),
    ("SessionEnd", ""),
];
const COPILOT_EVENTS: Events = &[
    ("SessionStart", ""),
    ("UserPromptSubmit", ""),
    ("PreToolUse", "Edit|Write|Bash|apply_patch|str_replace_editor|nightshift-room-.*"),
    ("PostToolUse", "Edit|Write|Bash|apply_patch|str_replace_editor"),
    ("Stop", ""),
    ("SessionEnd", ""),
];
const CURSOR_EVENTS: Events = &[
    ("sessionStart", ""),
    ("beforeSubmitPrompt", ""),
    (
        "preToolUse",
        "^(Write|Delete|Shell|MCP:(claim_work|release_claim|list_claims|get_collisions|mark_resolved|who_is_working_on_what|has_anyone_touched|list_contested_files))$",
    ),
    ("postToolUse", "^(Write|Delete|Shell)$"),
    ("postToolUseFailure", "^Shell$"),
    ("sessionEnd", ""),
];
const PLUGIN: &str = include_str!("opencode.mjs");

pub(super) struct Other {
    pub title: &'static str,
    agent: Agent,
    /// The files of its hooks and of its MCP servers, which may be one.
    hooks: PathBuf,
    servers: PathBuf,
}

pub(super) fn all(environment: &Environment) -> [Other; 4] {
    let chosen = |name| environment.variables.get(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let gemini = chosen("GEMINI_CLI_HOME").unwrap_or(environment.home.clone()).join(".gemini");
    let opencode = chosen("XDG_CONFIG_HOME").unwrap_or(environment.home.join(".config")).join("opencode/plugins");
    let copilot = chosen("COPILOT_HOME").unwrap_or(environment.home.join(".copilot"));
    let other = |title, agent, folder: &Path, hooks: &str, servers: &str| Other {
        title,
        agent,
        hooks: folder.join(hooks),
        servers: folder.join(servers),
    };
    let plugin = format!("{SERVER}.js");
    let own = format!("hooks/{SERVER}.json");
    [
        other("Gemini CLI", Agent::Gemini, &gemini, "settings.json", "settings.json"),
        other("OpenCode", Agent::OpenCode, &opencode, &plugin, &plugin),
        other("Copilot CLI", Agent::Copilot, &copilot, &own, "mcp-config.json"),
        other("Cursor", Agent::Cursor, &environment.home.join(".cursor"), "hooks.json", "mcp.json"),
    ]
}

impl Other {
    pub(super) fn is_installed(&self, environment: &Environment) -> bool {
        let has = |name| which::which_in(name, Some(&environment.path), "/").is_ok();
        // Cursor's app need not have put a command on the path.
        has(self.agent.name())
            || (self.agent == Agent::Cursor && (has("cursor-agent") || self.hooks.parent().is_some_and(Path::exists)))
    }

    pub(super) fn has_hooks(&self) -> bool {
        store::read_text(&self.hooks).is_ok_and(|text| text.contains("room-hook"))
    }

    /// Its files, with our entries.
    pub(super) fn joined(&self, environment: &Environment, made: &mut Made) -> anyhow::Result<Vec<Settings>> {
        let command = hook_command(environment, self.agent.name())?;
        let program = program(environment);
        let program = &*program.to_string_lossy();
        let (events, layout, server) = match self.agent {
            Agent::OpenCode => {
                let plugin = PLUGIN.replacen("'room-hook'", &serde_json::to_string(program)?, 1);
                return Ok(vec![Settings::whole(self.hooks.clone(), made, plugin)?]);
            }
            Agent::Gemini => (
                GEMINI_EVENTS,
                Layout::Grouped { timeout: 5_000 },
                json!({"command": program, "args": ["room", "mcp"]}),
            ),
            Agent::Copilot => (
                COPILOT_EVENTS,
                Layout::Flat { timeout: "timeoutSec" },
                json!({"type": "local", "command": program, "args": ["room", "mcp"], "tools": ["*"]}),
            ),
            // Cursor starts a user's servers outside the project.
            _ => (
                CURSOR_EVENTS,
                Layout::Flat { timeout: "timeout" },
                json!({"command": program, "args": ["room", "mcp", "${workspaceFolder}"]}),
            ),
        };
        self.edit(
            made,
            |text, made| entries::add_hooks(text, events, layout, &command, made),
            |text, made| entries::add_json_server(text, server.clone(), made),
        )
    }

    /// Its files without our entries, if joining has touched them.
    pub(super) fn left(&self, environment: &Environment, made: &mut Made) -> anyhow::Result<Vec<Settings>> {
        let command = hook_command(environment, self.agent.name())?;
        match self.agent {
            _ if !made.contains_key(&self.hooks) => Ok(Vec::new()),
            Agent::OpenCode => Ok(vec![Settings::whole(self.hooks.clone(), made, String::new())?]),
            _ => self.edit(
                made,
                |text, made| entries::remove_hooks(text, &command, made, &mut Vec::new()),
                |text, made| entries::remove_json_server(text, made),
            ),
        }
    }

    fn edit(
        &self,
        made: &mut Made,
        hooks: impl Fn(&str, &mut BTreeSet<String>) -> anyhow::Result<String>,
        servers: impl Fn(&str, &mut BTreeSet<String>) -> anyhow::Result<String>,
    ) -> anyhow::Result<Vec<Settings>> {
        if self.hooks == self.servers {
            return Ok(vec![Settings::edit(self.hooks.clone(), made, |text, made| {
                servers(&hooks(text, made)?, made)
            })?]);
        }
        Ok(vec![Settings::edit(self.hooks.clone(), made, hooks)?, Settings::edit(self.servers.clone(), made, servers)?])
    }
}
