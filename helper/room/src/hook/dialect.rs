//! Each agent's way of calling a hook and of reading its answer. Everything else speaks as Claude Code does.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Agent;

impl Agent {
    /// Whether the model gets what a hook says at `event`.
    pub(super) fn listens_at(self, event: &str) -> bool {
        !matches!(
            (self, event),
            (Self::Gemini | Self::OpenCode | Self::Cursor, "PreToolUse") | (Self::Cursor, "UserPromptSubmit")
        )
    }

    /// The answer that gives `text` to the model.
    pub(super) fn tell(self, event: &str, text: &str) -> Value {
        match (self, event) {
            (Self::Claude | Self::Codex, _) | (Self::Copilot, "PreToolUse") => {
                json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
            }
            (Self::Gemini, _) => json!({"hookSpecificOutput": {"additionalContext": text}}),
            (Self::Copilot | Self::OpenCode, _) => json!({"additionalContext": text}),
            (Self::Cursor, _) => json!({"additional_context": text}),
        }
    }

    /// The answer that keeps a tool from running.
    pub(super) fn stop(self, text: &str) -> Value {
        match self {
            Self::Claude | Self::Codex | Self::Copilot => json!({"hookSpecificOutput":
                {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": text}}),
            Self::Gemini | Self::OpenCode => json!({"decision": "deny", "reason": text}),
            Self::Cursor => json!({"permission": "deny", "agent_message": text, "user_message": text}),
        }
    }

    /// The answer that shows `text` to the user, and not to the model.
    pub(super) fn show(self, text: &str) -> Value {
        match self {
            Self::Copilot => json!({"type": "progress", "message": text}),
            _ => json!({"systemMessage": text}),
        }
    }

    /// What to print with nothing to say. Cursor stops a tool whose hook prints no JSON.
    pub fn silence(self) -> Option<Value> {
        (self == Self::Cursor).then(|| json!({}))
    }
}

impl Payload {
    pub fn read(agent: Agent, bytes: &[u8]) -> Option<Self> {
        let read = match agent {
            Agent::Claude | Agent::Codex => serde_json::from_slice(bytes),
            _ => serde_json::from_slice(bytes).map(|sent| Self::translated(agent, &sent)),
        };
        read.inspect_err(|error| tracing::debug!(%error, "the hook's input is passed over")).ok()
    }

    fn translated(agent: Agent, sent: &Value) -> Self {
        let arguments = sent["tool_input"].as_str().and_then(|text| serde_json::from_str(text).ok());
        let arguments: &Value = arguments.as_ref().unwrap_or(&sent["tool_input"]);
        let (tool_name, tool_input) = tool(first(sent, &["tool_name"]).unwrap_or_default(), arguments);
        let event = match first(sent, &["hook_event_name"]).unwrap_or_default() {
            "sessionStart" => "SessionStart",
            "BeforeAgent" | "beforeSubmitPrompt" => "UserPromptSubmit",
            "BeforeTool" | "preToolUse" => "PreToolUse",
            "AfterTool" if sent["tool_response"]["error"].is_null() => "PostToolUse",
            "postToolUse" => "PostToolUse",
            "AfterTool" | "postToolUseFailure" => "PostToolUseFailure",
            "AfterAgent" => "Stop",
            "sessionEnd" => "SessionEnd",
            same => same,
        };
        let top = first(sent, &["cwd"]).or(sent["workspace_roots"][0].as_str()).unwrap_or_default();
        let folder = first(arguments, &["dir_path", "workdir", "working_directory"]).unwrap_or_default();
        // Gemini puts what hooks have said before the prompt.
        let prompt = first(sent, &["prompt"]).unwrap_or_default();
        let prompt = prompt.rsplit("</hook_context>").next().filter(|_| agent == Agent::Gemini).unwrap_or(prompt);
        Self {
            session_id: first(sent, &["conversation_id", "session_id"]).unwrap_or_default().to_owned(),
            cwd: std::path::Path::new(top).join(folder),
            agent_id: first(sent, &["agent_id"]).map(str::to_owned),
            hook_event_name: event.to_owned(),
            prompt: prompt.to_owned(),
            reason: first(sent, &["reason"]).map(str::to_owned),
            // Gemini and Copilot give a call no id.
            tool_use_id: first(sent, &["tool_use_id"]).map_or_else(|| call_key(&tool_name, &tool_input), str::to_owned),
            tool_name,
            tool_input,
        }
    }
}

/// Stands for a call by what it asks.
pub fn call_key(tool: &str, arguments: &Value) -> String {
    let mut arguments = arguments.clone();
    arguments.sort_all_objects();
    crate::digest(&[tool, &arguments.to_string()])
}

/// The first of `names` that `object` has some text for.
fn first<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| object[name].as_str().filter(|text| !text.is_empty()))
}

/// The tool of Claude Code or Codex that does the same, with its input.
fn tool(name: &str, arguments: &Value) -> (String, Value) {
    let ours = name.strip_prefix("MCP:").or_else(|| name.trim_start_matches("mcp_").strip_prefix(SERVER)?.get(1..));
    if let Some(tool) = ours {
        return (format!("mcp__{SERVER}__{tool}"), arguments.clone());
    }
    let any = |names: &[&str]| names.iter().find_map(|name| arguments.get(name));
    let patch = arguments.as_str().or(first(arguments, &["patchText", "input", "patch"]));
    let file = first(arguments, &["file_path", "filePath", "path"]);
    let old = any(&["old_string", "oldString", "old_str"]);
    let content = any(&["content", "contents", "file_text"]);
    let (tool, input) = match (name, patch) {
        ("run_shell_command" | "Shell" | "Bash" | "bash", _) => ("Bash", json!({"command": arguments["command"]})),
        (_, Some(patch)) => ("apply_patch", json!({"command": patch})),
        ("Delete", _) => ("Delete", json!({"file_path": file})),
        _ if content.is_some() => ("Write", json!({"file_path": file, "content": content})),
        _ if old.is_some() => {
            let new = any(&["new_string", "newString", "new_str"]);
            let all = any(&["replace_all", "replaceAll", "allow_multiple"]);
            ("Edit", json!({"file_path": file, "old_string": old, "new_string": new, "replace_all": all}))
        }
        // Copilot's one tool for files also reads them.
        _ if arguments["command"] == "view" => (name, Value::Null),
        _ => ("MultiEdit", json!({"file_path": file, "edits": arguments["edits"]})),
    };
    (tool.to_owned(), input)
}

/// What a host gives a hook, in Claude Code's words.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub session_id: String,
    pub cwd: PathBuf,
    /// Set within a subagent.
    pub agent_id: Option<String>,
    pub(super) hook_event_name: String,
    pub(super) prompt: String,
    pub(super) reason: Option<String>,
    pub(super) tool_name: String,
    pub(super) tool_input: Value,
    pub(super) tool_use_id: String,
}

/// The name of the room's MCP server in every host.
pub const SERVER: &str = "nightshift-room";
