//! What a stand-in reports of its turn.

use std::path::PathBuf;

use handoff::ledger::Tokens;
use serde_json::Value;

use crate::failure::Failure;

#[derive(Clone, Debug, PartialEq)]
pub enum Event<E = Failure> {
    /// More of the message `item`.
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
    /// Must be answered with [`crate::Session::answer`].
    Approval(Approval),
    /// A call of a [`Tool`]. Must be answered with [`crate::Session::reply`].
    ToolCall(ToolCall),
    /// The request to the model failed and is being sent again. Its answer starts over.
    Retrying(String),
    /// Something that the user should know, and that is no action.
    Notice(String),
    /// What its requests have taken since it last said so.
    Used(Tokens),
    /// What it has said so far is not its answer: another request follows.
    GoingOn,
    /// A sign of life with nothing to show.
    Alive,
    Done(Result<(), E>),
}

impl<E> Event<E> {
    pub fn map_error<F>(self, map: impl FnOnce(E) -> F) -> Event<F> {
        match self {
            Self::Text { item, text } => Event::Text { item, text },
            Self::Reasoning(text) => Event::Reasoning(text),
            Self::Started { item, action } => Event::Started { item, action },
            Self::Finished(finished) => Event::Finished(finished),
            Self::Approval(approval) => Event::Approval(approval),
            Self::ToolCall(call) => Event::ToolCall(call),
            Self::Retrying(why) => Event::Retrying(why),
            Self::Notice(text) => Event::Notice(text),
            Self::Used(tokens) => Event::Used(tokens),
            Self::GoingOn => Event::GoingOn,
            Self::Alive => Event::Alive,
            Self::Done(outcome) => Event::Done(outcome.map_err(map)),
        }
    }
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
    /// Unified hunks, if the stand-in gives any.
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
    /// The image in Base64, where the stand-in could not save it.
    pub unsaved_image: Option<String>,
}

impl Finished {
    /// An action that has no outcome but that it happened.
    pub fn plain(item: String, action: Action) -> Self {
        let status = "completed".to_owned();
        Self { item, action, status, exit_code: None, output: String::new(), image: None, unsaved_image: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    /// The stand-in's own name for the request.
    pub request: Value,
    pub action: Action,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    /// The stand-in's own name for the request.
    pub request: Value,
    pub tool: String,
    pub arguments: Value,
}

/// A tool that the stand-in's client runs.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(tag = "type", rename = "function", rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}
