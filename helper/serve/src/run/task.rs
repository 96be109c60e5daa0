//! What a run is to do, and all that is settled before Codex hears of it.

use std::path::PathBuf;
use std::sync::Arc;

use config::Settings;
use config::fallback::Fallback;
use config::settings::Actions;
use handoff::Transcript;
use handoff::replay::{self, Keepsakes};
use handoff::text::list;
use handoff::transcript::Position;
use machines::Restart;
use machines::chat::Assignment;
use record::Thread;
use sandbox::Sandbox;
use sha2::{Digest, Sha256};
use standin::{Abilities, Failure, Restraints, Setback};

use super::purpose::Purpose;
use crate::policy::gate::Gate;
use crate::policy::grants;
use crate::policy::permit::{self, Permit, not_honoured};
use crate::request::{Known, Situation};
use crate::tools::bridge::Bridge;
use crate::tools::catalog::{self, Catalog};
use crate::tools::toolbox;
use crate::wording::{place, who};

const MAX_PASTED: usize = 20;
const NOT_AGREED: &str = "the user has not let you use this MCP server";

#[derive(Clone)]
pub(crate) struct Task {
    pub situation: Situation,
    pub purpose: Purpose,
    pub assignment: Assignment,
    pub transcript: Arc<Transcript>,
}

pub(crate) struct Prepared {
    pub task: Task,
    pub settings: Settings,
    pub abilities: Abilities,
    pub permit: Permit,
    pub gate: Gate,
    /// The host's tools, if Codex acts through them.
    pub catalog: Option<Catalog>,
    pub fallback: Option<Fallback>,
    /// What compactions had taken from its conversation when it began.
    pub kept: Keepsakes,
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
    pub(crate) fn new(situation: &Situation, purpose: Purpose, transcript: Arc<Transcript>) -> Self {
        Self { situation: situation.clone(), purpose, assignment: Assignment::default(), transcript }
    }

    pub(crate) fn request(&self) -> &str {
        self.transcript.request().map_or("", |request| &request.text)
    }

    /// Whether an image is what is wanted. A prompt may also merely speak of the skill.
    pub(crate) fn asks_for_image(&self) -> bool {
        let request = self.request().trim_start();
        request.starts_with("$imagegen") || (matches!(self.purpose, Purpose::Brief(_)) && request.contains("$imagegen"))
    }

    pub(crate) fn fallback(&self, settings: &Settings) -> Result<Option<Fallback>, Failure> {
        let gone =
            || Setback::Unusable.because("That fallback is no longer in your settings. Send your message again.");
        Ok(settings.sources().get(self.assignment.source).ok_or_else(gone)?.cloned())
    }

    pub(super) async fn prepare(
        mut self,
        mut settings: Settings,
        abilities: Abilities,
        restraints: Restraints,
    ) -> anyhow::Result<Prepared> {
        let situation = &self.situation;
        let pick = &self.assignment.pick;
        let known = situation.known()?;
        let is_text = matches!(self.purpose, Purpose::Text(_));
        settings.model = pick.model.clone().or(settings.model);
        settings.effort = pick.effort.clone().or(settings.effort);
        settings.replay.budget >>= self.assignment.halvings;
        if is_text {
            // A summary or a judgement must cover the whole chat, as far as the budget allows.
            settings.replay.messages = usize::MAX;
        }
        let gate = Gate::open(situation, &permit::watched(situation)?)?;
        let own_tools_because = self.why_own_tools(&settings, abilities);
        let catalog = if own_tools_because.is_some() { None } else { self.catalog(known, &settings, &restraints) };
        let mut permit = match own_tools_because {
            None => Permit::with_host_tools(situation, &settings, restraints).await?,
            Some(_) if self.purpose.is_job() => {
                let secret_files = gate.secret_files.clone();
                Permit::for_job(situation, &settings, restraints, self.purpose.copy(), secret_files).await?
            }
            Some(_) => Permit::with_own_tools(situation, &settings, restraints, &gate).await?,
        };
        if self.purpose.is_in_host() {
            if let Some(why) = own_tools_because {
                permit.notices.extend(not_honoured(situation, why)?);
            }
            permit.notices.extend(catalog.iter().flat_map(|catalog| self.notices_for(catalog, &settings)));
        }
        let is_main_chat = self.purpose.knows_chat() && known.context.agent.is_none();
        let kept =
            if is_main_chat { situation.record.read(|stored| stored.keepsakes.clone()) } else { Keepsakes::default() };
        let is_withheld = catalog::withheld_results(known, &settings);
        if let Some(transcript) = self.transcript.without_results(is_withheld, NOT_AGREED) {
            self.transcript = transcript.into();
        }
        let pasted = self.pasted_images();
        let fallback = self.fallback(&settings)?;
        Ok(Prepared { task: self, settings, abilities, permit, gate, catalog, fallback, kept, pasted })
    }

    /// Only the user's own choice gives Codex its own tools.
    pub(super) fn why_own_tools(&self, settings: &Settings, abilities: Abilities) -> Option<&'static str> {
        match self.purpose {
            _ if !abilities.has_own_tools => None,
            Purpose::Text(_) => None,
            Purpose::Terminal => Some("its own terminal"),
            _ if !abilities.calls_tools => Some("the `exec` engine"),
            Purpose::Workspace => None,
            _ if settings.actions == Actions::Sandbox => Some("`actions = \"sandbox\"`"),
            _ => None,
        }
    }

    fn catalog(&self, known: &Known, settings: &Settings, restraints: &Restraints) -> Option<Catalog> {
        if self.purpose.is_job() {
            return Some(toolbox::catalog(self.purpose.copy().is_some()));
        }
        let mut catalog = self.purpose.is_in_host().then(|| Catalog::new(known, settings))?;
        // Claude's rules would let it do what the user has forbidden Codex.
        if restraints.sandbox == Sandbox::ReadOnly {
            catalog.make_read_only();
        }
        Some(catalog)
    }

    fn notices_for(&self, catalog: &Catalog, settings: &Settings) -> impl Iterator<Item = String> {
        let fallback = settings.fallback_at(self.assignment.source);
        let who = who(fallback);
        let place = place(fallback);
        let withheld = list(catalog.withheld.clone()).filter(|_| settings.replay.context == replay::Context::Full).map(|names| {
            format!("{who} is not offered these MCP servers, since what they return would go to {place}: {names}. To offer one from now on: /nightshift allow mcp <server>")
        });
        let is_blind = self.situation.known().is_ok_and(|known| !known.context.shows_requests);
        let blind = is_blind.then(|| {
            format!("This Claude Code does not show its requests to plugins. So {who} has the parameters of the common tools only, and lacks a subagent's own instructions. Updating Claude Code may cure that.")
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
    /// The command that checks the work of this run.
    pub(crate) fn check(&self) -> Option<String> {
        self.situation.check(&self.settings).filter(|_| self.purpose == Purpose::Cover)
    }

    /// Whether the stand-in is to say how the request stands. That takes a thread in which it can be asked again.
    pub(crate) fn asks_status(&self) -> bool {
        let keeps_thread = self.purpose == Purpose::Cover || self.abilities.calls_tools;
        keeps_thread && (self.purpose.is_in_host() || matches!(self.purpose, Purpose::Job(_)))
    }

    pub(crate) fn has_own_tools(&self) -> bool {
        self.catalog.is_none() && !matches!(self.purpose, Purpose::Text(_))
    }

    /// The tools that the stand-in calls through Nightshift.
    pub(crate) fn tools(&self) -> Vec<standin::Tool> {
        let Some(catalog) = &self.catalog else { return Vec::new() };
        catalog
            .for_stand_in(self.abilities.has_own_tools)
            .into_iter()
            .chain(self.bridge().iter().flat_map(Bridge::tools))
            .collect()
    }

    pub(crate) fn has_small_context(&self) -> bool {
        self.catalog.as_ref().is_some_and(Catalog::is_small)
    }

    /// What the model is to know of the user's grants.
    pub(crate) fn grants(&self) -> Option<String> {
        let is_sandboxed = self.purpose.is_in_host()
            && self.catalog.is_some()
            && !self.situation.known().ok()?.context.host_sandbox.is_on();
        is_sandboxed.then(|| grants::of(&self.situation.record, &self.settings).for_model())
    }

    pub(crate) fn bridge(&self) -> Option<Bridge> {
        let key = match &self.purpose {
            Purpose::Cover => "cover".to_owned(),
            Purpose::Subagent(id) | Purpose::Brief(id) => format!("agent-{}", store::name(id)),
            _ => return None,
        };
        Some(Bridge {
            services: self.situation.services.clone(),
            record: self.situation.record.clone(),
            key,
            settings: self.settings.clone(),
            attended: self.situation.scene.attended,
            transcript: self.purpose.knows_chat().then(|| self.transcript.clone()),
            browser: catalog::browser(self.situation.known().ok()?).filter(|_| !self.has_small_context()),
            browsing: Default::default(),
        })
    }

    /// The chat's thread, if this run can go on in it.
    pub(crate) fn thread(&self) -> Option<Thread> {
        let is_allowed = |thread: &Thread| self.settings.replay.context == replay::Context::Full || !thread.saw_tools;
        let thread = self.situation.record.read(|stored| stored.thread.clone());
        let needs_new = matches!(self.assignment.restart, Some(Restart::Thread | Restart::Folder));
        thread.filter(|thread| {
            self.purpose == Purpose::Cover && !needs_new && thread.make == self.make() && is_allowed(thread)
        })
    }

    /// Notes that `thread` has been told the chat up to `seen`.
    pub(crate) fn told(&self, thread: &str, seen: Position) {
        let saw_tools = self.settings.replay.context == replay::Context::Full;
        if self.purpose == Purpose::Cover {
            let thread = Thread { id: thread.to_owned(), seen, saw_tools, make: self.make(), grants: self.grants() };
            self.situation.record.update(|stored| stored.thread = Some(thread));
        }
    }

    /// Empty for a thread with Codex's own tools on the user's plan, which is all that version 1 stored.
    fn make(&self) -> String {
        let tools = self.tools().into_iter().map(|tool| tool.name);
        let process = (!self.abilities.stores_threads).then(|| std::process::id().to_string());
        // For another model, Codex would first cut the thread down to a summary.
        let model = self.settings.model.clone().filter(|_| !self.has_own_tools());
        let parts: Vec<_> =
            tools.chain(self.fallback.iter().map(Fallback::to_string)).chain(process).chain(model).collect();
        if parts.is_empty() { String::new() } else { format!("{:.16x}", Sha256::digest(parts.join(" "))) }
    }
}
