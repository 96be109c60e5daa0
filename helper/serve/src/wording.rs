//! Times and sources as the user reads them.

use config::fallback::Fallback;
use handoff::text::line;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A time in the user's zone, with its day unless it comes within a day.
pub(crate) fn when(time: Timestamp) -> String {
    let is_soon = time.duration_since(Timestamp::now()).as_hours() < 20;
    time.to_zoned_datetime(TimeZone::system()).strftime(if is_soon { "%H:%M" } else { "%a %H:%M" }).to_string()
}

/// The stand-in of a source, as the subject of a sentence.
pub(crate) fn who(fallback: Option<&Fallback>) -> String {
    fallback.map_or("Codex".into(), |fallback| line(fallback.model_name(), 40))
}

/// Who gets the chat when that source answers.
pub(crate) fn place(fallback: Option<&Fallback>) -> String {
    line(fallback.and_then(Fallback::place).unwrap_or("OpenAI"), 60)
}

/// Outside text that the host must not take for a reminder of its own.
pub(crate) fn defused(text: &str) -> String {
    text.replace("<system-reminder", "<quoted-reminder")
}
