//! Turns a scripted step into a stream of the OpenAI Responses API.

use serde_json::{Value, json};

use crate::server::{Event, seconds};

/// The step that a `MOCK:[step, ...]` in the newest user message holds for this request: step N follows N tool results.
pub fn inline_step(input: &Value) -> Option<Value> {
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
pub fn offered(request: &Value) -> Vec<(Value, String)> {
    let added = request["input"].as_array().into_iter().flatten().filter(|item| item["type"] == "additional_tools");
    let listed = added.chain([request]).flat_map(|holder| holder["tools"].as_array().into_iter().flatten());
    let name = |tool: &Value| tool["name"].as_str().or(tool["type"].as_str()).unwrap_or_default().to_owned();
    let flatten = |entry: &Value| match entry["tools"].as_array() {
        Some(tools) => tools.iter().map(|tool| (entry["name"].clone(), name(tool))).collect(),
        None => vec![(Value::Null, name(entry))],
    };
    listed.flat_map(flatten).collect()
}

pub fn events(number: u64, step: &Value, request: &Value) -> Vec<Event> {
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
        events.push(done(item));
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
    let has_bash = offered(request).iter().any(|(_, name)| name == "Bash");
    let mut calls: Vec<_> =
        step.get("call").into_iter().chain(step["calls"].as_array().into_iter().flatten()).cloned().collect();
    calls.extend(step.get("shell").filter(|_| has_bash).map(|command| json!(["Bash", {"command": command}])));
    if let Some(code) = code(step, has_bash) {
        events.push(done(json!({"type": "custom_tool_call", "call_id": id("call"), "name": "exec", "input": code})));
    }
    if let Some([server, tool, arguments]) = step["mcp"].as_array().map(Vec::as_slice) {
        let namespace = format!("mcp__{}", server.as_str().unwrap_or_default());
        events.push(done(json!({"type": "function_call", "call_id": id("mcp"), "namespace": namespace, "name": tool, "arguments": arguments.to_string()})));
    }
    for (at, call) in calls.iter().enumerate() {
        let (name, arguments) = (&call[0], &call[1]);
        let namespace =
            offered(request).into_iter().find(|(_, offered)| name == offered).map(|(namespace, _)| namespace);
        events.push(done(json!({"type": "function_call", "call_id": id(&format!("direct{at}")), "namespace": namespace, "name": name, "arguments": arguments.to_string()})));
    }
    if let Some(mut item) = step["item"].as_object().cloned() {
        item.entry("call_id").or_insert(id("item").into());
        events.push(done(item.into()));
    }
    if step["drop"] != true {
        let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110});
        events.push(json!({"type": "response.completed", "response": {"id": id("resp"), "usage": usage}}).into());
    }
    events
}

/// Codex's models call tools by writing JavaScript for its `exec` tool.
fn code(step: &Value, has_bash: bool) -> Option<String> {
    let patch = step.get("patch").map(|patch| format!("text(await tools.apply_patch({patch}))"));
    let shell = step
        .get("shell")
        .filter(|_| !has_bash)
        .map(|command| format!("text(await tools.exec_command({{cmd: {command}}}))"));
    let statements: Vec<_> = [step["js"].as_str().map(str::to_owned), patch, shell].into_iter().flatten().collect();
    (!statements.is_empty()).then(|| statements.join(";\n"))
}
