//! Why Codex could not do something. Each message gives the cause and the next step.

use std::path::PathBuf;

use standin::{Failure, Fault, Setback};

use crate::wire::TurnError;
use crate::{OLDEST, Version};

#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Error {
    #[error("Codex is not installed. Install it with `npm install -g @openai/codex`, then run `codex login`.")]
    NotInstalled,
    #[error("The setting `codex` names {0}, and there is no program there. Correct that setting, or remove it.")]
    Misplaced(PathBuf),
    #[error(
        "Codex {0} is too old: Nightshift needs {OLDEST} or later. Update it with `npm install -g @openai/codex@latest`."
    )]
    TooOld(Version),
    #[error("Codex at {program} could not start ({cause}). Run `nightshift doctor`.")]
    CannotStart { program: PathBuf, cause: String },
    #[error("Codex's settings in {path} cannot be read ({cause}). Correct that file.")]
    BadConfig { path: PathBuf, cause: String },
    #[error("Codex is signed out. Run `codex login`.")]
    SignedOut,
    #[error("Codex is at its own usage limit.")]
    AtLimit,
    /// No reset ends this: credits are spent, or a spending cap is reached.
    #[error("OpenAI refuses Codex's requests: {0} No reset will change that.")]
    OutOfCredits(String),
    #[error("Codex's sandbox cannot start ({0}). Run `nightshift doctor`, which names the fix.")]
    NoSandbox(String),
    #[error(
        "Codex is held back: your organization's requirements for Codex replace Nightshift's permissions with {0}, which would let it do more than this chat allows. Ask your administrator to allow the permission profile `nightshift`."
    )]
    Overruled(String),
    #[error(
        "Codex started a subagent of its own, which Nightshift cannot supervise, so it was stopped. Ask your administrator whether a requirement forces that feature on."
    )]
    Unsupervised,
    #[error(
        "Codex is held back: {link} is a link, which Codex {version} cannot guard. Update it with `npm install -g @openai/codex@latest`."
    )]
    CannotGuard { link: String, version: Version },
    #[error("Codex's message {0} has a shape that this Nightshift does not know. Upgrade Nightshift.")]
    NotUnderstood(String),
    #[error("Codex cannot reach OpenAI ({0}). Check your network.")]
    Unreachable(String),
    #[error(
        "The message has {0} characters, and Codex takes at most {MAX_PROMPT}. Put the long part in a file and name the file."
    )]
    TooLarge(usize),
    /// The thread is gone, archived, held by another Codex, or belongs to another login.
    #[error("Codex cannot continue its thread ({0}). It gets a new one the next time.")]
    ThreadLost(String),
    #[error("Codex stopped unexpectedly ({0}).")]
    Died(String),
    #[error("Codex's context is full. If that goes on, lower the `budget` setting, or choose a larger model.")]
    ContextFull,
    /// The provider has understood the request, and will not serve it.
    #[error("Codex's request was refused ({0}). Check its model with /nightshift model, or run `nightshift doctor`.")]
    Refused(String),
    #[error("Codex failed ({0}). If that goes on, run `nightshift doctor`.")]
    Failed(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        // A provider's message may quote the request, so only the kind of error is logged.
        tracing::warn!(kind = <&str>::from(&error), "Codex has failed");
        let kind = match error {
            // A failure that is not known costs less if it is retried than if it ends a night.
            Error::Unreachable(_) | Error::Failed(_) => Setback::Passing,
            Error::Died(_) | Error::CannotStart { .. } => Setback::Died,
            Error::ThreadLost(_) => Setback::Forgot,
            Error::ContextFull => Setback::Full,
            Error::AtLimit => Setback::Spent { until: None },
            Error::SignedOut
            | Error::OutOfCredits(_)
            | Error::Refused(_)
            | Error::NotInstalled
            | Error::Misplaced(_)
            | Error::TooOld(_)
            | Error::BadConfig { .. }
            | Error::CannotGuard { .. } => Setback::Unusable,
            Error::NoSandbox(_)
            | Error::Overruled(_)
            | Error::Unsupervised
            | Error::NotUnderstood(_)
            | Error::TooLarge(_) => Setback::Fatal,
        };
        let fault = match error {
            Error::NotInstalled | Error::Misplaced(_) | Error::TooOld(_) | Error::CannotStart { .. } => Fault::Setup,
            Error::SignedOut | Error::AtLimit => Fault::Account,
            _ => Fault::Provider,
        };
        kind.because(error).of(fault)
    }
}

impl Error {
    pub(crate) fn from_turn(TurnError { message, codex_error_info, .. }: &TurnError) -> Self {
        match (codex_error_info.as_str().unwrap_or_default(), Self::from_message(message)) {
            ("unauthorized", _) => Self::SignedOut,
            ("contextWindowExceeded", _) => Self::ContextFull,
            ("badRequest" | "cyberPolicy" | "misalignmentPolicyViolation", Self::Failed(message)) => {
                Self::Refused(message)
            }
            // Codex gives a plan's limit and spent credits the same code.
            ("usageLimitExceeded", Self::Failed(message)) => Self::OutOfCredits(message),
            (code, Self::Failed(message)) if code.ends_with("SpendLimitExceeded") => Self::OutOfCredits(message),
            (_, error) => error,
        }
    }

    /// Sorts one of Codex's own messages. `exec` gives nothing but prose, so the words decide on both engines.
    pub(crate) fn from_message(message: &str) -> Self {
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let message: String = message.trim().chars().take(500).collect();
        // Codex passes such a body on as it is, and puts its own words before any other.
        let is_body_of_400 = message.starts_with('{');
        if says(&["hit your usage limit"]) {
            Self::AtLimit
        } else if says(&["out of credits", "spend cap", "spend limit", "quota exceeded", "upgrade to plus:"]) {
            Self::OutOfCredits(message)
        } else if says(&["can't mkdir parents", "can't bind mount", "can't find source path", "can't create file"]) {
            // A path has vanished while the sandbox was mounting it, which the next start will not meet.
            Self::Failed(message)
        } else if says(&["bwrap:", "bubblewrap", "sandbox-exec:"]) {
            Self::NoSandbox(message)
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
        } else if says(&["ran out of room", "context_length_exceeded", "maximum context length", "exceeds the context"])
        {
            Self::ContextFull
        } else if says(&[
            "connection failed",
            "routing discovery failed",
            "error sending request",
            "stream disconnected",
        ]) {
            Self::Unreachable(message)
        } else if is_body_of_400
            || says(&[
                "invalid_request_error",
                "is not supported",
                "missing environment variable",
                "status 400",
                "status 402",
                "status 404",
                "status 422",
            ])
        {
            Self::Refused(message)
        } else {
            Self::Failed(message)
        }
    }
}

/// The most characters that Codex takes in one prompt.
pub const MAX_PROMPT: usize = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_sorted_by_what_could_cure_it() {
        for (message, kind) in [
            ("Selected model is at capacity. Please try a different model.", Setback::Passing),
            ("unexpected status 503 Service Unavailable", Setback::Passing),
            ("exceeded retry limit, last status: 429 Too Many Requests", Setback::Passing),
            ("stream disconnected before completion", Setback::Passing),
            ("Something that no Codex has said yet", Setback::Passing),
            ("bwrap: Can't mkdir parents for /run/gone.sock: Read-only file system", Setback::Passing),
            ("bwrap: setting up uid map: Permission denied", Setback::Fatal),
            ("Codex ran out of room in the model's context window.", Setback::Full),
            (r#"{"error":{"code":"context_length_exceeded"}}"#, Setback::Full),
            (r#"{"detail":"No such model."}"#, Setback::Unusable),
            ("unexpected status 401 Unauthorized", Setback::Unusable),
            ("no rollout found for thread", Setback::Forgot),
            ("You’ve hit your usage limit.", Setback::Spent { until: None }),
        ] {
            assert_eq!(Failure::from(Error::from_message(message)).kind, kind, "{message}");
        }
    }
}
