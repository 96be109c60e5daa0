//! Wires a run to a server that speaks Anthropic's Messages API.

use anyhow::ensure;
use config::Settings;
use config::fallback::Server;
use messages::{Manner, Model, Setup};
use protocol::ModelRequest;
use serde_json::{Value, json};
use standin::{Restraints, Setback};

use super::PLAIN_BASE;
use crate::run::instructions;
use crate::run::purpose::Purpose;
use crate::run::task::{Prepared, Task};

/// Enough for a long file in one call, and less than any current model allows.
const MAX_TOKENS: u64 = 16_000;
/// These say that a request comes from Claude Code, or with the login of a plan.
const HOSTS_OWN_BETAS: [&str; 2] = ["claude-code-", "oauth-"];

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
    ensure!(!needs_codex, Setback::Unfit.because("Only Codex makes images."));
    let mut run = task.prepare(settings, messages::abilities(server.key.is_some()), Restraints::default()).await?;
    run.fit(PLAIN_BASE.len())?;
    let mut instructions = instructions::standing(&run);
    if !matches!(run.purpose, Purpose::Text(_)) {
        instructions = format!("{PLAIN_BASE}\n\n{instructions}");
    }
    // Few servers can hold a model to a schema.
    if let Some(schema) = run.purpose.schema() {
        instructions += &format!("\n\nAnswer with one JSON object and nothing else. Its schema: {schema}");
    }
    let manner = manner(&run, server);
    ensure!(
        !manner.model.is_empty(),
        Setback::Unfit.because("It names no `model`, and this task has no chat to take one from.")
    );
    let context_tokens = run.fallback.as_ref().and_then(|fallback| fallback.context_tokens);
    let setup = Setup { instructions, tools: run.tools(), manner, context_tokens };
    Ok((run, setup))
}

/// What the entry says, and for the rest what the host would have sent, if the model is the chat's own.
fn manner(run: &Prepared, server: &Server) -> Manner {
    let fallback = run.fallback.clone().unwrap_or_default();
    let chats_model = without_suffix(&run.situation.scene.model);
    let is_claude = fallback.model.is_empty() || fallback.model == chats_model;
    let model = match without_suffix(&run.assignment.claudes_model) {
        _ if !is_claude => &fallback.model,
        "" => chats_model,
        of_lane => of_lane,
    };
    let max_tokens = fallback.context_tokens.map_or(MAX_TOKENS, |context| MAX_TOKENS.min(context / 4));
    let mut manner = Manner { model: model.to_owned(), max_tokens, ..Manner::default() };

    let request = run.situation.known().ok().and_then(|known| known.context.model_request.as_ref());
    let request = request.filter(|request| request.options["model"] == model);
    if let Some(request) = request.filter(|_| is_claude && !run.assignment.is_plain) {
        copy_from(request, &mut manner);
    }
    manner.max_tokens = server.max_tokens.unwrap_or(manner.max_tokens);
    if let Some(effort) = fallback.effort {
        manner.effort = Some(effort.into());
        manner.thinking.get_or_insert(json!({"type": "adaptive"}));
    }
    manner
}

fn copy_from(ModelRequest { options, betas, .. }: &ModelRequest, manner: &mut Manner) {
    let given = |value: &Value| Some(value.clone()).filter(|value| !value.is_null());
    manner.max_tokens = options["max_tokens"].as_u64().unwrap_or(manner.max_tokens);
    manner.thinking = given(&options["thinking"]);
    manner.effort = given(&options["output_config"]["effort"]);
    manner.context_management = given(&options["context_management"]);
    manner.cache_lifetime = options["cache_control"]["ttl"].as_str().map(str::to_owned);
    let is_ours_too = |beta: &&str| !beta.is_empty() && !HOSTS_OWN_BETAS.iter().any(|start| beta.starts_with(start));
    manner.betas = betas.split(',').map(str::trim).filter(is_ours_too).map(str::to_owned).collect();
}

/// Claude Code marks a model's long context with a suffix of its own, as in `[1m]`.
fn without_suffix(model: &str) -> &str {
    model.split('[').next().unwrap_or_default()
}
