//! Reads Codex's items as events, whichever engine gives them.

use serde_json::Value;
use standin::{Action, FileEdit, Finished};

use crate::Error;
use crate::wire::{Change, ChangeKind, Item};

pub type Event = standin::Event<Error>;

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
