//! A scripted server of the Messages API, for a fallback.

use std::sync::Arc;

use hyper::HeaderMap;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::messages_api::{answer, error, refusal};
use crate::script::{Script, with_status};
use crate::server::{Reply, Request, Server, seconds};
use crate::signatures;

#[derive(Clone)]
pub struct MessagesServer {
    state: Arc<Mutex<State>>,
    server: Arc<Server>,
}

#[derive(Default)]
struct State {
    key: Option<String>,
    script: Script,
    requests: Vec<(HeaderMap, Value)>,
    signed: Vec<signatures::Signed>,
}

impl MessagesServer {
    /// With a `key`, it refuses any request without that.
    pub fn start(key: Option<&str>) -> Self {
        let state = Arc::new(Mutex::new(State { key: key.map(str::to_owned), ..State::default() }));
        let shared = state.clone();
        Self { state, server: Arc::new(Server::start(None, move |request| shared.lock().handle(request))) }
    }

    pub fn url(&self) -> String {
        self.server.url.clone()
    }

    /// Its entry in Nightshift's settings, to which more lines can be added.
    pub fn entry(&self, model: &str) -> String {
        format!("[[fallback]]\nurl = \"{}\"\nmodel = \"{model}\"\ncontext_tokens = 200000\n", self.url())
    }

    /// Queues steps. Each request takes one; with none left the answer is "MODEL here.". A step has the keys of
    /// [`Anthropic::script`](crate::Anthropic::script) that are not about a plan, and these:
    ///
    /// - `shell`: a command for the Bash tool.
    /// - `thinking`: signed thinking, sent first.
    /// - `says`: as for [`OpenAi::script`](crate::OpenAi::script).
    /// - `pings`: so many pings come first, ten to a second.
    /// - `raw`: the whole body of the response.
    /// - `stop`: the reason for the answer's end.
    /// - `cached_tokens`: the usage to report besides `input_tokens`.
    /// - `delay`: seconds after each piece of text.
    /// - `drop: true`, `error`: end the stream early, in silence or with an error of that type.
    /// - `message`, `headers`: what goes with a `status`.
    #[track_caller]
    pub fn script(&self, steps: Value) {
        self.state.lock().script.add(None, steps);
    }

    /// Queues steps for the conversation in which a user's message starts with `opening`, such as a subagent's.
    #[track_caller]
    pub fn script_for(&self, opening: &str, steps: Value) {
        self.state.lock().script.add(Some(opening), steps);
    }

    /// Has `model` choose the step for each request that no script has one for.
    pub fn answer_with(&self, model: impl FnMut(&Value) -> Value + Send + 'static) {
        self.state.lock().script.model = Some(Box::new(model));
    }

    /// The bodies of the requests, refused ones too.
    pub fn requests(&self) -> Vec<Value> {
        self.state.lock().requests.iter().map(|(_, body)| body.clone()).collect()
    }

    /// The last request's messages as JSON text, or nothing.
    pub fn saw(&self) -> String {
        self.state.lock().requests.last().map(|(_, body)| body["messages"].to_string()).unwrap_or_default()
    }

    /// The headers of all requests, each on a line.
    pub fn headers(&self) -> String {
        let state = self.state.lock();
        let headers = state.requests.iter().flat_map(|(headers, _)| headers);
        headers.map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap_or_default())).collect()
    }

    pub fn set_key(&self, key: &str) {
        self.state.lock().key = Some(key.into());
    }
}

impl State {
    fn handle(&mut self, Request { head, body, .. }: Request) -> Reply {
        self.requests.push((head.headers.clone(), body.clone()));
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        if !head.uri.path().ends_with("/v1/messages") {
            return error(404, None);
        }
        if self.key.is_some() && self.key.as_deref() != header("x-api-key") {
            return error(401, Some(&format!("invalid x-api-key {}", header("x-api-key").unwrap_or_default())));
        }
        if header("anthropic-version").is_none() {
            return error(400, Some("anthropic-version: header is required"));
        }
        if let Some(refusal) = refusal(&body) {
            return refusal;
        }
        if !self.signed.iter().all(|signed| signed.holds_in(&body)) {
            return error(400, Some("messages: Invalid `signature` in `thinking` block"));
        }
        let scripted = self.script.next_for(&body["messages"]);
        let mut step = scripted.or_else(|| self.script.improvise(&body)).unwrap_or_default();
        if let Some(command) = step.get("shell") {
            step["tool"] = json!(["Bash", {"command": command}]);
        }
        let greeting = format!("{} here.", body["model"].as_str().unwrap_or_default());
        let reply = match step["status"].as_u64() {
            Some(status) => error(status as u16, step["message"].as_str()),
            None if step["raw"].is_string() => {
                Reply::text(200, "text/event-stream", step["raw"].as_str().unwrap_or_default().to_owned())
            }
            None => {
                let step = with_status(step.clone(), &body["system"], &greeting);
                self.signed.extend(step.get("thinking").map(|thinking| signatures::Signed::new(thinking, &body)));
                Reply::stream(answer(self.requests.len() as u64, &body["model"], &step, &greeting))
            }
        };
        let headers = step["headers"].as_object().into_iter().flatten();
        let reply = headers.fold(reply, |reply, (name, value)| reply.header(name, value.as_str().unwrap_or_default()));
        reply.after(seconds(&step["wait"]))
    }
}
