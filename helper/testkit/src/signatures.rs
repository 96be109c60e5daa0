//! A thinking signature covers the instructions, the tools and every message before its own.

use serde_json::{Value, json};

pub(crate) struct Signed {
    thinking: Value,
    covered: Value,
}

impl Signed {
    pub(crate) fn new(thinking: &Value, request: &Value) -> Self {
        Self { thinking: thinking.clone(), covered: covered(request, usize::MAX) }
    }

    /// Whether `request` lacks this thinking, or has it behind all that it was first behind.
    pub(crate) fn holds_in(&self, request: &Value) -> bool {
        let has_it = |message: &Value| {
            message["content"].as_array().into_iter().flatten().any(|block| block["thinking"] == self.thinking)
        };
        let at = request["messages"].as_array().into_iter().flatten().position(has_it);
        at.is_none_or(|at| covered(request, at) == self.covered)
    }
}

/// All of `request` up to its message `end`, without the marks for the cache.
fn covered(request: &Value, end: usize) -> Value {
    let messages: Vec<_> = request["messages"].as_array().into_iter().flatten().take(end).collect();
    let mut covered = json!([request["system"], request["tools"], messages]);
    unmark(&mut covered);
    covered
}

fn unmark(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unmark),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(unmark);
        }
        _ => {}
    }
}
