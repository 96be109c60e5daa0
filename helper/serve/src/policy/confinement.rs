//! Prepares one command of the host's Bash tool to run in Codex's sandbox.
//!
//! The host runs `nightshift confine` in the command's place. That fetches the command from `serve`, so its text is
//! never quoted a second time, and never stored.

use std::path::{Path, PathBuf};

use anyhow::Context;
use checkpoint::Git;
use codex::CLAUDE_LOGINS;
use config::{Environment, Settings};
use ladder::{Grants, InGit};
use protocol::confine::Launch;
use sandbox::{Permissions, Plan, Sandbox, SharedFolder, System};
use serde_json::Value;

use super::permit::{Permit, Writing, spare_unkept};
use super::{closed_files, shared_folders, shims};
use crate::request::Situation;
use crate::services::proof::NEEDS_PROXY;
use crate::services::{Confined, Recipe};

/// Runs the command as the host would, and like the host keeps the shell's folder only if the command succeeds. It first
/// empties the file for that folder, which tells `confine` that the sandbox has started. A full disk fails no command.
const RUN: &str = r#"[ ! -s "$2" ] || : >| "$2" || exit; cd -- "$1" || exit; __ns_folder=$2; eval "$(cat)" > /dev/null 2>&1; exec < /dev/null; eval "shift 3; $3" && { { builtin pwd -P >| "$__ns_folder"; } 2>/dev/null || [ "$(builtin pwd -P)" = "$__ns_start" ] || echo "The disk is full, so the shell stays in $__ns_start." >&2; :; }"#;
/// `confine` may have taken stderr, to hold back what a sandbox says that then starts at the second try.
const START: &str = r#"[ -z "$NIGHTSHIFT_STDERR_IS_TAKEN" ] || exec 2>&1; __ns_start=$1; "#;
/// The host's shell has the user's functions, aliases and options. These print them, and they come in on stdin.
const BASH_PROFILE: &str = r#"{ [ -n "$BASH" ] && builtin shopt -p && builtin declare -f && builtin alias -p; :; }"#;
const ZSH_PROFILE: &str =
    r#"{ builtin printf 'setopt %s\n' $(builtin setopt); builtin typeset -f; builtin alias -L; :; }"#;
/// Java ignores `HTTP_PROXY`, and the proxy's port is known only inside the sandbox.
const JAVA_PROXY: &str = r#"for __ns_kind in http https; do export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -D$__ns_kind.proxyHost=127.0.0.1 -D$__ns_kind.proxyPort=${HTTP_PROXY##*:}"; done; [ -n "$NO_PROXY" ] || JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Dhttp.nonProxyHosts="; "#;

pub(crate) struct Confinement<'a> {
    pub situation: &'a Situation,
    pub settings: &'a Settings,
    pub permit: &'a Permit,
    pub grants: &'a Grants,
    /// Where the shell stands.
    pub shell_folder: &'a Path,
    pub hold: Hold,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    Sandbox(InGit),
    /// Everything is open, apart from writing what has no copy.
    Guard,
}

/// A sandbox for one command.
struct Cell {
    plan: Plan,
    /// What the shell must do before the command.
    opening: String,
    shared: Vec<SharedFolder>,
}

/// The whole of a call's command, or one of its segments.
struct Piece<'a> {
    call: &'a str,
    id: String,
    command: &'a str,
    opens_git: bool,
    keeps_folder: bool,
}

impl Confinement<'_> {
    /// The input that the host is to run in the place of `input`.
    pub(crate) async fn wrap(&self, call: &str, tool: &str, input: &Value) -> anyhow::Result<Value> {
        let command = input["command"].as_str().context("The call has no command.")?;
        let wrapper = if let Hold::Sandbox(InGit::Some(segments)) = &self.hold {
            let mut chain = String::new();
            for (number, segment) in segments.iter().enumerate() {
                let id = format!("{call}-{number}");
                let piece =
                    Piece { call, id, command: &segment.link.text, opens_git: segment.opens_git, keeps_folder: true };
                chain += &format!("{}{{ {}; }}", segment.link.joint.written(), self.wrapper_of(piece).await?);
            }
            let chain = chain.trim_start();
            shell::out_of_folder(command).map_or(chain.to_owned(), |(folder, _)| shell::in_folder(&folder, chain))
        } else {
            let opens_git = self.hold == Hold::Sandbox(InGit::All);
            let keeps_folder = tool == "Bash" && input["run_in_background"] != true && !self.needs_plain_wrapper();
            self.wrapper_of(Piece { call, id: call.to_owned(), command, opens_git, keeps_folder }).await?
        };

        let mut wrapped = input.clone();
        wrapped["command"] = wrapper.into();
        // The host names a background command by its description, or else by the command.
        if input["description"].as_str().is_none_or(str::is_empty) {
            wrapped["description"] = handoff::text::line(command, 200).into();
        }
        Ok(wrapped)
    }

    async fn wrapper_of(&self, piece: Piece<'_>) -> anyhow::Result<String> {
        let services = &self.situation.services;
        let cell = match self.hold {
            Hold::Sandbox(_) => self.sandbox(piece.command, piece.opens_git).await?,
            Hold::Guard => Cell { plan: self.guard()?, opening: String::new(), shared: Vec::new() },
        };
        let confined = self.launch(cell, &piece).await?;
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
        let helper = quoted(&services.environment.helper)?;
        let socket = quoted(&services.runtime.socket())?;
        let profile = match shell_of(&services.environment) {
            // A function in the place of `cd` may run the project's code.
            _ if piece.opens_git || self.needs_plain_wrapper() => ":",
            shell if shell.ends_with("zsh") => ZSH_PROFILE,
            _ => BASH_PROFILE,
        };
        let mut wrapper = format!("{profile} 2>/dev/null | {helper} confine {socket} {}", shlex::try_quote(&piece.id)?);
        if piece.keeps_folder {
            let file = quoted(&confined.launch.folder_for_host)?;
            wrapper += &format!(" && {{ [ ! -s {file} ] || builtin cd -- \"$(<{file})\"; }}");
        }
        services.confined.add(&piece.id, confined);
        Ok(wrapper)
    }

    /// In a worktree, the oldest hosts refuse a command that they cannot follow.
    fn needs_plain_wrapper(&self) -> bool {
        let is_oldest = self.situation.known().is_ok_and(|known| !known.context.shows_requests);
        is_oldest && self.situation.folder().join(".git").is_file()
    }

    fn guard(&self) -> anyhow::Result<Plan> {
        let folder = self.situation.folder();
        let kept = self.situation.record.kept(folder).context("There is no checkpoint.")?;
        let mut plan = Plan::lifted(self.situation.services.environment.codex_tmp(folder));
        spare_unkept(&mut plan, &kept, folder)?;
        Ok(plan)
    }

    async fn sandbox(&self, command: &str, commits: bool) -> anyhow::Result<Cell> {
        let Self { situation, settings, permit, grants, .. } = *self;
        let folder = situation.folder();
        let writing = situation.record.kept(folder).map_or(Writing::Nothing, Writing::Kept);
        let rules = &permit.watched.rules;
        let sandbox = match permit.restraints.sandbox.clone() {
            _ if rules.no_edits || writing.is_nothing() => Sandbox::ReadOnly,
            // The host has asked, and only the user can let a command out.
            Sandbox::Lifted => Sandbox::Project { also: Vec::new(), network: true },
            sandbox => sandbox,
        };
        if sandbox != Sandbox::ReadOnly {
            reserve_settings_folder(folder);
        }
        let tracked = closed_files::tracked(&Git::new(folder), rules).await;
        let mut places = permit.places(&situation.services, situation.folder(), grants).await;
        places.shell_folder = Some(self.shell_folder.to_owned());
        if commits {
            places.readable_for_git = tracked.iter().map(|file| sandbox::resolved(&folder.join(file))).collect();
        }
        let can_write = sandbox != Sandbox::ReadOnly;
        let mut plan = permit
            .plan_with(&situation.services.environment, situation.folder(), sandbox, writing, grants, places)
            .await?;
        plan.permissions.use_proxy(grants.hosts());
        situation.services.require_proof(settings, &plan.permissions).await?;
        let toolchains = situation.services.environment.toolchains();
        if commits {
            toolchains.accommodate_commits(&mut plan.permissions);
        } else if let Err(error) = toolchains.accommodate_looks(&mut plan.permissions, &plan.inventory.git_folders()) {
            tracing::warn!(%error, "Git LFS will have nowhere to write");
        }
        if commits && can_write {
            plan.open_git(folder);
        } else if !tracked.is_empty() {
            let shims = closed_files::hide_from_git(
                &situation.services.environment,
                &situation.record,
                situation.folder(),
                &tracked,
            )
            .await?;
            plan.permissions.set_variable("NIGHTSHIFT_GIT", shims.to_string_lossy());
        }
        for notice in plan.notices.drain(..) {
            situation.record.tell_once(notice);
        }

        let mut opening = proxy_opening(&plan.permissions);
        if !commits && !tracked.is_empty() {
            opening += "PATH=$NIGHTSHIFT_GIT:$PATH; ";
        }
        match shims::provide(&situation.record, folder, command, &mut plan.permissions) {
            Ok(more) => opening += &more,
            Err(error) => tracing::warn!(%error, "a command runs without its shims"),
        }
        let shared = shared_folders::open(situation, command, rules, &mut plan.permissions);
        Ok(Cell { plan, opening, shared })
    }

    async fn launch(&self, Cell { plan, opening, shared }: Cell, piece: &Piece<'_>) -> anyhow::Result<Confined> {
        let Self { situation, settings, permit, .. } = *self;
        let services = &situation.services;
        let folder = situation.folder();
        if !permit.restraints.is_unmanaged {
            services.engines.codex_settings(settings, &situation.scene.project).await?.admit(&plan.permissions)?;
        }
        let script = [&opening, START, RUN].concat();
        let name = store::name(&piece.id);
        let shell = shell_of(&services.environment);
        let codex = services.engines.codex(settings).await?;
        let scratch = plan.permissions.scratch().context("The sandbox has no temporary folder.")?;
        let folder_from_command = scratch.join(format!("folder-{name}"));
        let argv = vec![shell.clone(), "-c".into(), script, shell];
        let mut recipe = Recipe { codex, project: folder.to_owned(), permissions: plan.permissions, argv };
        let launch = Launch {
            arguments: recipe.arguments()?,
            first_on_path: recipe.codex.own_bubblewrap(),
            program: recipe.codex.program.clone(),
            command: piece.command.to_owned(),
            variables: recipe.permissions.environment(),
            removed_variables: CLAUDE_LOGINS
                .iter()
                .map(|name| (*name).to_owned())
                .chain(platform::withheld())
                .collect(),
            folder_from_command,
            folder_for_host: situation.record.folder.join("shell").join(name),
        };
        Ok(Confined {
            launch,
            recipe,
            call: piece.call.to_owned(),
            inventory: plan.inventory,
            shared,
            stage: Default::default(),
        })
    }
}

/// What a sandboxed shell must do before its command, for the sake of the proxy.
pub(crate) fn proxy_opening(permissions: &Permissions) -> String {
    match permissions.proxied_hosts(System::THIS).as_deref() {
        None => String::new(),
        Some([]) => NEEDS_PROXY.to_owned(),
        Some(_) => [NEEDS_PROXY, JAVA_PROXY].concat(),
    }
}

/// The user's shell, if it reads what models write.
pub(crate) fn shell_of(environment: &Environment) -> String {
    let shell = environment.variables.text("SHELL");
    shell.filter(|shell| shell.ends_with("/zsh") || shell.ends_with("/bash")).unwrap_or("bash".into())
}

/// The host obeys a new file in `.claude` at once, and only a folder that exists can be made read-only.
fn reserve_settings_folder(project: &Path) {
    let folder: PathBuf = project.join(".claude");
    if folder.symlink_metadata().is_err()
        && let Err(error) = std::fs::create_dir(&folder)
    {
        tracing::info!(%error, "the project's .claude folder cannot be made");
    }
}
