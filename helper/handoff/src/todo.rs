//! Claude's to-do list, rebuilt from the tool calls that kept it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::transcript::Entry;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Todo {
    id: String,
    pub text: String,
    status: String,
}

impl std::fmt::Display for Todo {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "- [{}] {}", self.status, self.text)
    }
}

/// The items still open once `entries` have been applied to `list`.
pub(crate) fn open(mut list: Vec<Todo>, entries: &[Entry]) -> Vec<Todo> {
    let field = |value: &Value, name: &str| value[name].as_str().map(str::to_owned);
    for entry in entries {
        let Entry::Tool(call) = entry else { continue };
        match call.name.as_str() {
            _ if call.failed => {}
            "TodoWrite" => {
                let item = |item| {
                    Some(Todo { id: String::new(), text: field(item, "content")?, status: field(item, "status")? })
                };
                list = call.input["todos"].as_array().into_iter().flatten().filter_map(item).collect();
            }
            "TaskCreate" => {
                // The id is only in the answer: "Task #3 created successfully".
                let id: String =
                    call.output.chars().skip_while(|c| !c.is_ascii_digit()).take_while(char::is_ascii_digit).collect();
                list.retain(|todo| todo.id != id);
                list.extend(field(&call.input, "subject").map(|text| Todo { id, text, status: "pending".into() }));
            }
            "TaskUpdate" => {
                if let Some(todo) = list.iter_mut().find(|todo| call.input["taskId"] == todo.id) {
                    todo.status = field(&call.input, "status").unwrap_or_else(|| todo.status.clone());
                    todo.text = field(&call.input, "subject").unwrap_or_else(|| todo.text.clone());
                }
            }
            _ => {}
        }
    }
    list.retain(|todo| !matches!(todo.status.as_str(), "completed" | "deleted"));
    list
}
