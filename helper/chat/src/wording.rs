//! Times, sources, paths and lists as the user reads them.

use std::path::Path;

use config::fallback::Fallback;
use handoff::text::line;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A time in the user's zone, with its day unless it comes within a day.
pub fn when(time: Timestamp) -> String {
    let is_soon = time.duration_since(Timestamp::now()).as_hours() < 20;
    time.to_zoned_datetime(TimeZone::system()).strftime(if is_soon { "%H:%M" } else { "%a %H:%M" }).to_string()
}

/// The stand-in of a source, as the subject of a sentence.
pub fn who(fallback: Option<&Fallback>) -> String {
    fallback.map_or("Codex".into(), |fallback| line(fallback.model_name(), 40))
}

/// Who gets the chat when that source answers.
pub fn place(fallback: Option<&Fallback>) -> String {
    line(fallback.and_then(Fallback::place).unwrap_or("OpenAI"), 60)
}

/// `path` as the user would name it from `project`.
pub fn relative(path: &Path, project: &Path) -> String {
    let inside = path.strip_prefix(project).ok().or_else(|| path.strip_prefix(project.canonicalize().ok()?).ok());
    line(&inside.unwrap_or(path).to_string_lossy(), 1_000)
}

/// The first of `items`, and how many more there are. Nothing if there are none.
pub fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    list_up_to(30, items)
}

pub fn list_up_to(shown: usize, items: impl IntoIterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.into_iter().map(|item| line(&item, 200)).collect();
    if items.len() > shown {
        let more = items.split_off(shown).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}

/// Outside text that the host must not take for a reminder of its own.
pub fn defused(text: &str) -> String {
    text.replace("<system-reminder", "<quoted-reminder")
}
