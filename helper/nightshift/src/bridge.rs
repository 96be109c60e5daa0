//! `nightshift bridge`: the MCP server that Codex gets in Nightshift's runs. It lists the tools; `serve` runs them.

use std::path::PathBuf;

use protocol::bridge::{HISTORY_TOOL, History, ROUTE, Request};
use rmcp::model::{CallToolResult, Tool};

use crate::{call, mcp};

#[derive(clap::Args)]
pub struct Bridge {
    socket: PathBuf,
    /// Which of the chat's runs this serves.
    run: String,
    #[arg(long)]
    browser: bool,
    #[arg(long)]
    history: bool,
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
        let request = Request { run: self.run.clone(), tool: call.tool, arguments: call.arguments };
        let mut reply = Vec::new();
        call::post(&self.socket, ROUTE, serde_json::to_vec(&request)?, &mut reply).await?;
        Ok(serde_json::from_slice(&reply)?)
    }
}
