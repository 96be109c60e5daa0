//! `serve`'s socket: HTTP with one JSON request in, and JSON lines streamed out.
//!
//! It has a thread of its own, so that nothing that the chat does can hold up the heartbeat.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use futures_util::stream;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use protocol::{bridge, confine};
use serde_json::json;
use store::json_line;
use tokio::net::UnixListener;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::request::Reply;
use crate::routes::Routes;

/// A chat with its pasted images. Claude's own API takes 32 MB.
const MAX_REQUEST: usize = 256 << 20;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A chat's thread that has not got to a task for this long has hung. The heartbeat stops, so that the helper is replaced.
const HUNG_AFTER: Duration = Duration::from_secs(60);

/// Requests are answered on the caller's runtime.
pub(crate) fn listen(routes: Arc<Routes>) -> std::io::Result<()> {
    let listener = std::os::unix::net::UnixListener::bind(routes.services.runtime.socket())?;
    listener.set_nonblocking(true)?;
    let chat = Handle::current();
    let own = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _inside = own.enter();
        UnixListener::from_std(listener)?
    };
    std::thread::Builder::new()
        .name("socket".into())
        .spawn(move || own.block_on(accept(listener, routes, chat)))
        .map(drop)
}

async fn accept(listener: UnixListener, routes: Arc<Routes>, chat: Handle) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Out of file handles, most likely. That passes.
                tracing::warn!(%error, "a connection cannot be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let routes = routes.clone();
        let chat = chat.clone();
        let service = hyper::service::service_fn(move |request| {
            let (sender, events) = mpsc::channel(64);
            tokio::spawn(respond(routes.clone(), chat.clone(), request, Reply(sender)));
            let frames = stream::unfold((events, Pulse::of(chat.clone())), async |(mut events, mut pulse)| {
                let bytes = next_bytes(&mut events, &mut pulse).await?;
                Some((Ok::<_, Infallible>(Frame::data(Bytes::from(bytes))), (events, pulse)))
            });
            async move { Ok::<_, Infallible>(hyper::Response::new(StreamBody::new(frames))) }
        });
        let caller = stream.peer_cred().ok().and_then(|caller| caller.pid());
        let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            // The mod waits for its `call` for as long as that lives.
            tokio::select! {
                ended = connection => ended.unwrap_or_else(|error| tracing::debug!(%error, "a caller has hung up")),
                Some(()) = OptionFuture::from(caller.map(platform::kill_if_frozen)) => {}
            }
        });
    }
}

/// The next line of a reply. An empty one tells the caller that we are waiting, not hung.
async fn next_bytes(events: &mut mpsc::Receiver<Vec<u8>>, pulse: &mut Pulse) -> Option<Vec<u8>> {
    loop {
        if let Ok(bytes) = tokio::time::timeout(HEARTBEAT, events.recv()).await {
            return bytes;
        }
        if pulse.beats() {
            return Some(b"\n".into());
        }
    }
}

/// Finds out whether the chat's thread still gets to its tasks, by giving it an empty one.
struct Pulse {
    chat: Handle,
    probe: Option<(JoinHandle<()>, Instant)>,
}

impl Pulse {
    fn of(chat: Handle) -> Self {
        Self { chat, probe: None }
    }

    fn beats(&mut self) -> bool {
        self.probe.take_if(|(task, _)| task.is_finished());
        let (_, given_at) = self.probe.get_or_insert_with(|| (self.chat.spawn(async {}), Instant::now()));
        given_at.elapsed() < HUNG_AFTER
    }
}

async fn respond(routes: Arc<Routes>, chat: Handle, request: hyper::Request<Incoming>, reply: Reply) {
    let route = request.uri().path().to_owned();
    let body = match Limited::new(request.into_body(), MAX_REQUEST).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) => {
            tracing::warn!(%error, "a request is too large, or was cut off");
            return;
        }
    };
    chat.spawn(async move {
        let result = match route.as_str() {
            bridge::ROUTE => {
                // Dropping the work withdraws its question, so a step that Codex has given up on never runs.
                let outcome = tokio::select! {
                    outcome = routes.bridge(&body) => outcome,
                    () = reply.closed() => return,
                };
                outcome.unwrap_or_else(
                    |error| json!({"content": [{"type": "text", "text": format!("{error:#}")}], "isError": true}),
                )
            }
            confine::ROUTE => {
                let outcome = routes.confine(&body).await;
                outcome
                    .inspect_err(|error| tracing::warn!(%error, "a sandboxed command is not understood"))
                    .unwrap_or_default()
            }
            _ => return routes.call(&body, reply).await,
        };
        if reply.0.send(json_line(&result)).await.is_err() {
            tracing::debug!(route, "a caller has hung up before its reply");
        }
    });
}
