//! `nightshift bridge`: the MCP server of a Codex that acts with its own tools. It lists the tools; `serve` runs them.

use std::path::PathBuf;

use protocol::bridge::{ROUTE, Request, history_tool};
use rmcp::model::{CallToolResult, Tool};

use crate::{call, mcp};

#[derive(clap::Args)]
pub(crate) struct Bridge {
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
        let tools = browsing.chain(self.history.then(history_tool));
        tools.map(|(name, description, schema)| mcp::tool_with(name, description, schema)).collect()
    }

    async fn call(&self, call: mcp::Call) -> anyhow::Result<CallToolResult> {
        let request = Request { run: self.run.clone(), tool: call.tool, arguments: call.arguments };
        let mut reply = Vec::new();
        call::post(&self.socket, ROUTE, serde_json::to_vec(&request)?, &mut reply).await?;
        Ok(serde_json::from_slice(&reply)?)
    }
}
