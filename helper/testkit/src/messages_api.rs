//! The Messages API itself: the requests that it refuses, and the form of its answers.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::server::{Event, Reply, seconds};

const MAX_CACHE_MARKS: usize = 4;
const MAX_IMAGE_BASE64: usize = 5 * 1024 * 1024;
const IMAGE_TYPES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];
/// The end of the id of a call that came after thinking.
const THOUGHT: &str = "_thought";

pub(crate) fn error(status: u16, message: Option<&str>) -> Reply {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let message = message.map_or(format!("scripted {kind}"), str::to_owned);
    Reply::json(status, json!({"type": "error", "error": {"type": kind, "message": message}}))
}

/// The answer to a request that the real API would not take.
pub(crate) fn refusal(body: &Value) -> Option<Reply> {
    let fault = check_request(body).err()?;
    eprintln!("The Messages API refuses a request: {fault}");
    Some(error(400, Some(&fault)))
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_name(value: &Value) -> bool {
    let is_plain = |sign: char| sign.is_ascii_alphanumeric() || sign == '_' || sign == '-';
    value.as_str().is_some_and(|name| (1..=128).contains(&name.len()) && name.chars().all(is_plain))
}

fn check_request(body: &Value) -> Result<(), String> {
    require(body["model"].as_str().is_some_and(|model| !model.is_empty()), || "model: required".into())?;
    require(body["max_tokens"].as_u64() > Some(0), || "max_tokens: required".into())?;
    list(&body["system"]).iter().try_for_each(check_block)?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    let fits = budget.is_none_or(|budget| budget >= 1_024 && Some(budget) < body["max_tokens"].as_u64());
    require(fits, || "thinking: budget_tokens must be from 1024 to below max_tokens".into())?;
    let mut names = HashSet::new();
    for tool in list(&body["tools"]) {
        let name = &tool["name"];
        let schema = &tool["input_schema"];
        require(is_name(name) && names.insert(name), || format!("tools: the name {name} is bad or repeated"))?;
        let is_plain = schema["type"] == "object" && ["oneOf", "anyOf", "allOf"].iter().all(|it| schema[it].is_null());
        require(is_plain || tool["type"].is_string(), || format!("tools: the schema of {name} is no plain object"))?;
    }
    let messages = merged(list(&body["messages"]))?;
    let blocks = messages.iter().flat_map(|(_, blocks)| blocks);
    let marked = blocks.chain(list(&body["system"])).chain(list(&body["tools"]));
    let marks = marked.filter(|block| !block["cache_control"].is_null()).count();
    require(marks <= MAX_CACHE_MARKS, || format!("{marks} blocks have cache_control"))?;
    check_calls(&messages)
}

/// Each run of messages of one role counts as one message.
fn merged(messages: &[Value]) -> Result<Vec<(&Value, Vec<Value>)>, String> {
    let mut merged: Vec<(&Value, Vec<Value>)> = Vec::new();
    for message in messages.iter().filter(|message| message["role"] != "system") {
        let role = &message["role"];
        let content = &message["content"];
        let blocks = content.as_array().cloned().unwrap_or_else(|| vec![json!({"type": "text", "text": content})]);
        require(role == "user" || role == "assistant", || format!("messages: unexpected role {role}"))?;
        require(!blocks.is_empty(), || "messages: each must have content".into())?;
        blocks.iter().try_for_each(check_block)?;
        match merged.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => merged.push((role, blocks)),
        }
    }
    require(merged.first().is_some_and(|(role, _)| *role == "user"), || "messages: the user must begin".into())?;
    Ok(merged)
}

fn check_block(block: &Value) -> Result<(), String> {
    let source = &block["source"];
    let is_valid = match block["type"].as_str().unwrap_or_default() {
        "text" => block["text"].as_str().is_some_and(|text| !text.trim().is_empty()),
        "thinking" => block["signature"] == signature(&block["thinking"]) && block["cache_control"].is_null(),
        "tool_use" => is_name(&block["id"]) && block["input"].is_object(),
        "tool_result" if block["is_error"] == true => list(&block["content"]).iter().all(|it| it["type"] == "text"),
        "tool_result" => return list(&block["content"]).iter().try_for_each(check_block),
        "image" => {
            let fits = source["data"].as_str().is_some_and(|data| (1..=MAX_IMAGE_BASE64).contains(&data.len()));
            fits && IMAGE_TYPES.iter().any(|kind| source["media_type"] == *kind)
        }
        "document" => source["media_type"] == "application/pdf" || source["type"] != "base64",
        kind => !kind.is_empty(),
    };
    require(is_valid, || format!("messages: invalid block {:.200}", block.to_string()))
}

fn check_calls(messages: &[(&Value, Vec<Value>)]) -> Result<(), String> {
    let mut seen = HashSet::new();
    let mut open = HashSet::new();
    for (_, blocks) in messages {
        let is_result = |block: &&Value| block["type"] == "tool_result";
        for id in blocks.iter().filter(is_result).map(|result| &result["tool_use_id"]) {
            require(open.remove(id), || format!("messages: the result {id} has no call just before it"))?;
        }
        let are_first = !blocks.iter().skip_while(is_result).any(|block| is_result(&block));
        require(open.is_empty() && are_first, || "messages: a call's result does not come straight after it".into())?;
        for id in blocks.iter().filter(|block| block["type"] == "tool_use").map(|call| &call["id"]) {
            require(seen.insert(id) && open.insert(id), || format!("messages: the id {id} is repeated"))?;
        }
    }
    require(open.is_empty(), || "messages: the last call has no result".into())?;
    let last_answer = messages.iter().rfind(|(role, _)| *role == "assistant").map_or(&[][..], |(_, blocks)| blocks);
    let has_thought = last_answer.iter().any(|block| block["id"].as_str().is_some_and(|id| id.ends_with(THOUGHT)));
    let keeps_it = last_answer.iter().any(|block| block["type"] == "thinking");
    require(!has_thought || keeps_it, || "messages: the thinking before a call must come back with it".into())
}

fn signature(thinking: &Value) -> String {
    format!("signed-{}", thinking.to_string().bytes().map(u64::from).sum::<u64>())
}

/// The stream that a script's `step` stands for.
pub(crate) fn answer(number: u64, model: &Value, step: &Value, default_text: &str) -> Vec<Event> {
    let tools: Vec<_> = step.get("tool").into_iter().chain(list(&step["tools"])).collect();
    let thinking = step.get("thinking").map(|thinking| {
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": thinking}),
            json!({"type": "signature_delta", "signature": signature(thinking)}),
        ];
        (json!({"type": "thinking", "thinking": ""}), deltas)
    });
    let text = step["text"].as_str().or(tools.is_empty().then_some(default_text)).map(|text| {
        let characters: Vec<_> = text.chars().collect();
        let size = characters.len().div_ceil(step["pieces"].as_u64().unwrap_or(1) as usize).max(1);
        let deltas =
            characters.chunks(size).map(|piece| json!({"type": "text_delta", "text": String::from_iter(piece)}));
        (json!({"type": "text", "text": ""}), deltas.collect())
    });
    let suffix = if thinking.is_some() { THOUGHT } else { "" };
    let calls = tools.iter().enumerate().map(|(at, tool)| {
        let id = format!("toolu_{number}x{at}{suffix}");
        let input = tool[1].as_str().map_or_else(|| tool[1].to_string(), str::to_owned);
        let start = json!({"type": "tool_use", "id": id, "name": tool[0], "input": {}});
        (start, vec![json!({"type": "input_json_delta", "partial_json": input})])
    });

    let tokens = |key: &str, default: u64| step[key].as_u64().unwrap_or(default);
    let usage = json!({"input_tokens": tokens("input_tokens", 10), "cache_read_input_tokens": tokens("cached_tokens", 0), "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {
        "type": "message", "id": format!("msg_{number}"), "role": "assistant", "model": model, "content": [],
        "stop_reason": null, "usage": usage,
    }})];
    for (index, (start, deltas)) in thinking.into_iter().chain(text).chain(calls).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    if let Some(kind) = step.get("error") {
        events.push(json!({"type": "error", "error": {"type": kind, "message": "scripted error"}}));
    } else if step["drop"] != true {
        let reason = step["stop"].as_str().unwrap_or(if tools.is_empty() { "end_turn" } else { "tool_use" });
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}));
        events.push(json!({"type": "message_stop"}));
    }
    let paced = |data: Value| {
        let pause = seconds(if data["delta"]["type"] == "text_delta" { &step["delay"] } else { &Value::Null });
        Event { data, pause }
    };
    let ping = |_| Event { data: json!({"type": "ping"}), pause: seconds(&json!(0.1)) };
    (0..tokens("pings", 0)).map(ping).chain(events.into_iter().map(paced)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_real_api_refuses_is_refused() {
        let user = |content: Value| json!({"role": "user", "content": content});
        let answer = |content: Value| json!({"role": "assistant", "content": content});
        let call = |id: &str| json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}});
        let result = |id: &str| json!({"type": "tool_result", "tool_use_id": id, "content": "ok"});
        let hello = user(json!("Hello"));
        let text = json!({"type": "text", "text": "x"});
        let check = |messages: Value| check_request(&json!({"model": "m", "max_tokens": 1, "messages": messages}));
        assert_eq!(check(json!([hello, answer(json!([call("a")])), user(json!([result("a"), text]))])), Ok(()));
        for messages in [
            json!([]),
            json!([user(json!(" "))]),
            json!([hello, answer(json!([])), hello]),
            json!([hello, answer(json!([call("a")])), hello]),
            json!([hello, answer(json!([call("a")])), user(json!([text, result("a")]))]),
            json!([user(json!([result("a")]))]),
            json!([hello, answer(json!([call("a_thought")])), user(json!([result("a_thought")]))]),
            json!([hello, answer(json!([{"type": "thinking", "thinking": "x", "signature": "forged"}])), hello]),
            json!([user(json!(vec![json!({"type": "text", "text": "x", "cache_control": {}}); 5]))]),
        ] {
            assert!(check(messages.clone()).is_err(), "{messages}");
        }
    }
}
