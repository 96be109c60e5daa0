//! What a scripted model does next.

use std::collections::VecDeque;

use serde_json::{Value, json};

/// A step with one of these keys does not end its turn with a closing message.
const NO_CLOSING: &[&str] = &[
    "shell", "patch", "image", "js", "mcp", "call", "calls", "item", "tool", "tools", "drop", "error", "stop", "status",
];

/// Chooses a step by the body of a request.
type Model = Box<dyn FnMut(&Value) -> Value + Send>;

#[derive(Default)]
pub(crate) struct Script {
    pub steps: VecDeque<Value>,
    /// The steps of the conversations in which a user's message starts with a given text.
    own_steps: Vec<(String, VecDeque<Value>)>,
    pub model: Option<Model>,
}

impl Script {
    #[track_caller]
    pub(crate) fn add(&mut self, opening: Option<&str>, steps: Value) {
        let steps = steps.as_array().expect("a script is a list of steps").iter().cloned();
        match opening {
            Some(opening) => self.own_steps.push((opening.into(), steps.collect())),
            None => self.steps.extend(steps),
        }
    }

    /// Takes the next step of the conversation that has these messages, in the form of either API.
    pub(crate) fn next_for(&mut self, messages: &Value) -> Option<Value> {
        let own = self.own_steps.iter_mut().find(|(opening, _)| has_user_text(messages, opening));
        own.map_or(&mut self.steps, |(_, steps)| steps).pop_front()
    }

    pub(crate) fn improvise(&mut self, request: &Value) -> Option<Value> {
        Some(self.model.as_mut()?(request))
    }
}

/// Ends the closing message of `step` with the tag that `request` asks for, as a model that follows its orders does.
pub(crate) fn with_status(mut step: Value, request: &Value, default_text: &str) -> Value {
    let is_other = |key: &str| !step[key].is_null() && step[key] != json!([]);
    if NO_CLOSING.iter().any(|key| is_other(key)) || step["says"] == "nothing" {
        return step;
    }
    let text = step["text"].as_str().unwrap_or(default_text);
    if !text.trim().is_empty() && request.to_string().contains("<nightshift>done</nightshift>") {
        let status = step["says"].as_str().unwrap_or("done");
        step["text"] = format!("{text}\n\n<nightshift>{status}</nightshift>").into();
    }
    step
}

fn has_user_text(messages: &Value, opening: &str) -> bool {
    let users = messages.as_array().into_iter().flatten().filter(|message| message["role"] == "user");
    let parts =
        |message: &Value| message["content"].as_array().cloned().unwrap_or(vec![json!({"text": message["content"]})]);
    users.flat_map(parts).any(|part| part["text"].as_str().is_some_and(|text| text.starts_with(opening)))
}
