//! Reads a browser's list of tabs.

use serde_json::Value;

use crate::Kind;
use crate::step::{site, text};

#[derive(Clone, Debug, PartialEq)]
pub struct Tab {
    /// A string or a number, as its browser wants it back.
    pub id: Value,
    pub site: Option<String>,
    pub is_current: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tabs {
    pub open: Vec<Tab>,
    pub is_closed: bool,
    /// The pane is open, but not on the screen. It then draws nothing, and screenshots fail.
    pub is_hidden: bool,
}

impl Tabs {
    pub fn read(kind: Kind, listed: &str) -> Self {
        if kind == Kind::Playwright {
            return Self { open: listed.lines().filter_map(playwright_tab).collect(), ..Self::default() };
        }
        // An object, then prose.
        let mut values = serde_json::Deserializer::from_str(listed).into_iter::<Value>();
        let list = values.next().and_then(Result::ok).unwrap_or_default();
        let tab = |tab: &Value| Tab {
            id: tab["tabId"].clone(),
            site: tab["origin"].as_str().or(tab["url"].as_str()).and_then(site),
            is_current: tab["isActive"] == true,
        };
        let open: Vec<_> =
            list["tabs"].as_array().or(list["availableTabs"].as_array()).into_iter().flatten().map(tab).collect();
        let is_closed = if kind == Kind::Pane { list["browserOpen"] == false } else { open.is_empty() };
        Self { open, is_closed, is_hidden: listed.contains("pane is currently hidden") }
    }

    /// The tab `id`, or with none the current one.
    pub fn find(&self, id: Option<String>) -> Option<&Tab> {
        match id {
            Some(id) => self.open.iter().find(|tab| text(&tab.id) == id),
            None => self.open.iter().find(|tab| tab.is_current).or(self.open.last()),
        }
    }
}

/// Reads `- 0: (current) [title](url)`. The page chooses its title, so the address is read from the end.
fn playwright_tab(line: &str) -> Option<Tab> {
    let (index, rest) = line.strip_prefix("- ")?.split_once(": ")?;
    let address = rest.rsplit_once("](")?.1.trim_end_matches(')');
    Some(Tab { id: index.parse::<u32>().ok()?.into(), site: site(address), is_current: rest.starts_with("(current)") })
}
