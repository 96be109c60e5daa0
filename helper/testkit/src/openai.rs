//! A scripted stand-in for the OpenAI endpoints that Codex calls.

use std::io::Cursor;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, Rgb, RgbImage};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::script::{Script, with_status};
use crate::server::{Reply, Request, Server, seconds};
use crate::{Voice, login, now, responses};

const WINDOW_NAMES: [&str; 2] = ["primary", "secondary"];

/// Codex's side of a [`World`](crate::World).
#[derive(Clone)]
pub struct OpenAi {
    state: Arc<Mutex<State>>,
    server: Arc<Server>,
    voice: Voice,
}

#[derive(Default)]
struct State {
    script: Script,
    /// The path and body of every request.
    seen: Vec<(String, Value)>,
    answered: u64,
    routes: Vec<(String, u16, Value)>,
    windows: Vec<(u32, u32, i64)>,
    image: Option<Vec<u8>>,
    account: String,
    last_account: String,
}

impl OpenAi {
    pub(crate) fn start(tls: Option<TlsAcceptor>) -> Self {
        let windows = vec![(12, 5 * 60, now() + 3 * 3600), (34, 7 * 24 * 60, now() + 4 * 86_400)];
        let state = Arc::new(Mutex::new(State { windows, ..State::default() }));
        let voice = Voice::default();
        let shared = state.clone();
        let calls = voice.clone();
        let handle = move |mut request| calls.handle(&mut request).unwrap_or_else(|| shared.lock().handle(request));
        Self { state, server: Arc::new(Server::start(tls, handle)), voice }
    }

    /// The realtime backend, on the same port.
    pub fn voice(&self) -> Voice {
        self.voice.clone()
    }

    pub fn url(&self) -> String {
        self.server.url.clone()
    }

    /// Queues steps. Each model request takes one. With none left it follows a `MOCK:[step, ...]` in the newest user
    /// message, or else answers "Codex here.". A step's keys combine:
    ///
    /// - `text`: what Codex says, word by word, with `delay` seconds after each and an optional `phase`.
    /// - `says`: the status that a closing message ends with, or `nothing`. It is `done` unless this is given.
    /// - `reasoning`: a reasoning summary, sent first, with `thinks` seconds after it.
    /// - `shell`, `patch`, `image`: a command, a patch or a prompt, for whichever tool the request offers for it.
    /// - `js`: any code for the `exec` tool.
    /// - `mcp`: `[server, tool, arguments]` of a direct call of an MCP tool.
    /// - `call`: `[name, arguments]` of a direct call, in whichever namespace offers that tool.
    /// - `calls`: several of those at once.
    /// - `item`, `events`: a raw output item, and raw stream events.
    /// - `tokens`: the size of the request, as the response reports it.
    /// - `wait`: seconds before the response.
    /// - `drop: true`: end the stream before the response is complete.
    /// - `status`, with an optional `body`: an HTTP error.
    /// - `limit: true`: the plan's usage limit. With a number, its primary window resets in so many seconds.
    /// - `headers`: more response headers.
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

    /// Drops the steps that are left.
    pub fn drop_script(&self) {
        self.state.lock().script.steps.clear();
    }

    /// The bodies of the model requests, refused ones too.
    pub fn requests(&self) -> Vec<Value> {
        self.bodies("/responses")
    }

    /// The bodies of the requests whose path ends in `suffix`.
    pub fn bodies(&self, suffix: &str) -> Vec<Value> {
        self.state.lock().bodies(suffix).cloned().collect()
    }

    /// How many requests had a path that ends in `suffix`. Refused WebSocket upgrades do not count.
    pub fn hits(&self, suffix: &str) -> usize {
        self.state.lock().bodies(suffix).count()
    }

    /// The last model request's input as JSON text, or nothing.
    pub fn saw(&self) -> String {
        self.state.lock().bodies("/responses").last().map(|body| body["input"].to_string()).unwrap_or_default()
    }

    /// The names of the tools that the last model request offers for direct calls.
    pub fn tools(&self) -> Vec<String> {
        let requests = self.requests();
        requests.last().map(responses::offered).unwrap_or_default().into_iter().map(|(_, name)| name).collect()
    }

    /// The ChatGPT account of the last model request.
    pub fn last_account(&self) -> String {
        self.state.lock().last_account.clone()
    }

    pub fn forget(&self) {
        self.state.lock().seen.clear();
    }

    /// Answers every path that ends in `suffix`, in place of the built-in answer or an earlier route.
    pub fn route(&self, suffix: &str, status: u16, body: Value) {
        self.state.lock().routes.insert(0, (suffix.to_owned(), status, body));
    }

    /// The plan's primary and secondary window: percent used, length in minutes, and reset in Unix seconds.
    pub fn set_windows(&self, windows: &[(u32, u32, i64)]) {
        self.state.lock().windows = windows.to_vec();
    }

    /// What image requests return, in place of a 256x192 PNG.
    pub fn set_image(&self, bytes: impl Into<Vec<u8>>) {
        self.state.lock().image = Some(bytes.into());
    }

    /// While unreachable, connections are closed at once.
    pub fn set_reachable(&self, reachable: bool) {
        self.server.set_reachable(reachable);
    }

    pub(crate) fn set_account(&self, account: &str) {
        account.clone_into(&mut self.state.lock().account);
    }
}

impl State {
    fn bodies(&self, suffix: &str) -> impl Iterator<Item = &Value> {
        self.seen.iter().filter(move |(path, _)| path.ends_with(suffix)).map(|(_, body)| body)
    }

    fn handle(&mut self, Request { head, body, .. }: Request) -> Reply {
        let path = head.uri.path();
        let upgrade = head.headers.contains_key("upgrade");
        let reply = match self.routes.iter().find(|(suffix, ..)| path.ends_with(suffix)) {
            Some((_, status, body)) => Reply::json(*status, body.clone()),
            // Codex tries a WebSocket first. This status makes it fall back without retrying.
            None if upgrade => Reply::json(426, json!({})),
            None if path.ends_with("/responses") => {
                let account = head.headers.get("chatgpt-account-id").and_then(|id| id.to_str().ok());
                self.last_account = account.unwrap_or_default().to_owned();
                self.respond(&body)
            }
            None => match self.resource(path) {
                Some(body) => Reply::json(200, body),
                None => Reply::json(404, json!({"error": {"message": "not scripted"}})),
            },
        };
        if !upgrade {
            self.seen.push((path.to_owned(), body));
        }
        reply
    }

    fn resource(&self, path: &str) -> Option<Value> {
        if path.ends_with("/models") {
            Some(json!({"models": []}))
        } else if path.ends_with("/accounts/check") {
            Some(json!({"accounts": [{
                "id": self.account, "plan_type": "plus",
                "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT",
            }]}))
        } else if path.ends_with("/oauth/token") {
            Some(login::chatgpt(&self.account, "plus")["tokens"].take())
        } else if path.ends_with("/usage") {
            Some(self.usage())
        } else if path.ends_with("/images/generations") || path.ends_with("/images/edits") {
            let image = BASE64_STANDARD.encode(self.image.clone().unwrap_or_else(gradient));
            Some(json!({"created": now(), "data": [{"b64_json": image}]}))
        } else {
            None
        }
    }

    fn usage(&self) -> Value {
        let spent = self.windows.iter().any(|(percent, ..)| *percent >= 100);
        let mut limits = json!({"allowed": !spent, "limit_reached": spent});
        for (name, (percent, minutes, resets_at)) in WINDOW_NAMES.iter().zip(&self.windows) {
            limits[format!("{name}_window")] = json!({
                "used_percent": percent, "limit_window_seconds": minutes * 60,
                "reset_at": resets_at, "reset_after_seconds": resets_at - now(),
            });
        }
        json!({"plan_type": "plus", "rate_limit": limits})
    }

    fn respond(&mut self, body: &Value) -> Reply {
        let step = self.script.next_for(&body["input"]).or_else(|| responses::inline_step(&body["input"]));
        let step = step.or_else(|| self.script.improvise(body)).unwrap_or_else(|| json!({"text": "Codex here."}));
        let limited = step.get("limit").is_some_and(|limit| limit != false);
        if let Some((seconds, window)) = step["limit"].as_i64().zip(self.windows.first_mut()) {
            window.2 = now() + seconds;
        }
        let mut reply = if limited {
            let resets_at = self.windows.first().map(|window| window.2);
            let error = json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at});
            Reply::json(429, json!({"error": error}))
        } else if let Some(status) = step["status"].as_u64() {
            let body = step.get("body").cloned().unwrap_or_else(|| json!({"error": {"message": "scripted error"}}));
            Reply::json(status as u16, body)
        } else {
            self.answered += 1;
            Reply::stream(responses::events(self.answered, &with_status(step.clone(), body, ""), body))
        };
        for (name, &(percent, minutes, resets_at)) in WINDOW_NAMES.into_iter().zip(&self.windows) {
            reply = reply
                .header(
                    format!("x-codex-{name}-used-percent"),
                    if limited && name == "primary" { 100 } else { percent },
                )
                .header(format!("x-codex-{name}-window-minutes"), minutes)
                .header(format!("x-codex-{name}-reset-at"), resets_at);
        }
        for (name, value) in step["headers"].as_object().into_iter().flatten() {
            reply = reply.header(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        reply.after(seconds(&step["wait"]))
    }
}

fn gradient() -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    let image = RgbImage::from_fn(256, 192, |x, y| Rgb([x as u8, y as u8, 200]));
    image.write_to(&mut png, ImageFormat::Png).expect("encode a PNG");
    png.into_inner()
}
