//! Why Codex could not do something. Each message gives the cause and the next step.

use std::path::PathBuf;

use jiff::{Timestamp, ZonedDateTime};
use standin::{Failure, Fault, Flaw, Setback};

use crate::wire::TurnError;
use crate::{OLDEST, Version, reset};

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
    #[error("OpenAI does not take Codex's login. If that goes on, run `codex login`.")]
    LoginRefused,
    #[error("Codex's provider has no key ({0}). Set that where you start Claude Code.")]
    NoKey(String),
    /// With the reset, if Codex names one.
    #[error("Codex is at its own usage limit.")]
    AtLimit(Option<Timestamp>),
    /// Credits are spent, or a spending cap is reached. A workspace's plan may have a reset all the same.
    #[error("OpenAI refuses Codex's requests: {0}")]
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
    #[error(
        "Codex's provider does not serve it ({0}). Check its model with /nightshift model, or run `nightshift doctor`."
    )]
    NotServed(String),
    #[error("Codex's provider does not take an image in the chat ({0}).")]
    BadImage(String),
    #[error("Codex's provider has stopped the request for its content ({0}). Reword it, or leave it to Claude.")]
    Flagged(String),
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
            Error::LoginRefused | Error::NotServed(_) => Setback::Denied,
            Error::Refused(_) => Setback::Refused,
            Error::BadImage(_) => Setback::Flawed(Flaw::Image),
            Error::Flagged(_) => Setback::Flawed(Flaw::Content),
            Error::AtLimit(until) => Setback::Spent { until },
            Error::OutOfCredits(_) => Setback::Spent { until: None },
            Error::SignedOut
            | Error::NoKey(_)
            | Error::NotInstalled
            | Error::Misplaced(_)
            | Error::TooOld(_)
            | Error::BadConfig { .. } => Setback::Unusable,
            Error::CannotGuard { .. }
            | Error::NoSandbox(_)
            | Error::Overruled(_)
            | Error::Unsupervised
            | Error::NotUnderstood(_)
            | Error::TooLarge(_) => Setback::Unfit,
        };
        let fault = match error {
            Error::NotInstalled | Error::Misplaced(_) | Error::TooOld(_) | Error::CannotStart { .. } => Fault::Setup,
            Error::SignedOut | Error::LoginRefused | Error::AtLimit(_) => Fault::Account,
            _ => Fault::Provider,
        };
        kind.because(error).of(fault)
    }
}

impl Error {
    pub(crate) fn from_turn(TurnError { message, codex_error_info, .. }: &TurnError) -> Self {
        match (codex_error_info.as_str().unwrap_or_default(), Self::from_message(message)) {
            ("unauthorized", _) => Self::LoginRefused,
            ("contextWindowExceeded", _) => Self::ContextFull,
            ("badRequest", Self::Failed(message)) => Self::Refused(message),
            (code, Self::Failed(message) | Self::Refused(message)) if code.contains("Policy") => Self::Flagged(message),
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
            Self::AtLimit(reset::named_in(&message, &ZonedDateTime::now()))
        } else if says(&["out of credits", "spend cap", "spend limit", "quota exceeded", "upgrade to plus:"]) {
            Self::OutOfCredits(message)
        } else if says(&["can't mkdir parents", "can't bind mount", "can't find source path", "can't create file"]) {
            // A path has vanished while the sandbox was mounting it, which the next start will not meet.
            Self::Failed(message)
        } else if says(&["bwrap:", "bubblewrap", "sandbox-exec:"]) {
            Self::NoSandbox(message)
        } else if says(&["401 unauthorized", "token could not be refreshed", "not logged in"]) {
            Self::LoginRefused
        } else if says(&["missing environment variable"]) {
            Self::NoKey(message)
        } else if says(&["invalid image", "valid image", "image_parse_error", "unsupported image"]) {
            Self::BadImage(message)
        } else if says(&["content_filter", "content_policy", "usage policy", "was flagged", "invalid prompt"]) {
            Self::Flagged(message)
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
        } else if says(&["is not supported", "status 402", "status 403", "status 404"]) {
            Self::NotServed(message)
        } else if is_body_of_400 || says(&["invalid_request_error", "status 400", "status 413", "status 422"]) {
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
            ("bwrap: setting up uid map: Permission denied", Setback::Unfit),
            ("Codex ran out of room in the model's context window.", Setback::Full),
            (r#"{"error":{"code":"context_length_exceeded"}}"#, Setback::Full),
            (r#"{"detail":"No such model."}"#, Setback::Refused),
            ("unexpected status 401 Unauthorized", Setback::Denied),
            ("unexpected status 404 Not Found", Setback::Denied),
            ("Invalid image in your last message. Please remove it and try again.", Setback::Flawed(Flaw::Image)),
            ("Invalid prompt: your prompt was flagged", Setback::Flawed(Flaw::Content)),
            ("stream disconnected before completion: reason: content_filter", Setback::Flawed(Flaw::Content)),
            ("Your workspace is out of credits.", Setback::Spent { until: None }),
            ("no rollout found for thread", Setback::Forgot),
            ("You’ve hit your usage limit.", Setback::Spent { until: None }),
        ] {
            assert_eq!(Failure::from(Error::from_message(message)).kind, kind, "{message}");
        }
    }
}
