//! The `app-server` engine: one long-lived Codex process, and the threads it has loaded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::UnixStream;

use crate::event::string;
use crate::process::Supervised;
use crate::rpc::Rpc;
use crate::server_turn::{ServerTurn, input};
use crate::turn::Engine;
use crate::{Codex, Error, Message, Model, Setup, Turn, TurnSpec, Usage};

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A released thread is unlocked at once, a lost network ends the turn, and steering lets a message finish.
const SETTINGS: &[&str] =
    &["thread_unload_delay_secs=0", "features.unbounded_connection_retries=false", "features.instant_interrupt=false"];

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub command: Option<String>,
    pub enabled: bool,
    trust_status: String,
}

impl Hook {
    /// Codex passes over any other in silence.
    pub fn is_approved(&self) -> bool {
        matches!(&*self.trust_status, "trusted" | "managed")
    }
}

/// A running app-server. It ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct AppServer(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    rpc: Arc<Rpc>,
    process: tokio::sync::Mutex<Supervised>,
    codex: Codex,
    project: PathBuf,
    login: Option<SystemTime>,
    /// The parameters that each loaded thread was opened with.
    loaded: Mutex<HashMap<String, Value>>,
    /// A thread that was started ahead of need.
    spare: tokio::sync::Mutex<Option<String>>,
}

impl AppServer {
    pub async fn start(codex: &Codex, project: &Path, socket: &Path) -> Result<Self, Error> {
        Self::start_with(codex, project, socket, &[]).await
    }

    /// With more `key=value` settings.
    pub(crate) async fn start_with(codex: &Codex, project: &Path, socket: &Path, more: &[&str]) -> Result<Self, Error> {
        let login = codex.search.login_stamp();
        let listen = format!("unix://{}", socket.display());
        let settings = SETTINGS.iter().chain(more).flat_map(|setting| ["-c", setting]);
        let args: Vec<_> = settings.chain(["app-server", "--listen", &listen]).collect();
        let mut process = codex.spawn(&args, project, "", &[socket]).await?;
        process.stdout = None;

        let connect = async {
            loop {
                match UnixStream::connect(socket).await {
                    Ok(stream) => return Rpc::connect(stream).await.map_err(|error| error.to_string()),
                    Err(_) if process.has_ended() => return Err(process.cause_of_death().await),
                    Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
        };
        let rpc = tokio::time::timeout(START_TIMEOUT, connect)
            .await
            .unwrap_or_else(|_| Err("its socket never opened".into()));
        let rpc = rpc.map_err(|cause| codex.cannot_start(cause))?;
        let client = json!({"name": "nightshift", "title": "Nightshift", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
        rpc.call("initialize", hello).await.map_err(|_| codex.cannot_start("its app-server refused the connection"))?;
        rpc.send(json!({"method": "initialized"})).await;

        let (codex, project) = (codex.clone(), project.to_owned());
        Ok(Self(Arc::new(Inner {
            rpc,
            process: process.into(),
            codex,
            project,
            login,
            loaded: Mutex::default(),
            spare: Default::default(),
        })))
    }

    /// False once the server has died, or the user has signed in anew: a server keeps the login it started with.
    pub fn serves(&self, project: &Path) -> bool {
        self.0.rpc.is_open() && self.0.project == project && self.0.login == self.0.codex.search.login_stamp()
    }

    /// Whether a turn, or anything else, holds another clone.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub async fn stop(&self) {
        self.0.process.lock().await.stop().await;
    }

    /// The kind of login: "chatgpt", "apiKey", or "provider" for one that needs none.
    pub async fn login(&self) -> Result<String, Error> {
        let answer = self.0.rpc.call("account/read", json!({})).await?;
        match answer["account"]["type"].as_str() {
            Some(kind) => Ok(kind.to_owned()),
            None if answer["requiresOpenaiAuth"] == false => Ok("provider".to_owned()),
            None => Err(Error::SignedOut),
        }
    }

    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        Ok(Model::list(&self.0.rpc.call("model/list", json!({"includeHidden": true})).await?))
    }

    /// The hooks that apply in the project.
    pub async fn hooks(&self) -> Result<Vec<Hook>, Error> {
        let mut answer = self.0.rpc.call("hooks/list", json!({"cwds": [self.0.project.to_string_lossy()]})).await?;
        let hooks = answer.pointer_mut("/data/0/hooks").map(Value::take).unwrap_or_default();
        serde_json::from_value(hooks).map_err(|error| Error::Failed(error.to_string()))
    }

    /// Asks OpenAI for the plan's limits. A login without a plan has none.
    pub async fn read_usage(&self) -> Option<Usage> {
        let answer = self.0.rpc.call("account/rateLimits/read", json!({})).await.ok()?;
        Usage::read(&answer["rateLimitsByLimitId"]["codex"]).or_else(|| Usage::read(&answer["rateLimits"]))
    }

    /// The limits that came with a turn, if any did since the last call.
    pub fn take_usage(&self) -> Option<Usage> {
        self.0.rpc.usage.lock().take()
    }

    pub async fn start_turn(&self, spec: &TurnSpec) -> Result<Turn, Error> {
        spec.check_size()?;
        let thread = self.take_thread(spec.thread.as_deref(), &spec.setup).await?;
        if !spec.history.is_empty() {
            let items: Vec<_> = spec.history.iter().map(history_item).collect();
            self.0.rpc.call("thread/inject_items", json!({"threadId": thread, "items": items})).await?;
        }
        let messages = self.0.rpc.listen(&thread);
        let Setup { project, model, effort, .. } = &spec.setup;
        let input = input(&spec.prompt, &spec.images);
        let params = json!({"threadId": thread, "cwd": project.to_string_lossy(), "model": model, "effort": effort, "summary": "auto", "input": input});
        let id = string(&self.0.rpc.call("turn/start", params).await?["turn"]["id"]);
        Ok(Turn { engine: Engine::Server(ServerTurn::new(self.clone(), thread.clone(), id, messages)), thread })
    }

    /// Loads `thread`, or starts a spare one, so that a later turn need not wait for that.
    pub async fn prepare(&self, thread: Option<&str>, setup: &Setup) -> Result<(), Error> {
        let mut spare = self.0.spare.lock().await;
        match thread {
            Some(thread) => drop(self.open(Some(thread), setup).await?),
            None if spare.is_none() => *spare = Some(self.open(None, setup).await?),
            None => {}
        }
        Ok(())
    }

    async fn take_thread(&self, thread: Option<&str>, setup: &Setup) -> Result<String, Error> {
        let spare = self.0.spare.lock().await.take_if(|_| thread.is_none() && !setup.ephemeral);
        match spare {
            Some(spare) if self.is_loaded(&spare, setup) => return Ok(spare),
            Some(spare) => self.release(&spare).await,
            None => {}
        }
        self.open(thread, setup).await
    }

    fn is_loaded(&self, thread: &str, setup: &Setup) -> bool {
        self.0.loaded.lock().get(thread) == Some(&opening(setup))
    }

    /// Unloads `thread`, which frees its memory and lets another Codex write to it.
    pub async fn release(&self, thread: &str) {
        if self.0.loaded.lock().remove(thread).is_none() {
            return;
        }
        let mut messages = self.0.rpc.listen(thread);
        if self.0.rpc.call("thread/unsubscribe", json!({"threadId": thread})).await.is_ok() {
            let closed =
                async { while messages.recv().await.is_some_and(|message| message["method"] != "thread/closed") {} };
            let _ = tokio::time::timeout(Duration::from_secs(5), closed).await;
        }
    }

    /// Loads or starts a thread. A loaded one ignores new settings, so it is reloaded when they differ.
    async fn open(&self, thread: Option<&str>, setup: &Setup) -> Result<String, Error> {
        let mut params = opening(setup);
        params["model"] = json!(setup.model);
        if let Some(effort) = &setup.effort {
            params["config"]["model_reasoning_effort"] = json!(effort);
        }
        let opened = match thread {
            Some(thread) if self.is_loaded(thread, setup) => return Ok(thread.to_owned()),
            Some(thread) => {
                self.release(thread).await;
                (params["threadId"], params["excludeTurns"]) = (thread.into(), true.into());
                self.0.rpc.call("thread/resume", params).await.map_err(|error| match error {
                    Error::Failed(message) => Error::ThreadLost(message),
                    other => other,
                })?
            }
            None => {
                params["ephemeral"] = setup.ephemeral.into();
                self.0.rpc.call("thread/start", params).await?
            }
        };
        let thread = string(&opened["thread"]["id"]);
        self.0.loaded.lock().insert(thread.clone(), opening(setup));
        Ok(thread)
    }

    pub(crate) fn rpc(&self) -> &Rpc {
        &self.0.rpc
    }

    pub(crate) async fn death(&self) -> Error {
        Error::Died(self.0.process.lock().await.cause_of_death().await)
    }
}

/// With `cwd` here, Codex would mark the project as trusted in the user's config.toml.
fn opening(setup: &Setup) -> Value {
    json!({
        "permissions": setup.permissions.profile(),
        "config": setup.overrides(),
        "approvalPolicy": if setup.asks { "on-request" } else { "never" },
    })
}

fn history_item(Message { role, text }: &Message) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]})
}
