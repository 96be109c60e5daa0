//! What a turn reports, whichever engine runs it.

use std::path::PathBuf;

use serde_json::Value;

use crate::Error;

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
    /// The request to the model failed and is being sent again. Its answer starts over.
    Retrying(String),
    /// A sign of life with nothing to show.
    Alive,
    Done(Result<(), Error>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Command(String),
    Edit(Vec<FileEdit>),
    Image,
    /// An MCP tool or a web search.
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
}

#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub(crate) request: Value,
    pub action: Action,
    pub reason: Option<String>,
}

pub(crate) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Reads an item that acts on the world. The engines spell the same things in two cases.
pub(crate) fn action(item: &Value) -> Option<Action> {
    Some(match item["type"].as_str()? {
        "commandExecution" | "command_execution" => Action::Command(without_shell(item["command"].as_str()?)),
        "fileChange" | "file_change" => Action::Edit(item["changes"].as_array()?.iter().flat_map(file_edits).collect()),
        "imageGeneration" => Action::Image,
        "mcpToolCall" | "mcp_tool_call" => {
            Action::Tool { name: string(&item["tool"]), input: item["arguments"].clone() }
        }
        "webSearch" | "web_search" => Action::Tool { name: "web search".into(), input: item["query"].clone() },
        _ => return None,
    })
}

pub(crate) fn started(item: &Value) -> Option<Event> {
    Some(Event::Started { item: string(&item["id"]), action: action(item)? })
}

pub(crate) fn finished(item: &Value) -> Option<Event> {
    let tool_text = &item["result"]["content"][0]["text"];
    let outputs = [
        &item["aggregatedOutput"],
        &item["aggregated_output"],
        &item["error"]["message"],
        tool_text,
        &item["failure"]["type"],
    ];
    Some(Event::Finished(Finished {
        item: string(&item["id"]),
        action: action(item)?,
        status: item["status"].as_str().unwrap_or("completed").to_owned(),
        exit_code: item["exitCode"].as_i64().or(item["exit_code"].as_i64()),
        output: outputs.into_iter().find_map(Value::as_str).unwrap_or_default().to_owned(),
        image: item["savedPath"].as_str().map(PathBuf::from),
    }))
}

/// A rename is two edits, so that both of its paths are seen.
fn file_edits(change: &Value) -> Vec<FileEdit> {
    let kind = change["kind"].as_str().or(change["kind"]["type"].as_str()).unwrap_or("update");
    let text = change["diff"].as_str().unwrap_or_default();
    let marked = |mark: char| text.lines().map(|line| format!("{mark}{line}\n")).collect::<String>();
    let diff = match (kind, text.lines().count()) {
        ("add", lines @ 1..) => format!("@@ -0,0 +1,{lines} @@\n{}", marked('+')),
        ("delete", lines @ 1..) => format!("@@ -1,{lines} +0,0 @@\n{}", marked('-')),
        _ => text.to_owned(),
    };
    let edit = |path: &Value, kind: &str, diff| FileEdit { path: string(path).into(), kind: kind.to_owned(), diff };
    match &change["kind"]["move_path"] {
        Value::Null => vec![edit(&change["path"], kind, diff)],
        moved => vec![edit(&change["path"], "delete", String::new()), edit(moved, "add", diff)],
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
