//! What one check gives.

use std::fmt::Display;
use std::time::Duration;

use codex::Error;

pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// What a check found out for later checks, and the words for its line; or the cause and the fix.
pub(super) type Finding<T = ()> = anyhow::Result<(T, String)>;

pub(super) fn found<T>(value: T, text: impl Display) -> Finding<T> {
    Ok((value, text.to_string()))
}

/// An error without its advice, which would be to run this command.
pub(super) fn cause(error: Error) -> String {
    match error {
        Error::CannotStart { cause, .. }
        | Error::NoSandbox(cause)
        | Error::Failed(cause)
        | Error::Died(cause)
        | Error::Unreachable(cause) => cause,
        other => other.to_string(),
    }
}
