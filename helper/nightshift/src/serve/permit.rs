//! What Codex may do in a chat: Claude's permission mode and deny rules, as a Codex sandbox.

use std::path::{Path, PathBuf};

use checkpoint::Scope;
use codex::{Access, Permissions, Sandbox, Setup, UserConfig};
use globset::{GlobBuilder, GlobSet};
use handoff::deny::{Anchors, Closed, Denials, Rule};
use handoff::text::line;

use super::Serve;
use super::request::Exchange;
use crate::machine::Machine;
use crate::settings::{PROJECT_FILE, Settings};

/// A hook or server planted in one of these would run outside any sandbox.
const HOST_FILES: &[&str] = &[".claude", ".mcp.json", PROJECT_FILE];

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
    pub scope: Scope,
    pub deny_rules: Vec<Rule>,
    /// What the user must know before Codex works, once in a chat.
    pub notices: Vec<String>,
    /// Matches what Codex may not read.
    unreadable: GlobSet,
}

impl Permit {
    pub fn may_read(&self, path: &Path) -> bool {
        !matches(&self.unreadable, path)
    }

    /// Whether `path` is under one of Claude's deny rules.
    pub fn is_denied(&self, path: &Path) -> bool {
        matches(&self.scope.excluded, path)
    }

    /// Whether `path` configures one of the hosts, or Git.
    pub fn is_protected(&self, path: &Path) -> bool {
        let (path, project) = (resolved(path), resolved(&self.setup.project));
        path.strip_prefix(project).unwrap_or(&path).components().any(|part| {
            let name = part.as_os_str().to_string_lossy().to_lowercase();
            HOST_FILES.contains(&&*name) || ["..", ".git", ".codex", ".agents", ".claude.json"].contains(&&*name)
        })
    }

    pub fn is_ordinary(&self, path: &Path) -> bool {
        resolved(path).starts_with(resolved(&self.setup.project)) && !self.is_protected(path) && !self.is_denied(path)
    }
}

impl Serve {
    pub(super) fn permit(&self, exchange: &Exchange, settings: &Settings) -> anyhow::Result<Permit> {
        let (known, chat, project) = (exchange.known()?, &exchange.chat, &exchange.scene.project);
        let config = UserConfig::read(&self.machine.codex_home)?;
        let denials = denials(&self.machine, project, &known.deny_rules);
        let edits = match exchange.scene.permission_mode.as_str() {
            mode if mode == "plan" || denials.no_edits => Edits::Never,
            "acceptEdits" | "auto" | "bypassPermissions" => Edits::Allowed,
            _ if known.edits_freely || chat.read(|stored| stored.edits_allowed) => Edits::Allowed,
            _ => Edits::AskFirst,
        };
        let mut permissions =
            Permissions::new(if edits == Edits::Allowed { config.sandbox() } else { Sandbox::ReadOnly });
        self.machine.codex_tmp(project).into_iter().for_each(|folder| permissions.use_scratch(folder));

        // Naming a path that does not exist would leave a placeholder there. The checkpoint watches those.
        let mut limit = |path: PathBuf, access| {
            if path.exists() {
                permissions.limit(path.strip_prefix(project).map_or(path.clone(), Path::to_owned), access);
            }
        };
        let own_settings = self.machine.settings.parent().filter(|folder| folder.starts_with(project));
        HOST_FILES
            .iter()
            .map(|name| project.join(name))
            .chain(own_settings.map(Path::to_owned))
            .for_each(|path| limit(path, Access::Read));
        let _ = store::private_folder(&self.machine.state);
        limit(self.machine.state.clone(), Access::Deny);
        self.runtime.folder().parent().into_iter().for_each(|sockets| limit(sockets.to_owned(), Access::Deny));
        for closed in denials.closed.iter().filter(|closed| !closed.is_glob()) {
            limit(closed.base.join(&closed.pattern), if closed.readable { Access::Read } else { Access::Deny });
        }

        let (mut not_carried, mut notices) = (denials.not_carried, Vec::new());
        for closed in &denials.closed {
            // Codex expands a glob by walking its base, which must therefore be no larger than the project.
            let carried = !closed.is_glob() || (!closed.readable && closed.base == *project);
            if !carried || permissions.sandbox == Sandbox::Lifted {
                not_carried.push(closed.rule.clone());
            } else if closed.is_glob() {
                permissions.limit(closed.pattern.clone().into(), Access::Deny);
                permissions.limit(format!("{}/**", closed.pattern).into(), Access::Deny);
            }
        }
        if !not_carried.is_empty() {
            notices.push(format!(
                "Codex's sandbox cannot enforce these deny rules of Claude's: {}.",
                line(&not_carried.join(", "), 1_500)
            ));
        }

        if edits == Edits::AskFirst {
            notices.push("Claude must ask before each edit here, so Codex is read-only until you allow it edits: when it asks, or with /nightshift allow edits.".into());
        }

        let (model, effort) = self.model_and_effort(settings, &config);
        let asks = edits != Edits::Never && (edits == Edits::AskFirst || !config.never_asks());
        let setup = Setup {
            project: project.clone(),
            model,
            effort,
            permissions,
            asks,
            config: Default::default(),
            ephemeral: false,
        };
        let unreadable = glob_set(denials.closed.iter().filter(|closed| !closed.readable));
        let scope = scope(&self.machine, project, &known.deny_rules);
        Ok(Permit { setup, edits, scope, deny_rules: known.deny_rules.clone(), notices, unreadable })
    }
}

/// What checkpoints of `project` watch, and what they must not copy.
pub fn scope(machine: &Machine, project: &Path, rules: &[Rule]) -> Scope {
    let closed = denials(machine, project, rules).closed;
    let in_project = closed
        .iter()
        .filter(|closed| !closed.is_glob() && closed.base == project)
        .map(|closed| project.join(&closed.pattern));
    // What exists is protected by the sandbox. What does not could be created.
    let guarded = HOST_FILES.iter().map(|name| project.join(name)).chain(in_project.filter(|path| !path.exists()));
    // Playwright's MCP server keeps its screenshots in the project. They are not Codex's changes.
    let litter =
        Closed { rule: String::new(), base: project.to_owned(), pattern: ".playwright-mcp".into(), readable: true };
    Scope { guarded: guarded.collect(), excluded: glob_set(closed.iter().chain([&litter])) }
}

fn denials(machine: &Machine, project: &Path, rules: &[Rule]) -> Denials {
    Denials::read(rules, Anchors { project, home: &machine.home, claude_config: &machine.claude_config })
}

fn glob_set<'a>(closed: impl Iterator<Item = &'a Closed>) -> GlobSet {
    let mut set = GlobSet::builder();
    for Closed { base, pattern, .. } in closed {
        let glob = Path::new(&globset::escape(&resolved(base).to_string_lossy())).join(pattern);
        if let Ok(glob) = GlobBuilder::new(glob.to_string_lossy().trim_end_matches('/')).literal_separator(true).build()
        {
            set.add(glob);
        }
    }
    set.build().unwrap_or_default()
}

fn matches(set: &GlobSet, path: &Path) -> bool {
    resolved(path).ancestors().any(|path| set.is_match(path))
}

/// `path` with its links followed, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let real =
        |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?).components().collect());
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}
