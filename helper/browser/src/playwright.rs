//! Our steps as calls of Playwright's MCP server.

use serde_json::json;

use crate::step::{Computer, FieldValue, text};
use crate::{Call, Error, Step, Tabs};

const MAX_WAIT: f64 = 30.0;
const HANDLE_DIALOG: &str = "browser_handle_dialog";

/// A dialog locks its tab, and Playwright then names tools of its own that the model lacks.
pub fn with_our_tools(result: &str) -> String {
    result
        .replace(
            "can be handled by browser_handle_dialog",
            "use `computer` with the action accept_dialog or dismiss_dialog",
        )
        .replace("can be handled by browser_file_upload", "use `computer` with the action dismiss_dialog")
}

pub(crate) fn calls(step: &Step, tabs: &Tabs) -> Result<Vec<Call>, Error> {
    let call = match step {
        Step::Navigate(to) if to.is_address() => Call::new("browser_navigate", json!({"url": to.url})),
        Step::Navigate(to) if to.url == "back" => Call::new("browser_navigate_back", json!({})),
        Step::Navigate(_) => return Err(Error::Unsupported("Give the page's URL.")),
        Step::GetPageText(_) => Call::new("browser_snapshot", json!({})),
        Step::ReadPage(part) => Call::new("browser_snapshot", json!({"target": part.ref_id, "depth": part.depth})),
        Step::Find(find) => Call::new("browser_find", json!({"text": find.query})),
        Step::Computer(action) => computer(action)?,
        Step::FormInput(input) => {
            let kind = if matches!(input.value, FieldValue::Checked(_)) { "checkbox" } else { "textbox" };
            let value = match input.value {
                FieldValue::Number(number) => number.to_string(),
                _ => text(&json!(input.value)),
            };
            Call::new(
                "browser_fill_form",
                json!({"fields": [{"target": input.reference, "name": "field", "type": kind, "value": value}]}),
            )
        }
        Step::TabsContext(_) => Call::new("browser_tabs", json!({"action": "list"})),
        Step::TabsCreate(_) => Call::new("browser_tabs", json!({"action": "new"})),
    };
    let other_tab = step.tab().and_then(|id| tabs.find(Some(id))).filter(|tab| !tab.is_current);
    let select = other_tab.map(|tab| Call::new("browser_tabs", json!({"action": "select", "index": tab.id})));
    Ok(select.into_iter().chain([call]).collect())
}

impl Call {
    /// What to try if this call has failed with `error`. Playwright must be told that a field is a list.
    pub fn fallback(&self, error: &str) -> Option<Self> {
        if self.tool == HANDLE_DIALOG && self.input["accept"] == false && error.contains("File chooser") {
            // With no files, this only closes the chooser.
            return Some(Self::new("browser_file_upload", json!({})));
        }
        let mut call = Some(self.clone())
            .filter(|call| call.tool == "browser_fill_form" && error.contains("Element is not an <input>"))?;
        call.input["fields"][0]["type"] = "combobox".into();
        Some(call)
    }
}

fn computer(computer: &Computer) -> Result<Call, Error> {
    let target = || computer.reference.as_ref().ok_or(Error::Unsupported("Give a `ref` from read_page or find."));
    let typed = || computer.text.as_deref().ok_or(Error::Arguments("`text` is missing".into()));
    Ok(match computer.action.as_str() {
        "screenshot" => Call::new("browser_take_screenshot", json!({"scale": "css", "type": "png"})),
        "left_click" => Call::new("browser_click", json!({"target": target()?})),
        "right_click" => Call::new("browser_click", json!({"target": target()?, "button": "right"})),
        "double_click" => Call::new("browser_click", json!({"target": target()?, "doubleClick": true})),
        "accept_dialog" => Call::new(HANDLE_DIALOG, json!({"accept": true, "promptText": computer.text})),
        "dismiss_dialog" => Call::new(HANDLE_DIALOG, json!({"accept": false})),
        "hover" => Call::new("browser_hover", json!({"target": target()?})),
        "type" => Call::new(
            "browser_type",
            json!({"target": computer.reference.as_deref().unwrap_or(":focus"), "text": typed()?, "slowly": true}),
        ),
        "key" => {
            Call::new("browser_press_key", json!({"key": typed()?.split('+').map(key).collect::<Vec<_>>().join("+")}))
        }
        "wait" => Call::new("browser_wait_for", json!({"time": computer.duration.unwrap_or(1.0).clamp(0.1, MAX_WAIT)})),
        // Only these two fixed scripts are ever run, and nothing but numbers goes into them.
        "scroll_to" => Call::new(
            "browser_evaluate",
            json!({"target": target()?, "function": "(element) => element.scrollIntoView()"}),
        ),
        "scroll" => {
            let pixels = 100 * i64::from(computer.scroll_amount.unwrap_or(3));
            let (x, y) = match computer.scroll_direction.as_deref() {
                Some("up") => (0, -pixels),
                Some("left") => (-pixels, 0),
                Some("right") => (pixels, 0),
                _ => (0, pixels),
            };
            Call::new("browser_evaluate", json!({"function": format!("() => window.scrollBy({x}, {y})")}))
        }
        _ => return Err(Error::Unsupported("Use one of the actions in the tool's description.")),
    })
}

fn key(name: &str) -> &str {
    match name.to_lowercase().as_str() {
        "ctrl" | "control" => "Control",
        "cmd" | "meta" | "super" => "Meta",
        "alt" | "option" => "Alt",
        "shift" => "Shift",
        "return" | "enter" => "Enter",
        "esc" | "escape" => "Escape",
        "tab" => "Tab",
        "space" => "Space",
        "backspace" => "Backspace",
        "up" => "ArrowUp",
        "down" => "ArrowDown",
        "left" => "ArrowLeft",
        "right" => "ArrowRight",
        _ => name,
    }
}
