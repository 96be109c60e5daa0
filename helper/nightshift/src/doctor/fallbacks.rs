//! Checks a `[[fallback]]` entry as far as that costs nothing: no model is asked.

use anyhow::ensure;
use codex::{AppServer, Setup, UserConfig};
use config::Environment;
use config::fallback::{Fallback, Server};
use handoff::text::amount;

use super::finding::{Finding, cause, found};

pub(super) async fn check_server(servers: &serve::Servers, fallback: &Fallback, server: &Server) -> Finding {
    let client = servers.prepare(server).await;
    client.map_err(|failure| anyhow::anyhow!("{fallback}: {}", failure.message))?;
    let key = if server.key.is_some() { "has its key" } else { "needs no key" };
    let cap = fallback.daily_tokens.map_or("no cap".into(), |cap| format!("a cap of {} tokens a day", amount(cap)));
    found((), format!("{fallback} {key}, and has {cap}. `doctor --live` asks it"))
}

pub(super) async fn check(
    environment: &Environment,
    fallback: &Fallback,
    config: &UserConfig,
    server: &AppServer,
    setup: &Setup,
) -> Finding {
    let mut setup = Setup { model: Some(fallback.model.clone()), effort: fallback.effort.clone(), ..setup.clone() };
    match &fallback.provider {
        Some(provider) => {
            ensure!(
                config.knows_provider(provider),
                "{fallback}: Codex's settings have no such provider. Add [model_providers.{provider}] to its config.toml."
            );
            if let Some(key) = config.key_variable_of(provider) {
                let is_set = environment.variables.get(key).is_some_and(|value| !value.is_empty());
                ensure!(is_set, "{fallback}: its key is missing. Set {key} where you start Claude Code.");
            }
            setup.config.insert("model_provider".into(), provider.clone().into());
        }
        None if config.has_custom_provider() => {}
        None => {
            let is_listed = server.models().await?.iter().any(|model| model.id == fallback.model);
            ensure!(is_listed, "{fallback}: Codex lists no such model. Correct its name, or give its `provider`.");
        }
    }
    server
        .try_thread(&setup)
        .await
        .map_err(|error| anyhow::anyhow!("{fallback}: no thread can start ({}).", cause(error)))?;
    let context = fallback.context_tokens.map(|tokens| format!(", with a context of {tokens} tokens"));
    found((), format!("{fallback} can start a thread{}. `doctor --live` asks it", context.unwrap_or_default()))
}
