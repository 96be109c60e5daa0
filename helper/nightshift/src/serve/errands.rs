//! What only the mod can do: check and call the tools of Claude's MCP servers.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use browser::Call;
use serde_json::Value;
use tokio::sync::oneshot;

use super::Serve;
use crate::protocol::Event;

const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Errands {
    sent: u32,
    waiting: HashMap<u32, oneshot::Sender<Result<Value, String>>>,
}

impl Errands {
    pub fn done(&mut self, id: u32, outcome: Result<Value, String>) {
        self.waiting.remove(&id).map(|waiter| waiter.send(outcome));
    }
}

impl Serve {
    /// What Claude's permission rules say of `call`.
    pub(super) async fn host_check(&self, server: &str, call: &Call) -> anyhow::Result<Value> {
        self.errand(server, call, true).await
    }

    pub(super) async fn host_call(&self, server: &str, call: &Call) -> anyhow::Result<Value> {
        self.errand(server, call, false).await
    }

    async fn errand(&self, server: &str, call: &Call, only_check: bool) -> anyhow::Result<Value> {
        let (sender, outcome) = oneshot::channel();
        let id = {
            let errands = &mut self.state.lock().errands;
            errands.waiting.retain(|_, waiter| !waiter.is_closed());
            errands.sent = errands.sent.wrapping_add(1);
            errands.waiting.insert(errands.sent, sender);
            errands.sent
        };
        self.push(Event::Errand {
            id,
            server: server.into(),
            tool: call.tool.into(),
            input: call.input.clone(),
            only_check,
        });
        let outcome = tokio::time::timeout(TIMEOUT, outcome).await;
        outcome
            .map_err(|_| anyhow!("The browser gave no answer in {} s.", TIMEOUT.as_secs()))??
            .map_err(|cause| anyhow!("Claude Code could not reach its browser: {cause}"))
    }
}
