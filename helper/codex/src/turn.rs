//! One turn of Codex's, on either engine.

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::exec::ExecTurn;
use crate::server_turn::ServerTurn;
use crate::{Approval, Error, Event, Permissions};

/// The most characters that Codex takes in one prompt.
pub const MAX_PROMPT: usize = 1 << 20;

/// How a thread is set up. Codex forgets most of this on a resume, so it is given every time.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub project: PathBuf,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permissions: Permissions,
    /// Whether Codex may ask for more than its sandbox allows. `exec` never can.
    pub asks: bool,
    /// Further settings overrides, by dotted key.
    pub config: Map<String, Value>,
    /// Keeps the thread off the disk.
    pub ephemeral: bool,
}

impl Setup {
    pub(crate) fn overrides(&self) -> Map<String, Value> {
        self.permissions.config().into_iter().chain(self.config.clone()).collect()
    }

    /// The setup as command-line flags, for `codex exec` and `codex resume`.
    pub fn flags(&self) -> Vec<String> {
        let mut overrides = self.overrides();
        overrides.insert("approval_policy".into(), if self.asks { "on-request" } else { "never" }.into());
        overrides.extend(self.model.clone().map(|model| ("model".into(), model.into())));
        overrides.extend(self.effort.clone().map(|effort| ("model_reasoning_effort".into(), effort.into())));
        let settings = overrides.iter().flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={}", toml(value))]);
        ["-C".to_owned(), self.project.to_string_lossy().into_owned()].into_iter().chain(settings).collect()
    }
}

fn toml(value: &Value) -> String {
    serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new())
        .map(|value| value.to_string())
        .unwrap_or_default()
}

/// An earlier message of the conversation.
#[derive(Clone, Debug)]
pub struct Message {
    /// "developer", "user" or "assistant".
    pub role: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct TurnSpec {
    /// The thread to continue, or none for a new one.
    pub thread: Option<String>,
    pub setup: Setup,
    /// Only the app-server takes history. For `exec` it must be part of the prompt.
    pub history: Vec<Message>,
    pub prompt: String,
    pub images: Vec<PathBuf>,
}

impl TurnSpec {
    pub(crate) fn check_size(&self) -> Result<(), Error> {
        let size = self.prompt.chars().count();
        if size > MAX_PROMPT { Err(Error::TooLarge(size)) } else { Ok(()) }
    }
}

#[derive(Debug)]
pub(crate) enum Engine {
    Server(ServerTurn),
    Exec(Box<ExecTurn>),
}

/// A running turn. It ends with [`Event::Done`], or with [`Turn::interrupt`].
#[derive(Debug)]
pub struct Turn {
    pub thread: String,
    pub(crate) engine: Engine,
}

impl Turn {
    /// The next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Event {
        match &mut self.engine {
            Engine::Server(turn) => turn.next().await,
            Engine::Exec(turn) => turn.next().await,
        }
    }

    /// Adds a message to the turn. False if the turn has ended or its engine cannot be steered.
    pub async fn steer(&self, text: &str, images: &[PathBuf]) -> bool {
        match &self.engine {
            Engine::Server(turn) => turn.steer(text, images).await,
            Engine::Exec(_) => false,
        }
    }

    pub async fn answer(&self, approval: &Approval, allow: bool) {
        if let Engine::Server(turn) = &self.engine {
            turn.answer(approval, allow).await;
        }
    }

    /// Stops Codex and the commands it started, and waits until they have stopped.
    pub async fn interrupt(&mut self) {
        match &mut self.engine {
            Engine::Server(turn) => turn.interrupt().await,
            Engine::Exec(turn) => turn.stop().await,
        }
    }

    /// Lets go of the thread after [`Event::Done`], so that the next turn can resume it.
    pub async fn close(self) {
        if let Engine::Exec(turn) = self.engine {
            turn.close().await;
        }
    }
}
