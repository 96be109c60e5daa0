//! The lines of the morning's screen, for a pane of a given size.

use handoff::text::{line, printable};
use protocol::{BoardKey, BoardLine, Tone};

use super::items::{Fate, Item, Work};
use crate::job_words::{self, Verdict};

/// The room between two keys.
const GAP: usize = 2;

pub(super) struct Layout {
    pub columns: usize,
    rows: usize,
    pub lines: Vec<BoardLine>,
}

impl Layout {
    /// The `keys` stand above all else.
    pub(super) fn new((columns, rows): (usize, usize), keys: &[BoardKey]) -> Self {
        let columns = columns.max(20);
        let mut key_rows = 1;
        let mut used = 0;
        for width in keys.iter().map(|key| key.key.len() + ": ".len() + key.label.len()) {
            if used + width > columns {
                key_rows += 1;
                used = 0;
            }
            used += width + GAP;
        }
        Self { columns, rows: rows.saturating_sub(key_rows), lines: Vec::new() }
    }

    pub(super) fn rows_left(&self) -> usize {
        self.rows.saturating_sub(self.lines.len())
    }

    pub(super) fn add(&mut self, text: &str, tone: Tone) {
        self.lines.push(BoardLine { text: printable(text).replace(['\n', '\t'], " "), tone, is_chosen: false });
    }

    /// In at most `rows` rows.
    pub(super) fn wrap(&mut self, text: &str, tone: Tone, rows: usize) {
        let text = printable(text);
        let wrapped = textwrap::wrap(&text, self.columns);
        let filled: Vec<_> = wrapped.iter().filter(|row| !row.trim().is_empty()).collect();
        for (at, row) in filled.iter().enumerate().take(rows) {
            let is_cut = at + 1 == rows && filled.len() > rows;
            self.add(&if is_cut { format!("{row}…") } else { row.to_string() }, tone);
        }
    }

    /// As many of `items` as fit around the `chosen` one, and what more is known of that.
    pub(super) fn list(&mut self, items: &[Item], chosen: usize, is_brief: bool) {
        let height = if is_brief { 1 } else { 2 };
        let shown = (self.rows_left() * 3 / 5 / height).max(1);
        let first = chosen.saturating_sub(shown / 2).min(items.len().saturating_sub(shown));
        let name_width = items.iter().map(|item| item.name.len()).max().unwrap_or(0);
        for (at, item) in items.iter().enumerate().skip(first).take(shown) {
            let mark = if at == chosen { '›' } else { ' ' };
            let state = if is_brief { format!("{:>3}.", at + 1) } else { format!("{:<9}", state(item)) };
            self.add(&format!("{mark} {:<name_width$} {state} {}", item.name, item.title), tone(item));
            if let Some(row) = self.lines.last_mut() {
                row.is_chosen = at == chosen;
            }
            if !is_brief {
                self.add(&format!("  {:<name_width$} {}", "", facts(item)), Tone::Quiet);
            }
        }
        let place = format!("── {} of {} ", chosen + 1, items.len());
        self.add(&format!("{place:─<0$}", self.columns), Tone::Quiet);
        if let Some(item) = items.get(chosen) {
            self.details(item);
        }
    }

    fn details(&mut self, item: &Item) {
        let check = item.check.as_ref().map(|check| format!("“{}” {}. {}", check.command, check.result, check.detail));
        let files = handoff::text::list(item.files.iter().map(|file| file.name.clone()));
        for news in &item.news {
            self.wrap(news, Tone::Doubtful, self.rows_left());
        }
        for fact in check.into_iter().chain(files) {
            self.wrap(&fact, Tone::Plain, self.rows_left().min(2));
        }
        let words = match (&item.work, &item.last_words) {
            (Work::Job(job), _) if item.verdict == Verdict::Waiting => job.task.clone(),
            (_, Some(words)) if !words.is_empty() => Some(format!("It says: “{}”", words.trim())),
            _ => None,
        };
        self.wrap(&words.unwrap_or_default(), Tone::Quiet, self.rows_left());
    }
}

/// For a chat with no screen.
pub(super) fn as_text(items: &[Item]) -> String {
    let describe = |item: &Item| {
        let news: String = item.news.iter().map(|news| format!("\n  {}", line(news, 300))).collect();
        format!("{} {} {}\n  {}{news}", item.name, state(item), item.title, facts(item))
    };
    items.iter().map(describe).collect::<Vec<_>>().join("\n")
}

fn state(item: &Item) -> String {
    match item.fate {
        Fate::Open if item.verdict == Verdict::Failed => "FAILED".to_owned(),
        Fate::Open => item.verdict.to_string(),
        Fate::Conflict => "CONFLICT".to_owned(),
        Fate::Kept => "kept".to_owned(),
        Fate::Dropped => "dropped".to_owned(),
    }
}

fn tone(item: &Item) -> Tone {
    match (item.fate, item.verdict) {
        (Fate::Kept | Fate::Dropped, _) => Tone::Quiet,
        (Fate::Conflict, _) | (_, Verdict::Failed) => Tone::Bad,
        (_, Verdict::Doubtful) => Tone::Doubtful,
        (_, Verdict::Passed) => Tone::Good,
        (_, Verdict::Unchecked | Verdict::Running | Verdict::Waiting) => Tone::Plain,
    }
}

/// Who did it, the check's result, and its size.
fn facts(item: &Item) -> String {
    match item.verdict {
        Verdict::Waiting => "not begun".to_owned(),
        Verdict::Running => "under way".to_owned(),
        _ => {
            let check = job_words::check_in_short(item.check.as_ref().map(|check| check.result));
            let facts = item.who.iter().cloned().chain([check, job_words::size(item.files.len(), item.lines)]);
            facts.collect::<Vec<_>>().join(" · ")
        }
    }
}
