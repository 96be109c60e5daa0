//! A scripted Gemini API.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::server::{Reply, Request, Server};

/// Gemini CLI's model.
pub struct Gemini {
    state: Arc<Mutex<State>>,
    server: Server,
}

#[derive(Default)]
struct State {
    steps: VecDeque<Value>,
    last: Value,
}

impl Gemini {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { state, server: Server::start(None, move |request| shared.lock().handle(request)) }
    }

    pub fn url(&self) -> String {
        self.server.url.clone()
    }

    /// Queues steps, each with the `tool` that is called, as `[name, input]`. With none left the answer is "Done.".
    #[track_caller]
    pub fn script(&self, steps: Value) {
        self.state.lock().steps.extend(steps.as_array().expect("a script is a list of steps").iter().cloned());
    }

    /// The last request's messages as JSON text.
    pub fn saw(&self) -> String {
        self.state.lock().last["contents"].to_string()
    }
}

impl State {
    fn handle(&mut self, Request { head, body, .. }: Request) -> Reply {
        if !head.uri.path().ends_with(":streamGenerateContent") {
            return Reply::json(404, json!({}));
        }
        self.last = body;
        let call = |step: Value| json!({"functionCall": {"name": step["tool"][0], "args": step["tool"][1]}});
        let part = self.steps.pop_front().map_or(json!({"text": "Done."}), call);
        let answer = json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]});
        Reply::text(200, "text/event-stream", format!("data: {answer}\n\n"))
    }
}
