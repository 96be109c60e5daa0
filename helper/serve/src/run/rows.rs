//! What Codex does with its own tools, as tool rows. Claude's history gets a line for each; the user sees the rest.

use std::path::{Path, PathBuf};

use config::Environment;
use handoff::text::{clip, count, line, plain};
use protocol::{Card, Detail, Event, FileDiff};
use record::Record;
use sandbox::relative;
use serde_json::{Value, json};
use standin::{Action, Finished};
use tokio::sync::watch;

use super::images;
use crate::services::Services;
use crate::tools::ids::new_call_id;
use crate::wording::defused;

/// What Claude's history keeps of a row's input, and of a failed command's output.
const FOR_CLAUDE: usize = 200;
const OUTPUT_SHOWN: usize = 8_000;
const DIFF_SHOWN: usize = 30_000;

#[derive(Clone)]
pub(crate) struct Row {
    pub id: String,
    pub input: Value,
    outcome: watch::Receiver<Option<Outcome>>,
}

#[derive(Clone)]
pub(crate) struct Outcome {
    /// For Claude's history.
    pub text: String,
    pub images: Vec<Card>,
}

impl Row {
    pub(crate) fn finished(input: Value, text: &str) -> Self {
        Self {
            id: new_call_id(),
            input,
            outcome: watch::channel(Some(Outcome { text: text.to_owned(), images: Vec::new() })).1,
        }
    }

    /// Such as "ran make test".
    pub(crate) fn title(&self) -> String {
        let words = self.input.as_object().into_iter().flatten();
        words.map(|(verb, what)| format!("{verb} {}", what.as_str().unwrap_or_default())).collect()
    }

    /// Resolves once its action has finished, or was given up.
    pub(crate) async fn ended(&self) {
        if self.outcome.clone().wait_for(Option::is_some).await.is_err() {
            tracing::debug!("a row was dropped with no outcome");
        }
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.outcome.borrow().clone()
    }
}

/// A row whose action is still under way. Finishing this completes the [`Row`] that was made with it.
pub(crate) struct OpenRow {
    id: String,
    action: Action,
    is_drawn: bool,
    outcome: watch::Sender<Option<Outcome>>,
}

impl OpenRow {
    pub(crate) fn new(action: Action, project: &Path, is_drawn: bool) -> (Row, Self) {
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
        let id = new_call_id();
        let (sender, outcome) = watch::channel(None);
        (Row { id: id.clone(), input, outcome }, Self { id, action, is_drawn, outcome: sender })
    }

    pub(crate) fn command(&self) -> Option<&str> {
        match &self.action {
            Action::Command(command) => Some(command),
            _ => None,
        }
    }

    pub(crate) async fn finish(self, services: &Services, record: &Record, folder: &Path, finished: &Finished) {
        let mut detail = describe(finished, folder);
        detail.images.extend(finished.image.iter().map(|path| Card {
            path: path.to_string_lossy().into(),
            caption: String::new(),
            preview: None,
        }));
        let mut text = detail.summary.clone();
        if detail.failed && !detail.output.is_empty() {
            text = format!("{text}: {}", defused(&clip(&detail.output, FOR_CLAUDE)));
        }
        text.extend(detail.images.iter().map(|card| format!(" to {}", card.path)));
        let images = detail.images.clone();
        if self.is_drawn {
            publish(services, record, self.id, detail).await;
        }
        self.outcome.send_replace(Some(Outcome { text, images }));
    }

    pub(crate) async fn abandon(self, services: &Services, record: &Record, status: &str) {
        if self.is_drawn {
            publish(services, record, self.id, Detail { summary: status.to_owned(), ..Detail::default() }).await;
        }
        self.outcome.send_replace(Some(Outcome { text: status.to_owned(), images: Vec::new() }));
    }
}

/// Keeps what to draw for row `id`, and has it drawn.
pub(crate) async fn publish(services: &Services, record: &Record, id: String, detail: Detail) {
    if let Err(error) = store::jot_down(&file(record, &id), &detail) {
        tracing::warn!(%error, "a row will not be drawn again after a resume");
    }
    services.outbox.push(drawn(&services.environment, id, detail).await);
}

/// What was kept of row `id`, for drawing it again after `--resume`.
pub(crate) async fn detail(services: &Services, record: &Record, id: String) -> Event {
    let detail =
        store::load(&file(record, &id)).inspect_err(|problem| tracing::warn!(?problem, "a row cannot be read"));
    drawn(&services.environment, id, detail.unwrap_or_default()).await
}

async fn drawn(environment: &Environment, id: String, detail: Detail) -> Event {
    Event::Detail { id, detail: Box::new(images::with_previews(detail, environment.has_graphics).await) }
}

/// Such as "exit 0" or "declined".
pub(crate) fn status(finished: &Finished) -> String {
    finished
        .exit_code
        .filter(|_| finished.status != "declined")
        .map_or_else(|| line(&finished.status, 20), |code| format!("exit {code}"))
}

pub(crate) fn past_tense(kind: &str) -> &'static str {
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
            detail.output = "OpenAI did not generate the image. Try again, or reword the request.".into();
        }
        Action::Image => detail.summary = "saved".into(),
        _ => {}
    }
    detail
}

fn file(record: &Record, id: &str) -> PathBuf {
    record.folder.join("rows").join(store::name(id)).with_extension("json")
}
