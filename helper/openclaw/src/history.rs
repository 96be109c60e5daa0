//! Finds a question's answer in a session's history.

use serde_json::Value;

/// The first line of a question, which is how it is found again.
pub(crate) fn marker(id: &str) -> String {
    format!("[codex-openclaw:{id}]")
}

/// The messages that follow the question, up to the next one. None if the question is not there.
pub(crate) fn turn<'a>(messages: &'a [Value], id: &str) -> Option<&'a [Value]> {
    let marker = marker(id);
    let key = format!("{id}:user");
    let is_ours = |message: &Value| {
        message["role"] == "user" && (message["idempotencyKey"] == *key || text(message).starts_with(&marker))
    };
    // A Gateway that has crashed resumes the turn with a message of its own.
    let is_question = |message: &Value| {
        message["role"] == "user" && message["provenance"]["sourceTool"] != "main_session_restart_recovery"
    };
    messages[messages.iter().position(is_ours)? + 1..].split(is_question).next()
}

/// What the agent said between tool calls is not part of the answer.
pub(crate) fn last_word(turn: &[Value]) -> Option<&Value> {
    turn.iter().rfind(|message| message["role"] == "assistant")
}

/// Whether the message ends a turn well.
pub(crate) fn is_answer(message: &Value) -> bool {
    matches!(message["stopReason"].as_str(), Some("stop" | "length")) && !text(message).is_empty()
}

pub(crate) fn is_truncated(message: &Value) -> bool {
    message["__openclaw"]["truncated"] == true
}

pub(crate) fn text(message: &Value) -> String {
    let content = &message["content"];
    let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    let texts: Vec<_> = content.as_str().into_iter().chain(blocks.filter_map(|block| block["text"].as_str())).collect();
    texts.join("\n").trim().to_owned()
}
