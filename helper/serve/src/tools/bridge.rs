//! Serves the bridge's tools for one run: the chat's history, and steps in Claude's browser.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use browser::{Browser, Call, Step, Tabs};
use config::Settings;
use config::settings::Tools;
use handoff::ledger::{Declined, Outcome};
use handoff::mask::placeholders;
use handoff::text::{clip, line};
use handoff::{Transcript, history};
use protocol::bridge::{HISTORY_TOOL, History, history_tool};
use protocol::{Choice, Event};
use record::{Deed, Record};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::catalog::spelled;
use crate::services::{BridgeHandler, Services};

/// What a step may take beyond the wait for the user.
const STEP_TIMEOUT: Duration = Duration::from_secs(240);
const MAX_TEXT: usize = 60_000;

/// One run's side of the bridge. It lasts as long as the run, and so does an "Allow all".
pub(crate) struct Bridge {
    pub services: Arc<Services>,
    pub record: Arc<Record>,
    /// Tells this run's calls from those of the chat's other runs.
    pub key: String,
    pub settings: Settings,
    pub attended: bool,
    pub transcript: Option<Arc<Transcript>>,
    pub browser: Option<Browser>,
    /// Held for a whole step: the page that the user was asked about must be the one that is acted on.
    pub browsing: tokio::sync::Mutex<Browsing>,
}

/// Closes the bridge when it is dropped, also to a step that is waiting there.
pub(crate) struct Open {
    pub handler: Arc<BridgeHandler>,
    _closer: DropGuard,
}

#[derive(Default)]
pub(crate) struct Browsing {
    allows_all: bool,
    has_said_hidden: bool,
    /// The last reading of the page, which names its elements.
    page: String,
}

impl Bridge {
    pub(crate) fn tools(&self) -> Vec<standin::Tool> {
        let browsing = browser::tools().into_iter().filter(|_| self.browser.is_some());
        let tool = |(name, description, mut input_schema): (&str, &str, Value)| {
            if let Some(schema) = input_schema.as_object_mut() {
                schema.retain(|key, _| !matches!(key.as_str(), "$schema" | "title" | "description"));
                schema.entry("properties").or_insert(json!({}));
            }
            standin::Tool { name: name.into(), description: description.into(), input_schema }
        };
        browsing.chain(self.transcript.is_some().then(history_tool)).map(tool).collect()
    }

    /// The setting that has a Codex with its own tools start `nightshift bridge`, if there is any tool to offer.
    pub(crate) fn setting(&self) -> Option<(String, Value)> {
        let flags = [("--browser", self.browser.is_some()), ("--history", self.transcript.is_some())];
        let flags: Vec<_> = flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)).collect();
        let server = json!({
            "command": self.services.environment.helper.to_string_lossy(),
            "args": ([&["bridge", &self.services.runtime.socket().to_string_lossy(), &self.key][..], &flags].concat()),
            "required": true,
            // Nightshift asks the user itself. A direct tool waits for that; one called from JavaScript does not.
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],
            "tool_timeout_sec": (self.settings.approval_timeout + STEP_TIMEOUT).as_secs(),
        });
        (!flags.is_empty()).then(|| ("mcp_servers.nightshift".into(), server))
    }

    pub(crate) fn open(self) -> Open {
        let bridge = Arc::new(self);
        let closed = CancellationToken::new();
        let services = bridge.services.clone();
        let key = bridge.key.clone();
        let closer = closed.clone().drop_guard();
        let handler: Arc<BridgeHandler> = Arc::new(move |tool, arguments| {
            let bridge = bridge.clone();
            let closed = closed.clone();
            Box::pin(async move {
                closed.run_until_cancelled(bridge.call(&tool, arguments)).await.context("The turn has ended.")?
            })
        });
        let mut bridges = services.bridges.lock();
        bridges.retain(|_, handler| handler.strong_count() > 0);
        bridges.insert(key, Arc::downgrade(&handler));
        Open { handler, _closer: closer }
    }

    /// The MCP result of one call.
    async fn call(&self, tool: &str, arguments: Value) -> anyhow::Result<Value> {
        let secrets = self.record.secrets(&self.services.environment);
        let hide = &|text: &str| secrets.hide(text);
        if tool == HISTORY_TOOL {
            let History { query, message, offset } = serde_json::from_value(arguments)?;
            let transcript = self.transcript.as_ref().context("There is no chat to read.")?;
            let options = self.settings.replay;
            let text = match query.filter(|query| !query.trim().is_empty()) {
                Some(query) => history::search(transcript, options, query.trim(), message.unwrap_or(1), hide),
                None => history::page(transcript, options, message.unwrap_or(1), offset.unwrap_or(0), hide),
            };
            return Ok(json!({"content": [{"type": "text", "text": text}]}));
        }
        let mut result = self.browse(&Step::read(tool, without_secrets(arguments)?)?).await?;
        for block in result["content"].as_array_mut().into_iter().flatten() {
            if let Some(text) = block["text"].as_str() {
                block["text"] = hide(&browser::with_our_tools(text)).into();
            }
        }
        Ok(result)
    }

    async fn host_call(&self, server: &str, call: &Call) -> anyhow::Result<Value> {
        self.services.browser_calls.make(&self.services.outbox, server, call, false).await
    }

    async fn browse(&self, step: &Step) -> anyhow::Result<Value> {
        let browser = self.browser.as_ref().context("Claude Code has no browser.")?;
        let mut browsing = self.browsing.lock().await;
        let tabs = self.tabs(browser).await?;
        ensure!(step.tab().is_none() || tabs.find(step.tab()).is_some(), "There is no such tab. Use tabs_context.");
        if tabs.is_hidden && !std::mem::replace(&mut browsing.has_said_hidden, true) {
            self.services.outbox.push(Event::Toast { text: "Codex is browsing, but the Browser pane is hidden. Open it from the Views menu, or press Cmd+Shift+B.".into() });
        }
        let calls = browser.calls(step, &tabs)?;
        let mut rules = Rules::Allow;
        for call in &calls {
            rules = rules.max(self.check(browser, call).await?);
        }
        // The switch may have been moved since the run began.
        let is_agreed = self.settings.mcp.iter().any(|server| spelled(server) == spelled(&browser.server));
        let is_free = step.only_looks()
            || (is_agreed && rules == Rules::Allow)
            || self.services.settings.get().is_ok_and(|settings| settings.tools == Tools::Auto);
        if (rules == Rules::Ask || !is_free) && !browsing.allows_all {
            let site = |tabs: &Tabs| step.destination().or_else(|| tabs.find(step.tab())?.site.clone());
            let title = format!("Codex wants to act on {}", site(&tabs).unwrap_or("an empty page".into()));
            let what = step.describe(&browsing.page);
            let choice = if self.attended {
                self.services.ask(&title, &what, true, self.settings.approval_timeout).await
            } else {
                None
            };
            if choice.is_none() {
                let what = format!("{title}: {}", line(&what, 200));
                let remedy = remedy(rules, is_agreed, &browser.server);
                self.services.outbox.tell(format!("Declined, since nobody answered. {what}. {remedy}"));
                if let Some(turn) = self.record.read(|it| {
                    it.ledger.turns().iter().rfind(|turn| turn.outcome == Outcome::Running).map(|turn| turn.id)
                }) {
                    self.record.note(turn, Deed::Declined(Declined { what, remedy, is_unanswered: true }));
                }
            }
            ensure!(
                choice.is_some_and(|choice| choice != Choice::Deny),
                "The user did not allow this step, and it was not run."
            );
            browsing.allows_all = choice == Some(Choice::AllowAll);
            ensure!(
                site(&self.tabs(browser).await?) == site(&tabs),
                "The page changed while the user was asked, so the step was not run."
            );
        }

        let mut result = Value::Null;
        for call in &calls {
            result = self.host_call(&browser.server, call).await?;
            if let Some(call) = call.fallback(&text_of(&result)).filter(|_| result["isError"] == true) {
                result = self.host_call(&browser.server, &call).await?;
            }
            if result["isError"] == true {
                break;
            }
        }
        if !matches!(step, Step::Computer(_) | Step::FormInput(_) | Step::TabsContext(_)) {
            browsing.page = text_of(&result);
        }
        let content: Vec<_> = result["content"].as_array().into_iter().flatten().filter_map(block).collect();
        Ok(json!({"content": content, "isError": result["isError"] == true}))
    }

    async fn tabs(&self, browser: &Browser) -> anyhow::Result<Tabs> {
        self.check(browser, &browser.list_tabs()).await?;
        Ok(Tabs::read(browser.kind, &text_of(&self.host_call(&browser.server, &browser.list_tabs()).await?)))
    }

    /// The host does not hold a mod's calls to the user's rules.
    async fn check(&self, browser: &Browser, call: &Call) -> anyhow::Result<Rules> {
        let verdict = self.services.browser_calls.make(&self.services.outbox, &browser.server, call, true).await?;
        ensure!(
            verdict["decision"] != "deny",
            "The user's rules for Claude deny mcp__{}__{}, so this step is refused.",
            browser.server,
            call.tool
        );
        Ok(match (verdict["decision"] == "allow", verdict["rule"].is_string()) {
            (true, _) => Rules::Allow,
            (false, false) => Rules::Silent,
            (false, true) => Rules::Ask,
        })
    }
}

/// What the user's rules say of a call that they do not deny, from the mildest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rules {
    Allow,
    Silent,
    Ask,
}

fn remedy(rules: Rules, is_agreed: bool, server: &str) -> String {
    match (rules, is_agreed) {
        (Rules::Ask, _) => "You are asked because of an ask rule.".into(),
        (Rules::Allow, _) => format!("/nightshift allow mcp {server} would let it through."),
        (Rules::Silent, true) => format!("The allow rule mcp__{server} would let it through."),
        (Rules::Silent, false) => {
            format!("/nightshift allow mcp {server}, with the allow rule mcp__{server}, would let it through.")
        }
    }
}

/// A page is no place that a secret has come from.
fn without_secrets(arguments: Value) -> anyhow::Result<Value> {
    let has_placeholder = placeholders(&arguments.to_string()).next().is_some();
    ensure!(!has_placeholder, "Nothing was done, since a secret is not typed into a page. Ask the user to sign in.");
    Ok(arguments)
}

fn text_of(result: &Value) -> String {
    result["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["text"].as_str())
        .collect::<Vec<_>>()
        .join("\n")
}

/// A block of the host's result in MCP's shape. The host gives images as the Messages API has them.
fn block(block: &Value) -> Option<Value> {
    let either = |ours: &str, theirs: &str| block[ours].as_str().or(block["source"][theirs].as_str());
    match block["type"].as_str()? {
        "text" => Some(json!({"type": "text", "text": clip(block["text"].as_str()?, MAX_TEXT)})),
        "image" => Some(
            json!({"type": "image", "data": either("data", "data")?, "mimeType": either("mimeType", "media_type")?}),
        ),
        _ => None,
    }
}
