//! Sends one request to one server, and streams its answer. The key is known only here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, redirect};
use standin::{Failure, Setback};
use url::Url;

use crate::refusal::{Refusal, root_cause};
use crate::stream::{self, Events};

const API_VERSION: &str = "2023-06-01";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A shorter value is a dummy or a plain word.
const SHORTEST_KEY: usize = 8;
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

/// How one server is reached.
pub struct Access<'a> {
    /// It ends with a slash.
    pub base: &'a Url,
    pub dialect: Dialect,
    pub key: Option<&'a str>,
    /// They take the place of any of ours with the same name, and may hold keys too.
    pub headers: &'a [(String, String)],
    /// More authorities to trust, in PEM.
    pub authorities: &'a [u8],
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    endpoint: Url,
    dialect: Dialect,
    headers: HeaderMap,
    has_key: bool,
    /// What no message may show.
    hidden: Arc<[String]>,
    is_key_refused: Arc<AtomicBool>,
}

impl Client {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
    pub fn new(access: &Access) -> Result<Self, Failure> {
        let Access { base, dialect, key, .. } = *access;
        let unusable = |message: &str| Setback::Unusable.because(message);
        let values = access.headers.iter().flat_map(|(_, value)| value.split_whitespace());
        let given: Vec<_> = key.into_iter().chain(values).collect();
        if given.iter().any(|value| PLAN_LOGINS.iter().any(|start| value.starts_with(start))) {
            return Err(unusable("Its key is the login of a Claude plan, which is sent nowhere. Give it an API key."));
        }
        let hidden = given.into_iter().filter(|value| value.len() >= SHORTEST_KEY).map(str::to_owned).collect();
        let headers = headers(access).ok_or_else(|| unusable("Its key has signs that no key has. Correct it."))?;
        // This fails only if a provider is there already.
        rustls::crypto::ring::default_provider().install_default().ok();
        // A redirect would carry the key and the chat elsewhere.
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("nightshift/", env!("CARGO_PKG_VERSION")));
        // A proxy could read a plain request, and cannot reach this machine.
        if dialect == Dialect::Local || base.scheme() == "http" {
            http = http.no_proxy();
        }
        // Loading the system's certificates takes time and memory.
        if base.scheme() == "http" {
            http = http.tls_certs_only([]);
        } else {
            let authorities = Certificate::from_pem_bundle(access.authorities)
                .inspect_err(|error| tracing::warn!(%error, "the extra certificates are left out"));
            http = http.tls_certs_merge(authorities.unwrap_or_default());
        }
        let cannot = |cause: String| unusable(&format!("No connection can be prepared ({cause})."));
        let http = http.build().map_err(|error| cannot(root_cause(&error)))?;
        let endpoint = base.join("v1/messages").map_err(|error| cannot(error.to_string()))?;
        Ok(Self { http, endpoint, dialect, headers, has_key: key.is_some(), hidden, is_key_refused: Arc::default() })
    }

    pub(crate) fn has_key(&self) -> bool {
        self.has_key
    }

    /// Whether a request has shown that its key is not, or no longer, a valid one.
    pub fn is_key_refused(&self) -> bool {
        self.is_key_refused.load(Ordering::Relaxed)
    }

    /// Nothing is sent until the stream is read, and dropping it ends the request.
    pub(crate) fn send(&self, body: Vec<u8>, betas: &[String]) -> Events {
        let mut request = self.http.post(self.endpoint.clone()).headers(self.headers.clone()).body(body);
        if !betas.is_empty() {
            request = request.header("anthropic-beta", betas.join(","));
        }
        let answer = async move {
            let response = request.send().await.map_err(|error| Refusal::unreachable(&error))?;
            stream::read(response).await
        };
        futures_util::stream::once(answer).try_flatten().boxed()
    }

    /// A server's words may quote the key.
    pub(crate) fn failure(&self, refusal: &Refusal) -> Failure {
        let Failure { kind, message, .. } = refusal.failure(Timestamp::now());
        self.is_key_refused.fetch_or(matches!(refusal, Refusal::Status { status: 401 | 403, .. }), Ordering::Relaxed);
        tracing::warn!(?kind, ?self.dialect, "a Messages server has failed");
        let message = self.hidden.iter().fold(message, |message, key| message.replace(key, "[key]"));
        kind.because(handoff::text::line(&message, 600))
    }
}

fn headers(access: &Access) -> Option<HeaderMap> {
    let secret = |text: &str| {
        let mut value = HeaderValue::from_str(text).ok()?;
        value.set_sensitive(true);
        Some(value)
    };
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
    if let Some(key) = access.key {
        headers.insert("x-api-key", secret(key)?);
        // Other servers want the one or the other. Anthropic would take a bearer token for a plan's login.
        if access.dialect != Dialect::Anthropic {
            headers.insert(AUTHORIZATION, secret(&format!("Bearer {key}"))?);
        }
    }
    for (name, value) in access.headers {
        headers.insert(HeaderName::try_from(name).ok()?, secret(value)?);
    }
    Some(headers)
}
