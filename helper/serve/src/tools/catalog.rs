//! Which of the host's tools Codex is offered, and under which names.

use std::collections::{BTreeMap, BTreeSet};

use browser::Browser;
use config::Settings;
use handoff::replay;
use handoff::text::{clip, line};
use handoff::tools::may_write;
use handoff::transcript::ToolCall;
use protocol::HostTool;
use serde_json::{Value, json};

use crate::policy::hooks::Hooks;
use crate::request::{Known, Situation};

pub(crate) const PATCH_TOOL: &str = "apply_patch";
const PATCH_DESCRIPTION: &str = "Edits files with a patch: `*** Begin Patch`, then for each file `*** Add File: path` \
    with `+` lines, `*** Delete File: path`, or `*** Update File: path` with an optional `*** Move to: path` and `@@` \
    hunks, then `*** End Patch`. A relative path starts at the chat's folder. No Read is needed first.";
/// These are run by a Claude model, lead back to Codex, or only hold a place.
const WITHHELD: &[&str] = &["WebSearch", handoff::CODEX_TOOL, "DeferredToolPlaceholder"];
/// These would leave the chat in a state that only the user can end.
const TRAPS: &[&str] = &["EnterPlanMode", "EndConversation", "PauseGoal", "SwitchModel", "WrapUp"];
/// All that a model with a small context is offered, beside the tools that end its task.
const FEW_TOOLS: &[(&str, &str)] = &[
    ("Bash", "Runs a shell command."),
    ("Edit", "Replaces old_string, which must be unique, in a file that you have read."),
    ("Glob", "Lists the files that match a pattern."),
    ("Grep", "Searches files for a regular expression."),
    ("Read", "Reads a file. offset and limit are in lines."),
    ("Write", "Writes a whole file. Read it first if it exists."),
];
const ENDING_TOOLS: &[&str] = &["ExitPlanMode", "StructuredOutput", "SubagentHandback"];
/// These reach any MCP server, which their input names.
const RESOURCE_TOOLS: &[&str] = &["ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"];
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 20_000;
/// Of a tool that is not loaded, or that a model with a small context gets.
const SHORT_DESCRIPTION: usize = 200;
/// For hosts that do not show their schemas. A `?` marks what is optional, and a type follows a colon unless it is text.
const BUILT_IN: &[(&str, &str)] = &[
    ("Agent", "description prompt subagent_type?"),
    ("Bash", "command description? timeout?:number run_in_background?:boolean"),
    ("Edit", "file_path old_string new_string replace_all?:boolean"),
    ("Glob", "pattern path?"),
    ("Grep", "pattern path? glob? output_mode?"),
    ("Read", "file_path offset?:number limit?:number"),
    ("Skill", "skill args?"),
    ("ToolSearch", "query"),
    ("Write", "file_path content"),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    /// By the name that Codex calls them.
    tools: BTreeMap<String, HostTool>,
    /// The MCP servers that the user has agreed to, and those that they have not.
    agreed: BTreeSet<String>,
    pub withheld: BTreeSet<String>,
    is_small: bool,
    /// Nightshift runs these tools itself.
    is_toolbox: bool,
    /// Its commands must not run outside a sandbox, whatever a rule allows.
    pub is_read_only: bool,
}

impl Catalog {
    pub(crate) fn new(known: &Known, settings: &Settings) -> Self {
        let mut catalog = Self::default();
        let browser = browser(known);
        for tool in offered(known) {
            let server = server_of(&tool.name);
            if WITHHELD.contains(&&*tool.name)
                || TRAPS.contains(&&*tool.name)
                || server.is_some_and(|name| browser.as_ref().is_some_and(|it| it.server == name))
            {
                continue;
            }
            if let Some(server) = server {
                if !is_agreed(server, settings) {
                    catalog.withheld.insert(server.to_owned());
                    continue;
                }
                catalog.agreed.insert(spelled(server));
            }
            catalog.tools.insert(offered_name(&tool.name), tool);
        }
        let has_servers = !catalog.agreed.is_empty();
        catalog.tools.retain(|name, _| has_servers || !RESOURCE_TOOLS.contains(&&**name));
        catalog
    }

    /// `tools` are the name, the parameters as in [`BUILT_IN`], and the description of each.
    pub(crate) fn of_toolbox<'a>(tools: impl Iterator<Item = &'a (&'a str, &'a str, &'a str)>) -> Self {
        let mut catalog = Self { is_toolbox: true, ..Self::default() };
        for (name, fields, description) in tools {
            let name = (*name).to_owned();
            let tool = HostTool {
                name: name.clone(),
                description: (*description).to_owned(),
                input_schema: Some(object(fields)),
            };
            catalog.tools.insert(name, tool);
        }
        catalog
    }

    pub(crate) fn make_read_only(&mut self) {
        self.is_read_only = true;
        self.tools.retain(|name, _| name == "Bash" || !may_write(name) || ENDING_TOOLS.contains(&&**name));
    }

    /// Keeps only what a model with a small context cannot do without, in few words.
    pub(crate) fn shrink(&mut self) {
        self.is_small = true;
        if self.is_toolbox {
            return;
        }
        self.tools.retain(|name, tool| {
            match FEW_TOOLS.iter().find(|(known, _)| known == name) {
                Some((_, description)) => {
                    tool.description = (*description).to_owned();
                    tool.input_schema = None;
                }
                None if ENDING_TOOLS.contains(&&**name) => {
                    tool.description = line(&tool.description, SHORT_DESCRIPTION);
                }
                None => return false,
            }
            true
        });
    }

    pub(crate) fn is_small(&self) -> bool {
        self.is_small
    }

    pub(crate) fn schema_of(&self, name: &str) -> Value {
        self.tools.get(name).map(schema).unwrap_or_default()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    /// The host's name for a call of `name`, or why it is refused.
    pub(crate) fn host_name(&self, name: &str, input: &Value) -> Result<&str, String> {
        let tool = self.tools.get(name).ok_or_else(|| format!("This chat has no tool {name}."))?;
        let is_agreed = input["server"].as_str().is_some_and(|server| self.agreed.contains(&spelled(server)));
        if RESOURCE_TOOLS.contains(&name) && !is_agreed {
            return Err(format!(
                "Give as `server` one that the user lets you use: {}.",
                Vec::from_iter(self.agreed.clone()).join(", ")
            ));
        }
        Ok(&tool.name)
    }

    /// What Codex is told of a tool that ToolSearch has loaded. A thread's own list of tools cannot change.
    pub(crate) fn describe(&self, host_name: &str) -> String {
        match self.tools.get_key_value(&offered_name(host_name)) {
            Some((name, tool)) => format!("{name} is loaded. {}\nIts parameters: {}", tool.description, schema(tool)),
            None => format!("{host_name} is not offered to you."),
        }
    }

    /// A model that is not `used_to_patches` edits as Claude does.
    pub(crate) fn for_stand_in(&self, used_to_patches: bool) -> Vec<standin::Tool> {
        let tool = |(name, tool): (&String, &HostTool)| {
            let is_unloaded = tool.input_schema.is_none() && self.has("ToolSearch") && built_in(&tool.name).is_none();
            let description = if is_unloaded {
                let about = line(tool.description.trim().lines().next().unwrap_or_default(), SHORT_DESCRIPTION);
                format!("{about} First load it: ToolSearch \"select:{}\".", tool.name)
            } else {
                clip(&tool.description, MAX_DESCRIPTION)
            };
            // A small model asks to leave the sandbox whenever it is shown how, and at night nobody answers.
            let plain = if self.is_toolbox {
                tool.input_schema.clone()
            } else {
                built_in(&tool.name).filter(|_| self.is_small)
            };
            standin::Tool { name: name.clone(), description, input_schema: plain.unwrap_or_else(|| schema(tool)) }
        };
        let patch = standin::Tool {
            name: PATCH_TOOL.into(),
            description: PATCH_DESCRIPTION.into(),
            input_schema: object("input"),
        };
        let has_patch = used_to_patches && !self.is_small && (self.has("Edit") || self.has("Write"));
        self.tools.iter().map(tool).chain(has_patch.then_some(patch)).collect()
    }
}

fn is_agreed(server: &str, settings: &Settings) -> bool {
    settings.replay.context == replay::Context::Full && settings.mcp.iter().any(|name| spelled(name) == spelled(server))
}

/// Tells the calls whose results came from an MCP server that Codex is not offered.
pub(crate) fn withheld_results(known: &Known, settings: &Settings) -> impl Fn(&ToolCall) -> bool + use<> {
    let browser = browser(known);
    let settings = settings.clone();
    move |ToolCall { name, input, .. }| {
        let named = RESOURCE_TOOLS.contains(&name.as_str()).then(|| input["server"].as_str().unwrap_or_default());
        let is_browser = |server: &str| browser.as_ref().is_some_and(|browser| browser.server == server);
        let server = server_of(name).filter(|_| name != handoff::CODEX_TOOL).or(named);
        server.is_some_and(|server| !is_agreed(server, &settings) && !is_browser(server))
    }
}

/// Whether Codex keeps its own web search. The host never sees that, so it must be one that no rule or hook could stop.
pub(crate) fn may_search(situation: &Situation) -> anyhow::Result<bool> {
    let known = situation.known()?;
    Ok(known.context.searches_freely
        && offered(known).iter().any(|tool| tool.name == "WebSearch")
        && !Hooks::of(&situation.services, known).hears("PreToolUse", "WebSearch"))
}

/// The best browser among the tools of this lane.
pub(crate) fn browser(known: &Known) -> Option<Browser> {
    let is_known = known.context.agent.is_none() || known.context.model_request.is_some();
    let tools = if known.context.agent.is_some() { offered(known) } else { known.context.tools.clone() };
    Browser::among(&tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>()).filter(|_| is_known)
}

/// The tools that Claude would have, loaded or not.
fn offered(known: &Known) -> Vec<HostTool> {
    let Some(request) = &known.context.model_request else { return known.context.tools.clone() };
    let listed = &known.transcript.deferred_tools;
    // If a chat's very first request is refused, the host has not stored its list yet.
    let is_list_due = listed.is_empty()
        && known.context.agent.is_none()
        && request.tools.iter().any(|tool| tool.name == "ToolSearch");
    let is_deferred = |tool: &&HostTool| is_list_due || listed.contains(&tool.name);
    // A tool with no schema in the request is one that Anthropic's servers run. The loaded ones come last, and win.
    let loaded = request.tools.iter().filter(|tool| tool.input_schema.is_some());
    known.context.tools.iter().filter(is_deferred).chain(loaded).cloned().collect()
}

pub(crate) fn server_of(tool: &str) -> Option<&str> {
    Some(tool.strip_prefix("mcp__")?.split_once("__")?.0)
}

/// A server's name as it stands in its tools' names, in lower case.
pub(crate) fn spelled(server: &str) -> String {
    server.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Codex refuses a name that starts with `mcp__`, and OpenAI a long one.
pub(crate) fn offered_name(host_name: &str) -> String {
    let name = host_name.trim_start_matches("mcp__");
    if name.len() > MAX_NAME {
        format!("{}_{:.8}", &name[..name.floor_char_boundary(MAX_NAME - 9)], store::name(name))
    } else {
        name.to_owned()
    }
}

fn built_in(name: &str) -> Option<Value> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, fields)| object(fields))
}

fn schema(tool: &HostTool) -> Value {
    let open = || json!({"type": "object", "properties": {}, "additionalProperties": true});
    let mut schema = tool.input_schema.clone().or_else(|| built_in(&tool.name)).unwrap_or_else(open);
    if tool.name == "Bash"
        && let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut)
    {
        let leave = json!({"type": "boolean", "description": "Asks the user to run it outside the sandbox."});
        properties.insert("dangerouslyDisableSandbox".into(), leave);
    }
    schema
}

fn object(fields: &str) -> Value {
    let fields = fields.split(' ').map(|field| field.split_once(':').unwrap_or((field, "string")));
    let properties: Value =
        fields.clone().map(|(name, kind)| (name.trim_end_matches('?'), json!({"type": kind}))).collect();
    let required: Vec<_> = fields.map(|(name, _)| name).filter(|name| !name.ends_with('?')).collect();
    json!({"type": "object", "properties": properties, "required": required})
}
