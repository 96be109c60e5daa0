//! An MCP client: the official TypeScript SDK, under Node.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::World;

/// Dropping it closes the connection. The SDK gives up on a call after a minute.
pub struct McpClient {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl McpClient {
    /// Connects to the server that `command` starts in the world's project.
    pub fn start(world: &World, command: &[&str]) -> Self {
        let sdk = crate::hosts::npm("mcp-sdk", &["@modelcontextprotocol/sdk@1.32.3"]);
        let mut node = world.command("node");
        node.arg(crate::workspace().join("helper/testkit/src/mcp_client.mjs")).arg(sdk).args(command);
        let mut child = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start node");
        Self { lines: BufReader::new(child.stdout.take().expect("piped")).lines(), child }
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.ask(Value::Null)["tools"].as_array().expect("a list of tools").clone()
    }

    /// The text of each call's result, or of its error. They are made at once.
    pub fn race(&mut self, calls: &[(&str, Value)]) -> Vec<Result<String, String>> {
        let results =
            self.ask(calls.iter().map(|(name, arguments)| json!({"name": name, "arguments": arguments})).collect());
        let read = |result: &Value| {
            let text = result["content"][0]["text"].as_str().expect("one text block").to_owned();
            if result["isError"] == true { Err(text) } else { Ok(text) }
        };
        results.as_array().expect("a list of results").iter().map(read).collect()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        self.race(&[(tool, arguments)]).remove(0)
    }

    /// The result of a call that must succeed, read as JSON.
    #[track_caller]
    pub fn json(&mut self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.call(tool, arguments).expect("a result")).expect("JSON")
    }

    fn ask(&mut self, request: Value) -> Value {
        writeln!(self.child.stdin.as_mut().expect("piped"), "{request}").expect("write to the client");
        serde_json::from_str(&self.lines.next().expect("the client has ended").expect("read from the client"))
            .expect("JSON")
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
