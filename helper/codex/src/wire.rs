//! The messages of Codex's that Nightshift reads, with only the fields that it uses.
//!
//! `tests/schema.rs` holds these types against the schema that each supported Codex prints. `codex exec` spells the
//! same items in snake case, hence the aliases.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Derives the same traits for each type. `Serialize` lets the schema test see which fields are read.
macro_rules! wire {
    ($($(#[$attribute:meta])* pub $kind:ident $name:ident $body:tt)*) => {$(
        #[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
        #[serde(rename_all = "camelCase")]
        $(#[$attribute])*
        pub $kind $name $body
    )*};
}

/// An enum of JSON-RPC methods with their parameters, and the list of those methods.
macro_rules! methods {
    ($($(#[$about:meta])* pub enum $name:ident { $($(#[$note:meta])* $method:literal => $variant:ident $fields:tt,)* })*) => {$(
        wire! {
            $(#[$about])*
            #[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
            pub enum $name { $($(#[$note])* #[serde(rename = $method)] $variant $fields,)* }
        }

        impl $name {
            pub const METHODS: &[&str] = &[$($method),*];
        }
    )*};
}

methods! {
    pub enum Notification {
        "turn/started" => TurnStarted { turn: Identified },
        "turn/completed" => TurnCompleted { turn: EndedTurn },
        "item/started" => ItemStarted { item: Item },
        "item/completed" => ItemCompleted { item: Item },
        "item/agentMessage/delta" => MessageDelta { item_id: String, delta: String },
        "item/reasoning/summaryTextDelta" => ReasoningDelta { delta: String },
        "item/reasoning/summaryPartAdded" => ReasoningBreak {},
        "item/commandExecution/terminalInteraction" => TerminalInput { item_id: String, stdin: String },
        "error" => Error { error: TurnError, will_retry: bool },
        "warning" => Warning { message: String },
        "model/rerouted" => ModelRerouted { to_model: String },
        "account/rateLimits/updated" => LimitsUpdated { rate_limits: RateLimits },
        "thread/tokenUsage/updated" => TokensUsed { token_usage: ThreadTokens },
        /// Only a thread that was started here has this, and not one that was resumed.
        "rawResponse/completed" => RequestEnded { usage: Option<TokenCount> },
        "thread/closed" => ThreadClosed {},
        "thread/realtime/sdp" => CallAnswered { sdp: String },
        "thread/realtime/transcript/delta" => CallHearing { role: String, delta: String },
        "thread/realtime/transcript/done" => CallHeard { role: String, text: String },
        /// Its item is passed on from OpenAI as it came, and has no schema.
        "thread/realtime/itemAdded" => CallItem { item: Value },
        "thread/realtime/error" => CallFailed { message: String },
        "thread/realtime/closed" => CallClosed {},
    }

    /// The requests that a turn's owner answers. Any other is refused.
    pub enum Request {
        "item/commandExecution/requestApproval" => ApproveCommand { item_id: String, command: Option<String>, reason: Option<String> },
        "item/fileChange/requestApproval" => ApproveEdit { item_id: String, reason: Option<String> },
        "item/tool/call" => CallTool { tool: String, arguments: Value },
        "mcpServer/elicitation/request" => Elicit {
            server_name: String,
            #[serde(default)]
            message: String,
            #[serde(default, rename = "_meta")]
            meta: Value,
        },
    }
}

wire! {
    #[serde(tag = "type", rename_all_fields = "camelCase")]
    pub enum Item {
        #[serde(alias = "agent_message")]
        AgentMessage { id: String, text: String },
        #[serde(alias = "command_execution")]
        CommandExecution {
            id: String,
            command: String,
            status: String,
            #[serde(alias = "aggregated_output")]
            aggregated_output: Option<String>,
            #[serde(alias = "exit_code")]
            exit_code: Option<i64>,
        },
        #[serde(alias = "file_change")]
        FileChange { id: String, changes: Vec<Change>, status: String },
        #[serde(alias = "mcp_tool_call")]
        McpToolCall {
            id: String,
            tool: String,
            arguments: Value,
            status: String,
            result: Option<ToolResult>,
            error: Option<Complaint>,
        },
        #[serde(alias = "web_search")]
        WebSearch { id: String, query: String },
        ImageView { id: String, path: String },
        Sleep { id: String, duration_ms: u64 },
        ImageGeneration {
            id: String,
            status: String,
            saved_path: Option<PathBuf>,
            /// Base64. Codex sends it, although its newer schemas leave it out.
            #[serde(default, skip_serializing)]
            result: String,
            failure: Option<Tagged>,
        },
        ContextCompaction { id: String },
        /// Codex's own subagents, which are switched off.
        #[serde(alias = "collab_tool_call")]
        CollabAgentToolCall {},
        SubAgentActivity {},
        #[serde(other)]
        Other,
    }

    pub struct Change {
        pub path: PathBuf,
        pub kind: ChangeKind,
        /// `exec` gives none.
        #[serde(default)]
        pub diff: String,
    }

    #[serde(untagged)]
    pub enum ChangeKind {
        Named(String),
        Detailed {
            #[serde(rename = "type")]
            name: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            move_path: Option<PathBuf>,
        },
    }

    pub struct ToolResult {
        pub content: Vec<Value>,
    }

    pub struct Complaint {
        pub message: String,
    }

    pub struct ThreadTokens {
        /// Of its last request.
        pub last: TokenCount,
        pub total: TokenCount,
    }

    #[derive(Copy, Default)]
    pub struct TokenCount {
        #[serde(alias = "input_tokens")]
        pub input_tokens: u64,
        #[serde(alias = "cached_input_tokens")]
        pub cached_input_tokens: u64,
        #[serde(alias = "output_tokens")]
        pub output_tokens: u64,
    }

    pub struct Tagged {
        #[serde(rename = "type")]
        pub kind: String,
    }

    pub struct Identified {
        pub id: String,
    }

    pub struct EndedTurn {
        pub id: String,
        pub status: String,
        pub error: Option<TurnError>,
    }

    pub struct TurnError {
        pub message: String,
        pub additional_details: Option<String>,
        /// A word, or an object with one key.
        #[serde(default)]
        pub codex_error_info: Value,
    }

    pub struct RateLimits {
        pub limit_id: Option<String>,
        pub primary: Option<RateWindow>,
        pub secondary: Option<RateWindow>,
    }

    pub struct RateWindow {
        pub used_percent: f64,
        pub window_duration_mins: Option<i64>,
        pub resets_at: Option<i64>,
    }

    pub struct GetAccountRateLimitsResponse {
        pub rate_limits: RateLimits,
        pub rate_limits_by_limit_id: Option<BTreeMap<String, RateLimits>>,
    }

    pub struct GetAccountResponse {
        pub account: Option<Tagged>,
        pub requires_openai_auth: bool,
    }

    pub struct ModelListResponse {
        pub data: Vec<ListedModel>,
    }

    pub struct ListedModel {
        pub id: String,
        pub is_default: bool,
        pub hidden: bool,
        pub default_reasoning_effort: String,
        pub supported_reasoning_efforts: Vec<EffortOption>,
    }

    pub struct EffortOption {
        pub reasoning_effort: String,
    }

    /// The answer to `thread/resume` too.
    pub struct ThreadStartResponse {
        pub thread: Identified,
        pub active_permission_profile: Option<Identified>,
        pub sandbox: Tagged,
    }

    pub struct TurnStartResponse {
        pub turn: Identified,
    }

    pub struct ConfigRequirementsReadResponse {
        pub requirements: Option<Requirements>,
    }

    pub struct Requirements {
        pub allowed_permission_profiles: Option<BTreeMap<String, bool>>,
    }

    pub struct HooksListResponse {
        pub data: Vec<HookList>,
    }

    pub struct HookList {
        pub hooks: Vec<Hook>,
    }

    #[derive(Default)]
    pub struct Hook {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub command: Option<String>,
        pub enabled: bool,
        pub key: String,
        pub current_hash: String,
        pub trust_status: String,
    }
}

impl TokenCount {
    pub(crate) fn since(self, earlier: Self) -> standin::Tokens {
        standin::Tokens {
            input: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached: self.cached_input_tokens.saturating_sub(earlier.cached_input_tokens),
            output: self.output_tokens.saturating_sub(earlier.output_tokens),
        }
    }
}

impl Hook {
    /// Codex passes over any other hook in silence.
    pub fn is_approved(&self) -> bool {
        matches!(&*self.trust_status, "trusted" | "managed")
    }
}

/// A line of `codex exec --json`, for which Codex prints no schema.
#[derive(Debug, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum ExecLine {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: String },
    #[serde(rename = "item.started")]
    ItemStarted { item: Item },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: ExecItem },
    #[serde(rename = "turn.completed")]
    TurnCompleted {
        /// Of the whole thread.
        #[serde(default)]
        usage: TokenCount,
    },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Complaint },
    #[serde(rename = "error")]
    Error { message: String },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ExecItem {
    Reasoning {
        text: String,
    },
    /// Often only a warning.
    Error {
        message: String,
    },
    #[serde(untagged)]
    Shared(Item),
}
