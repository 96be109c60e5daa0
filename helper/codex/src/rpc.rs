//! JSON-RPC with an app-server, over a WebSocket on a Unix socket.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};

use crate::{Error, Usage};

const TIMEOUT: Duration = Duration::from_secs(30);
/// A finished image arrives as one message.
const MAX_MESSAGE: usize = 128 << 20;
const QUEUE: usize = 1_024;

type Socket = WebSocketStream<UnixStream>;

/// Who waits for what. None once the connection has closed.
type Routes = Option<Waiting>;

#[derive(Debug, Default)]
struct Waiting {
    calls: HashMap<u64, oneshot::Sender<Value>>,
    threads: HashMap<String, mpsc::Sender<Value>>,
}

#[derive(Debug)]
pub(crate) struct Rpc {
    sink: tokio::sync::Mutex<SplitSink<Socket, Message>>,
    routes: Mutex<Routes>,
    next_id: AtomicU64,
    /// The limits that came with the newest response from OpenAI.
    pub usage: Mutex<Option<Usage>>,
}

impl Rpc {
    pub async fn connect(stream: UnixStream) -> Result<Arc<Self>, tungstenite::Error> {
        let config = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
        let (socket, _) = tokio_tungstenite::client_async_with_config("ws://localhost/", stream, Some(config)).await?;
        let (sink, source) = socket.split();
        let routes = Mutex::new(Some(Waiting::default()));
        let rpc = Arc::new(Self { sink: sink.into(), routes, next_id: AtomicU64::new(1), usage: Mutex::default() });
        tokio::spawn(rpc.clone().read(source));
        Ok(rpc)
    }

    pub fn is_open(&self) -> bool {
        self.routes.lock().is_some()
    }

    pub async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = oneshot::channel();
        self.routes.lock().as_mut().map(|routes| routes.calls.insert(id, sender));
        self.send(json!({"id": id, "method": method, "params": params})).await;
        let reply = tokio::time::timeout(TIMEOUT, reply).await;
        self.routes.lock().as_mut().map(|routes| routes.calls.remove(&id));
        let reply = reply.map_err(|_| Error::Died(format!("no answer to {method} in {} s", TIMEOUT.as_secs())))?;
        let mut reply = reply.map_err(|_| Error::Died("its connection closed".into()))?;
        match reply["error"]["message"].as_str() {
            Some(message) => Err(Error::from_message(message)),
            None => Ok(reply["result"].take()),
        }
    }

    /// A failed send is not reported here: the reader sees the same broken connection and wakes all who wait.
    pub async fn send(&self, message: Value) {
        let send = async { self.sink.lock().await.send(Message::text(message.to_string())).await };
        let _ = tokio::time::timeout(TIMEOUT, send).await;
    }

    /// The notifications and requests about `thread` from now on. They end when the connection does.
    pub fn listen(&self, thread: &str) -> mpsc::Receiver<Value> {
        let (sender, messages) = mpsc::channel(QUEUE);
        if let Some(routes) = self.routes.lock().as_mut() {
            routes.threads.retain(|_, listener| !listener.is_closed());
            routes.threads.insert(thread.to_owned(), sender);
        }
        messages
    }

    /// Turns down a request of the server's that nobody here can serve, so that it does not wait for ever.
    pub async fn refuse(&self, request: &Value) {
        let id = &request["id"];
        self.send(match request["method"].as_str().unwrap_or_default() {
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
            if let Ok(message) = serde_json::from_slice(&frame.into_data()) {
                self.route(message).await;
            }
        }
        *self.routes.lock() = None;
    }

    async fn route(&self, message: Value) {
        let Some(method) = message["method"].as_str() else {
            let caller = message["id"].as_u64().and_then(|id| self.routes.lock().as_mut()?.calls.remove(&id));
            caller.map(|caller| caller.send(message));
            return;
        };
        if let Some(usage) =
            Usage::read(&message["params"]["rateLimits"]).filter(|_| method == "account/rateLimits/updated")
        {
            *self.usage.lock() = Some(usage);
        }
        let thread = message["params"]["threadId"].as_str();
        let listener = thread.and_then(|thread| self.routes.lock().as_ref()?.threads.get(thread).cloned());
        let unheard = match listener {
            Some(listener) => listener.send(message).await.err().map(|error| error.0),
            None => Some(message),
        };
        if let Some(request) = unheard.filter(|message| message.get("id").is_some()) {
            self.refuse(&request).await;
        }
    }
}
