//! Turns a scripted step into a stream of the OpenAI Responses API.

use serde_json::{Value, json};

use crate::server::{Event, seconds};

/// The step that a `MOCK:[step, ...]` in the newest user message holds for this request: step N follows N tool results.
pub(crate) fn inline_step(input: &Value) -> Option<Value> {
    let mut results = 0;
    for item in input.as_array()?.iter().rev() {
        if item["type"].as_str().is_some_and(|kind| kind.ends_with("_output")) {
            results += 1;
        } else if item["role"] == "user" {
            let text: String = item["content"].as_array()?.iter().filter_map(|part| part["text"].as_str()).collect();
            // Codex adds a message of its own after one that mentions a skill.
            if !text.starts_with("<skill>") {
                let script = &text[text.rfind("MOCK:[")? + "MOCK:".len()..];
                let steps: Value = serde_json::Deserializer::from_str(script).into_iter().next()?.ok()?;
                return steps.get(results).cloned();
            }
        }
    }
    None
}

/// The namespace and name of each tool that `request` offers for direct calls.
pub(crate) fn offered(request: &Value) -> Vec<(Value, String)> {
    let added = request["input"].as_array().into_iter().flatten().filter(|item| item["type"] == "additional_tools");
    let listed = added.chain([request]).flat_map(|holder| holder["tools"].as_array().into_iter().flatten());
    let name = |tool: &Value| tool["name"].as_str().or(tool["type"].as_str()).unwrap_or_default().to_owned();
    let flatten = |entry: &Value| match entry["tools"].as_array() {
        Some(tools) => tools.iter().map(|tool| (entry["name"].clone(), name(tool))).collect(),
        None => vec![(Value::Null, name(entry))],
    };
    listed.flat_map(flatten).collect()
}

pub(crate) fn events(number: u64, step: &Value, request: &Value) -> Vec<Event> {
    let id = |prefix: &str| format!("{prefix}_{number}");
    let added = |item: &Value| Event::from(json!({"type": "response.output_item.added", "item": item}));
    let done = |item: Value| Event::from(json!({"type": "response.output_item.done", "item": item}));

    let mut events = vec![Event::from(json!({"type": "response.created", "response": {"id": id("resp")}}))];
    events.extend(step["events"].as_array().into_iter().flatten().cloned().map(Event::from));
    if let Some(text) = step["reasoning"].as_str() {
        let mut item = json!({"type": "reasoning", "id": id("rs"), "summary": []});
        events.push(added(&item));
        for (stage, field) in [("delta", "delta"), ("done", "text")] {
            let kind = format!("response.reasoning_summary_text.{stage}");
            events.push(json!({"type": kind, "item_id": id("rs"), "summary_index": 0, field: text}).into());
        }
        item["summary"] = json!([{"type": "summary_text", "text": text}]);
        events.push(Event { pause: seconds(&step["thinks"]), ..done(item) });
    }
    if let Some(text) = step["text"].as_str() {
        let mut item =
            json!({"type": "message", "id": id("msg"), "role": "assistant", "phase": step["phase"], "content": []});
        events.push(added(&item));
        events.extend(text.split_inclusive(char::is_whitespace).map(|word| Event {
            data: json!({"type": "response.output_text.delta", "item_id": id("msg"), "delta": word}),
            pause: seconds(&step["delay"]),
        }));
        item["content"] = json!([{"type": "output_text", "text": text}]);
        events.push(done(item));
    }
    let is_direct = |tool: &str| offered(request).iter().any(|(_, name)| name == tool);
    let mut calls: Vec<_> =
        step.get("call").into_iter().chain(step["calls"].as_array().into_iter().flatten()).cloned().collect();
    let mut statements = Vec::from_iter(step["js"].as_str().map(str::to_owned));
    // Where a tool is not offered directly, Codex's models call it by writing JavaScript for the `exec` tool.
    for (key, tool, argument, script) in [
        ("patch", "apply_patch", "input", "text(await tools.apply_patch(%))"),
        ("shell", "Bash", "command", "text(await tools.exec_command({cmd: %}))"),
        ("image", "imagegen", "prompt", "generatedImage(await tools.image_gen__imagegen({prompt: %}))"),
    ] {
        match step.get(key) {
            Some(value) if is_direct(tool) => calls.push(json!([tool, {argument: value}])),
            Some(value) => statements.push(script.replace('%', &value.to_string())),
            None => {}
        }
    }
    if !statements.is_empty() {
        let code = statements.join(";\n");
        events.push(done(json!({"type": "custom_tool_call", "call_id": id("call"), "name": "exec", "input": code})));
    }
    if let Some([server, tool, arguments]) = step["mcp"].as_array().map(Vec::as_slice) {
        let namespace = offered(request).into_iter().find(|(_, name)| tool == name).map(|(namespace, _)| namespace);
        let namespace = namespace.unwrap_or(format!("mcp__{}", server.as_str().unwrap_or_default()).into());
        events.push(done(json!({"type": "function_call", "call_id": id("mcp"), "namespace": namespace, "name": tool, "arguments": arguments.to_string()})));
    }
    for (at, call) in calls.iter().enumerate() {
        let name = &call[0];
        let arguments = &call[1];
        let namespace =
            offered(request).into_iter().find(|(_, offered)| name == offered).map(|(namespace, _)| namespace);
        events.push(done(json!({"type": "function_call", "call_id": id(&format!("direct{at}")), "namespace": namespace, "name": name, "arguments": arguments.to_string()})));
    }
    if let Some(mut item) = step["item"].as_object().cloned() {
        item.entry("call_id").or_insert(id("item").into());
        events.push(done(item.into()));
    }
    if step["drop"] != true {
        let input = step["tokens"].as_u64().unwrap_or(100);
        let usage = json!({"input_tokens": input, "output_tokens": 10, "total_tokens": input + 10});
        events.push(json!({"type": "response.completed", "response": {"id": id("resp"), "usage": usage}}).into());
    }
    events
}
