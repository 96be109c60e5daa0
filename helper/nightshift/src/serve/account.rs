//! Codex's limits and models, through a cache that all chats share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use codex::{Error, Model, Usage, UserConfig};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Serve;
use crate::protocol::Scene;
use crate::settings::Settings;

const FRESH_FOR: i64 = 5 * 60;
const SIGNED_OUT_FOR: i64 = 60;
/// How soon a reading by another chat shows in this one.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const WAIT_FOR_READER: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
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
    pub fn resolve(&self, settings: &Settings) -> (Option<String>, Option<String>) {
        let default = || self.models.iter().find(|model| model.is_default).map(|model| model.id.clone());
        let name = settings.model.clone().or(self.configured.0.clone()).or_else(default);
        let model = self.model(name.as_deref());
        let is_offered = |effort: &String| model.is_none_or(|model| model.efforts.contains(effort));
        let effort = settings.effort.clone().or(self.configured.1.clone()).filter(is_offered);
        (name, effort.or(model.map(|model| model.default_effort.clone())))
    }

    pub fn model(&self, name: Option<&str>) -> Option<&Model> {
        self.models.iter().find(|model| Some(model.id.as_str()) == name)
    }
}

impl Serve {
    /// What to ask Codex for. A thread keeps its last model and effort, so defaults are named too where known.
    pub(super) fn model_and_effort(
        &self,
        settings: &Settings,
        config: &UserConfig,
    ) -> (Option<String>, Option<String>) {
        let account = &mut self.state.lock().account;
        account.configured = (config.model.clone(), config.model_reasoning_effort.clone());
        account.resolve(settings)
    }

    pub(super) async fn keep_account_fresh(self: Arc<Self>) {
        loop {
            // With no strip to draw, the limits are read only when something asks for them.
            let scene = self.state.lock().scene.clone().filter(|scene| scene.attended);
            let pause = match scene.filter(|_| self.settings().is_ok_and(|settings| settings.strip)) {
                Some(scene) => {
                    self.account(&scene).await;
                    LOOK_EVERY
                }
                None => LOOK_EVERY / 4,
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// A reading that is at most five minutes old. Of all the chats that want one, one takes it.
    pub(super) async fn account(&self, scene: &Scene) -> Account {
        let Ok(settings) = self.settings_in(scene) else { return Account::default() };
        if let Some(account) = self.cached_account() {
            return account;
        }
        let lock = self.lock_account().await;
        match self.cached_account() {
            Some(account) => account,
            None => self.read_account(scene, &settings, lock).await,
        }
    }

    /// A new reading, for when a turn has just changed the limits without reporting them.
    pub(super) async fn reread_account(&self, scene: &Scene, settings: &Settings) -> Account {
        self.read_account(scene, settings, self.lock_account().await).await
    }

    /// Shares the limits that came with a turn.
    pub(super) fn record_usage(&self, usage: Usage) {
        let account = self.state.lock().account.clone();
        self.keep_account(Account { usage: Some(usage), ..self.cached_account().unwrap_or(account) });
    }

    async fn read_account(&self, scene: &Scene, settings: &Settings, _lock: Option<std::fs::File>) -> Account {
        let mut account = Account::default();
        let outcome = async {
            let codex = self.engines.codex(settings).await?;
            let server = self.engines.server(settings, &scene.project).await;
            let config = match &server {
                Ok(server) => server.settings().await?,
                Err(_) => UserConfig::from_files(&self.machine.codex_home, &scene.project)?,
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
        (account.read_at, account.login) = (Timestamp::now().as_second(), self.machine.search(None).login_stamp());
        self.keep_account(account.clone());
        account
    }

    fn cached_account(&self) -> Option<Account> {
        let (now, login) = (Timestamp::now().as_second(), self.machine.search(None).login_stamp());
        let is_fresh = |account: &Account| {
            // Signing in to the keychain changes no file, so only asking again can show it.
            let fresh_for = if login.is_none() && account.kind.is_none() { SIGNED_OUT_FOR } else { FRESH_FOR };
            (0..fresh_for).contains(&now.saturating_sub(account.read_at)) && account.login == login
        };
        let file = self.account_file();
        let mut state = self.state.lock();
        // Our own reading serves where the cache cannot be written.
        state.account = store::load(&file).ok().filter(is_fresh).or(Some(state.account.clone()).filter(is_fresh))?;
        Some(state.account.clone())
    }

    fn keep_account(&self, account: Account) {
        let _ = store::save(&self.account_file(), &account);
        self.state.lock().account = account;
    }

    /// The lock goes with its holder, so a killed reader blocks nobody.
    async fn lock_account(&self) -> Option<std::fs::File> {
        store::private_folder(&self.machine.cache).ok()?;
        let lock = std::fs::File::create(self.account_file().with_extension("lock")).ok()?;
        let wait = async {
            while matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(WAIT_FOR_READER, wait).await.ok().map(|()| lock)
    }

    fn account_file(&self) -> PathBuf {
        // A project with Codex settings of its own may have another model, or another provider.
        let (home, project) =
            (&self.machine.codex_home, self.state.lock().scene.as_ref().map(|scene| scene.project.clone()));
        let own = project.and_then(|project| UserConfig::project_folders(home, &project).into_iter().next());
        let key = home.to_string_lossy() + own.as_ref().map(|folder| folder.to_string_lossy()).unwrap_or_default();
        self.machine.cache.join(format!("codex-{}.json", store::name(&key)))
    }
}
