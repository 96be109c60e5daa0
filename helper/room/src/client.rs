//! Puts a call to a room, in its file or over HTTP.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::Call;
use crate::server::{KEY_HEADER, TOKEN_HEADER};
use crate::text::{line, quote};
use crate::{Db, Error};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 16 << 20;

/// A room on a server.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Team {
    pub url: String,
    pub token: String,
}

impl Team {
    pub fn new(url: &str, token: &str) -> Result<Self, Error> {
        let url = url.trim().trim_end_matches('/');
        let token = token.trim();
        let is_plain = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
        if !url.parse().is_ok_and(is_plain) {
            return Err(Error::invalid("The address is not a server's. Give one such as https://room.example.com."));
        }
        if !token.starts_with("mash_") || !token.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)) {
            return Err(Error::invalid("That is not a room's token, which starts with mash_. Copy it again."));
        }
        Ok(Self { url: url.to_owned(), token: token.to_owned() })
    }

    /// Whether requests would cross a network unencrypted.
    pub fn is_exposed(&self) -> bool {
        let is_here = |uri: &Uri| matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        self.url.parse().is_ok_and(|uri: Uri| uri.scheme_str() == Some("http") && !is_here(&uri))
    }
}

#[derive(Clone)]
pub struct Client {
    place: Arc<Place>,
    key: String,
}

enum Place {
    /// Opened at the first call.
    File(PathBuf, Mutex<Option<Db>>),
    Server(Team, Result<reqwest::Client, String>),
}

impl Client {
    pub fn local(file: PathBuf, key: String) -> Self {
        Self::new(Place::File(file, Mutex::default()), key)
    }

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
    pub fn remote(team: Team, key: String) -> Self {
        // This fails only if a provider is there already.
        rustls::crypto::ring::default_provider().install_default().ok();
        // A redirect would carry the token elsewhere.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        // Loading the system's certificates would take much of a hook's time.
        if team.url.starts_with("http:") {
            http = http.tls_certs_only([]);
        }
        Self::new(Place::Server(team, http.build().map_err(root_cause)), key)
    }

    fn new(place: Place, key: String) -> Self {
        Self { place: Arc::new(place), key }
    }

    /// Opens a local room on another thread, while the caller works out what to ask.
    pub(crate) fn open_early(&self) {
        let place = self.place.clone();
        tokio::task::spawn_blocking(move || {
            if let Place::File(file, db) = &*place
                && let Err(error) = with(file, db, |_| Ok(()))
            {
                tracing::debug!(%error, "the room cannot be opened, which the call will report");
            }
        });
    }

    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        if let Place::Server(team, http) = &*self.place {
            return self.send(team, http.as_ref().map_err(unreachable)?, call).await;
        }
        let client = self.clone();
        let answer = move || match &*client.place {
            Place::File(file, db) => with(file, db, |db| db.answer(call, Timestamp::now(), &client.key)),
            Place::Server(..) => Err(unreachable("the room is not in a file")),
        };
        tokio::task::spawn_blocking(answer).await.map_err(unreachable)?
    }

    /// A server prunes by itself.
    pub(crate) fn prune(&self) -> Result<(), Error> {
        match &*self.place {
            Place::File(file, db) => with(file, db, |db| db.prune(Timestamp::now())),
            Place::Server(..) => Ok(()),
        }
    }

    async fn send<C: Call>(&self, team: &Team, http: &reqwest::Client, call: C) -> Result<C::Reply, Error> {
        let url = format!("{}{}", team.url, C::PATH);
        let request = if C::IS_POST {
            http.post(url).header("content-type", "application/json").body(crate::api::body(&call))
        } else {
            http.get(format!("{url}?{}", serde_urlencoded::to_string(&call).map_err(unreachable)?))
        };
        let request = request.header(TOKEN_HEADER, &team.token).header(KEY_HEADER, &self.key);
        let response = request.send().await.map_err(root_cause).map_err(unreachable)?;
        let status = response.status();
        let body =
            Limited::new(reqwest::Body::from(response), MAX_REPLY).collect().await.map_err(unreachable)?.to_bytes();
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| unreachable("its answer is not a room's"));
        }
        let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
        match (refusal["code"].as_str(), refusal["message"].as_str()) {
            (Some(code), Some(message)) if status.is_client_error() => {
                Err(Error::refused(status.as_u16(), code, line(message, 600)))
            }
            (code, _) => {
                Err(unreachable(format!("HTTP {status} {}", code.map(|code| quote(code, 40)).unwrap_or_default())))
            }
        }
    }
}

fn with<T>(
    file: &std::path::Path,
    db: &Mutex<Option<Db>>,
    work: impl FnOnce(&mut Db) -> Result<T, Error>,
) -> Result<T, Error> {
    match &mut *db.lock() {
        Some(db) => work(db),
        closed => work(closed.insert(Db::open(file)?)),
    }
}

fn unreachable(cause: impl ToString) -> Error {
    Error::Unreachable(line(&cause.to_string(), 200))
}

/// The error itself says only which address has failed.
fn root_cause(error: reqwest::Error) -> String {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
