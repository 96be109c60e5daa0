//! The calls that Nightshift answers itself, beside the host's tools: the chat's history, and steps in the browser.

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use standin::{Action, Event, Finished, ToolCall};

use super::line::Line;
use super::task::Prepared;
use crate::tools::bridge::Open;

const MAX_AT_ONCE: usize = 64;

pub(super) struct Errands {
    bridge: Option<Open>,
    names: Vec<String>,
    under_way: FuturesUnordered<BoxFuture<'static, Outcome>>,
}

pub(super) struct Outcome {
    call: ToolCall,
    /// As an MCP server gives it.
    result: anyhow::Result<Value>,
}

impl Errands {
    pub(super) fn new(run: &Prepared, bridge: Option<Open>) -> Self {
        let names = run.bridge().iter().flat_map(|bridge| bridge.tools()).map(|tool| tool.name).collect();
        Self { bridge, names, under_way: FuturesUnordered::new() }
    }

    /// Starts the errand that `event` asks for, if it does. To a run's machine that is an action of the stand-in's own.
    pub(super) fn take(&mut self, event: Event) -> Event {
        match (event, &self.bridge) {
            (Event::ToolCall(call), Some(bridge))
                if self.names.contains(&call.tool) && self.under_way.len() < MAX_AT_ONCE =>
            {
                let (item, action) = described(&call);
                let work = (bridge.handler)(call.tool.clone(), call.arguments.clone());
                self.under_way.push(Box::pin(async move { Outcome { call, result: work.await } }));
                Event::Started { item, action }
            }
            (event, _) => event,
        }
    }

    /// Nothing at once if no errand is under way. Nothing is lost if this is cancelled.
    pub(super) async fn next(&mut self) -> Option<Outcome> {
        self.under_way.next().await
    }
}

impl Outcome {
    pub(super) async fn reply(self, run: &Prepared, line: Option<&Line>) -> anyhow::Result<Event> {
        let is_success = self.result.as_ref().is_ok_and(|result| result["isError"] != true);
        let (output, images) = match &self.result {
            Ok(result) => text_and_images(result),
            Err(error) => (run.situation.hide(&format!("{error:#}")), Vec::new()),
        };
        // The bridge has hidden the secrets in each part, before it cut that.
        let text = run.gate.pass_in_parts(|_| run.fitted_result(&output))?;
        if let Some(line) = line {
            line.reply(&self.call, is_success, text, &images).await;
        }
        let (item, action) = described(&self.call);
        let status = if is_success { "completed" } else { "failed" }.to_owned();
        Ok(Event::Finished(Finished { status, output, ..Finished::plain(item, action) }))
    }
}

fn described(call: &ToolCall) -> (String, Action) {
    (format!("errand-{}", call.request), Action::Tool { name: call.tool.clone(), input: call.arguments.clone() })
}

/// Each image is a `data:` URL.
fn text_and_images(result: &Value) -> (String, Vec<String>) {
    let blocks = result["content"].as_array().into_iter().flatten();
    let image =
        |block: &Value| Some(format!("data:{};base64,{}", block["mimeType"].as_str()?, block["data"].as_str()?));
    let texts: Vec<_> = blocks.clone().filter_map(|block| block["text"].as_str()).collect();
    (texts.join("\n"), blocks.filter_map(image).collect())
}
