//! What a run of Codex may do: whose tools it uses, and the sandbox of its own thread.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use checkpoint::Kept;
use config::{Environment, Settings};
use handoff::deny::Rule;
use handoff::text::{line, list};
use jobs::ProjectCopy;
use ladder::Grants;
use protocol::PermissionMode;
use record::Watched;
use sandbox::{OwnPlaces, Permissions, Plan, Sandbox, relative};
use standin::{Restraints, Setback};

use super::exposure;
use super::gate::Gate;
use super::hooks::{Hooks, TOOL_EVENTS};
use crate::policy::grants;
use crate::request::Situation;
use crate::services::Services;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edits {
    Allowed,
    /// Claude must ask before each edit, so Codex is read-only until the user allows it edits.
    AskFirst,
    Never,
}

/// On what ground a sandbox may let a command write. No sandbox is planned without one.
#[derive(Clone)]
pub(crate) enum Writing {
    /// All that this checkpoint has kept or found rebuildable.
    Kept(Arc<Kept>),
    /// A job writes in a copy of the project.
    InCopy,
    Nothing,
}

impl Writing {
    pub(crate) fn is_nothing(&self) -> bool {
        match self {
            Self::Kept(kept) => kept.is_too_wide(),
            Self::InCopy => false,
            Self::Nothing => true,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Permit {
    /// Of its own tools.
    pub permissions: Permissions,
    /// Whether it may ask for more than those allow.
    pub asks: bool,
    pub edits: Edits,
    pub watched: Watched,
    pub deny_rules: Vec<Rule>,
    /// What the user must know before Codex works, once in a chat.
    pub notices: Vec<String>,
    /// Why its own tools cannot read or write some places.
    pub limits: Vec<String>,
    /// The files that its own tools cannot read, since their results are not masked.
    secret_files: Vec<PathBuf>,
    pub restraints: Restraints,
    /// The logins and sockets that the user has opened.
    opened: Vec<PathBuf>,
}

impl Permit {
    /// For a run that acts with Codex's own tools, in its sandbox.
    pub(crate) async fn with_own_tools(
        situation: &Situation,
        settings: &Settings,
        restraints: Restraints,
        gate: &Gate,
    ) -> anyhow::Result<Self> {
        let context = &situation.known()?.context;
        let mut permit = Self::read_only(situation, settings, restraints)?;
        permit.edits = match situation.scene.mode() {
            mode if mode == PermissionMode::Plan || permit.watched.rules.no_edits => Edits::Never,
            PermissionMode::AcceptEdits | PermissionMode::Auto | PermissionMode::Bypass => Edits::Allowed,
            _ if context.edits_freely || situation.record.read(|stored| stored.edits_allowed) => Edits::Allowed,
            _ => Edits::AskFirst,
        };
        let grants = grants::of(&situation.record, settings);
        let sandbox =
            if permit.edits == Edits::Allowed { permit.restraints.sandbox.clone() } else { Sandbox::ReadOnly };
        permit.secret_files.clone_from(&gate.secret_files);
        let unexplained = gate.secret_files.iter().filter(|file| permit.watched.rules.may_read(file));
        if let Some(names) = list(unexplained.map(|file| relative(file, situation.folder()))) {
            permit.limits.push(format!(
                "These files hold secrets, and are closed to Codex's own tools, whose results cannot be masked: {names}."
            ));
        }
        let mut writing = Writing::Nothing;
        if sandbox != Sandbox::ReadOnly {
            let kept = situation.record.checkpoint(situation.folder(), &permit.watched.scope).await;
            let kept = kept
                .map_err(|error| Setback::Passing.because(exposure::no_checkpoint(&error, &situation.record.folder)))?;
            permit.limits.extend(exposure::explain(&kept, &sandbox::resolved(situation.folder())));
            writing = Writing::Kept(kept);
        }
        permit.notices.extend(permit.limits.clone());
        permit.confine(&situation.services, situation.folder(), sandbox, writing, &grants).await?;
        let config = situation.services.engines.codex_settings(settings, &situation.scene.project).await?;
        config.admit(&permit.permissions)?;
        situation.services.require_proof(settings, &permit.permissions).await?;
        permit.notices.extend(permit.watched.rules.not_carried());
        if permit.edits == Edits::AskFirst {
            permit.notices.push("Claude must ask before each edit here, so Codex is read-only until you allow it edits: when it asks, or with /nightshift allow edits.".into());
        }
        permit.asks =
            permit.edits == Edits::AskFirst || (permit.edits == Edits::Allowed && !permit.restraints.never_asks);
        Ok(permit)
    }

    /// For the commands of a job, which writes only in its `copy` of the project. `secret_files` are closed to them.
    pub(crate) async fn for_job(
        situation: &Situation,
        settings: &Settings,
        restraints: Restraints,
        copy: Option<&ProjectCopy>,
        secret_files: Vec<PathBuf>,
    ) -> anyhow::Result<Self> {
        let at_home = &situation.in_copy(None);
        let mut permit = Self { secret_files, ..Self::read_only(at_home, settings, restraints)? };
        let network = matches!(permit.restraints.sandbox, Sandbox::Lifted | Sandbox::Project { network: true, .. });
        let Some(copy) = copy else {
            permit
                .confine(&at_home.services, at_home.folder(), Sandbox::ReadOnly, Writing::Nothing, &Grants::default())
                .await?;
            return Ok(permit);
        };
        let grants = super::grants::of(&situation.record, settings);
        permit
            .confine(
                &at_home.services,
                at_home.folder(),
                Sandbox::Project { also: Vec::new(), network },
                Writing::InCopy,
                &grants,
            )
            .await?;
        // The chat's extra folders are not the job's to write.
        if let Sandbox::Project { also, .. } = &mut permit.permissions.sandbox {
            also.clear();
        }
        permit.permissions.follow(at_home.folder(), &copy.folder);
        if let Some(path) = &copy.python_path {
            permit.permissions.set_variable("PYTHONPATH", path);
        }
        permit.watched = watched(situation)?;
        Ok(permit)
    }

    /// For a run that acts through the host, or with the toolbox. Its thread has no shell and no patch tool of its own.
    pub(crate) async fn with_host_tools(
        situation: &Situation,
        settings: &Settings,
        restraints: Restraints,
    ) -> anyhow::Result<Self> {
        let mut permit = Self::read_only(situation, settings, restraints)?;
        // Its image tool still reads files.
        if permit.watched.rules.closes_paths() {
            permit.permissions = permit
                .plan(&situation.services, situation.folder(), Sandbox::ReadOnly, Writing::Nothing, &Grants::default())
                .await?
                .permissions;
        }
        Ok(permit)
    }

    pub(super) fn read_only(
        situation: &Situation,
        settings: &Settings,
        restraints: Restraints,
    ) -> anyhow::Result<Self> {
        let services = &situation.services;
        let deny_rules = deny_rules(&situation.known()?.context);
        Ok(Self {
            permissions: Permissions::new(Sandbox::ReadOnly),
            asks: false,
            edits: Edits::Never,
            watched: watched(situation)?,
            notices: Vec::new(),
            limits: Vec::new(),
            secret_files: Vec::new(),
            opened: settings.readable.iter().map(|path| services.environment.expanded(path)).collect(),
            deny_rules,
            restraints,
        })
    }

    /// Gives Codex's own tools `sandbox`.
    async fn confine(
        &mut self,
        services: &Services,
        folder: &Path,
        sandbox: Sandbox,
        writing: Writing,
        grants: &Grants,
    ) -> anyhow::Result<()> {
        let Plan { mut permissions, notices, .. } = self.plan(services, folder, sandbox, writing, grants).await?;
        let has_profile = matches!(permissions.sandbox, Sandbox::Profile(_));
        self.notices.extend(notices);
        // An organization can switch the proxy off, and a profile that is meant for it would then open the whole network.
        if self.restraints.is_unmanaged && matches!(permissions.sandbox, Sandbox::Project { .. }) {
            // Codex kills a command of its own that the proxy refuses, also for a mere look for updates.
            if !grants.destinations.is_empty() || matches!(permissions.sandbox, Sandbox::Project { network: true, .. })
            {
                permissions.use_proxy(grants.hosts());
            }
        } else if (has_profile && grants.network) || (self.edits == Edits::Allowed && !grants.destinations.is_empty()) {
            self.notices.push("Your grant of the network has no effect on Codex's own tools, since its settings or your organization decide what they reach.".into());
        }
        self.permissions = permissions;
        Ok(())
    }

    async fn plan(
        &self,
        services: &Services,
        folder: &Path,
        sandbox: Sandbox,
        writing: Writing,
        grants: &Grants,
    ) -> anyhow::Result<Plan> {
        self.plan_with(
            &services.environment,
            folder,
            sandbox,
            writing,
            grants,
            self.places(services, folder, grants).await,
        )
        .await
    }

    pub(super) async fn places(&self, services: &Services, folder: &Path, grants: &Grants) -> OwnPlaces {
        let is_opened =
            |file: &Path| self.opened.iter().any(|open| file.starts_with(sandbox::resolved(&folder.join(open))));
        OwnPlaces {
            closed: services.closed_places(folder, !grants.reaches_out()).await,
            opened: self.opened.clone(),
            secret_files: self.secret_files.iter().filter(|file| !is_opened(file)).cloned().collect(),
            ..services.environment.own_places(folder, &services.runtime)
        }
    }

    /// `sandbox`, widened to the chat's extra folders and by `grants`, and narrowed by Claude's deny rules and to what
    /// can be put back.
    pub(super) async fn plan_with(
        &self,
        environment: &Environment,
        folder: &Path,
        mut sandbox: Sandbox,
        writing: Writing,
        grants: &Grants,
        mut places: OwnPlaces,
    ) -> anyhow::Result<Plan> {
        if writing.is_nothing() {
            sandbox = Sandbox::ReadOnly;
        }
        let kept = match writing {
            Writing::Kept(kept) if sandbox != Sandbox::ReadOnly => Some(kept),
            _ => None,
        };
        if let Sandbox::Project { also, network } = &mut sandbox {
            places.extra_folders.clone_from(&self.watched.scope.folders);
            places.extra_folders.retain(|folder| kept.as_ref().is_none_or(|kept| !kept.unkept().contains(folder)));
            also.extend_from_slice(&places.extra_folders);
            *network |= grants.network;
        }
        let opens_caches = grants.reaches_out() && matches!(sandbox, Sandbox::Project { .. });
        let rules = self.watched.rules.clone();
        let toolchains = environment.toolchains();
        let folder = folder.to_owned();
        let plan = move || {
            let mut plan = Plan::new(sandbox, &rules, &places)?;
            if let Some(kept) = kept {
                spare_unkept(&mut plan, &kept, &folder)?;
            }
            toolchains.accommodate(&mut plan.permissions);
            if opens_caches {
                toolchains.open_caches(&mut plan.permissions, &places.home);
            }
            Ok(plan)
        };
        tokio::task::spawn_blocking(plan).await?
    }
}

/// The lane's folders, and Claude's deny rules as they hold there.
pub(crate) fn watched(situation: &Situation) -> anyhow::Result<Watched> {
    let context = &situation.known()?.context;
    let services = &situation.services;
    let folder = situation.folder();
    let deny_rules = deny_rules(context);
    let writable = context.settings.sandbox["filesystem"]["allowWrite"]
        .as_array()
        .filter(|_| context.settings.sandbox["enabled"] == true);
    let writable =
        writable.into_iter().flatten().filter_map(|path| path.as_str()).map(|path| match path.strip_prefix("~/") {
            Some(rest) => services.environment.home.join(rest),
            None => situation.scene.project.join(path),
        });
    let folders = context.settings.directories().chain(writable).filter_map(|folder| folder.canonicalize().ok());
    Ok(Watched::new(&services.environment, folder, &deny_rules, folders.collect()))
}

/// Makes read-only in `plan` what has no copy.
pub(super) fn spare_unkept(plan: &mut Plan, kept: &Kept, folder: &Path) -> Result<(), sandbox::Error> {
    let mut unkept: Vec<&Path> = kept.unkept().iter().map(AsRef::as_ref).collect();
    let mut exceptions: Vec<&Path> = kept.exceptions().map(AsRef::as_ref).collect();
    if matches!(plan.permissions.sandbox, Sandbox::Project { .. }) {
        // A further folder that is not kept has not been opened in the first place.
        unkept.retain(|place| !kept.is_root(place));
        exceptions.clear();
    }
    plan.spare(&unkept, &exceptions, &sandbox::resolved(folder))
}

/// Claude's own, and the paths that its sandbox closes.
pub(crate) fn deny_rules(context: &protocol::Context) -> Vec<Rule> {
    context.settings.deny_rules().into_iter().chain(sandbox_rules(&context.settings.sandbox)).collect()
}

/// The paths that Claude's own sandbox closes, as deny rules. There, one slash starts at the root.
fn sandbox_rules(sandbox: &serde_json::Value) -> Vec<Rule> {
    let paths =
        |key: &str| sandbox["filesystem"][key].as_array().into_iter().flatten().filter_map(|path| path.as_str());
    let closed = paths("denyRead").map(|path| ("Read", path)).chain(paths("denyWrite").map(|path| ("Edit", path)));
    let rule = |(tool, path): (&str, &str)| {
        let path = path.strip_prefix('/').map_or(path.to_owned(), |rest| format!("//{}", rest.trim_start_matches('/')));
        Rule { rule: format!("{tool}({path})"), source: "session".into() }
    };
    closed.filter(|_| sandbox["enabled"] == true).map(rule).collect()
}

/// Names what binds Claude in this chat, and cannot bind a Codex that uses its own tools.
pub(crate) fn not_honoured(situation: &Situation, why: &str) -> anyhow::Result<Option<String>> {
    let known = situation.known()?;
    let host = &situation.services.host;
    let context = &known.context;
    let hooks = Hooks::of(&situation.services, known);
    let hooks = TOOL_EVENTS.into_iter().filter(|event| hooks.has_event(event));
    let flags = ["--tools", "--json-schema"].into_iter().filter(|flag| host.has(flag)).map(str::to_owned);
    let rules = context.settings.ask_rules().into_iter().map(|it| format!("the ask rule {}", line(&it.rule, 100)));
    let all = list(hooks.map(|event| format!("your {event} hooks")).chain(rules).chain(flags));
    Ok(all.map(|all| format!("Codex uses its own tools here, because of {why}. So these do not apply to it: {all}.")))
}
