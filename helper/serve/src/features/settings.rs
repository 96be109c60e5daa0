//! The commands and pickers that change a setting.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use codex::UserConfig;
use config::settings::{self, Tools, choices};
use config::{Environment, Settings};
use handoff::limit::Mode;
use handoff::text::line;
use machines::chat::Pick;

use super::grammar::RunOptions;
use crate::request::Situation;
use crate::services::Services;

/// Changes a setting for this chat and for new ones, and says so.
pub(crate) async fn change(situation: &Situation, key: &str, value: &str) -> anyhow::Result<String> {
    let services = &situation.services;
    let mut settings = services.settings.get().map_err(|error| anyhow!("{error}. Correct that first."))?;
    let value = match key {
        "model" | "effort" if !value.eq_ignore_ascii_case("default") => {
            offered(&situation.services, &situation.scene.project, &situation.settings()?, key, value).await?
        }
        _ => value.to_lowercase(),
    };
    settings.set(key, &value)?;
    services.settings.set(settings.clone());
    let outcome = match (key, settings.mode) {
        ("mode", Mode::Auto) => "Claude answers, and Codex covers at its limit.".to_owned(),
        ("mode", Mode::Codex) => "Codex answers from now on.".to_owned(),
        ("mode", Mode::Claude) => "Claude answers from now on, and Codex does not cover.".to_owned(),
        ("tools", _) => tools_moved(&situation.services, settings.tools),
        ("actions" | "resume", _) => format!("`{key}` is now {value}."),
        _ => format!("The {key} is now {value}."),
    };
    Ok(with_saving(
        &situation.services.environment,
        outcome,
        settings::save(&services.environment.settings, key, &value),
    ))
}

pub(crate) fn with_saving(environment: &Environment, outcome: String, saved: anyhow::Result<()>) -> String {
    let file = environment.settings.display();
    saved.map_or_else(
        |error| format!("{outcome} This holds for this chat only, since {file} cannot be saved: {error}"),
        |()| outcome.clone(),
    )
}

/// The model and the effort that `options` name for one call, as Codex spells them.
pub(crate) async fn pick(situation: &Situation, options: &RunOptions) -> anyhow::Result<Pick> {
    let mut pick = Pick::default();
    if let Some(model) = &options.model {
        pick.model =
            Some(offered(&situation.services, &situation.scene.project, &situation.settings()?, "model", model).await?)
                .filter(|it| it != "default");
    }
    if let Some(effort) = &options.effort {
        let mut settings = situation.settings()?;
        settings.model = pick.model.clone().or(settings.model);
        pick.effort = Some(offered(&situation.services, &situation.scene.project, &settings, "effort", effort).await?)
            .filter(|it| it != "default");
    }
    Ok(pick)
}

fn tools_moved(services: &Services, tools: Tools) -> String {
    let asking = match tools {
        Tools::Claude => return "Claude has its own browser and desktop tools.".into(),
        Tools::Codex => "You are asked before a step changes anything.",
        Tools::Auto => "You are not asked before its steps.",
    };
    let has_desktop = UserConfig::read(&services.environment.codex_home).is_ok_and(|config| config.has_desktop_tool());
    let has_own_tools = services.settings.known().is_some_and(|it| it.actions == config::settings::Actions::Sandbox);
    let desktop = if !has_desktop {
        " This Codex has no tool for desktop apps, so neither agent can use them now."
    } else if has_own_tools {
        ""
    } else {
        " Its tool for desktop apps is one of its own, and so needs /nightshift actions sandbox."
    };
    format!("Codex takes browser work, desktop apps, images and documents. {asking}{desktop}")
}

/// The model or effort that `typed` names, as Codex spells it.
async fn offered(
    services: &Services,
    project: &Path,
    settings: &Settings,
    key: &str,
    typed: &str,
) -> anyhow::Result<String> {
    let account = services.account.fresh(project, settings).await;
    if key == "model" && account.has_custom_provider && !typed.is_empty() {
        return Ok(typed.to_owned());
    }
    ensure!(
        !account.models.is_empty(),
        account.problem.unwrap_or("Codex lists no models. Run `nightshift doctor`.".into())
    );
    let mut valid: Vec<&str> = match (key, account.model(account.resolve(settings).0.as_deref())) {
        ("model", _) => account
            .models
            .iter()
            .filter(|model| !model.hidden || model.id.eq_ignore_ascii_case(typed))
            .map(|model| &*model.id)
            .collect(),
        (_, model) => {
            model.or(account.models.first()).iter().flat_map(|model| &model.efforts).map(String::as_str).collect()
        }
    };
    valid.push("default");
    ensure!(!typed.is_empty(), "Name the {key}. {}", choices("", &valid));
    let found = valid.iter().find(|word| word.eq_ignore_ascii_case(typed)).map(|word| word.to_string());
    found.with_context(|| format!("Codex has no {key} `{}`. {}", line(typed, 40), choices(typed, &valid)))
}
