//! The HTTP plumbing under both model servers.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::unfold;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("start a runtime"));

pub(crate) struct Request {
    pub head: hyper::http::request::Parts,
    /// Null unless the body is JSON.
    pub body: Value,
    pub bytes: Bytes,
}

pub(crate) struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    wait: Duration,
    content: Content,
}

enum Content {
    Json(Value),
    Plain(&'static str, Bytes),
    Stream(Vec<Event>),
}

/// A server-sent event, named by its `type`, and the pause that follows it.
pub(crate) struct Event {
    pub data: Value,
    pub pause: Duration,
}

impl From<Value> for Event {
    fn from(data: Value) -> Self {
        Self { data, pause: Duration::ZERO }
    }
}

/// A step's number of seconds, or none.
pub(crate) fn seconds(value: &Value) -> Duration {
    Duration::from_secs_f64(value.as_f64().unwrap_or(0.0))
}

impl Reply {
    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), wait: Duration::ZERO, content: Content::Json(body) }
    }

    pub(crate) fn text(status: u16, kind: &'static str, body: impl Into<Bytes>) -> Self {
        Self { content: Content::Plain(kind, body.into()), ..Self::json(status, Value::Null) }
    }

    pub(crate) fn stream(events: Vec<Event>) -> Self {
        Self { status: 200, headers: Vec::new(), wait: Duration::ZERO, content: Content::Stream(events) }
    }

    /// A later header replaces an earlier one of the same name.
    pub(crate) fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub(crate) fn after(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    async fn send(self) -> hyper::Response<BoxBody<Bytes, Infallible>> {
        pause(self.wait).await;
        let (kind, body) = match self.content {
            Content::Json(body) => ("application/json", Full::from(body.to_string()).boxed()),
            Content::Plain(kind, body) => (kind, Full::from(body).boxed()),
            Content::Stream(events) => ("text/event-stream", stream(events)),
        };
        let response = hyper::Response::builder().status(self.status).header("content-type", kind);
        let mut response = response.body(body).expect("a valid status");
        for (name, value) in self.headers {
            let name = HeaderName::try_from(name).expect("a valid header name");
            response.headers_mut().insert(name, HeaderValue::try_from(value).expect("a valid header value"));
        }
        response
    }
}

/// Not http-body-util's `Channel`, which can end a body while frames are still in it.
fn stream(events: Vec<Event>) -> BoxBody<Bytes, Infallible> {
    let frames = unfold((events.into_iter(), Duration::ZERO), |(mut events, wait)| async move {
        pause(wait).await;
        let event = events.next()?;
        let text = format!("event: {}\ndata: {}\n\n", event.data["type"].as_str().unwrap_or_default(), event.data);
        Some((Ok(Frame::data(text.into())), (events, event.pause)))
    });
    StreamBody::new(frames).boxed()
}

/// Even a sleep of zero waits for the timer's next tick, which would show in benchmarks.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

pub(crate) trait Handler: Fn(Request) -> Reply + Clone + Send + Sync + 'static {}
impl<F: Fn(Request) -> Reply + Clone + Send + Sync + 'static> Handler for F {}

/// Serves a free loopback port until it is dropped.
pub(crate) struct Server {
    pub url: String,
    reachable: watch::Sender<bool>,
    accepting: JoinHandle<()>,
}

impl Server {
    pub(crate) fn start(tls: Option<TlsAcceptor>, handler: impl Handler) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("bind a loopback port");
        listener.set_nonblocking(true).expect("make the listener non-blocking");
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().expect("the listener's address"));
        let (reachable, watcher) = watch::channel(true);
        let accepting = RUNTIME.spawn(async move {
            let listener = TcpListener::from_std(listener).expect("register the listener");
            loop {
                match listener.accept().await {
                    Ok((socket, _)) => {
                        drop(tokio::spawn(connect(socket, tls.clone(), handler.clone(), watcher.clone())));
                    }
                    Err(_) => pause(Duration::from_millis(10)).await,
                }
            }
        });
        Self { url, reachable, accepting }
    }

    /// While unreachable, both open and new connections are closed.
    pub(crate) fn set_reachable(&self, reachable: bool) {
        self.reachable.send_replace(reachable);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn connect(socket: TcpStream, tls: Option<TlsAcceptor>, handler: impl Handler, mut up: watch::Receiver<bool>) {
    let _ = socket.set_nodelay(true);
    let serving = async {
        match tls {
            None => serve(socket, handler).await,
            Some(tls) => {
                if let Ok(socket) = tls.accept(socket).await {
                    serve(socket, handler).await;
                }
            }
        }
    };
    tokio::select! {
        biased;
        _ = up.wait_for(|up| !up) => {}
        () = serving => {}
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, handler: impl Handler) {
    let service = service_fn(move |request: hyper::Request<Incoming>| {
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            let bytes = body.collect().await?.to_bytes();
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            Ok::<_, hyper::Error>(handler(Request { head, body, bytes }).send().await)
        }
    });
    let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).with_upgrades().await;
}
