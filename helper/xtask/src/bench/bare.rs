//! Codex with nothing of Nightshift around it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testkit::World;

/// A Codex process that prints JSON lines. Its world ends it.
pub(super) struct Bare {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    thread: Value,
}

impl Bare {
    fn start(world: &World, args: &[&str], stdin: Stdio) -> Result<Self> {
        // The native program, as Nightshift uses: npm's launcher would add Node's start-up.
        let found = world.sh("find $(dirname $(realpath $(command -v codex)))/../.. -path '*/vendor/*/bin/codex'");
        let mut command = world.command(PathBuf::from(found.trim()));
        let mut child = command.args(args).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { child, lines, thread: Value::Null })
    }

    /// An app-server with a loaded thread, which has a tool named Bash.
    pub(super) fn app_server(world: &World) -> Result<Self> {
        let mut bare = Self::start(world, &["-c", "default_permissions=:workspace", "app-server"], Stdio::piped())?;
        let hello = json!({"clientInfo": {"name": "bench", "version": "0"}, "capabilities": {"experimentalApi": true}});
        bare.send(json!({"id": 1, "method": "initialize", "params": hello}))?;
        bare.until(|line| line["id"] == 1)?;
        let tool = json!({"type": "function", "name": "Bash", "description": "", "inputSchema": {"type": "object"}});
        let params = json!({
            "dynamicTools": [{"type": "namespace", "name": "bench", "description": "", "tools": [tool]}],
            "config": {"features.code_mode.direct_only_tool_namespaces": ["bench"]},
        });
        bare.send(json!({"id": 2, "method": "thread/start", "params": params}))?;
        bare.thread = bare.until(|line| line["id"] == 2)?["result"]["thread"]["id"].take();
        Ok(bare)
    }

    /// The time to the first text of a turn on the loaded thread. The `calls` before that are answered at once.
    pub(super) fn turn(&mut self, calls: usize) -> Result<Duration> {
        let start = Instant::now();
        let params = json!({"threadId": self.thread, "input": [{"type": "text", "text": "Hello"}]});
        self.send(json!({"id": 3, "method": "turn/start", "params": params}))?;
        for _ in 0..calls {
            let call = self.until(|line| line["method"] == "item/tool/call" || line["method"] == "turn/completed")?;
            let id = call.get("id").context("Codex did not call the tool")?;
            self.send(json!({"id": id, "result": {"success": true, "contentItems": []}}))?;
        }
        self.until(|line| line["method"] == "item/agentMessage/delta")?;
        let took = start.elapsed();
        self.until(|line| line["method"] == "turn/completed").map(|_| took)
    }

    /// The time to the first text of `codex exec`, which resumes `thread` or else fills it in.
    pub(super) fn exec(world: &World, thread: &mut Option<String>) -> Result<Duration> {
        let resume = thread.iter().flat_map(|thread| ["resume", thread]);
        let args: Vec<_> = ["exec", "--json"].into_iter().chain(resume).chain(["Hello"]).collect();
        let mut bare = Self::start(world, &args, Stdio::null())?;
        let start = Instant::now();
        *thread = bare.until(|line| line["type"] == "thread.started")?["thread_id"].as_str().map(str::to_owned);
        bare.until(|line| line["item"]["type"] == "agent_message")?;
        let took = start.elapsed();
        Ok(bare.child.wait().map(|_| took)?)
    }

    fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("no input")?.write_all(format!("{message}\n").as_bytes())?)
    }

    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        let mut lines = self.lines.by_ref().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        lines.find(is_wanted).context("Codex ended early")
    }
}
