//! Why Codex could not do something. Each message gives the cause and the next step.

use std::path::PathBuf;

use crate::{MAX_PROMPT, OLDEST, Version};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("Codex is not installed. Install it with `npm install -g @openai/codex`, then run `codex login`.")]
    NotInstalled,
    #[error(
        "Codex {0} is too old: Nightshift needs {OLDEST} or later. Update it with `npm install -g @openai/codex@latest`."
    )]
    TooOld(Version),
    #[error("Codex at {program} could not start ({cause}). Run `nightshift doctor`.")]
    CannotStart { program: PathBuf, cause: String },
    #[error("Codex's settings in {path} cannot be read ({cause}). Correct that file.")]
    BadConfig { path: PathBuf, cause: String },
    #[error("Codex is signed out. Run `codex login`, then send your message again.")]
    SignedOut,
    #[error("Codex is at its own usage limit.")]
    AtLimit,
    #[error("Codex cannot reach OpenAI ({0}). Check your network, then send your message again.")]
    Unreachable(String),
    #[error(
        "The message has {0} characters, and Codex takes at most {MAX_PROMPT}. Put the long part in a file and name the file."
    )]
    TooLarge(usize),
    /// The thread is gone, archived, held by another Codex, or belongs to another login.
    #[error("Codex cannot continue its thread ({0}). Send your message again to start a new one.")]
    ThreadLost(String),
    #[error("Codex stopped unexpectedly ({0}). Send your message again to restart it.")]
    Died(String),
    #[error("Codex failed ({0}). Send your message again, or run `nightshift doctor`.")]
    Failed(String),
}

impl Error {
    /// Sorts one of Codex's own messages. `exec` gives nothing but prose, so the words decide on both engines.
    pub(crate) fn from_message(message: &str) -> Self {
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let message: String = message.trim().chars().take(500).collect();
        if says(&["hit your usage limit"]) {
            Self::AtLimit
        } else if says(&["401 unauthorized", "token could not be refreshed", "not logged in"]) {
            Self::SignedOut
        } else if says(&[
            "no rollout found",
            "is archived",
            "active writer",
            "thread not found",
            "encrypted content",
            "encrypted_content",
        ]) {
            Self::ThreadLost(message)
        } else if says(&[
            "connection failed",
            "routing discovery failed",
            "error sending request",
            "stream disconnected",
        ]) {
            Self::Unreachable(message)
        } else {
            Self::Failed(message)
        }
    }
}
