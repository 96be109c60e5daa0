//! What a turn reports, whichever engine runs it.

use std::path::PathBuf;

use serde_json::Value;

use crate::Error;
use crate::wire::{Change, ChangeKind, Item};

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// More of the message `item`. `exec` gives each message in one piece.
    Text {
        item: String,
        text: String,
    },
    /// More of the reasoning summary.
    Reasoning(String),
    Started {
        item: String,
        action: Action,
    },
    Finished(Finished),
    /// Must be answered with [`crate::Turn::answer`].
    Approval(Approval),
    /// A call of one of [`crate::Setup::tools`]. Must be answered with [`crate::Turn::reply`].
    ToolCall(ToolCall),
    /// The request to the model failed and is being sent again. Its answer starts over.
    Retrying(String),
    /// Something that the user should know, and that is no action.
    Notice(String),
    /// A sign of life with nothing to show.
    Alive,
    Done(Result<(), Error>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Command(String),
    Edit(Vec<FileEdit>),
    Image,
    /// An MCP tool, a web search, a look at an image, a pause, or a compaction of the thread.
    Tool {
        name: String,
        input: Value,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileEdit {
    pub path: PathBuf,
    /// "add", "update" or "delete".
    pub kind: String,
    /// Unified hunks. `exec` gives none.
    pub diff: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    pub item: String,
    pub action: Action,
    /// "completed", "failed" or "declined".
    pub status: String,
    pub exit_code: Option<i64>,
    pub output: String,
    pub image: Option<PathBuf>,
    /// The image in Base64, where Codex could not save it.
    pub unsaved_image: Option<String>,
}

impl Finished {
    /// An action that has no outcome but that it happened.
    pub(crate) fn plain(item: String, action: Action) -> Self {
        let status = "completed".to_owned();
        Self { item, action, status, exit_code: None, output: String::new(), image: None, unsaved_image: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub(crate) request: Value,
    pub action: Action,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub(crate) request: Value,
    pub tool: String,
    pub arguments: Value,
}

/// A tool that Codex's client runs.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(tag = "type", rename = "function", rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

pub(crate) fn started(item: Item) -> Option<Event> {
    match completed(item)? {
        Event::Finished(Finished { item, action, .. }) => Some(Event::Started { item, action }),
        done @ Event::Done(_) => Some(done),
        _ => None,
    }
}

pub(crate) fn completed(item: Item) -> Option<Event> {
    let tool = |id, name: &str, input: Value| Finished::plain(id, Action::Tool { name: name.to_owned(), input });
    Some(Event::Finished(match item {
        Item::AgentMessage { id, text } => return Some(Event::Text { item: id, text }),
        Item::CollabAgentToolCall {} | Item::SubAgentActivity {} => return Some(Event::Done(Err(Error::Unsupervised))),
        Item::Other => return None,
        Item::CommandExecution { id, command, status, aggregated_output, exit_code } => {
            let output = aggregated_output.unwrap_or_default();
            Finished { status, exit_code, output, ..Finished::plain(id, Action::Command(without_shell(&command))) }
        }
        Item::FileChange { id, changes, status } => {
            Finished { status, ..Finished::plain(id, Action::Edit(changes.into_iter().flat_map(file_edits).collect())) }
        }
        Item::McpToolCall { id, tool: name, arguments, status, result, error } => {
            let text = || Some(result?.content.first()?["text"].as_str()?.to_owned());
            let output = error.map(|error| error.message).or_else(text).unwrap_or_default();
            Finished { status, output, ..tool(id, &name, arguments) }
        }
        Item::ImageGeneration { id, status, saved_path, result, failure } => Finished {
            status,
            output: failure.map(|failure| failure.kind).unwrap_or_default(),
            unsaved_image: Some(result).filter(|data| saved_path.is_none() && !data.is_empty()),
            image: saved_path,
            ..Finished::plain(id, Action::Image)
        },
        Item::WebSearch { id, query } => tool(id, "web search", query.into()),
        Item::ImageView { id, path } => tool(id, "image viewer", path.into()),
        Item::Sleep { id, duration_ms } => tool(id, "a pause of", format!("{} s", duration_ms.div_ceil(1_000)).into()),
        Item::ContextCompaction { id } => tool(id, "compaction of", "its thread".into()),
    }))
}

/// A rename is two edits, so that both of its paths are seen.
fn file_edits(Change { path, kind, diff: text }: Change) -> Vec<FileEdit> {
    let (kind, moved_to) = match kind {
        ChangeKind::Named(name) => (name, None),
        ChangeKind::Detailed { name, move_path } => (name, move_path),
    };
    let marked = |mark: char| text.lines().map(|line| format!("{mark}{line}\n")).collect::<String>();
    let diff = match (&*kind, text.lines().count()) {
        ("add", lines @ 1..) => format!("@@ -0,0 +1,{lines} @@\n{}", marked('+')),
        ("delete", lines @ 1..) => format!("@@ -1,{lines} +0,0 @@\n{}", marked('-')),
        _ => text,
    };
    match moved_to {
        None => vec![FileEdit { path, kind, diff }],
        Some(moved_to) => vec![
            FileEdit { path, kind: "delete".into(), diff: String::new() },
            FileEdit { path: moved_to, kind: "add".into(), diff },
        ],
    }
}

/// `/bin/bash -lc 'make test'` is `make test` to a reader.
pub(crate) fn without_shell(command: &str) -> String {
    let is_shell = |program: &str| {
        ["sh", "bash", "zsh"].iter().any(|shell| {
            ["/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"]
                .iter()
                .any(|dir| program.strip_prefix(dir) == Some(shell))
        })
    };
    match shlex::split(command).as_deref() {
        Some([program, flag, script]) if is_shell(program) && matches!(flag.as_str(), "-c" | "-lc") => script.clone(),
        _ => command.to_owned(),
    }
}
