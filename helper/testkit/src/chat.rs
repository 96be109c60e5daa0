//! One headless Claude Code conversation, over stream-json.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::expect::{poll, shorten};
use crate::world::{text, with_mode};
use crate::{Expect, Pane, World};

const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping a chat kills Claude Code; [`Chat::close`] lets it end by itself.
pub struct Chat {
    child: Child,
    input: Arc<Mutex<Option<ChildStdin>>>,
    output: Arc<(Mutex<Output>, Condvar)>,
    /// How many events belong to answers already returned.
    consumed: usize,
    sent: Instant,
}

#[derive(Default)]
struct Output {
    events: Vec<(Instant, Value)>,
    stderr: Vec<u8>,
    ended: bool,
}

/// What Claude Code reported up to the end of one turn.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The assistant's text blocks, one to a line, or a slash command's output.
    pub text: String,
    pub is_error: bool,
    /// Streamed text, with the time since the last message was sent.
    pub deltas: Vec<(Duration, String)>,
    pub events: Vec<Value>,
    pub took: Duration,
}

impl Chat {
    pub(crate) fn start(world: &World, flags: &[&str], pane: Option<Pane>) -> Self {
        let mut command = world.command("claude");
        command.args(["-p", "--verbose", "--include-partial-messages"]);
        command.args(["--input-format", "stream-json", "--output-format", "stream-json"]);
        command.args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("start claude from the world's PATH");

        let output = Arc::new((Mutex::new(Output::default()), Condvar::new()));
        let input = Arc::new(Mutex::new(child.stdin.take()));
        let stdout = child.stdout.take().expect("piped");
        let shared = output.clone();
        let replies = input.clone();
        let greeting = pane.as_ref().map(|_| Pane::greeting());
        thread::spawn(move || {
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                let event = (Instant::now(), serde_json::from_str(&line).unwrap_or(Value::String(line)));
                if let Some(reply) = pane.as_ref().and_then(|pane| pane.reply(&event.1)) {
                    let _ = replies.lock().as_mut().map(|stdin| writeln!(stdin, "{reply}"));
                }
                shared.0.lock().events.push(event);
                shared.1.notify_all();
            }
            shared.0.lock().ended = true;
            shared.1.notify_all();
        });
        let mut stderr = child.stderr.take().expect("piped");
        let shared = output.clone();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut buffer) {
                shared.0.lock().stderr.extend(&buffer[..length]);
            }
        });
        let mut chat = Self { child, input, output, consumed: 0, sent: Instant::now() };
        if let Some(greeting) = greeting {
            chat.write(greeting);
        }
        chat
    }

    #[track_caller]
    pub fn send(&mut self, text: &str) {
        self.send_content(text.into());
    }

    /// Sends a message made of content blocks, such as text and an image.
    #[track_caller]
    pub fn send_content(&mut self, content: Value) {
        self.sent = Instant::now();
        self.write(json!({"type": "user", "message": {"role": "user", "content": content}}));
    }

    /// Waits for the end of the next turn.
    #[track_caller]
    pub fn answer(&mut self) -> Answer {
        let mut checked = self.consumed;
        let turn = self.wait("the end of the turn", |events| {
            let mut fresh = std::mem::replace(&mut checked, events.len())..events.len();
            fresh.find(|at| events[*at].1["type"] == "result").map(|end| events[self.consumed..=end].to_vec())
        });
        self.consumed += turn.len();
        Answer::new(self.sent, turn)
    }

    #[track_caller]
    pub fn say(&mut self, text: &str) -> Answer {
        self.send(text);
        self.answer()
    }

    /// Passes over the answers that have come so far.
    pub fn skip(&mut self) {
        self.consumed = self.output.0.lock().events.len();
    }

    /// Sends `/codex prompt`. The command ends first, and the turn that it submits is the answer.
    #[track_caller]
    pub fn ask_codex(&mut self, prompt: &str) -> Answer {
        self.say(&format!("/codex {prompt}"));
        self.answer()
    }

    /// Waits for an event, past or future, whose JSON contains `text`, as it is or as JSON would escape it.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let quoted = Value::from(text).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let mut checked = 0;
        self.wait(&format!("an event with {text:?}"), |events| {
            let mut fresh = events[checked..].iter().map(|(_, event)| event.to_string());
            checked = events.len();
            fresh.find(|event| event.contains(text) || event.contains(escaped))
        });
    }

    /// What plugins have logged for the user so far.
    pub fn notices(&self) -> Vec<String> {
        let output = self.output.0.lock();
        let logs = output.events.iter().filter(|(_, event)| event["type"] == "ui_log" || event["subtype"] == "ui_log");
        logs.map(|(_, event)| event["text"].as_str().map_or_else(|| event.to_string(), str::to_owned)).collect()
    }

    /// The headless Esc. The interrupted turn still has an [`answer`](Self::answer).
    #[track_caller]
    pub fn interrupt(&mut self) {
        let id = format!("interrupt-{}", self.output.0.lock().events.len());
        self.write(json!({"type": "control_request", "request_id": id, "request": {"subtype": "interrupt"}}));
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The newest session id. Claude Code first reports one after a message is sent.
    #[track_caller]
    pub fn session(&self) -> String {
        self.wait("a session id", |events| {
            events.iter().rev().find_map(|(_, event)| event["session_id"].as_str().map(str::to_owned))
        })
    }

    /// Ends the input, and waits for Claude Code to exit.
    #[track_caller]
    pub fn close(&mut self) {
        *self.input.lock() = None;
        let exited = poll(PATIENCE, || !matches!(self.child.try_wait(), Ok(None)));
        assert!(exited, "Claude Code did not exit at the end of its input\n{}", self.output.0.lock().report());
    }

    #[track_caller]
    fn write(&mut self, message: Value) {
        let mut input = self.input.lock();
        let stdin = input.as_mut().expect("the chat is open");
        if let Err(error) = stdin.write_all(format!("{message}\n").as_bytes()) {
            panic!("cannot write to Claude Code: {error}\n{}", self.output.0.lock().report());
        }
    }

    #[track_caller]
    fn wait<T>(&self, what: &str, mut find: impl FnMut(&[(Instant, Value)]) -> Option<T>) -> T {
        let began = Instant::now();
        let mut output = self.output.0.lock();
        loop {
            // A long turn on a busy machine gets more time, for as long as it shows signs of life.
            let last_sign = output.events.last().map_or(began, |(at, _)| began.max(*at));
            let deadline = last_sign.min(began + 4 * PATIENCE) + PATIENCE;
            if let Some(found) = find(&output.events) {
                return found;
            }
            assert!(!output.ended, "Claude Code ended before {what}\n{}", output.report());
            assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain for {what}\n{}", output.report());
            self.output.1.wait_until(&mut output, deadline);
        }
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    fn report(&self) -> String {
        let last = &self.events[self.events.len().saturating_sub(15)..];
        let last: Vec<_> = last.iter().map(|(_, event)| shorten(&event.to_string(), 600)).collect();
        let stderr = shorten(&String::from_utf8_lossy(&self.stderr), 3000);
        format!("last events:\n{}\nstderr:\n{stderr}", last.join("\n"))
    }
}

impl Answer {
    /// `turn` ends with its `result` event.
    fn new(sent: Instant, turn: Vec<(Instant, Value)>) -> Self {
        let (ended, result) = turn.last().expect("a result event");
        let texts: Vec<_> = turn
            .iter()
            .filter(|(_, event)| event["type"] == "assistant")
            .flat_map(|(_, event)| event["message"]["content"].as_array().into_iter().flatten())
            .filter_map(|block| block["text"].as_str())
            .collect();
        let text =
            if texts.is_empty() { result["result"].as_str().unwrap_or_default().into() } else { texts.join("\n") };
        let deltas = turn
            .iter()
            .filter_map(|(at, event)| Some((*at - sent, event["event"]["delta"]["text"].as_str()?.to_owned())))
            .collect();
        let is_error = result["is_error"] == true;
        let took = *ended - sent;
        Self { text, is_error, deltas, took, events: turn.into_iter().map(|(_, event)| event).collect() }
    }

    /// The name, the result's text and whether it failed, for each call of one of the host's own tools.
    pub fn calls(&self) -> Vec<(String, String, bool)> {
        let blocks =
            || self.events.iter().flat_map(|event| event["message"]["content"].as_array().into_iter().flatten());
        let calls = blocks().filter(|block| block["type"] == "tool_use" && block["name"] != "mcp__nightshift__codex");
        let with_result = |call: &Value| {
            let result = blocks().find(|block| block["tool_use_id"] == call["id"]).unwrap_or(&Value::Null);
            let text = result["content"].as_str().map_or_else(|| result["content"].to_string(), str::to_owned);
            (call["name"].as_str().unwrap_or_default().to_owned(), text, result["is_error"] == true)
        };
        calls.map(with_result).collect()
    }

    #[track_caller]
    pub fn has(&self, needle: impl AsRef<str>) -> &Self {
        self.text.has(needle);
        self
    }

    #[track_caller]
    pub fn lacks(&self, needle: impl AsRef<str>) -> &Self {
        self.text.lacks(needle);
        self
    }
}

impl World {
    /// A headless Claude Code with the plugin, which accepts edits.
    pub fn chat(&self) -> Chat {
        self.chat_with(&[])
    }

    /// Here and below, a `--permission-mode` among the flags replaces `acceptEdits`.
    pub fn chat_with(&self, flags: &[&str]) -> Chat {
        self.bare_chat(&[&["--plugin-dir", text(&self.plugin)], flags].concat())
    }

    /// A headless Claude Code without `--plugin-dir`.
    pub fn bare_chat(&self, flags: &[&str]) -> Chat {
        Chat::start(self, &with_mode(flags), None)
    }

    /// A headless Claude Code with the plugin, to which we are the desktop app with its browser pane.
    pub fn desktop_chat(&self, pane: &Pane, flags: &[&str]) -> Chat {
        Chat::start(self, &with_mode(&[&["--plugin-dir", text(&self.plugin)], flags].concat()), Some(pane.clone()))
    }
}
