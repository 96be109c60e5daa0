//! What the input and the result of one of the host's tools name.

use serde_json::Value;

/// These change no file, so they need no checkpoint.
const READING: &[&str] = &[
    "Read",
    "Glob",
    "Grep",
    "ToolSearch",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
    "AskUserQuestion",
    "StructuredOutput",
];

/// What these change is done by a subagent, with calls of its own.
const DELEGATING: &[&str] = &["Agent", "Task", "SendMessage", "Workflow", "TaskOutput"];

pub fn delegates(tool: &str) -> bool {
    DELEGATING.contains(&tool)
}

/// That of a command whose result is an error.
pub fn exit_code_in(result: &str) -> Option<i64> {
    result.strip_prefix("Exit code ")?.split_whitespace().next()?.parse().ok()
}

pub fn may_write(tool: &str) -> bool {
    !READING.contains(&tool)
}

/// The file or folder that one of the host's file tools is to work on.
pub fn path_of(input: &Value) -> Option<&str> {
    ["file_path", "path"].iter().find_map(|key| input[key].as_str())
}

/// The first question of a call that asks the user, in quotation marks.
pub fn question_of(input: &Value) -> Option<String> {
    Some(format!("“{}”", crate::text::line(input["questions"][0]["question"].as_str()?, 180)))
}

pub fn command_of<'v>(tool: &str, input: &'v Value) -> Option<&'v str> {
    input["command"].as_str().filter(|_| matches!(tool, "Bash" | "Monitor"))
}

pub fn edited_file<'v>(tool: &str, input: &'v Value) -> Option<&'v str> {
    let file = input["file_path"].as_str().or(input["notebook_path"].as_str());
    file.filter(|_| matches!(tool, "Edit" | "Write" | "NotebookEdit"))
}
