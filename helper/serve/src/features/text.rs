//! Has Codex write a text that Claude would have written outside any step: a summary, a judgement or a side answer.

use anyhow::anyhow;
use handoff::Transcript;
use handoff::limit::{Limit, Mode, Refusal};
use machines::chat::Input;
use serde_json::{Value, json};

use crate::owner::Owner;
use crate::request::Exchange;
use crate::run::{Purpose, Task};
use crate::services::Services;
use crate::steps::aside;

/// Whether `refusal` is a plan limit that Codex may cover. Any limit is remembered.
pub(super) async fn is_covered(services: &Services, owner: &Owner, refusal: &Refusal, model: &str) -> bool {
    let Some(limit) = Limit::from_refusal(refusal, owner.status().newest_limit.as_ref(), model, jiff::Timestamp::now())
    else {
        return false;
    };
    owner.send(Input::Limited(limit)).await;
    services.settings.get().is_ok_and(|settings| settings.mode != Mode::Claude)
}

/// Codex's answer to the last prompt of `transcript`, from the first source that can give one.
pub(super) async fn write(
    exchange: &Exchange,
    owner: &Owner,
    transcript: Transcript,
    schema: Option<Value>,
) -> anyhow::Result<String> {
    exchange.settings()?;
    let task = Task::new(exchange, Purpose::Text(schema), transcript.into());
    aside(exchange, owner, task).await.map_err(|cause| anyhow!(cause))
}

/// The body with which Anthropic would answer `request` with `text`.
pub(super) fn as_response(text: &str, request: &Value) -> String {
    let model = &request["model"];
    let message = |content: Value, stop_reason: Value| {
        let usage = json!({"input_tokens": 0, "output_tokens": 0});
        json!({"type": "message", "id": "msg_codex", "role": "assistant", "model": model, "content": content, "stop_reason": stop_reason, "usage": usage})
    };
    if request["stream"] != true {
        return message(json!([{"type": "text", "text": text}]), "end_turn".into()).to_string();
    }
    let events = [
        json!({"type": "message_start", "message": message(json!([]), Value::Null)}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 0}}),
        json!({"type": "message_stop"}),
    ];
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
        .collect()
}
