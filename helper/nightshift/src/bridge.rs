//! `nightshift bridge`: the MCP server that Codex gets in Nightshift's runs. It lists the tools; `serve` runs them.

use std::path::PathBuf;

use rmcp::model::{CallToolResult, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{call, mcp};

pub const ROUTE: &str = "/bridge";
pub const HISTORY_TOOL: &str = "chat_history";

#[derive(clap::Args)]
pub struct Bridge {
    socket: PathBuf,
    /// Which of the chat's runs this serves.
    desk: String,
    #[arg(long)]
    browser: bool,
    #[arg(long)]
    history: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub desk: String,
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

impl mcp::Server for Bridge {
    const NAME: &str = "nightshift";

    fn tools(&self) -> Vec<Tool> {
        let browsing = browser::tools().into_iter().filter(|_| self.browser);
        let history = self.history.then(|| {
            mcp::tool::<History>(
                HISTORY_TOOL,
                "Searches or reads the whole chat, also the messages that you were not given.",
            )
        });
        browsing.map(|(name, description, schema)| mcp::tool_with(name, description, schema)).chain(history).collect()
    }

    async fn call(&self, call: mcp::Call) -> anyhow::Result<CallToolResult> {
        let request = Request { desk: self.desk.clone(), tool: call.tool, arguments: call.arguments };
        let mut reply = Vec::new();
        call::post(&self.socket, ROUTE, serde_json::to_vec(&request)?, &mut reply).await?;
        Ok(serde_json::from_slice(&reply)?)
    }
}
