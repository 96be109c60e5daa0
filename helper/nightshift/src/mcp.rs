//! What each of the helper's MCP servers needs: stdio, tool schemas and cancellation.

use std::sync::Arc;

use anyhow::Context;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) struct Call {
    pub tool: String,
    pub arguments: Value,
    /// What the client says of the caller.
    pub meta: Value,
}

impl Call {
    pub(crate) fn read<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_value(self.arguments.clone()).context("The arguments are wrong")
    }
}

/// The arguments of a tool that takes none.
#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nothing {}

pub(crate) trait Server: Send + Sync + 'static {
    const NAME: &str;

    fn tools(&self) -> Vec<Tool>;

    /// Gets only the tools that are listed. An error goes to the caller as the tool's. A cancelled call is dropped.
    fn call(&self, call: Call) -> impl Future<Output = anyhow::Result<CallToolResult>> + Send;
}

/// Serves until the client closes stdin.
pub(crate) async fn serve(server: impl Server) -> anyhow::Result<()> {
    Handler(server).serve((tokio::io::stdin(), tokio::io::stdout())).await?.waiting().await?;
    Ok(())
}

/// A tool whose arguments are `T`'s fields.
pub(crate) fn tool<T: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    tool_with(name, description, schemars::schema_for!(T).to_value())
}

pub(crate) fn tool_with(name: &'static str, description: &'static str, schema: Value) -> Tool {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| !matches!(key.as_str(), "$schema" | "title" | "description"));
    schema.entry("properties").or_insert(Value::Object(Default::default()));
    Tool::new(name, description, Arc::new(schema))
}

/// Marks a tool that changes nothing, which clients may then run without asking.
pub(crate) fn reading(tool: Tool) -> Tool {
    tool.annotate(rmcp::model::ToolAnnotations::new().read_only(true))
}

pub(crate) fn success(text: impl ToString) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text.to_string())])
}

pub(crate) fn failure(text: impl ToString) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text.to_string())])
}

struct Handler<S>(S);

impl<S: Server> ServerHandler for Handler<S> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(S::NAME, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.0.tools().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(format!("There is no tool {}", request.name), None));
        }
        let call = Call {
            tool: request.name.into(),
            arguments: request.arguments.unwrap_or_default().into(),
            meta: serde_json::json!(context.meta),
        };
        let outcome =
            context.ct.run_until_cancelled(self.0.call(call)).await.unwrap_or_else(|| Ok(failure("Cancelled.")));
        Ok(outcome.unwrap_or_else(|error| failure(format!("{error:#}"))).into())
    }
}
