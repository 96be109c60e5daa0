//! What an MCP caller is told of a task that failed, and what only the log gets.

use handoff::mask;
use handoff::text::line;
use jobs::{Cause, State};
use serde_json::{Value, json};

const WITHHELD: &str = "Codex failed. Its error may quote the model provider, so it is only in Nightshift's log. \
    Read it there or run `nightshift doctor`, then run the task again.";

/// A result's `error`, if the task has ended badly.
pub(super) fn for_caller(state: &State) -> Option<Value> {
    let (code, message) = match state {
        State::Failed { cause, message } => match cause {
            Cause::UnknownWorkspace => ("UNKNOWN_WORKSPACE", message.as_str()),
            Cause::CodexUnavailable => ("CODEX_UNAVAILABLE", message.as_str()),
            Cause::Account | Cause::Unfinished => ("CODEX_EXECUTION_FAILED", message.as_str()),
            // A provider's error can repeat the key, in a shape that no mask knows.
            Cause::CodexFailed => ("CODEX_EXECUTION_FAILED", WITHHELD),
            Cause::NoAnswer => ("CODEX_PROTOCOL_ERROR", message.as_str()),
            Cause::Internal => ("INTERNAL_ERROR", message.as_str()),
        },
        State::Cancelled => ("CODEX_EXECUTION_FAILED", "The task was cancelled."),
        State::TimedOut => ("CODEX_EXECUTION_FAILED", "The task timed out. Raise `job_timeout` to give it longer."),
        State::Interrupted => {
            ("CODEX_EXECUTION_FAILED", "The task was interrupted, since its server ended. Run it again.")
        }
        State::Queued | State::Running | State::Completed => return None,
    };
    Some(json!({"code": code, "message": mask::secrets(message), "retryable": false}))
}

/// `cause` on one line, without the words of the provider's `secrets` or anything else that looks like one.
pub(super) fn for_log<'a>(cause: &str, secrets: impl Iterator<Item = &'a str>) -> String {
    // Word by word, since a provider repeats a key without the `Bearer` before it.
    let mut words: Vec<_> = secrets.flat_map(str::split_whitespace).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    let cause = words.into_iter().fold(cause.to_owned(), |cause, word| cause.replace(word, "[masked]"));
    line(&mask::secrets(&cause), 1_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gets_the_cause_without_the_providers_secrets() {
        let cause = "403: otter-walrus is not of\nteam otter";
        assert_eq!(
            for_log(cause, ["otter", "", "Bearer otter-walrus"].into_iter()),
            "403: [masked] is not of team [masked]"
        );
    }
}
