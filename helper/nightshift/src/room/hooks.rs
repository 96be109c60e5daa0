//! The hooks' process. Whatever goes wrong, it ends in time, with status 0 and no error.

use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use config::Environment;
use room::hook::{Agent, Chat, Payload, REPORT_BUDGET};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::member;

const MAX_PAYLOAD: u64 = 32 << 20;

pub(super) async fn agent(environment: &Environment, agent: Agent) {
    if let Some(output) = answer(environment, agent).await.or(agent.silence()) {
        writeln!(std::io::stdout(), "{output}")
            .unwrap_or_else(|error| tracing::info!(%error, "an agent did not wait for its hook"));
    }
}

async fn answer(environment: &Environment, agent: Agent) -> Option<Value> {
    let began = Instant::now();
    let read = tokio::task::spawn_blocking(move || {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_PAYLOAD).read_to_end(&mut bytes).ok()?;
        Payload::read(agent, &bytes)
    });
    let payload = timeout(Duration::from_secs(1), read).await.ok()?.ok()?.filter(|_| !environment.room.is_disabled)?;
    let deadline = began + payload.budget();
    let answer = async {
        let member = member(environment, &payload.cwd).await.ok()?;
        let covered = environment.covered_chat().filter(|_| agent == Agent::Codex);
        let is_covering = covered.is_some();
        let id = covered.unwrap_or_else(|| payload.session_id.clone());
        let subagent = payload.agent_id.clone().unwrap_or_default();
        Chat { member, id, agent, is_covering, subagent }.answer(&payload, deadline - Instant::now()).await
    };
    timeout_at(deadline, answer).await.ok()?
}

pub(super) async fn git(environment: &Environment) {
    if environment.room.is_disabled {
        return;
    }
    match timeout(REPORT_BUDGET, async { member(environment, Path::new(".")).await?.report_commit().await }).await {
        Ok(Ok(_) | Err(room::Error::NotJoined)) => {}
        Ok(Err(error)) => tracing::warn!(%error, "a commit was not reported"),
        Err(_) => tracing::warn!("a commit was not reported in time"),
    }
}
