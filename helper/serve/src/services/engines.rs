//! Starts Codex when it is needed, and stops it when it is idle.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use codex::{AppServer, Catalogs, Codex, Driver, Error, UserConfig, Version};
use config::settings::Engine;
use config::{CHAT_VARIABLE, Environment, Settings};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use platform::Runtime;
use standin::Restraints;
use tokio::sync::Notify;

/// How long an idle server is kept while Codex is covering, or about to.
const KEEP_WARM: Duration = Duration::from_secs(30 * 60);
/// How long it is kept otherwise: for a follow-up to `/codex`.
const KEEP_AFTER_USE: Duration = Duration::from_secs(60);
/// A server that is due to stop, and still in use, is looked at again after this long.
const STILL_BUSY: Duration = Duration::from_millis(500);

/// Codex's settings are asked for again after this long, since not all of their sources are files.
const SETTINGS_HOLD: Duration = Duration::from_secs(60);

/// The model catalogs are made anew after this long, since OpenAI changes its own.
const CATALOGS_HOLD: Duration = Duration::from_secs(60 * 60);

/// Codex's settings as they were last read, and the state that their files were in.
struct KnownSettings {
    config: UserConfig,
    read_at: Instant,
    stamps: Vec<(PathBuf, Option<(SystemTime, u64)>)>,
}

pub(crate) struct Engines {
    environment: Environment,
    changed: Arc<Notify>,
    /// Codex gets only the variables that it needs, and commands not even those of its provider.
    is_isolated: bool,
    sockets: PathBuf,
    files: PathBuf,
    /// With the date of its program, so that an upgrade is noticed.
    found: Mutex<Option<(Codex, Option<SystemTime>)>>,
    server: tokio::sync::Mutex<Option<AppServer>>,
    /// Servers with an outdated login, each finishing its turn.
    retiring: Mutex<Vec<AppServer>>,
    sockets_named: AtomicU32,
    used_at: Mutex<Option<Instant>>,
    settings: Mutex<Option<KnownSettings>>,
    catalogs: tokio::sync::Mutex<Option<(Catalogs, Version, Instant)>>,
    /// The login that was last seen to be there, so that a turn need not check again.
    signed_in: Mutex<Option<SystemTime>>,
}

impl Engines {
    pub(crate) fn new(environment: Environment, runtime: &Runtime, changed: Arc<Notify>, is_isolated: bool) -> Self {
        Self {
            is_isolated,
            changed,
            environment,
            sockets: runtime.folder().to_owned(),
            files: runtime.files(),
            found: Mutex::default(),
            server: Default::default(),
            retiring: Mutex::default(),
            sockets_named: AtomicU32::new(0),
            used_at: Mutex::default(),
            settings: Mutex::default(),
            catalogs: Default::default(),
            signed_in: Mutex::default(),
        }
    }

    pub(crate) async fn codex(&self, settings: &Settings) -> Result<Codex, Error> {
        let date = |codex: &Codex| codex.program.metadata().and_then(|file| file.modified()).ok();
        if let Some((codex, _)) = self.found.lock().clone().filter(|(codex, then)| date(codex) == *then) {
            return Ok(codex);
        }
        let mut codex = Codex::locate(&self.environment.search(settings.codex.clone())).await?;
        if self.is_isolated {
            let config = UserConfig::read(&self.environment.codex_home)?;
            let set = |name: &str| Some((name.into(), self.environment.variables.get(name)?));
            let providers = config.provider_variables().into_iter().filter_map(set);
            codex.keep_only(providers.chain(self.environment.variables_for_codex()).collect());
        }
        *self.found.lock() = Some((codex.clone(), date(&codex)));
        Ok(codex)
    }

    /// The Codex whose sandbox runs the toolbox's commands.
    pub(crate) async fn codex_for_commands(&self, settings: &Settings) -> Result<Codex, Error> {
        let mut codex = self.codex(settings).await?;
        if self.is_isolated {
            codex.keep_only(self.environment.variables_for_codex());
        }
        Ok(codex)
    }

    /// The app-server, started if need be. It stays only while a clone is held, unless [`Self::touch`] is called.
    pub(crate) async fn server(&self, settings: &Settings, project: &Path) -> Result<AppServer, Error> {
        self.server_for(settings, project, None).await
    }

    /// The same, for threads with the model `catalog` in this file.
    async fn server_for(
        &self,
        settings: &Settings,
        project: &Path,
        catalog: Option<&Path>,
    ) -> Result<AppServer, Error> {
        let slot = &mut *self.server.lock().await;
        let fits = |server: &AppServer| server.serves(project) && catalog.is_none_or(|it| server.can_use_catalog(it));
        self.retiring.lock().extend(slot.take_if(|server| !fits(server)));
        let idle: Vec<_> = self.retiring.lock().extract_if(.., |server| !server.is_working()).collect();
        for server in idle {
            // It holds the lock on our thread.
            server.stop().await;
        }
        if let Some(server) = slot {
            return Ok(server.clone());
        }
        let codex = self.in_chat(self.codex(settings).await?, project);
        let server = match catalog {
            Some(file) => AppServer::start_for_catalog(&codex, project, &self.new_socket(), file).await,
            None => AppServer::start(&codex, project, &self.new_socket()).await,
        };
        let server = server.inspect_err(|error| tracing::warn!(%error, "the app-server cannot start"))?;
        tracing::info!(version = %codex.version, "an app-server has started");
        self.changed.notify_one();
        Ok(slot.insert(server).clone())
    }

    pub(crate) async fn catalogs(&self, settings: &Settings) -> Result<Catalogs, Error> {
        let slot = &mut *self.catalogs.lock().await;
        let codex = self.codex(settings).await?;
        match slot {
            Some((catalogs, version, made_at)) if *version == codex.version && made_at.elapsed() < CATALOGS_HOLD => {
                Ok(catalogs.clone())
            }
            _ => Ok(slot.insert((codex.tailor_catalogs(&self.files).await?, codex.version, Instant::now())).0.clone()),
        }
    }

    /// Codex's own settings, as they are in force in `project`.
    pub(crate) async fn codex_settings(&self, settings: &Settings, project: &Path) -> Result<UserConfig, Error> {
        let folders = project.ancestors().map(|folder| folder.join(".codex"));
        let files = folders.chain([self.environment.codex_home.clone()]).map(|folder| folder.join("config.toml"));
        let stamp = |file: &Path| file.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        let stamps: Vec<_> = files.map(|file| (file.clone(), stamp(&file))).collect();
        let holds = |known: &&KnownSettings| known.stamps == stamps && known.read_at.elapsed() < SETTINGS_HOLD;
        let known = self.settings.lock().as_ref().filter(holds).map(|known| known.config.clone());
        if let Some(config) = known {
            // A server that has frozen is stopped by the question.
            let server = self.server.lock().await.clone();
            OptionFuture::from(server.as_ref().map(AppServer::is_responsive)).await;
            return Ok(config);
        }
        let config = self.read_settings(settings, project).await?;
        // An organization's requirements can change at any time.
        let known = KnownSettings { config: config.clone(), read_at: Instant::now(), stamps };
        *self.settings.lock() = config.is_unmanaged.then_some(known);
        Ok(config)
    }

    pub(crate) async fn restraints(&self, settings: &Settings, project: &Path) -> Result<Restraints, Error> {
        Ok(self.codex_settings(settings, project).await?.restraints())
    }

    async fn read_settings(&self, settings: &Settings, project: &Path) -> Result<UserConfig, Error> {
        let codex = self.codex(settings).await?;
        if settings.engine == Engine::AppServer {
            self.touch();
            // A server that has frozen is stopped by the question, so the second goes to a new one.
            for is_last in [false, true] {
                let Ok(server) = self.server(settings, project).await else { break };
                match server.settings().await {
                    Err(Error::Died(cause)) if !is_last => tracing::warn!(cause, "the app-server is replaced"),
                    settings => return settings,
                }
            }
        }
        codex.settings(project).await
    }

    /// The chosen engine, signed in if it `needs_login`. `exec` never steps in, since no hook would see its actions.
    pub(crate) async fn driver(
        &self,
        settings: &Settings,
        project: &Path,
        catalog: &Path,
        needs_login: bool,
    ) -> Result<Driver, Error> {
        let codex = self.in_chat(self.codex(settings).await?, project);
        let driver = match settings.engine {
            Engine::Exec => Driver::Exec(codex.into()),
            Engine::AppServer => {
                self.touch();
                Driver::Server(self.server_for(settings, project, Some(catalog)).await?)
            }
        };
        // Signed out, Codex would send the chat anyway and retry for 14 seconds.
        let login = self.environment.search(None).login_stamp();
        if needs_login && (login.is_none() || *self.signed_in.lock() != login) {
            match &driver {
                Driver::Server(server) => drop(server.login().await?),
                Driver::Exec(codex) => codex.check_login().await?,
            }
            *self.signed_in.lock() = login;
        }
        Ok(driver)
    }

    /// Lets the room's hooks count this Codex as the chat that it answers in. One server outlasts `/clear`, hence a file.
    fn in_chat(&self, codex: Codex, project: &Path) -> Codex {
        let codex = codex.with_variable(CHAT_VARIABLE, self.sockets.join("chat"));
        // Codex's own patches and reads run in the sandbox too.
        self.environment.codex_tmp(project).into_iter().fold(codex, |codex, tmp| codex.with_variable("TMPDIR", tmp))
    }

    pub(crate) fn name_chat(&self, session: &str) {
        let file = self.sockets.join("chat");
        if store::read_text(&file).ok().as_deref() != Some(session)
            && let Err(error) = store::jot(&file, session.as_bytes())
        {
            tracing::warn!(%error, "the room cannot be told which chat Codex answers in");
        }
    }

    pub(crate) fn new_socket(&self) -> PathBuf {
        self.sockets.join(format!("codex-{}", self.sockets_named.fetch_add(1, Ordering::Relaxed) + 1))
    }

    pub(crate) fn touch(&self) {
        *self.used_at.lock() = Some(Instant::now());
        self.changed.notify_one();
    }

    /// Lets go of `thread`, if a server has it loaded.
    pub(crate) async fn release(&self, thread: &str) {
        let server = self.server.lock().await.clone();
        if let Some(server) = server {
            server.release(thread).await;
        }
    }

    /// Returns how soon to look again, unless no server is left.
    pub(crate) fn stop_if_idle(&self, keep_warm: bool) -> Option<Duration> {
        self.retiring.lock().retain(|server| !server.has_ended());
        for server in self.retiring.lock().iter().filter(|server| !server.is_working()) {
            let server = server.clone();
            tokio::spawn(async move { server.stop().await });
        }
        let keep = if keep_warm { KEEP_WARM } else { KEEP_AFTER_USE };
        let kept_for = self.used_at.lock().map_or(Duration::ZERO, |at| keep.saturating_sub(at.elapsed()));
        let Ok(mut slot) = self.server.try_lock() else { return Some(STILL_BUSY) };
        slot.take_if(|server| kept_for.is_zero() && !server.is_shared());
        if !self.retiring.lock().is_empty() {
            return Some(STILL_BUSY);
        }
        slot.as_ref().map(|_| kept_for.max(STILL_BUSY))
    }
}
