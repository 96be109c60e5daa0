//! The `app-server` engine: one long-lived Codex process, and the threads it has loaded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use platform::process::Supervised;
use serde::Deserialize;
use serde_json::{Value, json};
use standin::Message;
use tokio::net::UnixStream;

use crate::profile::Profile;
use crate::rpc::{Body, Incoming, Rpc};
use crate::wire::{self, Hook, Notification};
use crate::{Codex, Error, Model, Setup, TurnSpec, Usage, UserConfig, Version};

/// A login in the keychain has no date to go by. A server that has one is trusted for this long, or for one turn.
const UNDATED_LOGIN_HOLDS: Duration = Duration::from_secs(3);
/// How long a server may take over a question that needs no network, before it counts as frozen.
const FROZEN_AFTER: Duration = Duration::from_secs(10);
const NAMESPACE: &str = "claude_code";
/// The oldest version known to take a model catalog for one thread. An older server keeps the one that it starts with.
const CATALOG_PER_THREAD: Version = Version(0, 177, 3);
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A released thread is unlocked at once, a lost network ends the turn, and steering lets a message finish.
const SETTINGS: &[&str] =
    &["thread_unload_delay_secs=0", "features.unbounded_connection_retries=false", "features.instant_interrupt=false"];

/// Held for the length of a turn, so that its server is not retired.
pub(crate) type Working = Arc<()>;

/// A running app-server. It ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct AppServer(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    rpc: Arc<Rpc>,
    process: tokio::sync::Mutex<Supervised>,
    codex: Codex,
    project: PathBuf,
    /// The settings that it was started with, beyond the usual ones.
    more_settings: Vec<String>,
    login: Option<SystemTime>,
    started_at: Instant,
    /// Its model provider needs no login.
    needs_no_login: AtomicBool,
    /// It has run a turn, or has found the user signed out.
    has_tried_login: AtomicBool,
    working: Working,
    /// The parameters that each loaded thread was opened with.
    loaded: Mutex<HashMap<String, Value>>,
    /// A thread that was started ahead of need.
    spare: tokio::sync::Mutex<Option<String>>,
}

impl AppServer {
    pub async fn start(codex: &Codex, project: &Path, socket: &Path) -> Result<Self, Error> {
        Self::start_with(codex, project, socket, &[]).await
    }

    /// A server whose threads can have the model catalog in this `file`.
    pub async fn start_for_catalog(codex: &Codex, project: &Path, socket: &Path, file: &Path) -> Result<Self, Error> {
        Self::start_with(codex, project, socket, catalog_setting(codex, file).as_deref().as_slice()).await
    }

    pub fn can_use_catalog(&self, file: &Path) -> bool {
        catalog_setting(&self.0.codex, file).is_none_or(|setting| self.0.more_settings.contains(&setting))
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
        let rpc =
            platform::timeout(START_TIMEOUT, connect).await.unwrap_or_else(|_| Err("its socket never opened".into()));
        let rpc = rpc.map_err(|cause| codex.cannot_start(cause))?;
        let client = json!({"name": "nightshift", "title": "Nightshift", "version": env!("CARGO_PKG_VERSION")});
        let capabilities = json!({"experimentalApi": true, "optOutNotificationMethods": ["rawResponseItem/completed"]});
        let hello = json!({"clientInfo": client, "capabilities": capabilities});
        rpc.command("initialize", hello)
            .await
            .map_err(|_| codex.cannot_start("its app-server refused the connection"))?;
        rpc.send(json!({"method": "initialized"})).await;

        let codex = codex.clone();
        let project = project.to_owned();
        Ok(Self(Arc::new(Inner {
            rpc,
            process: process.into(),
            codex,
            project,
            more_settings: more.iter().map(|setting| (*setting).to_owned()).collect(),
            login,
            started_at: Instant::now(),
            needs_no_login: AtomicBool::new(false),
            has_tried_login: AtomicBool::new(false),
            working: Working::default(),
            loaded: Mutex::default(),
            spare: Default::default(),
        })))
    }

    /// False once the server has died, or the user may have signed in anew: a server keeps the login it started with.
    /// Codex's own renewal of its token looks the same, so see [`Self::is_working`] before stopping it.
    pub fn serves(&self, project: &Path) -> bool {
        let Inner { rpc, login, needs_no_login, has_tried_login, started_at, .. } = &*self.0;
        let is_new = started_at.elapsed() < UNDATED_LOGIN_HOLDS && !has_tried_login.load(Ordering::Relaxed);
        let knows_login = login.is_some() || needs_no_login.load(Ordering::Relaxed) || is_new;
        rpc.is_open() && self.0.project == project && knows_login && *login == self.0.codex.search.login_stamp()
    }

    /// Whether a turn is under way.
    pub fn is_working(&self) -> bool {
        self.0.rpc.is_open() && Arc::strong_count(&self.0.working) > 1
    }

    pub fn has_ended(&self) -> bool {
        self.0.process.try_lock().is_ok_and(|mut process| process.has_ended())
    }

    /// Whether a turn, or anything else, holds another clone.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub async fn stop(&self) {
        self.0.rpc.close();
        self.0.process.lock().await.stop().await;
    }

    /// The kind of login: "chatgpt", "apiKey", or "provider" for one that needs none.
    pub async fn login(&self) -> Result<String, Error> {
        let answer: wire::GetAccountResponse = self.0.rpc.call("account/read", json!({})).await?;
        self.0.needs_no_login.store(!answer.requires_openai_auth, Ordering::Relaxed);
        match answer.account {
            Some(account) => Ok(account.kind),
            None if answer.requires_openai_auth => {
                self.0.has_tried_login.store(true, Ordering::Relaxed);
                Err(Error::SignedOut)
            }
            None => Ok("provider".to_owned()),
        }
    }

    /// The settings in force in the project, from all of Codex's layers. A server that does not answer is stopped.
    pub async fn settings(&self) -> Result<UserConfig, Error> {
        #[derive(Deserialize)]
        struct Effective {
            config: UserConfig,
        }
        let rpc = &self.0.rpc;
        let ask = async {
            tokio::try_join!(
                rpc.call::<Effective>("config/read", json!({"cwd": self.0.project.to_string_lossy()})),
                rpc.call::<wire::ConfigRequirementsReadResponse>("configRequirements/read", Value::Null),
            )
        };
        let Ok(answers) = platform::timeout(FROZEN_AFTER, ask).await else {
            self.stop().await;
            return Err(Error::Died(format!("no answer in {} s", FROZEN_AFTER.as_secs())));
        };
        let (Effective { mut config }, managed) = answers.map_err(|error| match error {
            Error::Failed(cause) => Error::BadConfig { path: self.0.codex.search.codex_home.clone(), cause },
            other => other,
        })?;
        config.is_unmanaged = managed.requirements.is_none();
        config.allowed_profiles = managed.requirements.and_then(|required| required.allowed_permission_profiles);
        Ok(config)
    }

    /// Whether the server still answers. One that does not is stopped.
    pub async fn is_responsive(&self) -> bool {
        let ping = self.0.rpc.command("thread/loaded/list", json!({}));
        let answers = matches!(platform::timeout(FROZEN_AFTER, ping).await, Ok(Ok(())));
        if !answers {
            tracing::warn!("the app-server does not answer, and is stopped");
            self.stop().await;
        }
        answers
    }

    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        let listed: wire::ModelListResponse = self.0.rpc.call("model/list", json!({"includeHidden": true})).await?;
        Ok(listed.data.into_iter().map(Model::from).collect())
    }

    /// The hooks that apply in the project.
    pub async fn hooks(&self) -> Result<Vec<Hook>, Error> {
        let params = json!({"cwds": [self.0.project.to_string_lossy()]});
        let listed: wire::HooksListResponse = self.0.rpc.call("hooks/list", params).await?;
        Ok(listed.data.into_iter().flat_map(|list| list.hooks).collect())
    }

    /// Asks OpenAI for the plan's limits. A login without a plan has none.
    pub async fn read_usage(&self) -> Option<Usage> {
        let answer = self.0.rpc.call::<wire::GetAccountRateLimitsResponse>("account/rateLimits/read", json!({})).await;
        let answer = answer.inspect_err(|error| tracing::info!(%error, "Codex's limits are unknown")).ok()?;
        let own = answer.rate_limits_by_limit_id.and_then(|families| Usage::read(families.get("codex")?));
        own.or_else(|| Usage::read(&answer.rate_limits))
    }

    /// The limits that came with a turn, if any did since the last call.
    pub fn take_usage(&self) -> Option<Usage> {
        self.0.rpc.usage.lock().take()
    }

    pub(crate) async fn begin(&self, spec: &TurnSpec) -> Result<Begun, Error> {
        spec.check_size()?;
        let working = self.0.working.clone();
        self.0.has_tried_login.store(true, Ordering::Relaxed);
        let thread = self.take_thread(spec.thread.as_deref(), &spec.setup).await?;
        if !spec.history.is_empty() {
            let items: Vec<_> = spec.history.iter().map(history_item).collect();
            self.0.rpc.command("thread/inject_items", json!({"threadId": thread, "items": items})).await?;
        }
        let messages = self.0.rpc.listen(&thread);
        let Setup { project, model, effort, output_schema, .. } = &spec.setup;
        let input = input(&spec.prompt, &spec.images);
        let params = json!({"threadId": thread, "cwd": project.to_string_lossy(), "model": model, "effort": effort, "summary": "auto", "input": input, "outputSchema": output_schema});
        let id = self.0.rpc.call::<wire::TurnStartResponse>("turn/start", params).await?.turn.id;
        Ok(Begun { working, thread, id, messages, codex_home: self.0.codex.search.codex_home.clone() })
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

    /// Makes a thread that holds `history`, for another Codex to resume.
    pub async fn store_thread(&self, setup: &Setup, history: &[Message]) -> Result<String, Error> {
        let thread = self.open(None, setup).await?;
        let items: Vec<_> = history.iter().map(history_item).collect();
        self.0.rpc.command("thread/inject_items", json!({"threadId": thread, "items": items})).await?;
        self.release(&thread).await;
        Ok(thread)
    }

    /// Starts a thread, only to see that it can.
    pub async fn try_thread(&self, setup: &Setup) -> Result<(), Error> {
        let thread = self.open(None, setup).await?;
        self.release(&thread).await;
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
        let unload = async {
            self.0.rpc.command("thread/unsubscribe", json!({"threadId": thread})).await?;
            let is_last = |body| matches!(body, Body::Notification(Notification::ThreadClosed {}));
            while messages.recv().await.is_some_and(|message| !is_last(message.body)) {}
            Ok::<_, Error>(())
        };
        if !matches!(platform::timeout(Duration::from_secs(5), unload).await, Ok(Ok(()))) {
            tracing::warn!(thread, "the app-server did not let go of a thread");
        }
    }

    /// Loads or starts a thread. A loaded one ignores new settings, so it is reloaded when they differ.
    async fn open(&self, thread: Option<&str>, setup: &Setup) -> Result<String, Error> {
        setup.permissions.check(self.0.codex.version)?;
        let mut params = opening(setup);
        params["model"] = json!(setup.model);
        if let Some(effort) = &setup.effort {
            params["config"]["model_reasoning_effort"] = json!(effort);
        }
        let opened: wire::ThreadStartResponse = match thread {
            Some(thread) if self.is_loaded(thread, setup) => return Ok(thread.to_owned()),
            Some(thread) => {
                self.release(thread).await;
                params.as_object_mut().map(|params| params.remove("dynamicTools"));
                params["threadId"] = thread.into();
                params["excludeTurns"] = true.into();
                self.0.rpc.call("thread/resume", params).await.map_err(|error| match error {
                    Error::Failed(message) => Error::ThreadLost(message),
                    other => other,
                })?
            }
            None => {
                params["ephemeral"] = setup.ephemeral.into();
                params["experimentalRawEvents"] = true.into();
                self.0.rpc.call("thread/start", params).await?
            }
        };
        let thread = opened.thread.id;
        self.0.loaded.lock().insert(thread.clone(), opening(setup));
        // An organization's requirements can replace the profile, and Codex reports no error.
        let in_force = opened.active_permission_profile.map_or(opened.sandbox.kind.clone(), |profile| profile.id);
        if let Err(error) = setup.permissions.accept(&in_force, opened.sandbox.kind == "readOnly") {
            self.release(&thread).await;
            return Err(error);
        }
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
    let mut params = json!({
        "permissions": setup.permissions.profile(),
        "config": setup.supervised(|_| true),
        "approvalPolicy": if setup.asks { "on-request" } else { "never" },
        "developerInstructions": setup.instructions,
        "baseInstructions": setup.base_instructions,
    });
    if setup.has_plain_tools {
        params["dynamicTools"] = json!(setup.tools);
    } else if !setup.tools.is_empty() {
        let namespace =
            json!({"type": "namespace", "name": NAMESPACE, "description": "The chat's tools", "tools": setup.tools});
        params["dynamicTools"] = json!([namespace]);
        // Called from a script, a tool would be given up on after 30 s, and its images would come as text.
        params["config"]["features.code_mode.direct_only_tool_namespaces"] = json!([NAMESPACE]);
    }
    params
}

fn catalog_setting(codex: &Codex, file: &Path) -> Option<String> {
    (codex.version < CATALOG_PER_THREAD).then(|| format!("model_catalog_json={}", json!(file.to_string_lossy())))
}

fn history_item(Message { role, text }: &Message) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]})
}

impl Codex {
    /// The settings in force in `project`, from an app-server that is started for the purpose.
    pub async fn settings(&self, project: &Path) -> Result<UserConfig, Error> {
        let folder = tempfile::tempdir_in("/tmp").map_err(|error| self.cannot_start(error))?;
        match AppServer::start(self, project, &folder.path().join("codex")).await {
            Ok(server) => {
                let settings = server.settings().await;
                server.stop().await;
                settings
            }
            Err(error) => {
                tracing::warn!(%error, "no app-server can be asked for Codex's settings, so its files are read");
                UserConfig::from_files(&self.search.codex_home, project)
            }
        }
    }
}

pub(crate) fn input(text: &str, images: &[PathBuf]) -> Vec<Value> {
    let images = images.iter().map(|path| json!({"type": "localImage", "path": path.to_string_lossy()}));
    std::iter::once(json!({"type": "text", "text": text})).chain(images).collect()
}

/// A turn that the server has accepted.
pub(crate) struct Begun {
    pub working: Working,
    pub thread: String,
    pub id: String,
    pub messages: tokio::sync::mpsc::Receiver<Incoming>,
    pub codex_home: std::path::PathBuf,
}
