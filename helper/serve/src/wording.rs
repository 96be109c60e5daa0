//! Times, sources and dialogs as the user reads them.

use std::time::Duration;

use config::fallback::Fallback;
use handoff::limit::Limit;
use handoff::text::{line, time_of_day};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use machines::night::MAX_TRIES;

/// A time in the user's zone, with its day unless it comes within a day.
pub(crate) fn when(time: Timestamp) -> String {
    time_of_day(time, Timestamp::now(), &TimeZone::system())
}

/// The stand-in of a source, as the subject of a sentence.
pub(crate) fn who(fallback: Option<&Fallback>) -> String {
    fallback.map_or("Codex".into(), |fallback| line(fallback.model_name(), 40))
}

/// Who gets the chat when that source answers.
pub(crate) fn place(fallback: Option<&Fallback>) -> String {
    line(fallback.and_then(Fallback::place).unwrap_or("OpenAI"), 60)
}

/// Why a stand-in takes over, as a sentence.
pub(crate) fn claude_is_out(limit: Option<&Limit>) -> String {
    match limit {
        Some(Limit { is_outage: true, .. }) => "Claude is overloaded or down.".to_owned(),
        Some(Limit { name, resets_at: Some(reset), .. }) => {
            format!("Claude has reached its {name}, which resets at {}.", when(*reset))
        }
        Some(Limit { name, .. }) => format!("Claude has reached its {name}."),
        None => "Claude cannot answer.".to_owned(),
    }
}

/// What a dialog about `tool` asks for, such as "to run a command".
pub(crate) fn request_for(tool: &str) -> String {
    match tool {
        "Bash" | "Monitor" => "to run a command".to_owned(),
        "Edit" | "Write" | "NotebookEdit" => "to change a file".to_owned(),
        "Read" | "Glob" | "Grep" => "to read files".to_owned(),
        "AskUserQuestion" => "a question".to_owned(),
        "ExitPlanMode" => "you to approve a plan".to_owned(),
        tool => format!("to use {}", line(tool, 60)),
    }
}

/// The mod adds the time.
pub(crate) fn dialog_byline(who: &str, request: &str) -> String {
    format!("{who} asks {request}. With no answer, that is declined at")
}

/// What a model reads of a dialog that has timed out.
pub(crate) fn unanswered(timeout: Duration) -> String {
    format!("Declined, since nobody answered in {} s. Go on without it, and say so at the end.", timeout.as_secs())
}

/// What a model reads of a check that has failed for the `number`th time.
pub(crate) fn mend_the_check(number: u32, output: &str) -> String {
    defused(&format!(
        "the user's check has failed after the work (try {number} of {MAX_TRIES}). Fix the cause, and do not weaken the \
         check. If you cannot, or it failed before the work, say so plainly in your closing message.\n\n{output}"
    ))
}

/// Outside text that the host must not take for a reminder of its own.
pub(crate) fn defused(text: &str) -> String {
    text.replace("<system-reminder", "<quoted-reminder")
}
