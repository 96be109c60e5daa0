//! Sends one request to one server, and streams its answer. The key is known only here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Response, redirect};
use sse_stream::SseStream;
use standin::{Failure, Setback};
use url::Url;

use crate::refusal::Refusal;
use crate::wire::StreamEvent;

const API_VERSION: &str = "2023-06-01";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The most that is read of an answer, and of an error, in bytes.
const MAX_ANSWER: usize = 64 << 20;
const MAX_ERROR: usize = 16 << 10;
/// What the login of a Claude plan starts with.
const PLAN_LOGINS: [&str; 2] = ["sk-ant-oat", "sk-ant-ort"];

/// What kind of server it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Anthropic,
    /// A gateway, a vendor's plan, or any other server on another machine.
    Remote,
    Local,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    endpoint: Url,
    dialect: Dialect,
    key: Option<Arc<str>>,
    is_key_refused: Arc<AtomicBool>,
}

pub(crate) type Events = BoxStream<'static, Result<StreamEvent, Refusal>>;

impl Client {
    /// `base` ends with a slash.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
    pub fn new(base: &Url, dialect: Dialect, key: Option<&str>) -> Result<Self, Failure> {
        let unusable = |message: &str| Setback::Unusable.because(message);
        if key.is_some_and(|key| PLAN_LOGINS.iter().any(|start| key.starts_with(start))) {
            return Err(unusable("Its key is the login of a Claude plan, which is sent nowhere. Give it an API key."));
        }
        let headers =
            headers(dialect, key).ok_or_else(|| unusable("Its key has signs that no key has. Correct it."))?;
        // This fails only if a provider is there already.
        rustls::crypto::ring::default_provider().install_default().ok();
        // A redirect would carry the key and the chat elsewhere.
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("nightshift/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers);
        // A proxy could read a plain request, and cannot reach this machine.
        if dialect == Dialect::Local || base.scheme() == "http" {
            http = http.no_proxy();
        }
        // Loading the system's certificates takes time and memory.
        if base.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let cannot = |cause: String| unusable(&format!("No connection can be prepared ({cause})."));
        let http = http.build().map_err(|error| cannot(root_cause(&error)))?;
        let endpoint = base.join("v1/messages").map_err(|error| cannot(error.to_string()))?;
        Ok(Self { http, endpoint, dialect, key: key.map(Arc::from), is_key_refused: Arc::default() })
    }

    pub(crate) fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// Whether a request has shown that its key is not, or no longer, a valid one.
    pub fn is_key_refused(&self) -> bool {
        self.is_key_refused.load(Ordering::Relaxed)
    }

    /// Nothing is sent until the stream is read, and dropping it ends the request.
    pub(crate) fn send(&self, body: Vec<u8>) -> Events {
        let request = self.http.post(self.endpoint.clone()).body(body);
        let answer = async move {
            let response = request.send().await.map_err(|error| Refusal::Unreachable(root_cause(&error)))?;
            let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
            if response.status().is_success() && kind.contains("event-stream") {
                Ok(events(response))
            } else {
                Err(refusal(response).await)
            }
        };
        stream::once(answer).try_flatten().boxed()
    }

    /// A server's words may quote the key.
    pub(crate) fn failure(&self, refusal: &Refusal) -> Failure {
        let Failure { kind, message, .. } = refusal.failure(Timestamp::now());
        self.is_key_refused.fetch_or(matches!(refusal, Refusal::Status { status: 401 | 403, .. }), Ordering::Relaxed);
        tracing::warn!(?kind, ?self.dialect, "a Messages server has failed");
        let message = self.key.iter().fold(message, |message, key| message.replace(&**key, "[key]"));
        kind.because(handoff::text::line(&message, 600))
    }
}

fn headers(dialect: Dialect, key: Option<&str>) -> Option<HeaderMap> {
    let secret = |text: &str| {
        let mut value = HeaderValue::from_str(text).ok()?;
        value.set_sensitive(true);
        Some(value)
    };
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
    if let Some(key) = key {
        headers.insert("x-api-key", secret(key)?);
        // Other servers want the one or the other. Anthropic would take a bearer token for a plan's login.
        if dialect != Dialect::Anthropic {
            headers.insert(AUTHORIZATION, secret(&format!("Bearer {key}"))?);
        }
    }
    Some(headers)
}

fn events(response: Response) -> Events {
    let mut size = 0;
    let bytes = response.bytes_stream().take_while(move |chunk| {
        size += chunk.as_ref().map_or(0, |chunk| chunk.len());
        future::ready(size <= MAX_ANSWER)
    });
    let read = |data: String| match serde_json::from_str(&data) {
        Ok(StreamEvent::Error { error }) => Err(Refusal::InStream(error)),
        Ok(event) => Ok(event),
        Err(_) if data == "[DONE]" => Ok(StreamEvent::Other),
        Err(_) => Err(Refusal::InStream(crate::refusal::read_error(&data))),
    };
    SseStream::from_bytes_stream(bytes)
        .map_err(|error| Refusal::Unreachable(root_cause(&error)))
        .and_then(move |event| future::ready(event.data.map_or(Ok(StreamEvent::Other), read)))
        .boxed()
}

async fn refusal(mut response: Response) -> Refusal {
    let wait = response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()).map(str::to_owned);
    let mut body = Vec::new();
    while body.len() < MAX_ERROR
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let error = crate::refusal::read_error(&String::from_utf8_lossy(&body));
    Refusal::Status { status: response.status().as_u16(), retry_after: wait, error }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
