//! `serve`'s socket: HTTP with one JSON request in, and JSON lines streamed out.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio::net::UnixListener;
use tokio::sync::mpsc;

use super::Serve;
use super::request::{Exchange, NeedContext, Reply};
use crate::protocol::{Call, Event};
use crate::{bridge, mcp};

/// A chat with its pasted images. Claude's own API takes 32 MB.
const MAX_REQUEST: usize = 256 << 20;
const HEARTBEAT: Duration = Duration::from_secs(1);

pub fn line(event: &impl serde::Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(event).unwrap_or_default();
    line.push(b'\n');
    line
}

pub async fn accept(listener: UnixListener, serve: Arc<Serve>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file handles, most likely. That passes.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let serve = serve.clone();
        let service = hyper::service::service_fn(move |request| {
            let (sender, events) = mpsc::channel(64);
            tokio::spawn(respond(serve.clone(), request, Reply(sender)));
            let frames = stream::unfold(events, async |mut events| {
                // An empty line tells the caller that we are waiting, not hung.
                let bytes = tokio::time::timeout(HEARTBEAT, events.recv()).await.unwrap_or(Some(b"\n".into()))?;
                Some((Ok::<_, Infallible>(Frame::data(Bytes::from(bytes))), events))
            });
            async move { Ok::<_, Infallible>(hyper::Response::new(StreamBody::new(frames))) }
        });
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(serve: Arc<Serve>, request: hyper::Request<Incoming>, reply: Reply) {
    if request.uri() == bridge::ROUTE {
        // Dropping the work withdraws its question, so a step that Codex has given up on never runs.
        tokio::select! {
            outcome = async { serve.bridge(read(request).await?).await } => {
                let result = outcome.unwrap_or_else(|error| serde_json::json!(mcp::failure(error)));
                let _ = reply.0.send(line(&result)).await;
            }
            () = reply.closed() => {}
        }
        return;
    }
    let outcome = async {
        let Call { scene, context, request } = read(request).await?;
        let chat = serve.enter(&scene).await;
        serve.handle(request, &Exchange::new(scene, context, chat, reply.clone())).await
    };
    match outcome.await {
        Ok(()) => {}
        Err(error) if error.is::<NeedContext>() => reply.send(Event::NeedContext).await,
        Err(error) => {
            reply.send(Event::Result { text: handoff::text::printable(&format!("{error:#}")), is_error: true }).await
        }
    }
    // The mod acts on the view as soon as this reply ends, so it cannot wait for the pushed copy.
    reply.send(serve.publish()).await;
}

async fn read<T: serde::de::DeserializeOwned>(request: hyper::Request<Incoming>) -> anyhow::Result<T> {
    let body = Limited::new(request.into_body(), MAX_REQUEST).collect().await.map_err(anyhow::Error::from_boxed)?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}
