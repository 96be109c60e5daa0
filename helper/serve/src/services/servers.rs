//! The Messages servers of the user's fallbacks: a client for each, with its key, and their threads.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::Duration;

use config::Environment;
use config::fallback::{Key, Server};
use handoff::mask::{self, Secrets};
use handoff::text::line;
use messages::{Access, Client, Dialect, Threads};
use platform::process::Supervised;
use standin::{Failure, Setback};

/// A password manager may ask the user first.
const KEY_TIMEOUT: Duration = Duration::from_secs(60);

struct Known {
    server: Server,
    client: Client,
    key: Option<String>,
}

pub struct Servers {
    environment: Environment,
    /// A key is kept until it is refused, since its store may have locked itself by the middle of the night.
    known: tokio::sync::Mutex<Vec<Known>>,
    pub threads: Arc<Threads>,
}

impl Servers {
    pub fn new(environment: Environment) -> Self {
        Self { environment, known: Default::default(), threads: Arc::default() }
    }

    /// `secrets` learns the key, so that no result or record shows it.
    pub(crate) async fn client(&self, server: &Server, secrets: &Secrets) -> Result<Client, Failure> {
        let client = self.prepare(server).await?;
        for key in self.known.lock().await.iter().flat_map(|it| &it.key) {
            secrets.learn(key);
        }
        Ok(client)
    }

    /// Fetches the key, and sends nothing.
    pub async fn prepare(&self, server: &Server) -> Result<Client, Failure> {
        let mut known = self.known.lock().await;
        known.retain(|it| !it.client.is_key_refused());
        if let Some(it) = known.iter().find(|it| it.server == *server) {
            return Ok(it.client.clone());
        }
        let key = match &server.key {
            Some(key) => Some(self.fetch(key).await.map_err(|cause| Setback::Unusable.because(cause))?),
            None => None,
        };
        let client = Client::new(&Access {
            base: &server.url,
            dialect: dialect(server),
            key: key.as_deref(),
            headers: &server.headers.0,
            authorities: &self.extra_authorities(),
        })?;
        known.push(Known { server: server.clone(), client: client.clone(), key });
        Ok(client)
    }

    /// Those that Claude Code trusts beside the system's. It too goes on without a file that cannot be read.
    fn extra_authorities(&self) -> Vec<u8> {
        let Some(file) = self.environment.variables.get("NODE_EXTRA_CA_CERTS") else { return Vec::new() };
        let read = std::fs::read(file).inspect_err(|error| tracing::warn!(%error, "NODE_EXTRA_CA_CERTS is left out"));
        read.unwrap_or_default()
    }

    async fn fetch(&self, key: &Key) -> Result<String, String> {
        let (text, advice) = match key {
            Key::Variable(name) => {
                (self.environment.variables.text(name), format!("Set {name} where you start Claude Code."))
            }
            Key::Command(words) => (Some(self.run(words).await?), "Its `key_command` has printed nothing.".into()),
        };
        // `pass` keeps notes in the lines after the first.
        let key = text
            .iter()
            .flat_map(|text| text.lines())
            .map(|line| line.trim_start_matches('\u{feff}').trim())
            .find(|key| !key.is_empty());
        key.map(str::to_owned).ok_or_else(|| format!("Its key is missing. {advice}"))
    }

    async fn run(&self, words: &[String]) -> Result<String, String> {
        let words: Vec<OsString> = words.iter().map(|word| self.environment.expanded(word.as_ref()).into()).collect();
        let argv: Vec<&OsStr> = words.iter().map(AsRef::as_ref).collect();
        let mut supervisor = platform::async_command(&self.environment.helper);
        // In the project, a relative name could run one of its files.
        supervisor.current_dir(&self.environment.home);
        let work =
            async { Supervised::spawn_unlogged(supervisor, &argv).await.map_err(|it| it.to_string())?.output().await };
        let late = |_| Err(format!("no answer in {} s", KEY_TIMEOUT.as_secs()));
        platform::timeout(KEY_TIMEOUT, work).await.unwrap_or_else(late).map_err(|cause| {
            format!("Its `key_command` has failed ({}). Run it yourself to see why.", line(&mask::secrets(&cause), 200))
        })
    }
}

fn dialect(server: &Server) -> Dialect {
    match server {
        _ if server.is_anthropics() => Dialect::Anthropic,
        _ if server.is_on_this_machine() => Dialect::Local,
        _ => Dialect::Remote,
    }
}
