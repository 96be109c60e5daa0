//! Wires a run to Codex: its engine, the setup of its thread, and its account.

use anyhow::{bail, ensure};
use codex::{Catalogs, Driver, Error, Setup, Toolset, UserConfig};
use config::Settings;
use config::fallback::Fallback;
use handoff::text::len;
use jiff::Timestamp;
use standin::{Failure, Setback, StandIn};

use super::PLAIN_BASE;
use crate::request::Situation;
use crate::run::instructions;
use crate::run::purpose::Purpose;
use crate::run::task::{Prepared, Task};
use crate::tools::catalog;
use crate::wording::when;

/// About how many characters Codex's own base instructions have, and with them its own tools.
const BASE_SIZE: usize = 21_000;
const BASE_AND_TOOLS_SIZE: usize = 30_000;

/// A run, with the user's Codex settings.
pub(crate) struct Wired {
    pub run: Prepared,
    pub config: UserConfig,
    catalogs: Catalogs,
}

/// A Codex that is ready for `task`.
pub(super) async fn connect(task: Task, settings: Settings) -> anyhow::Result<(Wired, Driver)> {
    let Situation { services, scene, .. } = task.situation.clone();
    if len(task.request()) > codex::MAX_PROMPT {
        bail!(Error::TooLarge(len(task.request())));
    }
    services.engines.name_chat(&scene.session);
    // This comes first, since it finds out a server that has frozen.
    let (config, catalogs) = settings_and_catalogs(&task, &settings).await?;
    let has_own_tools = task.why_own_tools(&settings, Driver::SERVER).is_some();
    let catalog = catalogs.file(if has_own_tools { Toolset::Own } else { Toolset::Client });
    let needs_login = task.fallback(&settings)?.is_none_or(|fallback| fallback.provider.is_none());
    let driver = services.engines.driver(&settings, &scene.project, &catalog, needs_login).await?;
    if task.asks_for_image() && !task.assignment.is_automatic {
        // Without a plan Codex is not offered the tool, and would only say that it cannot find it.
        let kind = services.account.fresh(&scene.project, &settings).await.kind;
        ensure!(
            kind.is_none_or(|kind| kind == "chatgpt"),
            "Codex makes images only with a ChatGPT login, and this one is not. Run `codex login` and choose ChatGPT."
        );
    }
    let run = task.prepare(settings, driver.abilities(), config.restraints()).await?;
    Ok((Wired { run, config, catalogs }.fitted()?, driver))
}

async fn settings_and_catalogs(task: &Task, settings: &Settings) -> Result<(UserConfig, Catalogs), Error> {
    let Situation { services, scene, .. } = &task.situation;
    let engines = &services.engines;
    let (config, catalogs) = tokio::join!(engines.codex_settings(settings, &scene.project), engines.catalogs(settings));
    Ok((config?, catalogs?))
}

impl std::ops::Deref for Wired {
    type Target = Prepared;

    fn deref(&self) -> &Prepared {
        &self.run
    }
}

impl Wired {
    /// For what starts no turn in the chat, such as a preview.
    pub(crate) async fn new(mut task: Task, settings: Settings, is_exec: bool) -> anyhow::Result<Self> {
        task.assignment.source = settings.codex_source();
        ensure!(task.fallback(&settings)?.is_none_or(|fallback| fallback.server.is_none()), super::NEEDS_CODEX);
        let (config, catalogs) = settings_and_catalogs(&task, &settings).await?;
        let abilities = if is_exec { Driver::EXEC } else { Driver::SERVER };
        Self { run: task.prepare(settings, abilities, config.restraints()).await?, config, catalogs }.fitted()
    }

    fn fitted(mut self) -> anyhow::Result<Self> {
        if matches!(self.purpose, Purpose::Review(_)) && self.assignment.pick.model.is_none() {
            self.run.settings.model = self.config.review_model.clone().or(self.run.settings.model.take());
        }
        let is_known = self.fallback.as_ref().is_none_or(|fallback| self.catalogs.knows(&fallback.model));
        self.run.fit(match (self.has_own_tools(), is_known) {
            (true, _) => BASE_AND_TOOLS_SIZE,
            (false, true) => BASE_SIZE,
            (false, false) => PLAIN_BASE.len(),
        })?;
        Ok(self)
    }

    pub(super) fn stand_in(&self, driver: &Driver) -> anyhow::Result<impl StandIn + use<>> {
        Ok(driver.clone().with(self.setup()?))
    }

    pub(crate) fn setup(&self) -> anyhow::Result<Setup> {
        let Self { run, config, catalogs } = self;
        let (model, effort) = run.situation.services.account.model_and_effort(&run.settings, config);
        let users_own = config.developer_instructions.iter().cloned();
        let mut setup = Setup {
            model,
            effort,
            asks: run.permit.asks,
            ephemeral: run.purpose != Purpose::Cover,
            tools: run.tools(),
            instructions: Some(users_own.chain([instructions::standing(run)]).collect::<Vec<_>>().join("\n\n")),
            config: if run.has_own_tools() { Default::default() } else { config.without_own_tools() },
            ..Setup::new(run.situation.folder(), run.permit.permissions.clone())
        };
        setup.output_schema = run.purpose.schema();
        if run.purpose == Purpose::Workspace {
            setup.is_isolated = true;
        }
        if run.purpose == Purpose::Workspace || run.assignment.is_probe {
            setup.config.insert("notify".into(), serde_json::json!([]));
        }
        // A probe knows none of the chat's rules, so it must not have the project's AGENTS.md.
        if run.assignment.is_probe {
            setup.config.insert("project_doc_max_bytes".into(), 0.into());
        }
        if matches!(run.purpose, Purpose::Text(_)) || !catalog::may_search(&run.situation)? {
            setup.config.insert("web_search".into(), "disabled".into());
        }
        let mut is_elsewhere = config.has_custom_provider();
        if let Some(Fallback { provider, model, effort, context_tokens, .. }) = run.fallback.clone() {
            setup.model = Some(model);
            setup.effort = effort;
            if let Some(tokens) = context_tokens {
                setup.config.insert("model_context_window".into(), tokens.into());
                setup.config.insert("model_auto_compact_token_limit".into(), (tokens / 5 * 4).into());
            }
            if let Some(provider) = provider {
                let unknown = format!("Codex's settings have no provider `{provider}`. Run `nightshift doctor`.");
                ensure!(config.knows_provider(&provider), Setback::Unusable.because(unknown));
                is_elsewhere = provider != "openai";
                setup.config.insert("model_provider".into(), provider.into());
            }
        }
        let toolset = if run.has_own_tools() { Toolset::Own } else { Toolset::Client };
        setup.config.insert("model_catalog_json".into(), catalogs.file(toolset).to_string_lossy().into());
        let is_unknown = setup.model.as_ref().is_some_and(|model| !catalogs.knows(model));
        if is_elsewhere && is_unknown {
            setup.config.insert("web_search".into(), "disabled".into());
        }
        if toolset == Toolset::Own {
            setup.config.extend(run.bridge().and_then(|bridge| bridge.setting()));
        } else {
            setup.has_plain_tools = is_elsewhere;
            setup.base_instructions = is_unknown.then_some(PLAIN_BASE);
            if is_elsewhere || !run.purpose.is_in_host() {
                setup.config.insert("features.image_generation".into(), false.into());
            }
        }
        Ok(setup)
    }
}

/// Shares the limits that a turn has changed.
pub(super) fn update_limits(run: &Prepared, driver: &Driver) {
    let situation = run.situation.clone();
    let settings = run.settings.clone();
    let Situation { services, scene, .. } = situation;
    match driver {
        Driver::Server(server) => {
            if let Some(usage) = server.take_usage() {
                services.account.record_usage(&scene.project, usage);
            }
        }
        Driver::Exec(_) if scene.attended || settings.reserve.is_some() => {
            tokio::spawn(async move { services.account.reread(&scene.project, &settings).await });
        }
        Driver::Exec(_) => {}
    }
}

/// Adds the reset to the failure of a plan that is spent. Its windows say that more exactly than its message does.
pub(super) async fn with_reset(run: &Prepared, failure: Failure) -> Failure {
    let Setback::Spent { until: named } = failure.kind else { return failure };
    let Situation { services, scene, .. } = &run.situation;
    if !services.account.is_spent() {
        services.account.reread(&scene.project, &run.settings).await;
    }
    let of_windows = services.account.spent_until().and_then(|reset| Timestamp::from_second(reset).ok());
    let Some(reset) = of_windows.or(named) else { return failure };
    let message = format!("{failure} It resets at {}.", when(reset));
    Failure { kind: Setback::Spent { until: Some(reset) }, message, ..failure }
}
