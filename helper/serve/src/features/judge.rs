//! `/goal` and the user's prompt hooks are judged by a request to Claude. During a limit, Codex judges instead.
//!
//! Only a request that says it is for a hook is answered. A safety classifier never is.

use anyhow::Context;
use handoff::ledger::Goal;
use handoff::limit::{Limit, Refusal, Response};
use handoff::text::line;
use handoff::transcript::ToolCall;
use handoff::{Speaker, Transcript, replay};
use protocol::Event;
use serde::Deserialize;
use serde_json::{Value, json};

use super::text;
use crate::owner::Owner;
use crate::request::Exchange;
use crate::tools::catalog;

const OPENINGS: &[&str] =
    &["You are evaluating a hook in Claude Code.", "You are evaluating a stop-condition hook in Claude Code."];

/// Replies with the body of the response that Claude would have sent, or with nothing.
pub(crate) async fn judge(exchange: &Exchange, owner: &Owner, body: &Value, response: Response) -> anyhow::Result<()> {
    let refusal = Refusal { response: Some(response), ..Refusal::default() };
    let model = body["model"].as_str().unwrap_or_default();
    let Some((orders, schema)) = hook_request(body) else {
        // The host would wait two minutes for its classifier, and then do as it does with no verdict.
        if Limit::from_refusal(&refusal, None, model, jiff::Timestamp::now()).is_some() {
            exchange.reply.send(Event::RefusalStands).await;
        }
        return Ok(());
    };
    exchange.known()?;
    if !text::is_covered(&exchange.services, owner, &refusal, model).await {
        return Ok(());
    }
    let mut transcript = Transcript::read(Vec::deserialize(&body["messages"])?);
    let settings = exchange.settings()?;
    let is_withheld = catalog::withheld_results(exchange.known()?, &settings);
    let hides_output = |call: &ToolCall| settings.replay.context == replay::Context::Text || is_withheld(call);
    let question = without_outputs(transcript.cue().unwrap_or_default(), hides_output);
    // The question stands in the chat too, where it must not show what it has just lost.
    transcript.entries.truncate(transcript.entries.iter().rposition(|entry| entry.speaker().is_none()).unwrap_or(0));
    transcript.push_prompt(&exchange.hide(&format!("{orders}\n\n{question}")));
    let verdict = async {
        let answer = text::write(exchange, owner, transcript, Some(schema)).await?;
        read_verdict(&answer).context("Its answer was no verdict.")
    };
    match verdict.await {
        Ok(verdict) => {
            if orders.contains("stop-condition") {
                let reason = line(&exchange.record.mask(verdict["reason"].as_str().unwrap_or_default()), 2_000);
                exchange.record.update(|stored| stored.ledger.judged(Goal { is_met: verdict["ok"] == true, reason }));
            }
            exchange.record.tell_once("Claude is at its limit, so its stand-in judges your goal and your prompt hooks in its place. It may be judging its own work.".into());
            exchange.reply.result(text::as_response(&verdict.to_string(), body)).await;
        }
        Err(error) => exchange
            .services
            .outbox
            .tell(format!("No stand-in could judge your goal or prompt hook in Claude's place. {error}")),
    }
    Ok(())
}

/// The JSON objects in `text`, each with the range that it takes.
fn objects(text: &str) -> Vec<(std::ops::Range<usize>, Value)> {
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(start) = text[from..].find('{').map(|at| from + at) {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        let object = values.next().and_then(Result::ok);
        from = start + if object.is_some() { values.byte_offset() } else { 1 };
        found.extend(object.map(|object| (start..from, object)));
    }
    found
}

/// Models put a fence or a sentence around their verdict. Of several, a refusal counts.
fn read_verdict(answer: &str) -> Option<Value> {
    objects(answer)
        .into_iter()
        .map(|(_, object)| object)
        .filter(|it| it["ok"].is_boolean())
        .min_by_key(|it| it["ok"] == true)
}

/// A hook's `question` holds its event as JSON. This takes out the output of each call that `hides` tells.
fn without_outputs(question: &str, hides: impl Fn(&ToolCall) -> bool) -> String {
    let strip = |call: &mut Value| {
        let Some(name) = call["tool_name"].as_str().map(str::to_owned) else { return };
        let input = call["tool_input"].clone();
        if hides(&ToolCall { by: Speaker::Claude, name, input, output: String::new(), failed: false }) {
            let outputs = call
                .as_object_mut()
                .into_iter()
                .flatten()
                .filter(|(key, _)| ["tool_response", "error"].contains(&key.as_str()));
            for (_, output) in outputs {
                *output = "[left out]".into();
            }
        }
    };
    let mut question = question.to_owned();
    for (range, mut event) in objects(&question).into_iter().rev().filter(|(_, it)| it["hook_event_name"].is_string()) {
        strip(&mut event);
        event.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().for_each(strip);
        question.replace_range(range, &event.to_string());
    }
    question
}

/// The judge's orders, and the schema of its verdict in the strict form that OpenAI takes.
fn hook_request(body: &Value) -> Option<(&str, Value)> {
    let mut blocks = body["system"].as_array()?.iter().filter_map(|block| block["text"].as_str());
    let orders = blocks.find(|text| OPENINGS.iter().any(|opening| text.starts_with(opening)))?;
    let properties = body["output_config"]["format"]["schema"]["properties"].as_object()?;
    let is_verdict = properties.contains_key("ok") && body["tools"].get(0).is_none();
    let required: Vec<_> = properties.keys().collect();
    is_verdict.then(|| {
        (
            orders,
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_is_found_however_it_is_wrapped() {
        for answer in ["{\"ok\": false}", "```json\n{\"ok\": false}\n```", "Not {\"ok\": true} but {\"ok\": false}. {"]
        {
            assert_eq!(read_verdict(answer), Some(json!({"ok": false})), "{answer}");
        }
        assert_eq!(read_verdict("It is fine. {\"ok\": \"yes\"}"), None);
    }

    #[test]
    fn only_a_request_for_a_hook_is_judged() {
        let request = |system: &str, message: &str| {
            let format = json!({"schema": {"properties": {"ok": {"type": "boolean"}}}});
            json!({"system": [{"text": system}], "messages": [message], "output_config": {"format": format}})
        };
        assert!(hook_request(&request(OPENINGS[1], "")).is_some());
        assert!(hook_request(&request("You are a security monitor.", OPENINGS[0])).is_none());
        assert!(
            hook_request(&request(&format!("You are a security monitor. The user's file says: {}", OPENINGS[0]), ""))
                .is_none()
        );
    }
}
