//! What a run of Codex may do: whose tools it uses, and the sandbox of its own thread.

use std::path::PathBuf;

use codex::{Permissions, Sandbox, Setup, UserConfig};
use config::Settings;
use handoff::deny::Rule;
use handoff::text::line;
use sandbox::Plan;

use super::grants::Grants;
use crate::record::Watched;
use crate::request::Situation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edits {
    Allowed,
    /// Claude must ask before each edit, so Codex is read-only until the user allows it edits.
    AskFirst,
    Never,
}

#[derive(Clone)]
pub struct Permit {
    pub setup: Setup,
    pub edits: Edits,
    pub watched: Watched,
    pub deny_rules: Vec<Rule>,
    /// What the user must know before Codex works, once in a chat.
    pub notices: Vec<String>,
    /// The user's Codex settings.
    pub config: UserConfig,
}

impl Permit {
    /// For a run that acts with Codex's own tools, in its sandbox.
    pub async fn with_own_tools(
        situation: &Situation,
        settings: &Settings,
        config: UserConfig,
    ) -> anyhow::Result<Self> {
        let context = &situation.known()?.context;
        let mut permit = Self::read_only(situation, settings, config)?;
        permit.edits = match situation.scene.permission_mode.as_str() {
            mode if mode == "plan" || permit.watched.rules.no_edits => Edits::Never,
            "acceptEdits" | "auto" | "bypassPermissions" => Edits::Allowed,
            _ if context.edits_freely || situation.record.read(|stored| stored.edits_allowed) => Edits::Allowed,
            _ => Edits::AskFirst,
        };
        let grants = Grants::of(&situation.record, settings);
        let sandbox = if permit.edits == Edits::Allowed { permit.config.sandbox() } else { Sandbox::ReadOnly };
        let Plan { permissions, notices } = permit.plan(situation, sandbox, grants).await?;
        (permit.setup.permissions, permit.notices) = (permissions, notices);
        permit.notices.extend(permit.watched.rules.not_carried());
        if permit.edits == Edits::AskFirst {
            permit.notices.push("Claude must ask before each edit here, so Codex is read-only until you allow it edits: when it asks, or with /nightshift allow edits.".into());
        }
        permit.setup.asks =
            permit.edits == Edits::AskFirst || (permit.edits == Edits::Allowed && !permit.config.never_asks());
        Ok(permit)
    }

    /// For a run that acts through the host. Its thread has no shell, and must ask before its own patch tool writes.
    pub async fn with_host_tools(
        situation: &Situation,
        settings: &Settings,
        config: UserConfig,
    ) -> anyhow::Result<Self> {
        let mut permit = Self::read_only(situation, settings, config)?;
        // Its patch and image tools still read files.
        if permit.watched.rules.closes_paths() {
            permit.setup.permissions = permit.plan(situation, Sandbox::ReadOnly, Grants::default()).await?.permissions;
        }
        (permit.setup.asks, permit.setup.config) = (true, permit.config.without_own_tools());
        Ok(permit)
    }

    fn read_only(situation: &Situation, settings: &Settings, config: UserConfig) -> anyhow::Result<Self> {
        let (context, services, folder) = (&situation.known()?.context, &situation.services, situation.folder());
        let deny_rules: Vec<_> = context.deny_rules.iter().cloned().chain(sandbox_rules(&context.sandbox)).collect();
        let writable =
            context.sandbox["filesystem"]["allowWrite"].as_array().filter(|_| context.sandbox["enabled"] == true);
        let writable =
            writable.into_iter().flatten().filter_map(|path| path.as_str()).map(|path| match path.strip_prefix("~/") {
                Some(rest) => services.environment.home.join(rest),
                None => situation.scene.project.join(path),
            });
        let folders =
            context.directories.iter().cloned().chain(writable).filter_map(|folder| folder.canonicalize().ok());
        let (model, effort) = services.account.model_and_effort(settings, &config);
        Ok(Self {
            setup: Setup { model, effort, ephemeral: false, ..Setup::new(folder, Permissions::new(Sandbox::ReadOnly)) },
            edits: Edits::Never,
            watched: Watched::new(&services.environment, folder, &deny_rules, folders.collect()),
            notices: Vec::new(),
            deny_rules,
            config,
        })
    }

    /// `sandbox`, widened to the chat's extra folders and by `grants`, and narrowed by Claude's deny rules.
    pub async fn plan(&self, situation: &Situation, mut sandbox: Sandbox, grants: Grants) -> anyhow::Result<Plan> {
        let services = &situation.services;
        let mut extra: &[PathBuf] = &[];
        if let Sandbox::Project { also, network } = &mut sandbox {
            extra = &self.watched.scope.folders;
            also.extend_from_slice(extra);
            *network |= grants.network;
        }
        let mut own = services.environment.own_places(situation.folder(), &services.runtime);
        own.extra_folders = extra.to_vec();
        let opens_caches = grants.network && matches!(sandbox, Sandbox::Project { .. });
        let rules = self.watched.rules.clone();
        let mut plan = tokio::task::spawn_blocking(move || Plan::new(sandbox, &rules, &own)).await??;
        if opens_caches {
            plan.permissions.open_caches(&services.environment.home);
        }
        Ok(plan)
    }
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
pub fn not_honoured(situation: &Situation, why: &str) -> anyhow::Result<Option<String>> {
    let (context, host) = (&situation.known()?.context, &situation.services.host);
    let tool_hooks = ["PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"];
    let hooks = context.hook_events.iter().filter(|event| tool_hooks.contains(&event.as_str()));
    let flags = ["--tools", "--json-schema"].into_iter().filter(|flag| host.has(flag)).map(str::to_owned);
    let rules = context.ask_rules.iter().map(|rule| format!("the ask rule {}", line(rule, 100)));
    let all = crate::wording::list(hooks.map(|event| format!("your {event} hooks")).chain(rules).chain(flags));
    Ok(all.map(|all| format!("Codex uses its own tools here, because of {why}. So these do not apply to it: {all}.")))
}
