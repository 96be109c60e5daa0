//! JSON-RPC with an app-server, over a WebSocket on a Unix socket.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};

use crate::wire::{Notification, Request};
use crate::{Error, Usage};

const TIMEOUT: Duration = Duration::from_secs(30);
/// A finished image arrives as one message.
const MAX_MESSAGE: usize = 128 << 20;
const QUEUE: usize = 1_024;

type Socket = WebSocketStream<UnixStream>;

/// A message about one thread.
#[derive(Debug)]
pub(crate) struct Incoming {
    /// The turn that it belongs to, if it names one.
    pub turn: Option<String>,
    pub body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Notification(Notification),
    Request {
        id: Value,
        request: Request,
    },
    /// A notification that Nightshift has no use for. It is still a sign of life.
    Ignored,
    /// A notification that Nightshift needs, in a shape that it does not know.
    Unreadable {
        method: String,
    },
}

#[derive(Debug, Default)]
struct Waiting {
    calls: HashMap<u64, oneshot::Sender<Value>>,
    threads: HashMap<String, mpsc::Sender<Incoming>>,
}

#[derive(Debug)]
pub(crate) struct Rpc {
    sink: tokio::sync::Mutex<SplitSink<Socket, Message>>,
    /// Who waits for what. None once the connection has closed, or the server has left a call unanswered.
    waiting: Mutex<Option<Waiting>>,
    next_id: AtomicU64,
    /// The limits that came with the newest response from OpenAI.
    pub usage: Mutex<Option<Usage>>,
}

impl Rpc {
    pub(crate) async fn connect(stream: UnixStream) -> Result<Arc<Self>, tungstenite::Error> {
        let config = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
        let (socket, _) = tokio_tungstenite::client_async_with_config("ws://localhost/", stream, Some(config)).await?;
        let (sink, source) = socket.split();
        let waiting = Mutex::new(Some(Waiting::default()));
        let rpc = Arc::new(Self { sink: sink.into(), waiting, next_id: AtomicU64::new(1), usage: Mutex::default() });
        tokio::spawn(rpc.clone().read(source));
        Ok(rpc)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    /// Gives the server up, and wakes all who wait for it.
    pub(crate) fn close(&self) {
        *self.waiting.lock() = None;
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().as_mut().map(|waiting| waiting.calls.insert(id, sender));
        self.send(json!({"id": id, "method": method, "params": params})).await;
        let reply = platform::timeout(TIMEOUT, reply).await;
        self.waiting.lock().as_mut().map(|waiting| waiting.calls.remove(&id));
        let reply = reply.map_err(|_| Error::Died(format!("no answer to {method} in {} s", TIMEOUT.as_secs())))?;
        let reply = reply.map_err(|_| Error::Died("its connection closed".into()))?;
        match reply["error"]["message"].as_str() {
            Some(message) => Err(Error::from_message(message)),
            None => T::deserialize(&reply["result"]).map_err(|_| Error::NotUnderstood(method.to_owned())),
        }
    }

    /// A call whose result says nothing.
    pub(crate) async fn command(&self, method: &str, params: Value) -> Result<(), Error> {
        self.call::<IgnoredAny>(method, params).await.map(drop)
    }

    /// A failed send is only logged: the reader sees the same broken connection, and wakes all who wait.
    pub(crate) async fn send(&self, message: Value) {
        let send = async { self.sink.lock().await.send(Message::text(message.to_string())).await };
        if !matches!(platform::timeout(TIMEOUT, send).await, Ok(Ok(()))) {
            tracing::warn!(method = message["method"].as_str(), "a message did not reach the app-server");
        }
    }

    /// The notifications and requests about `thread` from now on. They end when the connection does.
    pub(crate) fn listen(&self, thread: &str) -> mpsc::Receiver<Incoming> {
        let (sender, messages) = mpsc::channel(QUEUE);
        if let Some(waiting) = self.waiting.lock().as_mut() {
            waiting.threads.retain(|_, listener| !listener.is_closed());
            waiting.threads.insert(thread.to_owned(), sender);
        }
        messages
    }

    /// Turns down a request of the server's that nobody here can serve, so that it does not wait for ever.
    pub(crate) async fn refuse(&self, id: &Value, method: &str) {
        tracing::info!(method, "refused a request of Codex's");
        self.send(match method {
            "item/permissions/requestApproval" => json!({"id": id, "result": {"permissions": {}, "scope": "turn"}}),
            "item/tool/requestUserInput" => json!({"id": id, "result": {"answers": {}}}),
            "mcpServer/elicitation/request" => json!({"id": id, "result": {"action": "decline"}}),
            method if method.ends_with("/requestApproval") => json!({"id": id, "result": {"decision": "decline"}}),
            _ => json!({"id": id, "error": {"code": -32601, "message": "Nightshift does not serve this request"}}),
        })
        .await;
    }

    async fn read(self: Arc<Self>, mut source: SplitStream<Socket>) {
        while let Some(Ok(frame)) = source.next().await {
            match serde_json::from_slice(&frame.into_data()) {
                Ok(message) => self.route(message).await,
                Err(error) => tracing::debug!(%error, "the app-server sent a frame that is not JSON"),
            }
        }
        self.close();
    }

    async fn route(&self, message: Value) {
        let Some(method) = message["method"].as_str() else {
            let caller = message["id"].as_u64().and_then(|id| self.waiting.lock().as_mut()?.calls.remove(&id));
            caller.map(|caller| caller.send(message));
            return;
        };
        let Some(body) = body(method, &message) else {
            self.refuse(&message["id"], method).await;
            return;
        };
        match &body {
            Body::Notification(Notification::LimitsUpdated { rate_limits }) => {
                if let Some(usage) = Usage::read(rate_limits) {
                    *self.usage.lock() = Some(usage);
                }
            }
            Body::Notification(Notification::Warning { message }) => tracing::warn!("Codex warns: {message}"),
            _ => {}
        }
        let params = &message["params"];
        let thread = params["threadId"].as_str();
        let turn = params["turnId"].as_str().or(params["turn"]["id"].as_str());
        let listener = thread.and_then(|thread| self.waiting.lock().as_ref()?.threads.get(thread).cloned());
        if let Some(listener) = listener
            && listener.send(Incoming { turn: turn.map(str::to_owned), body }).await.is_ok()
        {
            return;
        }
        if let Some(id) = message.get("id") {
            self.refuse(id, method).await;
        } else if method == "turn/started" {
            tracing::warn!(thread, "Codex began a turn that nobody follows, so it is interrupted");
            let params = json!({"threadId": thread, "turnId": turn});
            self.send(json!({"id": "unfollowed", "method": "turn/interrupt", "params": params})).await;
        }
    }
}

/// Nothing for a request that is not served.
fn body(method: &str, message: &Value) -> Option<Body> {
    if let Some(id) = message.get("id") {
        return Request::deserialize(message).ok().map(|request| Body::Request { id: id.clone(), request });
    }
    if !Notification::METHODS.contains(&method) {
        return Some(Body::Ignored);
    }
    Some(Notification::deserialize(message).map(Body::Notification).unwrap_or_else(|_| {
        // The cause is left out, since serde quotes the text that it could not read.
        tracing::warn!(method, "a notification of Codex's has an unknown shape");
        Body::Unreadable { method: method.to_owned() }
    }))
}
