//! A scripted stand-in for OpenAI's realtime backend: it creates calls, and holds their control sockets.

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};

use crate::server::{Reply, Request};
use crate::{Network, Peer, eventually, peer};

const PATIENCE: u64 = 30;

/// The voice model's side of a call. Its events are those of protocol v3.
#[derive(Clone, Default)]
pub struct Voice(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    calls: usize,
    session: Value,
    peer: Option<Peer>,
    control: Option<mpsc::UnboundedSender<Value>>,
    received: Vec<Value>,
    ids: u64,
    network: Network,
    refusal: Option<(u16, Value)>,
    blocks_udp: bool,
}

impl Voice {
    /// The newest call's audio. Waits for a first call.
    #[track_caller]
    pub fn peer(&self) -> Peer {
        eventually("a call", PATIENCE, || self.0.lock().peer.is_some());
        self.0.lock().peer.clone().expect("a call")
    }

    /// The `session` of the newest request for a call. Waits for a first one.
    #[track_caller]
    pub fn session(&self) -> Value {
        eventually("a request for a call", PATIENCE, || self.calls() > 0);
        self.0.lock().session.clone()
    }

    /// How many calls were asked for, refused ones too.
    pub fn calls(&self) -> usize {
        self.0.lock().calls
    }

    /// Sends an event on the control socket, once that is open.
    #[track_caller]
    pub fn send(&self, event: Value) {
        let sent = || self.0.lock().control.as_ref().is_some_and(|control| control.send(event.clone()).is_ok());
        eventually("the call's control socket", PATIENCE, sent);
    }

    #[track_caller]
    pub fn user_says(&self, text: &str) {
        self.says("user", "input_transcript", text);
    }

    #[track_caller]
    pub fn voice_says(&self, text: &str) {
        self.says("assistant", "output_transcript", text);
    }

    /// The voice hands a task to Codex.
    #[track_caller]
    pub fn delegate(&self, text: &str) {
        let content = json!([{"type": "input_text", "text": text}]);
        let item = json!({"id": self.id(), "type": "delegation", "target": "client", "content": content});
        self.send(json!({"type": "delegation.created", "item": item}));
    }

    /// All that Codex gave the voice to say. Nothing separates the pieces, since Codex splits long texts anywhere.
    pub fn told(&self) -> String {
        let received = self.received();
        let speakable = received.iter().filter(|event| event["channel"] == "speakable");
        let parts = speakable.filter_map(|event| event["content"].as_array()).flatten();
        parts.filter_map(|part| part["text"].as_str()).collect()
    }

    /// Every event from Codex, over all calls.
    pub fn received(&self) -> Vec<Value> {
        self.0.lock().received.clone()
    }

    /// Whether the control socket is open.
    pub fn is_open(&self) -> bool {
        self.0.lock().control.as_ref().is_some_and(|control| !control.is_closed())
    }

    /// Closes the control socket cleanly, once it is open.
    #[track_caller]
    pub fn close(&self) {
        eventually("the call's control socket", PATIENCE, || self.is_open());
        self.0.lock().control = None;
    }

    /// Refuses the next request for a call.
    pub fn refuse(&self, status: u16, body: Value) {
        self.0.lock().refusal = Some((status, body));
    }

    /// The next call's answer names a loopback socket that never replies.
    pub fn block_udp(&self) {
        self.0.lock().blocks_udp = true;
    }

    /// The network of later calls.
    pub fn set_network(&self, network: Network) {
        self.0.lock().network = network;
    }

    #[track_caller]
    fn says(&self, role: &str, kind: &str, text: &str) {
        self.send(json!({"type": format!("{kind}.added"), "item": {"id": self.id(), "type": kind, "text": text}}));
        self.send(json!({"type": "turn.done", "turn": {"id": self.id(), "role": role, "transcript": text}}));
    }

    fn id(&self) -> String {
        let mut state = self.0.lock();
        state.ids += 1;
        format!("item_{}", state.ids)
    }

    /// Nothing, unless the request is for the realtime backend.
    pub(crate) fn handle(&self, request: &mut Request) -> Option<Reply> {
        let path = request.head.uri.path();
        if path.contains("/live/") {
            let accept = derive_accept_key(request.head.headers.get("sec-websocket-key")?.as_bytes());
            tokio::spawn(self.clone().control(request.head.extensions.remove()?));
            let reply = Reply::text(101, "text/plain", "").header("sec-websocket-accept", accept);
            return Some(reply.header("connection", "upgrade").header("upgrade", "websocket"));
        }
        let creates = path.ends_with("/realtime/calls") || path.ends_with("/live");
        (creates && request.head.method == "POST").then(|| self.create(request))
    }

    /// A plan sends JSON, and an API key a form.
    fn create(&self, request: &Request) -> Reply {
        let form = String::from_utf8_lossy(&request.bytes);
        let offer = request.body["sdp"].as_str().or_else(|| part(&form, "sdp")).unwrap_or_default();
        let session = request.body.get("session").cloned();
        let mut state = self.0.lock();
        state.calls += 1;
        state.session = session.or_else(|| part(&form, "session")?.parse().ok()).unwrap_or_default();
        if let Some((status, body)) = state.refusal.take() {
            return Reply::json(status, body);
        }
        let socket = UdpSocket::bind("127.0.0.1:0").expect("bind a loopback port");
        let (rtc, answer) = match peer::accept(offer, socket.local_addr().expect("the socket's address")) {
            Ok(accepted) => accepted,
            Err(error) => return Reply::json(400, json!({"error": {"message": format!("bad offer: {error}")}})),
        };
        let peer = Peer::start(rtc, socket, state.network);
        if std::mem::take(&mut state.blocks_udp) {
            peer.stop();
        }
        state.peer = Some(peer);
        let location = format!("/v1/realtime/calls/rtc_mock{}", state.calls);
        Reply::text(201, "application/sdp", answer).header("location", location)
    }

    async fn control(self, upgrade: OnUpgrade) {
        let Ok(stream) = upgrade.await else { return };
        let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, None).await;
        let (sender, mut events) = mpsc::unbounded_channel();
        self.0.lock().control = Some(sender);
        loop {
            tokio::select! {
                event = events.recv() => match event {
                    Some(event) => drop(socket.send(Message::text(event.to_string())).await),
                    None => break,
                },
                message = socket.next() => match message {
                    Some(Ok(Message::Text(text))) => self.0.lock().received.push(text.parse().unwrap_or_default()),
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
        // The whole closing handshake, or Codex would see a dropped connection and come back.
        let _ = socket.close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })).await;
        let _ = tokio::time::timeout(Duration::from_secs(2), socket.count()).await;
    }
}

/// A field of a multipart form, whose first line is its boundary.
fn part<'a>(form: &'a str, name: &str) -> Option<&'a str> {
    let mut parts = form.split(form.lines().next()?).filter_map(|part| part.split_once("\r\n\r\n"));
    parts.find(|(head, _)| head.contains(&format!("name=\"{name}\"")))?.1.strip_suffix("\r\n")
}
