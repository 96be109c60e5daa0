//! Wires a run to a server that speaks Anthropic's Messages API.

use anyhow::ensure;
use config::Settings;
use config::fallback::Server;
use messages::{Model, Setup};
use standin::{Restraints, Setback};

use super::PLAIN_BASE;
use crate::run::instructions;
use crate::run::purpose::Purpose;
use crate::run::task::{Prepared, Task};

/// Enough for a long file in one call, and less than any current model allows.
const MAX_TOKENS: u64 = 16_000;

pub(super) async fn connect(task: Task, settings: Settings, server: &Server) -> anyhow::Result<(Prepared, Model)> {
    let services = &task.situation.services;
    let secrets = task.situation.secrets();
    let client = services.servers.client(server, secrets).await?;
    let threads = services.servers.threads.clone();
    let (run, setup) = prepare(task, settings, server).await?;
    Ok((run, Model { client, setup, threads }))
}

pub(super) async fn prepare(task: Task, settings: Settings, server: &Server) -> anyhow::Result<(Prepared, Setup)> {
    let needs_codex = task.asks_for_image() && !task.assignment.is_automatic;
    ensure!(!needs_codex, Setback::Unusable.because("Only Codex makes images."));
    let mut run = task.prepare(settings, messages::abilities(server.key.is_some()), Restraints::default()).await?;
    run.fit(PLAIN_BASE.len())?;
    let fallback = run.fallback.clone().unwrap_or_default();
    let mut instructions = instructions::standing(&run);
    if !matches!(run.purpose, Purpose::Text(_)) {
        instructions = format!("{PLAIN_BASE}\n\n{instructions}");
    }
    // Few servers can hold a model to a schema.
    if let Some(schema) = run.purpose.schema() {
        instructions += &format!("\n\nAnswer with one JSON object and nothing else. Its schema: {schema}");
    }
    // Claude Code marks a model's long context with a suffix of its own, as in `[1m]`.
    let chats_model = || run.situation.scene.model.split('[').next().unwrap_or_default().to_owned();
    let has_model = !fallback.model.is_empty() || !run.situation.scene.model.is_empty();
    ensure!(has_model, Setback::Unusable.because("It names no `model`, and this task has no chat to take one from."));
    let setup = Setup {
        model: if fallback.model.is_empty() { chats_model() } else { fallback.model },
        instructions,
        tools: run.tools(),
        max_tokens: server
            .max_tokens
            .unwrap_or(fallback.context_tokens.map_or(MAX_TOKENS, |it| MAX_TOKENS.min(it / 4))),
        effort: fallback.effort,
        context_tokens: fallback.context_tokens,
    };
    Ok((run, setup))
}
