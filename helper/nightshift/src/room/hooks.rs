//! The hooks' process. Whatever goes wrong, it ends in time, with status 0 and no error.

use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use room::hook::{Agent, Chat, Payload, REPORT_BUDGET};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::member;
use crate::machine::Machine;

const MAX_PAYLOAD: u64 = 32 << 20;

pub async fn agent(machine: &Machine, agent: Agent) {
    if let Some(output) = answer(machine, agent).await.or(agent.silence()) {
        let _ = writeln!(std::io::stdout(), "{output}");
    }
}

async fn answer(machine: &Machine, agent: Agent) -> Option<Value> {
    let began = Instant::now();
    let read = tokio::task::spawn_blocking(move || {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_PAYLOAD).read_to_end(&mut bytes).ok()?;
        Payload::read(agent, &bytes)
    });
    let payload = timeout(Duration::from_secs(1), read).await.ok()?.ok()?.filter(|_| !machine.room.is_disabled)?;
    let deadline = began + payload.budget();
    let answer = async {
        let member = member(machine, &payload.cwd).await.ok()?;
        let covered = machine.covered_chat().filter(|_| agent == Agent::Codex);
        let (is_covering, id) = (covered.is_some(), covered.unwrap_or_else(|| payload.session_id.clone()));
        let subagent = payload.agent_id.clone().unwrap_or_default();
        Chat { member, id, agent, is_covering, subagent }.answer(&payload, deadline - Instant::now()).await
    };
    timeout_at(deadline, answer).await.ok()?
}

pub async fn git(machine: &Machine) {
    if !machine.room.is_disabled {
        let _ = timeout(REPORT_BUDGET, async { member(machine, Path::new(".")).await?.report_commit().await }).await;
    }
}
