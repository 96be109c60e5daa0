//! Codex's eight browser tools, and a fixed table from each to the browsers that Claude Code can have.
//!
//! Everything here is pure. A step's arguments are read into types, so nothing else of a server can be reached.

mod playwright;
mod step;
mod tabs;

use serde_json::{Value, json};
pub use step::{Step, tools};
pub use tabs::{Tab, Tabs};

pub use crate::playwright::with_our_tools;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("The arguments are wrong: {0}")]
    Arguments(String),
    #[error("`{0}` is not a web address. Give an http or https URL, with spaces written as %20.")]
    Address(String),
    #[error("This browser cannot do that. {0}")]
    Unsupported(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The desktop app's own.
    Pane,
    Chrome,
    Playwright,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Browser {
    pub kind: Kind,
    /// The MCP server, as it is spelled in tool names.
    pub server: String,
}

/// One call of the browser's MCP server.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub tool: &'static str,
    pub input: Value,
}

impl Call {
    fn new(tool: &'static str, mut input: Value) -> Self {
        if let Some(fields) = input.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Self { tool, input }
    }
}

impl Browser {
    /// The best browser among Claude's `tools`.
    pub fn among(tools: &[String]) -> Option<Self> {
        let has = |server: &str, tool: &str| tools.contains(&format!("mcp__{server}__{tool}"));
        // Users name Playwright's server as they like.
        let named = tools.iter().filter_map(|tool| tool.strip_prefix("mcp__")?.strip_suffix("__browser_snapshot"));
        let playwright = named.filter(|server| has(server, "browser_tabs")).map(|server| (Kind::Playwright, server));
        let own = [(Kind::Pane, "Claude_Browser"), (Kind::Chrome, "claude-in-chrome")];
        let mut found = own.into_iter().filter(|(_, server)| has(server, "read_page")).chain(playwright);
        found.next().map(|(kind, server)| Self { kind, server: server.to_owned() })
    }

    pub fn list_tabs(&self) -> Call {
        match self.kind {
            Kind::Pane => Call::new("tabs_context", json!({})),
            Kind::Chrome => Call::new("tabs_context_mcp", json!({})),
            Kind::Playwright => Call::new("browser_tabs", json!({"action": "list"})),
        }
    }

    /// The calls that make up `step`, in order. The last one's result is the step's.
    pub fn calls(&self, step: &Step, tabs: &Tabs) -> Result<Vec<Call>, Error> {
        if self.kind == Kind::Playwright {
            return playwright::calls(step, tabs);
        }
        let mut input = step.arguments();
        input["element"] = Value::Null;
        input["tabId"] = tabs.find(step.tab()).map(|tab| tab.id.clone()).unwrap_or_default();
        let open_pane = |url: &str| Call::new("preview_start", json!({"url": url}));
        Ok(match (self.kind, step) {
            (Kind::Pane, Step::Navigate(to)) if tabs.is_closed && to.is_address() => vec![open_pane(&to.url)],
            (_, Step::TabsContext(_)) => vec![self.list_tabs()],
            (Kind::Pane, _) if tabs.is_closed => vec![open_pane("about:blank"), Call::new(step.name(), input)],
            (Kind::Chrome, Step::TabsCreate(_)) if tabs.is_closed => {
                vec![Call::new("tabs_context_mcp", json!({"createIfEmpty": true}))]
            }
            (Kind::Chrome, Step::TabsCreate(_)) => vec![Call::new("tabs_create_mcp", json!({}))],
            (_, Step::TabsCreate(_)) => vec![Call::new("tabs_create", json!({}))],
            (Kind::Chrome, step) if tabs.is_closed && !matches!(step, Step::Navigate(_)) => {
                return Err(Error::Unsupported("No page is open. Use navigate first."));
            }
            _ => vec![Call::new(step.name(), input)],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(kind: Kind, listed: &str, tool: &str, arguments: Value) -> Result<Vec<(&'static str, Value)>, Error> {
        let calls =
            Browser { kind, server: String::new() }.calls(&Step::read(tool, arguments)?, &Tabs::read(kind, listed))?;
        Ok(calls.into_iter().map(|call| (call.tool, call.input)).collect())
    }

    #[test]
    fn chrome_is_given_the_tab_that_it_demands_and_no_argument_that_is_not_ours() {
        let listed =
            r#"{"availableTabs":[{"tabId":41,"title":"A","url":"https://a.test/x"}],"tabGroupId":1} and prose"#;
        let asked = json!({"action": "screenshot", "save_to_disk": true, "element": "it"});
        assert_eq!(
            calls(Kind::Chrome, listed, "computer", asked),
            Ok(vec![("computer", json!({"action": "screenshot", "tabId": 41}))])
        );
    }

    #[test]
    fn playwright_selects_the_tab_first_and_spells_keys_its_own_way() {
        let listed = "- 0: (current) [A](https://a.test/)\n- 1: [B](https://b.test/)";
        let expected = vec![
            ("browser_tabs", json!({"action": "select", "index": 1})),
            ("browser_press_key", json!({"key": "Control+Enter"})),
        ];
        assert_eq!(
            calls(Kind::Playwright, listed, "computer", json!({"action": "key", "text": "ctrl+Return", "tabId": "1"})),
            Ok(expected)
        );
    }

    #[test]
    fn only_web_addresses_are_opened() {
        let opened = |url: &str| {
            calls(Kind::Playwright, "", "navigate", json!({"url": url})).map(|calls| calls[0].1["url"].clone())
        };
        assert_eq!(opened(" example.com/a"), Ok("https://example.com/a".into()));
        assert_eq!(opened("localhost:3000"), Ok("http://localhost:3000".into()));
        for url in [
            "file:///etc/hosts",
            "javascript:alert(1)",
            "chrome://settings",
            "view-source:file:///a",
            "https://a.test\\@b.test",
            "",
        ] {
            assert!(matches!(opened(url), Err(Error::Address(_))), "{url}");
        }
    }

    #[test]
    fn the_desktop_pane_is_preferred() {
        let tools =
            ["mcp__pw__browser_snapshot", "mcp__pw__browser_tabs", "mcp__Claude_Browser__read_page"].map(String::from);
        let found = [3, 2, 1].map(|n| Browser::among(&tools[..n]).map(|browser| browser.server));
        assert_eq!(found, [Some("Claude_Browser".into()), Some("pw".into()), None]);
    }
}
