//! Serves a folder of rooms over HTTP. Each room is a file of its own, named by a digest of its token.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::api::{self, Call};
use crate::{Db, Error};

pub(crate) const TOKEN_HEADER: &str = "x-agentmash-room";
pub(crate) const KEY_HEADER: &str = "x-nightshift-key";
const MAX_BODY: usize = 1 << 20;
const MAX_CONNECTIONS: usize = 900;
/// For a request's head to arrive, and again for the rest of it.
const PATIENCE: Duration = Duration::from_secs(10);
const PRUNE_EVERY: Duration = Duration::from_secs(3_600);

/// The method, the path, and what answers it with a status and a body.
type Route = (Method, &'static str, fn(&mut Db, &Parts, &[u8]) -> Result<(u16, String), Error>);

static ROUTES: [Route; 14] = [
    route::<api::Event>(),
    route::<api::Progress>(),
    route::<api::Check>(),
    route::<api::Activity>(),
    route::<api::Roster>(),
    route::<api::Collisions>(),
    route::<api::Resolution>(),
    route::<api::Claims>(),
    route::<api::Stake>(),
    route::<api::Release>(),
    route::<api::Enter>(),
    route::<api::Inbox>(),
    route::<api::Ask>(),
    route::<api::Decide>(),
];

const fn route<C: Call>() -> Route {
    (if C::IS_POST { Method::POST } else { Method::GET }, C::PATH, |db, request, body| {
        let call: Result<C, _> = if C::IS_POST {
            serde_json::from_slice(body).map_err(|error| error.to_string())
        } else {
            serde_urlencoded::from_str(request.uri.query().unwrap_or_default()).map_err(|error| error.to_string())
        };
        let call = call.map_err(|cause| Error::invalid(format!("The request does not fit {}: {cause}.", C::PATH)))?;
        let reply = db.answer(call, Timestamp::now(), header(request, KEY_HEADER))?;
        Ok((C::status(&reply), crate::api::body(&reply)))
    })
}

/// The rooms that a server holds.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    /// Makes a room, and returns its token. The token is stored nowhere.
    pub fn create(&self) -> Result<String, Error> {
        let token = crate::random("mash_", 32);
        Db::open(&self.file(&token)).map(|_| token)
    }

    pub fn open(&self, token: &str) -> Result<Db, Error> {
        let file = self.file(token);
        if file.exists() { Db::open(&file) } else { Err(unauthorized()) }
    }

    pub fn rooms(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let files = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| file.extension().is_some_and(|extension| extension == "sqlite3"))
    }

    fn file(&self, token: &str) -> PathBuf {
        self.0.join(crate::digest(&[token])).with_extension("sqlite3")
    }
}

pub struct Server {
    folder: Folder,
    /// Requests a minute, for each room.
    rate: u32,
    open: Mutex<HashMap<PathBuf, Arc<Room>>>,
    log: fn(&Error),
}

struct Room {
    /// Requests take their turns in order of arrival, and hold no thread while they wait.
    db: Arc<tokio::sync::Mutex<Db>>,
    /// When this minute began, and its requests so far.
    minute: Mutex<(Instant, u32)>,
}

impl Server {
    /// `log` gets the faults that are the server's own.
    pub fn new(folder: Folder, rate: u32, log: fn(&Error)) -> Self {
        Self { folder, rate, open: Mutex::default(), log }
    }

    pub async fn run(self, listener: TcpListener) -> Infallible {
        let server = Arc::new(self);
        tokio::select! {
            never = server.accept(listener) => never,
            never = server.prune() => never,
        }
    }

    async fn accept(self: &Arc<Self>, listener: TcpListener) -> Infallible {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let slot = slots.clone().acquire_owned().await;
            let server = self.clone();
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, which only time gives back.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            tokio::spawn(async move {
                let service = hyper::service::service_fn(|request| server.respond(request));
                let mut http = hyper::server::conn::http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
                // A client that stops reading would otherwise keep its slot for good.
                let served = tokio::time::timeout(60 * PATIENCE, http.serve_connection(TokioIo::new(stream), service));
                if !matches!(served.await, Ok(Ok(()))) {
                    tracing::debug!("a client has hung up, or has stalled");
                }
                drop(slot);
            });
        }
    }

    async fn prune(&self) -> Infallible {
        loop {
            let folder = self.folder.clone();
            let log = self.log;
            let prune = |file: PathBuf| Db::open(&file)?.prune(Timestamp::now());
            let all = move || folder.rooms().filter_map(|file| prune(file).err()).for_each(|error| log(&error));
            if let Err(error) = tokio::task::spawn_blocking(all).await {
                tracing::warn!(%error, "old events were not pruned");
            }
            tokio::time::sleep(PRUNE_EVERY).await;
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
        let late = |_| Err(Error::refused(408, "timeout", "The request took over 10 s. Try again."));
        let (status, body) = match tokio::time::timeout(PATIENCE, self.answer(request)).await.unwrap_or_else(late) {
            Ok(reply) => reply,
            Err(Error::Refused { status, code, message }) => {
                (status, json!({"code": code, "message": message}).to_string())
            }
            Err(error) => {
                (self.log)(&error);
                (503, json!({"code": "storage_failed", "message": "The server's log has the cause."}).to_string())
            }
        };
        Response::builder().status(status).header("content-type", "application/json").body(body.into())
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<(u16, String), Error> {
        let (request, body) = request.into_parts();
        if request.uri.path() == "/healthz" {
            return Ok((200, json!({"ok": true}).to_string()));
        }
        let room = self.admit(header(&request, TOKEN_HEADER))?;
        let route = ROUTES.iter().find(|(method, path, _)| *method == request.method && *path == request.uri.path());
        let (.., answer) = route.ok_or_else(|| Error::refused(404, "not_found", "There is no such route."))?;
        let too_large = || Error::refused(413, "too_large", "A request may have at most 1 MiB.");
        if body.size_hint().lower() > MAX_BODY as u64 {
            return Err(too_large());
        }
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(|_| too_large())?.to_bytes();
        let mut db = room.db.clone().lock_owned().await;
        let answer = tokio::task::spawn_blocking(move || answer(&mut db, &request, &body)).await;
        answer.map_err(|error| Error::Unreachable(error.to_string()))?
    }

    fn admit(&self, token: &str) -> Result<Arc<Room>, Error> {
        let file = self.folder.file(token);
        let open = &mut *self.open.lock();
        // Deleting a room's file ends its token at once.
        if !file.exists() {
            open.remove(&file);
            return Err(unauthorized());
        }
        let room = match open.get(&file) {
            Some(room) => room.clone(),
            None => {
                let room = Room { db: Arc::new(Db::open(&file)?.into()), minute: (Instant::now(), 0).into() };
                open.entry(file).or_insert(room.into()).clone()
            }
        };
        let mut minute = room.minute.lock();
        let (began, requests) = *minute;
        *minute =
            if began.elapsed().as_secs() < 60 { (began, requests.saturating_add(1)) } else { (Instant::now(), 1) };
        if minute.1 > self.rate {
            let message = format!("The room takes {} requests a minute. Try again in a minute.", self.rate);
            return Err(Error::refused(429, "rate_limited", message));
        }
        Ok(room.clone())
    }
}

fn unauthorized() -> Error {
    Error::refused(
        401,
        "room_unauthorized",
        "The server has no room with this token. Get the token from whoever runs it.",
    )
}

fn header<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
