//! Reads Claude Code's own markup. Whether a text is the user's is decided in [`crate::transcript`].

use std::ops::RangeInclusive;

use crate::turn_id::TurnId;

const OPEN: &str = "<system-reminder>";
const CLOSE: &str = "</system-reminder>";
const WRAP_UP: &str = "[Usage limit ";
const NOTIFICATION: &str = "<task-notification>";

/// What one piece of user-side text turns out to be.
#[derive(Debug, PartialEq)]
pub(crate) enum Piece<'a> {
    Prompt(&'a str),
    /// Words of the host's own: a skill's body, a hook's feedback, a task's notification.
    Host(&'a str),
    /// Something the user showed the model: a mentioned file, a `!` command, its output.
    Shown(String),
    Instructions(&'a str),
    /// What holds for the whole chat: a list of skills or agents, or a SessionStart hook's output.
    Background(&'a str),
    /// What goes with one prompt: a UserPromptSubmit hook's output, or the rules of plan mode.
    PromptContext(&'a str),
    /// The names of tools that ToolSearch can load, one to a line.
    DeferredTools(&'a str),
    /// The order to checkpoint and stop, which is for Claude alone.
    WrapUp,
    Summary(String),
    Note(&'a str),
    Command {
        name: &'a str,
        args: &'a str,
    },
    CommandOutput(&'a str),
    Noise,
}

/// How a summary opens, whether Claude Code or Codex wrote it.
pub(crate) const SUMMARY_OPENING: &str = "This session is being continued from a previous conversation";

/// Splits the reminders that the host appends to a text from the text itself.
pub(crate) fn split_reminders(text: &str) -> (&str, Vec<&str>) {
    let mut body = text;
    let mut reminders = Vec::new();
    while let Some((before, inside)) = body.trim_end().strip_suffix(CLOSE).and_then(|rest| rest.rsplit_once(OPEN)) {
        if !(before.is_empty() || before.ends_with('\n')) {
            break;
        }
        reminders.push(inside.trim());
        body = before.trim_end();
    }
    reminders.reverse();
    (body, reminders)
}

/// `is_typed` is whether the host lists `text` among the rows that the user can see.
pub(crate) fn read_text(text: &str, is_typed: bool) -> Piece<'_> {
    // The host's marks on the user's behalf, which it lists as the user's rows too.
    const MARKS: &[&str] = &["<local-command-", "<user-prompt-submit-hook>", "[Request interrupted"];
    let starts = |opening: &str| text.starts_with(opening);
    if starts(SUMMARY_OPENING) {
        Piece::Summary(without_reminders(text))
    } else if starts(OPENING) {
        Piece::Note(text)
    } else if starts("<command-name>") || starts("<command-message>") {
        Piece::Command { name: inside(text, "command-name"), args: inside(text, "command-args") }
    } else if starts("<local-command-stdout>") {
        Piece::CommandOutput(inside(text, "local-command-stdout"))
    } else if starts("<bash-input>") {
        Piece::Shown(format!("The user ran: {}", inside(text, "bash-input")))
    } else if starts("<bash-stdout>") {
        Piece::Shown(format!("{}{}", inside(text, "bash-stdout"), inside(text, "bash-stderr")))
    } else if text.trim().is_empty() || MARKS.iter().any(|opening| starts(opening)) || is_image_label(text) {
        Piece::Noise
    } else if is_typed && !starts(NOTIFICATION) {
        Piece::Prompt(text)
    } else if starts(WRAP_UP) {
        Piece::WrapUp
    } else {
        Piece::Host(text)
    }
}

/// A reminder is always the host's. Its opening says of which kind it is.
pub(crate) fn read_reminder(text: &str) -> Piece<'_> {
    let starts = |openings: &[&str]| openings.iter().any(|opening| text.starts_with(opening));
    if let Some(rest) = text.strip_prefix("The user sent a new message while you were working:\n") {
        // The host closes with one paragraph of advice to Claude.
        Piece::Prompt(rest.rsplit_once("\n\n").map_or(rest, |(message, _)| message))
    } else if starts(&["Codebase and user instructions", "Contents of ", "Auto-memory is shown"]) {
        Piece::Instructions(text.find("Contents of ").map_or(text, |at| &text[at..]))
    } else if let Some(at) = text.find(OPENING) {
        Piece::Note(&text[at..])
    } else if let Some(input) = text.strip_prefix("Called the Read tool with the following input: ") {
        Piece::Shown(format!("Mentioned file: {input}"))
    } else if let Some(contents) = text.strip_prefix("Result of calling the Read tool:") {
        Piece::Shown(contents.trim_start_matches('\n').to_owned())
    } else if let Some(at) = text.find(NOTIFICATION) {
        Piece::Host(&text[at..])
    } else if starts(&[WRAP_UP]) {
        Piece::WrapUp
    } else if starts(&["SessionStart", "SubagentStart", "The following skills are", "Available agent types"]) {
        Piece::Background(text)
    } else if starts(&["UserPromptSubmit hook", "prompt.submit hook", "Plan mode"]) {
        Piece::PromptContext(text)
    } else if starts(&["The following deferred tools are now available"]) {
        Piece::DeferredTools(text.split_once('\n').map_or("", |(_, names)| names))
    } else {
        Piece::Noise
    }
}

/// The host puts a pasted image's file or size in a block of its own.
fn is_image_label(text: &str) -> bool {
    let text = text.trim();
    (text.starts_with("[Image: ") || text.starts_with("[Image source: ")) && text.ends_with(']') && !text.contains('\n')
}

fn inside<'a>(text: &'a str, tag: &str) -> &'a str {
    let after = text.split_once(&format!("<{tag}>")).map_or("", |(_, after)| after);
    after.rsplit_once(&format!("</{tag}>")).map_or(after, |(inside, _)| inside).trim()
}

fn without_reminders(text: &str) -> String {
    let mut parts = text.split(OPEN);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |kept, part| kept + part.split_once(CLOSE).map_or(part, |(_, after)| after))
}

pub(crate) const OPENING: &str = "<nightshift-note id=\"";

/// The ids of the turns that a note covers.
pub(crate) fn turns_in(note: &str) -> Option<RangeInclusive<TurnId>> {
    let (id, _) = note.strip_prefix(OPENING)?.split_once('"')?;
    let (first, last) = id.split_once('-')?;
    Some(TurnId(first.parse().ok()?)..=TurnId(last.parse().ok()?))
}
