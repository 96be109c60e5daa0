//! A scripted Anthropic Messages API, with a plan's usage limits.

use std::sync::Arc;

use hyper::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::messages_api::{answer, error, refusal};
use crate::now;
use crate::script::Script;
use crate::server::{Reply, Request, Server, seconds};

/// The windows that limit every model: their claim, and their name in headers.
const WINDOWS: [(&str, &str); 2] = [("five_hour", "5h"), ("seven_day", "7d")];

/// Claude's side of a [`World`](crate::World).
#[derive(Clone)]
pub struct Anthropic {
    state: Arc<Mutex<State>>,
    server: Arc<Server>,
}

#[derive(Default)]
struct State {
    script: Script,
    judge: Script,
    in_grace: bool,
    requests: Vec<Value>,
    answered: u64,
    limit: Option<Limit>,
    on_credits: bool,
    utilization: f64,
}

struct Limit {
    claim: String,
    resets_at: i64,
}

impl Anthropic {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State { utilization: 0.4, ..State::default() }));
        let shared = state.clone();
        Self { state, server: Arc::new(Server::start(None, move |request| shared.lock().handle(request))) }
    }

    pub fn url(&self) -> String {
        self.server.url.clone()
    }

    /// Queues steps. Each request of the conversation takes one, unless a limit is in force; with none left the
    /// answer is "Claude here.". A step's keys combine:
    ///
    /// - `text`: what Claude says.
    /// - `tool`: `[name, input]` of a tool call. `tools` has several.
    /// - `pieces`: stream the text in so many deltas.
    /// - `grace: true`: from this answer on, say that the limit is reached and Claude may wrap up.
    /// - `limit`: refuse this request, and others for so many seconds. `claim` is as for [`Self::exhaust`].
    /// - `status`: an HTTP error without quota headers. 429 is a throttle and 529 an overload.
    /// - `wait`: seconds before the response.
    /// - `input_tokens`: the usage to report. A large one triggers automatic compaction.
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

    /// Has `judge` give the step for each verdict on a goal or a prompt hook. Without it, each is "done".
    pub fn judge_with(&self, judge: impl FnMut(&Value) -> Value + Send + 'static) {
        self.state.lock().judge.model = Some(Box::new(judge));
    }

    /// The bodies of the conversation's requests, refused ones too. Side requests, such as for titles, are left out.
    pub fn requests(&self) -> Vec<Value> {
        self.state.lock().requests.clone()
    }

    /// The last request's messages as JSON text, or nothing.
    pub fn saw(&self) -> String {
        self.state.lock().requests.last().map(|body| body["messages"].to_string()).unwrap_or_default()
    }

    pub fn forget(&self) {
        self.state.lock().requests.clear();
    }

    /// Refuses requests for `seconds`. `claim` is `five_hour`, `seven_day`, or one model's, as in `seven_day_opus`.
    pub fn exhaust(&self, seconds: u64, claim: &str) {
        self.state.lock().exhaust(seconds, claim);
    }

    /// Sleeps until the announced reset has passed.
    #[track_caller]
    pub fn wait_for_reset(&self) {
        let resets_at = self.state.lock().limit.as_ref().map_or(0, |limit| limit.resets_at);
        assert!(resets_at - now() <= 300, "the reset is {} s away", resets_at - now());
        crate::eventually("the reset", 310, || now() > resets_at);
    }

    /// The seconds until the announced reset. They are negative once it has passed, or if there was no limit.
    pub fn seconds_to_reset(&self) -> i64 {
        self.state.lock().limit.as_ref().map_or(0, |limit| limit.resets_at) - now()
    }

    /// Lifts the limit ahead of its announced reset.
    pub fn restore(&self) {
        let mut state = self.state.lock();
        state.limit = None;
        state.in_grace = false;
    }

    pub fn set_reachable(&self, reachable: bool) {
        self.server.set_reachable(reachable);
    }

    /// On credits, the plan is used up and requests are still served.
    pub fn set_on_credits(&self, on_credits: bool) {
        self.state.lock().on_credits = on_credits;
    }

    /// The used share, from 0 to 1, of the windows that are not spent.
    pub fn set_utilization(&self, utilization: f64) {
        self.state.lock().utilization = utilization;
    }
}

impl State {
    fn exhaust(&mut self, seconds: u64, claim: &str) {
        self.limit = Some(Limit { claim: claim.to_owned(), resets_at: now().saturating_add_unsigned(seconds) });
    }

    fn limit_on(&self, model: &str) -> Option<&Limit> {
        let applies = |limit: &Limit| limit.claim.strip_prefix("seven_day_").is_none_or(|name| model.contains(name));
        self.limit.as_ref().filter(|limit| now() < limit.resets_at && applies(limit))
    }

    fn handle(&mut self, Request { head, body, .. }: Request) -> Reply {
        match (&head.method, head.uri.path()) {
            (&Method::HEAD, _) => Reply::json(200, json!({})),
            (&Method::POST, "/v1/messages") => refusal(&body).unwrap_or_else(|| self.converse(body)),
            (&Method::POST, "/v1/messages/count_tokens") => Reply::json(200, json!({"input_tokens": 10})),
            _ => Reply::json(404, json!({})),
        }
    }

    fn converse(&mut self, body: Value) -> Reply {
        let model = body["model"].as_str().unwrap_or_default().to_owned();
        let is_probe = body["stream"] != true && body["messages"][0]["content"] == "Reply with the word OK.";
        let mut step = Value::Null;
        // Only the conversation offers tools.
        if body["tools"].get(0).is_some() {
            if self.limit_on(&model).is_none() {
                let scripted = self.script.next_for(&body["messages"]);
                step = scripted.or_else(|| self.script.improvise(&body)).unwrap_or_default();
            }
            self.requests.push(body);
        } else if body["output_config"]["format"]["schema"]["properties"].get("ok").is_some() {
            let done = json!({"text": r#"{"ok": true, "reason": "Claude judges it done."}"#});
            step = self.judge.improvise(&body).unwrap_or(done);
        }
        self.in_grace |= step["grace"] == true;
        if let Some(seconds) = step["limit"].as_u64() {
            self.exhaust(seconds, step["claim"].as_str().unwrap_or("five_hour"));
        }
        let reply = if let Some(limit) = self.limit_on(&model) {
            self.with_quota(error(429, None), Some(limit)).header("retry-after", limit.resets_at - now())
        } else if let Some(status) = step["status"].as_u64() {
            error(status as u16, None).header("retry-after", 1)
        } else if is_probe {
            let usage = json!({"input_tokens": 10, "output_tokens": 1});
            let content = json!([{"type": "text", "text": "OK"}]);
            let message =
                json!({"type": "message", "role": "assistant", "model": model, "content": content, "usage": usage});
            self.with_quota(Reply::json(200, message), None)
        } else {
            self.answered += 1;
            self.with_quota(Reply::stream(answer(self.answered, &json!(model), &step, "Claude here.")), None)
        };
        reply.after(seconds(&step["wait"]))
    }

    fn with_quota(&self, reply: Reply, refusal: Option<&Limit>) -> Reply {
        let later = now() + 9000;
        let (claim, resets_at) = refusal.map_or(("five_hour", later), |limit| (&limit.claim, limit.resets_at));
        let over = refusal.is_some() || self.on_credits;
        let quota = |name: &str| format!("anthropic-ratelimit-unified-{name}");
        let mut reply = reply
            .header(
                quota("status"),
                if over {
                    "rejected"
                } else if self.in_grace {
                    "allowed_warning"
                } else {
                    "allowed"
                },
            )
            .header(quota("reset"), resets_at)
            .header(quota("representative-claim"), claim);
        for (window, name) in WINDOWS {
            let (used, resets_at) =
                if (over || self.in_grace) && window == claim { (1.0, resets_at) } else { (self.utilization, later) };
            reply = reply.header(quota(&format!("{name}-utilization")), used);
            reply = reply.header(quota(&format!("{name}-reset")), resets_at);
        }
        if self.in_grace && refusal.is_none() {
            reply = reply
                .header(quota("overage-status"), "rejected")
                .header(quota("grace-status"), "active")
                .header(quota("grace-5h-utilization"), 0.2);
        }
        match refusal {
            Some(_) => reply
                .header(quota("overage-status"), "rejected")
                .header(quota("overage-disabled-reason"), "org_level_disabled"),
            None if self.on_credits => reply.header(quota("overage-status"), "allowed"),
            None => reply,
        }
    }
}
