//! Codex's commands and edits as tool rows. Claude's history gets a line for each; the user sees the rest.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use codex::{Action, Finished};
use handoff::ROW_PREFIX;
use handoff::text::{clip, count, line, plain};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::chat::{Chat, relative};
use super::request::Exchange;
use super::run::Job;
use super::{Serve, images};
use crate::machine::Machine;
use crate::protocol::{Card, Detail, Event, FileDiff};

/// How long a row may hold up what Codex has done since.
const PATIENCE: Duration = Duration::from_secs(2);
/// What Claude's history keeps of a row's input, and of a failed command's output.
const FOR_CLAUDE: usize = 200;
const OUTPUT_SHOWN: usize = 8_000;
const DIFF_SHOWN: usize = 30_000;

#[derive(Clone)]
pub struct Row {
    pub id: String,
    pub input: Value,
    outcome: watch::Receiver<Option<Outcome>>,
}

#[derive(Clone)]
pub struct Outcome {
    /// For Claude's history.
    pub text: String,
    pub images: Vec<Card>,
}

impl Row {
    pub fn finished(input: Value, text: &str) -> Self {
        Self {
            id: new_id(),
            input,
            outcome: watch::channel(Some(Outcome { text: text.to_owned(), images: Vec::new() })).1,
        }
    }

    /// Such as "ran make test".
    pub fn title(&self) -> String {
        let words = self.input.as_object().into_iter().flatten();
        words.map(|(verb, what)| format!("{verb} {}", what.as_str().unwrap_or_default())).collect()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome.borrow().clone()
    }
}

/// The run's end of a row.
pub struct OpenRow {
    id: String,
    action: Action,
    outcome: watch::Sender<Option<Outcome>>,
}

impl OpenRow {
    pub fn new(action: Action, project: &Path) -> (Row, Self) {
        let short = |text: &str| line(text, FOR_CLAUDE);
        let input = match &action {
            Action::Command(command) => json!({"ran": short(command)}),
            Action::Edit(edits) => {
                json!({"edited": short(&edits.iter().map(|edit| relative(&edit.path, project)).collect::<Vec<_>>().join(", "))})
            }
            Action::Image => json!({"drew": "an image"}),
            Action::Tool { name, input: Value::String(input) } => json!({"used": short(&format!("{name} {input}"))}),
            Action::Tool { name, input } => json!({"used": short(&format!("{name} {input}"))}),
        };
        let (id, (sender, outcome)) = (new_id(), watch::channel(None));
        (Row { id: id.clone(), input, outcome }, Self { id, action, outcome: sender })
    }

    pub fn command(&self) -> Option<&str> {
        match &self.action {
            Action::Command(command) => Some(command),
            _ => None,
        }
    }

    pub async fn finish(self, serve: &Serve, job: &Job, finished: &Finished) {
        let mut detail = describe(finished, &job.scene.project);
        detail.images.extend(finished.image.iter().map(|path| Card {
            path: path.to_string_lossy().into(),
            caption: String::new(),
            preview: None,
        }));
        let mut text = detail.summary.clone();
        if detail.failed && !detail.output.is_empty() {
            // The host would take this tag for one of its own.
            text =
                format!("{text}: {}", clip(&detail.output, FOR_CLAUDE).replace("<system-reminder", "<quoted-reminder"));
        }
        text.extend(detail.images.iter().map(|card| format!(" to {}", card.path)));
        let images = detail.images.clone();
        publish(serve, &job.chat, self.id, detail).await;
        self.outcome.send_replace(Some(Outcome { text, images }));
    }

    pub fn abandon(self, serve: &Serve, chat: &Chat, status: &str) {
        let detail = Detail { summary: status.to_owned(), ..Detail::default() };
        let _ = store::save(&file(chat, &self.id), &detail);
        serve.push(Event::Detail { id: self.id, detail: Box::new(detail) });
        self.outcome.send_replace(Some(Outcome { text: status.to_owned(), images: Vec::new() }));
    }
}

impl Serve {
    /// Answers the host's call of a row, once the action behind it has finished.
    pub(super) async fn row(&self, exchange: &Exchange, id: &str) -> anyhow::Result<()> {
        let (row, run) = {
            let turns = &self.state.lock().turns;
            (turns.row(id), turns.run())
        };
        if run.is_none()
            && let Some(text) = exchange.note()?
        {
            // Codex has stopped, and Claude is asked next in this same turn.
            exchange.reply.send(Event::Note { text }).await;
        }
        let mut text = "still running".to_owned();
        if let Some(mut row) = row {
            let is_overtaken = async {
                let opened = tokio::time::Instant::now();
                loop {
                    tokio::time::sleep(PATIENCE / 20).await;
                    let is_behind = opened.elapsed() > PATIENCE && run.as_ref().is_none_or(|run| run.has_output());
                    let has_prompt = std::mem::take(&mut self.state.lock().turns.typed_ahead);
                    if has_prompt || (is_behind && self.questions.current().is_none()) {
                        break;
                    }
                }
            };
            tokio::select! {
                _ = row.outcome.wait_for(Option::is_some) => {}
                () = is_overtaken => {}
                () = exchange.reply.closed() => {}
            }
            text = row.outcome().map_or(text, |outcome| outcome.text);
        }
        exchange.reply.result(text).await;
        Ok(())
    }
}

/// Keeps what to draw for row `id`, and has it drawn.
pub async fn publish(serve: &Serve, chat: &Chat, id: String, detail: Detail) {
    let _ = store::save(&file(chat, &id), &detail);
    serve.push(Event::Detail { id, detail: Box::new(images::with_previews(detail, serve.machine.has_graphics).await) });
}

/// What was kept of row `id`, for drawing it again after `--resume`.
pub async fn detail(machine: &Machine, chat: &Chat, id: String) -> Event {
    let detail = store::load(&file(chat, &id)).unwrap_or_default();
    Event::Detail { id, detail: Box::new(images::with_previews(detail, machine.has_graphics).await) }
}

/// Such as "exit 0" or "declined".
pub fn status(finished: &Finished) -> String {
    finished
        .exit_code
        .filter(|_| finished.status != "declined")
        .map_or_else(|| line(&finished.status, 20), |code| format!("exit {code}"))
}

pub fn past_tense(kind: &str) -> &'static str {
    match kind {
        "add" => "added",
        "delete" => "deleted",
        _ => "modified",
    }
}

fn describe(finished: &Finished, project: &Path) -> Detail {
    let failed = finished.status != "completed" || (finished.action == Action::Image && finished.image.is_none());
    let output = clip(plain(&clip(&finished.output, 4 * OUTPUT_SHOWN)).trim_end(), OUTPUT_SHOWN);
    let mut detail = Detail { summary: status(finished), failed, output, ..Detail::default() };
    match &finished.action {
        Action::Edit(edits) if !failed => {
            let lines =
                |mark| edits.iter().flat_map(|edit| edit.diff.lines()).filter(|line| line.starts_with(mark)).count();
            detail.summary = match (lines('+'), lines('-')) {
                (0, 0) => format!("{} changed", count(edits.len(), "file")),
                (added, removed) => format!("{} changed, +{added} -{removed}", count(edits.len(), "file")),
            };
            let mut room = DIFF_SHOWN;
            for edit in edits.iter().filter(|edit| !edit.diff.is_empty()) {
                // A diff that is cut in the middle of a hunk cannot be drawn.
                let Some(left) = room.checked_sub(edit.diff.len()) else {
                    detail.output = "Too large to show whole. Run /nightshift diff.".into();
                    continue;
                };
                room = left;
                detail.diffs.push(FileDiff {
                    path: relative(&edit.path, project),
                    hunks: handoff::text::printable(&edit.diff),
                });
            }
        }
        Action::Image if failed && finished.output == "usageLimitExceeded" => {
            detail.output = "Your ChatGPT plan's image limit is spent. Try again after it resets.".into();
        }
        Action::Image if failed => {
            detail.output = "OpenAI did not generate the image. Try again, or reword the request.".into()
        }
        Action::Image => detail.summary = "saved".into(),
        _ => {}
    }
    detail
}

fn file(chat: &Chat, id: &str) -> PathBuf {
    chat.folder.join("rows").join(store::name(id)).with_extension("json")
}

/// Unique across restarts, as the host demands of the calls in one chat.
fn new_id() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("{ROW_PREFIX}{:x}{:x}", jiff::Timestamp::now().as_millisecond(), MADE.fetch_add(1, Ordering::Relaxed))
}
