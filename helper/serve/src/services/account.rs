//! Codex's limits and models, through a cache that all chats share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use codex::{Error, Model, Usage, UserConfig};
use config::{Environment, Settings};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::engines::Engines;

const FRESH_FOR: i64 = 5 * 60;
const SIGNED_OUT_FOR: i64 = 60;
const WAIT_FOR_READER: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Account {
    read_at: i64,
    /// The login that this was read under.
    login: Option<SystemTime>,
    /// "chatgpt", "apiKey" or "provider".
    pub kind: Option<String>,
    pub usage: Option<Usage>,
    pub models: Vec<Model>,
    /// Why Codex could not be asked.
    pub problem: Option<String>,
    /// The model and effort in the user's Codex settings.
    configured: (Option<String>, Option<String>),
    /// The models come from a provider of the user's own, and `models` does not list them.
    pub has_custom_provider: bool,
}

impl Account {
    /// The model and effort that a turn would use, as far as they are known.
    pub(crate) fn resolve(&self, settings: &Settings) -> (Option<String>, Option<String>) {
        let default = || self.models.iter().find(|model| model.is_default).map(|model| model.id.clone());
        let name = settings.model.clone().or(self.configured.0.clone()).or_else(default);
        let model = self.model(name.as_deref());
        let is_offered = |effort: &String| model.is_none_or(|model| model.efforts.contains(effort));
        let effort = settings.effort.clone().or(self.configured.1.clone()).filter(is_offered);
        (name, effort.or(model.map(|model| model.default_effort.clone())))
    }

    pub(crate) fn model(&self, name: Option<&str>) -> Option<&Model> {
        self.models.iter().find(|model| Some(model.id.as_str()) == name)
    }
}

pub(crate) struct AccountCache {
    environment: Environment,
    engines: Arc<Engines>,
    /// Our own reading. It serves where the shared cache cannot be written.
    known: Mutex<Account>,
    /// When the plan resets, if Codex has answered although that is used up.
    on_credits_until: Mutex<Option<i64>>,
}

impl AccountCache {
    pub(crate) fn new(environment: Environment, engines: Arc<Engines>) -> Self {
        Self { environment, engines, known: Mutex::default(), on_credits_until: Mutex::default() }
    }

    /// The last reading, however old.
    pub(crate) fn known(&self) -> Account {
        self.known.lock().clone()
    }

    /// What to ask Codex for. A thread keeps its last model and effort, so defaults are named too where known.
    pub(crate) fn model_and_effort(
        &self,
        settings: &Settings,
        config: &UserConfig,
    ) -> (Option<String>, Option<String>) {
        let account = &mut self.known.lock();
        account.configured = (config.model.clone(), config.model_reasoning_effort.clone());
        account.resolve(settings)
    }

    /// A reading that is at most five minutes old. Of all the chats that want one, one takes it.
    pub(crate) async fn fresh(&self, project: &Path, settings: &Settings) -> Account {
        if let Some(account) = self.cached(project) {
            return account;
        }
        let lock = self.lock(project).await;
        match self.cached(project) {
            Some(account) => account,
            None => self.read(project, settings, lock).await,
        }
    }

    /// A new reading, for when a turn has just changed the limits without reporting them.
    pub(crate) async fn reread(&self, project: &Path, settings: &Settings) -> Account {
        self.read(project, settings, self.lock(project).await).await
    }

    /// Shares the limits that came with a turn.
    pub(crate) fn record_usage(&self, project: &Path, usage: Usage) {
        self.keep(project, Account { usage: Some(usage), ..self.cached(project).unwrap_or_else(|| self.known()) });
    }

    /// The percentage of the week that is used, as last read.
    pub(crate) fn week_used(&self) -> Option<f64> {
        Some(self.known.lock().usage.as_ref()?.week(Timestamp::now().as_second())?.used_percent)
    }

    /// Whether the plan is used up, as last read.
    pub(crate) fn is_spent(&self) -> bool {
        self.spent_until().is_some()
    }

    pub(crate) fn note_credits(&self) {
        *self.on_credits_until.lock() = self.spent_until();
    }

    pub(crate) fn is_on_credits(&self) -> bool {
        self.is_spent() && self.on_credits_until.lock().is_some_and(|reset| reset > Timestamp::now().as_second())
    }

    pub(crate) fn spent_until(&self) -> Option<i64> {
        self.known.lock().usage.as_ref()?.spent_until(Timestamp::now().as_second())
    }

    async fn read(&self, project: &Path, settings: &Settings, _lock: Option<std::fs::File>) -> Account {
        let mut account = Account::default();
        let outcome = async {
            let codex = self.engines.codex(settings).await?;
            let server = self.engines.server(settings, project).await;
            let config = match &server {
                Ok(server) => server.settings().await?,
                Err(_) => UserConfig::from_files(&self.environment.codex_home, project)?,
            };
            account.has_custom_provider = config.has_custom_provider();
            account.configured = (config.model, config.model_reasoning_effort);
            match server {
                Ok(server) => {
                    account.models = server.models().await?;
                    account.kind = Some(server.login().await?);
                    account.usage = server.read_usage().await;
                }
                Err(_) => account.models = codex.models().await?,
            }
            Ok::<_, Error>(())
        };
        account.problem = outcome.await.err().map(|error| error.to_string());
        account.read_at = Timestamp::now().as_second();
        account.login = self.environment.search(None).login_stamp();
        self.keep(project, account.clone());
        account
    }

    fn cached(&self, project: &Path) -> Option<Account> {
        let now = Timestamp::now().as_second();
        let login = self.environment.search(None).login_stamp();
        let is_fresh = |account: &Account| {
            // Signing in to the keychain changes no file, so only asking again can show it.
            let fresh_for = if login.is_none() && account.kind.is_none() { SIGNED_OUT_FOR } else { FRESH_FOR };
            (0..fresh_for).contains(&now.saturating_sub(account.read_at)) && account.login == login
        };
        let mut known = self.known.lock();
        *known = store::load(&self.file(project)).ok().filter(is_fresh).or(Some(known.clone()).filter(is_fresh))?;
        Some(known.clone())
    }

    fn keep(&self, project: &Path, account: Account) {
        if let Err(error) = store::jot_down(&self.file(project), &account) {
            tracing::info!(%error, "Codex's limits cannot be shared with other chats");
        }
        *self.known.lock() = account;
    }

    /// The lock goes with its holder, so a killed reader blocks nobody.
    async fn lock(&self, project: &Path) -> Option<std::fs::File> {
        store::private_folder(&self.environment.cache).ok()?;
        let lock = std::fs::File::create(self.file(project).with_extension("lock")).ok()?;
        let wait = async {
            while matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(WAIT_FOR_READER, wait).await.ok().map(|()| lock)
    }

    fn file(&self, project: &Path) -> PathBuf {
        // A project with Codex settings of its own may have another model, or another provider.
        let home = &self.environment.codex_home;
        let own = UserConfig::project_folders(home, project).into_iter().next().unwrap_or_default();
        self.environment
            .cache
            .join(format!("codex-{}.json", store::name(&(home.to_string_lossy() + own.to_string_lossy()))))
    }
}
