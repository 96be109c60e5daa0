//! What only the mod can do: check and call the tools of Claude's browser.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use browser::Call;
use parking_lot::Mutex;
use protocol::Event;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::outbox::Outbox;

const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(crate) struct BrowserCalls(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    sent: u32,
    callers: HashMap<u32, oneshot::Sender<Result<Value, String>>>,
}

impl BrowserCalls {
    /// The result of `call` or, with `only_check`, what Claude's permission rules say of it.
    pub(crate) async fn make(
        &self,
        outbox: &Outbox,
        server: &str,
        call: &Call,
        only_check: bool,
    ) -> anyhow::Result<Value> {
        let (sender, outcome) = oneshot::channel();
        let id = {
            let Waiting { sent, callers } = &mut *self.0.lock();
            callers.retain(|_, caller| !caller.is_closed());
            *sent = sent.wrapping_add(1);
            callers.insert(*sent, sender);
            *sent
        };
        let server = server.into();
        let tool = call.tool.into();
        let input = call.input.clone();
        outbox.push(Event::Errand { id, server, tool, input, only_check });
        let outcome = tokio::time::timeout(TIMEOUT, outcome).await;
        outcome
            .map_err(|_| anyhow!("The browser gave no answer in {} s.", TIMEOUT.as_secs()))??
            .map_err(|cause| anyhow!("Claude Code could not reach its browser: {cause}"))
    }

    pub(crate) fn done(&self, id: u32, outcome: Result<Value, String>) {
        if self.0.lock().callers.remove(&id).is_none_or(|caller| caller.send(outcome).is_err()) {
            tracing::info!(id, "the browser answered after Codex had stopped waiting");
        }
    }
}
