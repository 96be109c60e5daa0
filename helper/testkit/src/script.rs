//! What a scripted model does next.

use std::collections::VecDeque;

use serde_json::{Value, json};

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

fn has_user_text(messages: &Value, opening: &str) -> bool {
    let users = messages.as_array().into_iter().flatten().filter(|message| message["role"] == "user");
    let parts =
        |message: &Value| message["content"].as_array().cloned().unwrap_or(vec![json!({"text": message["content"]})]);
    users.flat_map(parts).any(|part| part["text"].as_str().is_some_and(|text| text.starts_with(opening)))
}
