//! What all requests and runs share. Each part guards its own state, and none of them knows who has the chat.

mod account;
mod browser_calls;
mod confined;
mod engines;
mod made;
mod notifier;
mod planted;
pub(crate) mod proof;
mod questions;
mod servers;
mod settings;
mod spending;
mod surveys;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

pub(crate) use self::account::Account;
use config::Environment;
pub(crate) use confined::{Confined, Recipe};
use futures_util::future::BoxFuture;
use jobs::StoredJobs;
pub(crate) use made::Made;
pub(crate) use notifier::Occasion;
use parking_lot::Mutex;
use platform::{Host, Runtime};
use protocol::{Choice, Event, Scene};
use record::Record;
use serde_json::Value;
pub use servers::Servers;
use tokio::sync::{Notify, watch};

use crate::outbox::Outbox;

/// How long a search for the projects that are switched off holds.
const NEIGHBOURS_HOLD: Duration = Duration::from_secs(60);

/// Answers a call of one of the bridge's tools, given its name and arguments.
pub(crate) type BridgeHandler = dyn Fn(String, Value) -> BoxFuture<'static, anyhow::Result<Value>> + Send + Sync;

pub(crate) struct Services {
    pub environment: Environment,
    pub host: Host,
    pub runtime: Runtime,
    pub outbox: Arc<Outbox>,
    /// Wakes the keeper. Whatever changes the view, or needs Codex, says so here.
    pub changed: Arc<Notify>,
    pub settings: settings::ChatSettings,
    pub engines: Arc<engines::Engines>,
    pub account: account::AccountCache,
    pub servers: Servers,
    pub spending: spending::Spending,
    pub jobs: jobs::Jobs,
    pub notifier: notifier::Notifier,
    /// Until when the strip suggests `/nightshift bedtime`.
    pub suggests_bedtime: Mutex<Option<Instant>>,
    /// The one that Claude has met last, while it holds.
    pub claudes_limit: Mutex<Option<handoff::limit::Limit>>,
    /// As the mod has last reported them.
    pub claudes_windows: Mutex<Vec<handoff::limit::Window>>,
    /// The task in hand is for a stand-in, so that the user has some of Claude's window left.
    pub spares_claude: AtomicBool,
    pub questions: questions::Questions,
    pub browser_calls: browser_calls::BrowserCalls,
    pub confined: confined::ConfinedCommands,
    proofs: proof::Proofs,
    /// The caller is not the user, but a client of `nightshift mcp`.
    pub is_isolated: bool,
    pub started_at: SystemTime,
    pub surveys: surveys::Surveys,
    /// When that search was made, from which project, and what it found.
    neighbours: Mutex<Option<(Instant, PathBuf, Vec<PathBuf>)>>,
    /// By the key of the run that each belongs to.
    pub bridges: Mutex<HashMap<String, Weak<BridgeHandler>>>,
    /// The chat on the screen, as of the mod's last request.
    pub on_screen: watch::Sender<Option<(Scene, Arc<Record>)>>,
    /// What Codex is thinking, or waiting for.
    pub activity: Mutex<Option<String>>,
    /// What each of this chat's background jobs is doing, by its id.
    pub job_progress: Mutex<BTreeMap<String, String>>,
}

impl Services {
    pub(crate) fn new(environment: Environment, is_isolated: bool) -> anyhow::Result<Self> {
        let runtime = Runtime::create(&environment.tmp)?;
        let changed = Arc::new(Notify::new());
        let engines = Arc::new(engines::Engines::new(environment.clone(), &runtime, changed.clone(), is_isolated));
        Ok(Self {
            host: Host::find(),
            outbox: Arc::default(),
            settings: settings::ChatSettings::new(environment.settings.clone()),
            account: account::AccountCache::new(environment.clone(), engines.clone()),
            servers: Servers::new(environment.clone()),
            spending: spending::Spending::new(environment.spending.clone()),
            jobs: environment.jobs(),
            questions: questions::Questions::new(changed.clone()),
            notifier: Default::default(),
            suggests_bedtime: Default::default(),
            claudes_limit: Default::default(),
            claudes_windows: Default::default(),
            spares_claude: Default::default(),
            browser_calls: Default::default(),
            confined: Default::default(),
            proofs: Default::default(),
            is_isolated,
            started_at: SystemTime::now(),
            surveys: Default::default(),
            neighbours: Mutex::default(),
            bridges: Mutex::default(),
            on_screen: watch::Sender::new(None),
            activity: Mutex::default(),
            job_progress: Mutex::default(),
            changed,
            engines,
            runtime,
            environment,
        })
    }

    pub(crate) fn scene(&self) -> Option<Scene> {
        Some(self.on_screen.borrow().as_ref()?.0.clone())
    }

    pub(crate) fn record(&self) -> Option<Arc<Record>> {
        Some(self.on_screen.borrow().as_ref()?.1.clone())
    }

    /// The settings as they were last read, with what is allowed in the chat's repository.
    pub(crate) fn settings_here(&self) -> Option<config::Settings> {
        let settings = self.settings.known()?;
        Some(match self.scene() {
            Some(scene) => settings.with_grants_of(&scene.project),
            None => settings,
        })
    }

    pub(crate) fn open_night(&self) -> Option<handoff::night::Night> {
        self.record()?.open_night()
    }

    /// `claude -p` with one prompt exits when its turn ends.
    pub(crate) fn stays_open(&self, scene: &Scene) -> bool {
        scene.attended || self.host.value_of("--input-format") == Some("stream-json")
    }

    /// The logins and the other projects that no command in `project` may read.
    pub(crate) async fn closed_places(&self, project: &Path, with_registry_logins: bool) -> Vec<PathBuf> {
        let known =
            self.neighbours.lock().clone().filter(|(at, from, _)| at.elapsed() < NEIGHBOURS_HOLD && from == project);
        let mut places = match known {
            Some((.., found)) => found,
            None => {
                let environment = self.environment.clone();
                let from = project.to_owned();
                let search = tokio::task::spawn_blocking(move || environment.withheld_projects(&from)).await;
                let found = search
                    .inspect_err(|error| tracing::error!(%error, "no other project is closed"))
                    .unwrap_or_default();
                *self.neighbours.lock() = Some((Instant::now(), project.to_owned(), found.clone()));
                found
            }
        };
        places.extend(self.environment.logins());
        places.extend(sandbox::registry_logins(&self.environment.home).filter(|_| with_registry_logins));
        places
    }

    /// Lets go of a stand-in's thread.
    pub(crate) async fn release(&self, thread: &str) {
        if !self.servers.threads.release(thread) {
            self.engines.release(thread).await;
        }
    }

    pub(crate) fn show_activity(&self, activity: Option<String>) {
        *self.activity.lock() = activity;
        self.changed.notify_one();
    }

    /// Leaves a mark on the disk for as long as the chat has work in hand.
    pub(crate) fn note_work_in_hand(&self, status: &machines::chat::Status) {
        if let Some((record, has_work)) = self.record().zip(status.has_work) {
            record.unfinished.set(&self.host.identity, has_work);
        }
    }

    /// Puts a question to the user, who may be away. Nothing if no answer came in time.
    pub(crate) fn ask(
        &self,
        title: &str,
        body: &str,
        offers_all: bool,
        timeout: Duration,
    ) -> impl Future<Output = Option<Choice>> + use<> {
        self.outbox.push(Event::Notify { text: title.to_owned() });
        self.notify(Occasion::Question, "A question waits for you.");
        self.questions.ask(title.to_owned(), body, offers_all, timeout)
    }
}
