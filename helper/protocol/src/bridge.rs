//! What `nightshift bridge` asks of `serve`, for each tool that Codex calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const ROUTE: &str = "/bridge";
pub const HISTORY_TOOL: &str = "chat_history";

/// The name, the description and the schema of the tool that reads the chat.
pub fn history_tool() -> (&'static str, &'static str, Value) {
    let description = "Searches or reads the whole chat, also the messages that you were not given.";
    (HISTORY_TOOL, description, schemars::schema_for!(History).to_value())
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// Which of the chat's runs it comes from.
    pub run: String,
    pub tool: String,
    pub arguments: Value,
}

#[derive(Deserialize, JsonSchema)]
pub struct History {
    /// Words to search for. Without them, the chat is read in order.
    pub query: Option<String>,
    /// The number of the message to start at. The first is 1.
    pub message: Option<usize>,
    /// The character of that message to start at.
    pub offset: Option<usize>,
}
