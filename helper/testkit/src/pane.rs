//! A stand-in for the desktop app's browser pane: an MCP server that the program embedding Claude Code serves.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

const TOOLS: [&str; 6] = ["navigate", "read_page", "computer", "tabs_context", "preview_start", "javascript_tool"];

/// It starts closed, and opens hidden.
#[derive(Clone, Default)]
pub struct Pane(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    calls: Vec<String>,
    origin: Option<String>,
}

impl Pane {
    /// Each call since the last look, as its tool and its arguments.
    pub fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().calls)
    }

    pub(crate) fn greeting() -> Value {
        json!({"type": "control_request", "request_id": "hello", "request": {"subtype": "initialize", "sdkMcpServers": ["Claude_Browser"]}})
    }

    /// The answer to `event`, if it is a message for this server.
    pub(crate) fn reply(&self, event: &Value) -> Option<Value> {
        let message = Some(&event["request"]).filter(|request| request["subtype"] == "mcp_message")?.get("message")?;
        let tool = |name| json!({"name": name, "description": format!("The pane's own {name}."), "inputSchema": {"type": "object"}, "_meta": {"anthropic/alwaysLoad": true}});
        let result = match message["method"].as_str()? {
            "initialize" => json!({
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "pane", "version": "0"},
            }),
            "tools/list" => json!({"tools": TOOLS.map(tool)}),
            "tools/call" => json!({"content": [{"type": "text", "text": self.0.lock().call(&message["params"])}]}),
            _ => json!({}),
        };
        let response =
            json!({"mcp_response": {"jsonrpc": "2.0", "id": message.get("id").unwrap_or(&0.into()), "result": result}});
        Some(
            json!({"type": "control_response", "response": {"subtype": "success", "request_id": event["request_id"], "response": response}}),
        )
    }
}

impl State {
    fn call(&mut self, call: &Value) -> String {
        let name = call["name"].as_str().unwrap_or_default();
        self.calls.push(format!("{name} {}", call["arguments"]));
        self.origin = call["arguments"]["url"].as_str().map(str::to_owned).or(self.origin.take());
        match (name, &self.origin) {
            ("tabs_context", None) => {
                format!("{:#}\nThe Browser pane isn't open yet.", json!({"browserOpen": false, "tabs": []}))
            }
            ("tabs_context", Some(origin)) => {
                let tabs =
                    json!({"browserOpen": true, "tabs": [{"tabId": "seed", "origin": origin, "isActive": true}]});
                format!("{tabs:#}\nThe Browser pane is currently hidden.")
            }
            _ => "button \"Buy\" [ref_1]".into(),
        }
    }
}
