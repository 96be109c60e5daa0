//! What a run is to do, and all that is settled before Codex hears of it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use codex::{Sandbox, UserConfig};
use config::Settings;
use config::settings::{Actions, Fallback};
use handoff::Transcript;
use handoff::replay;
use handoff::transcript::Position;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::machine::Assignment;
use crate::policy::permit::{Permit, not_honoured};
use crate::record::Thread;
use crate::request::Situation;
use crate::tools::bridge::Bridge;
use crate::tools::catalog::{self, Catalog};
use crate::wording::list;

const MAX_PASTED: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// Answers in the chat, on the chat's thread.
    Cover,
    /// Stands in for the subagent with this id.
    Subagent(String),
    /// Works on a brief of Claude's.
    Brief,
    /// A background job or a review, which the `jobs` crate runs.
    Job,
    /// Only reads and writes text, such as a summary. With a schema, its answer is JSON.
    Text(Option<Value>),
}

pub struct Task {
    pub situation: Situation,
    pub purpose: Purpose,
    pub assignment: Assignment,
    pub transcript: Arc<Transcript>,
}

pub struct Prepared {
    pub task: Task,
    pub settings: Settings,
    pub permit: Permit,
    /// The host's tools, if Codex acts through them.
    pub catalog: Option<Catalog>,
    pub fallback: Option<Fallback>,
    /// Images pasted into the request that the host has not attached to it, as with `/codex`.
    pub pasted: Vec<PathBuf>,
}

impl std::ops::Deref for Prepared {
    type Target = Task;

    fn deref(&self) -> &Task {
        &self.task
    }
}

impl Task {
    pub fn new(situation: &Situation, purpose: Purpose, transcript: Arc<Transcript>) -> Self {
        Self { situation: situation.clone(), purpose, assignment: Assignment::default(), transcript }
    }

    pub fn request(&self) -> &str {
        self.transcript.request().map_or("", |request| &request.text)
    }

    pub async fn prepare(self, settings: Settings, is_exec: bool) -> anyhow::Result<Prepared> {
        let config = self.situation.services.engines.codex_settings(&settings, &self.situation.scene.project).await?;
        self.prepare_with(settings, config, is_exec).await
    }

    pub async fn prepare_with(
        mut self,
        mut settings: Settings,
        config: UserConfig,
        is_exec: bool,
    ) -> anyhow::Result<Prepared> {
        let (situation, pick) = (&self.situation, &self.assignment.pick);
        let known = situation.known()?;
        settings.model = pick.model.clone().or(settings.model);
        settings.effort = pick.effort.clone().or(settings.effort);
        if matches!(self.purpose, Purpose::Text(_)) {
            // A summary or a judgement must cover the whole chat, as far as the budget allows.
            settings.replay.messages = usize::MAX;
        }
        let own_tools_because = self.why_own_tools(&settings, &config, is_exec);
        let is_text = matches!(self.purpose, Purpose::Text(_));
        let catalog = (own_tools_because.is_none() && !is_text).then(|| Catalog::new(known, &settings));
        let mut permit = match own_tools_because {
            Some(_) => Permit::with_own_tools(situation, &settings, config).await?,
            None => Permit::with_host_tools(situation, &settings, config).await?,
        };
        if let Some(why) = own_tools_because.filter(|_| self.purpose != Purpose::Job) {
            permit.notices.extend(not_honoured(situation, why)?);
        }
        let setup = &mut permit.setup;
        setup.ephemeral = self.purpose != Purpose::Cover;
        if let Purpose::Text(schema) = &self.purpose {
            (setup.asks, setup.output_schema) = (false, schema.clone());
        }
        if is_text || !catalog::may_search(situation)? {
            setup.config.insert("web_search".into(), "disabled".into());
        }
        if let Some(catalog) = &catalog {
            setup.tools = catalog.for_codex();
            permit.notices.extend(self.notices_for(catalog, &settings));
        }
        let fallback = self.assignment.source.checked_sub(1).map(|at| settings.fallbacks.get(at).cloned());
        let fallback =
            fallback.map(|entry| entry.context("That fallback is no longer in your settings.")).transpose()?;
        if let Some(Fallback { provider, model, effort }) = fallback.clone() {
            (permit.setup.model, permit.setup.effort) = (Some(model), effort);
            if let Some(provider) = provider {
                ensure!(
                    permit.config.knows_provider(&provider),
                    "Codex's settings have no provider `{provider}`. Run `nightshift doctor`."
                );
                permit.setup.config.insert("model_provider".into(), provider.into());
            }
        }
        let is_withheld = catalog::withheld_results(known, &settings);
        if let Some(transcript) = self.transcript.without_results(is_withheld) {
            self.transcript = transcript.into();
        }
        let mut prepared = Prepared { pasted: self.pasted_images(), task: self, settings, permit, catalog, fallback };
        let bridge = prepared.bridge().and_then(|bridge| bridge.setting());
        prepared.permit.setup.config.extend(bridge);
        Ok(prepared)
    }

    fn why_own_tools(&self, settings: &Settings, config: &UserConfig, is_exec: bool) -> Option<&'static str> {
        match self.purpose {
            Purpose::Text(_) => None,
            Purpose::Brief | Purpose::Job => Some("the way that briefs run"),
            _ if settings.actions == Actions::Sandbox => Some("`actions = \"sandbox\"`"),
            _ if is_exec => Some("the `exec` engine"),
            // Claude's rules would let it do what the user has forbidden Codex.
            _ if config.sandbox() == Sandbox::ReadOnly => Some("its read-only sandbox setting"),
            _ => None,
        }
    }

    fn notices_for(&self, catalog: &Catalog, settings: &Settings) -> impl Iterator<Item = String> {
        let withheld = list(catalog.withheld.clone()).filter(|_| settings.replay.context == replay::Context::Full).map(|names| {
            format!("Codex is not offered these MCP servers, since what they return would go to OpenAI: {names}. To offer one from now on: /nightshift allow mcp <server>")
        });
        let is_blind = self.situation.known().is_ok_and(|known| known.context.model_request.is_none());
        let blind = is_blind.then(|| {
            "This Claude Code does not show its requests to plugins. So Codex has the parameters of the common tools only, and lacks a subagent's own instructions. Updating Claude Code may cure that.".to_owned()
        });
        withheld.into_iter().chain(blind)
    }

    fn pasted_images(&self) -> Vec<PathBuf> {
        let Situation { services, scene, .. } = &self.situation;
        let request =
            self.transcript.request().filter(|request| request.images.is_empty()).map_or("", |request| &request.text);
        let numbers = request.split("[Image #").skip(1).filter_map(|rest| rest.split_once(']')?.0.parse().ok());
        numbers
            .take(MAX_PASTED)
            .filter_map(|number| services.environment.pasted_image(&scene.session, number))
            .collect()
    }
}

impl Prepared {
    pub fn bridge(&self) -> Option<Bridge> {
        let key = match &self.purpose {
            Purpose::Cover => "cover".to_owned(),
            Purpose::Subagent(id) => format!("agent-{}", store::name(id)),
            Purpose::Brief => "brief".to_owned(),
            Purpose::Job | Purpose::Text(_) => return None,
        };
        Some(Bridge {
            services: self.situation.services.clone(),
            record: self.situation.record.clone(),
            key,
            settings: self.settings.clone(),
            attended: self.situation.scene.attended,
            transcript: (self.purpose != Purpose::Brief).then(|| self.transcript.clone()),
            browser: catalog::browser(self.situation.known().ok()?),
            browsing: Default::default(),
        })
    }

    /// The chat's thread, if this run can go on in it.
    pub fn thread(&self) -> Option<Thread> {
        let is_allowed = |thread: &Thread| self.settings.replay.context == replay::Context::Full || !thread.saw_tools;
        let thread = self.situation.record.read(|stored| stored.thread.clone());
        thread.filter(|thread| self.purpose == Purpose::Cover && thread.make == self.make() && is_allowed(thread))
    }

    /// Notes that `thread` has been told the chat up to `seen`.
    pub fn told(&self, thread: &str, seen: Position) {
        let saw_tools = self.settings.replay.context == replay::Context::Full;
        if self.purpose == Purpose::Cover {
            let thread = Thread {
                id: thread.to_owned(),
                seen,
                saw_tools,
                make: self.make(),
                grants: super::instructions::grants(self),
            };
            self.situation.record.update(|stored| stored.thread = Some(thread));
        }
    }

    /// Empty for a thread with Codex's own tools on the user's plan, which is all that version 1 stored.
    fn make(&self) -> String {
        let tools = self
            .catalog
            .iter()
            .flat_map(|catalog| std::iter::once("host, with placeholders").chain(catalog.names()))
            .map(str::to_owned);
        let parts: Vec<_> = tools.chain(self.fallback.iter().map(Fallback::to_string)).collect();
        if parts.is_empty() { String::new() } else { format!("{:.16x}", Sha256::digest(parts.join(" "))) }
    }
}
