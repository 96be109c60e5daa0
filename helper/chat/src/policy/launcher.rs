//! Runs a command of the host's Bash tool in Codex's sandbox, through a script that the mod puts in front of it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use checkpoint::Git;
use codex::{Access, CLAUDE_LOGINS, Permissions, Sandbox};
use config::Settings;
use protocol::Launcher;
use sha2::{Digest, Sha256};

use super::commits::only_commits;
use super::grants::Grants;
use super::permit::Permit;
use crate::request::Situation;

/// The modes in which Claude would not have had to wait for the user.
const UNATTENDED_MODES: &[&str] = &["auto", "acceptEdits"];
/// In a Git folder, what could make Git run a program later, or look elsewhere for its settings.
const GIT_SETTINGS: &[&str] =
    &["config", "config.worktree", "commondir", "gitdir", "hooks", "info", "modules", "objects/info", "worktrees"];

/// One run's scripts. Each is made when it is first needed, since that walks the project.
#[derive(Default)]
pub struct Launchers {
    made_for: Grants,
    ordinary: Option<String>,
    committing: Option<String>,
}

impl Launchers {
    /// Where `command` runs if only the permission mode would ask about it. Nowhere, if the host must ask.
    pub async fn for_command(
        &mut self,
        command: &str,
        wants_out: bool,
        (situation, settings, permit): (&Situation, &Settings, &Permit),
    ) -> anyhow::Result<Vec<Launcher>> {
        let context = &situation.known()?.context;
        let grants = Grants::of(&situation.record, settings);
        if std::mem::replace(&mut self.made_for, grants) != grants {
            (self.ordinary, self.committing) = (None, None);
        }
        // These users have said that they want to be asked, or have a hook that answers.
        let wants_questions =
            context.sandbox["enabled"] == true && context.sandbox["autoAllowBashIfSandboxed"] == false;
        let has_hook = context.hook_events.iter().any(|event| event == "PermissionRequest");
        let modes = |modes: &[&str]| {
            modes.iter().filter(|mode| !has_hook || **mode == "auto").map(|mode| (*mode).to_owned()).collect()
        };
        let mut launchers = Vec::new();
        if grants.commits && only_commits(command) {
            if self.committing.is_none() {
                self.committing = Some(prefix(situation, settings, permit, grants, true).await?);
            }
            let (modes, only) = (modes(&["auto", "acceptEdits", "default"]), Some(command.to_owned()));
            launchers.extend(self.committing.clone().map(|prefix| Launcher { prefix, modes, only }));
        }
        if !wants_out && !wants_questions {
            if self.ordinary.is_none() {
                self.ordinary = Some(prefix(situation, settings, permit, grants, false).await?);
            }
            launchers.extend(self.ordinary.clone().map(|prefix| Launcher {
                prefix,
                modes: modes(UNATTENDED_MODES),
                only: None,
            }));
        }
        Ok(launchers)
    }
}

async fn prefix(
    situation: &Situation,
    settings: &Settings,
    permit: &Permit,
    grants: Grants,
    commits: bool,
) -> anyhow::Result<String> {
    let (services, folder) = (&situation.services, situation.folder());
    let sandbox = match permit.config.sandbox() {
        _ if permit.watched.rules.no_edits => Sandbox::ReadOnly,
        // The host has asked, and only the user can let a command out.
        Sandbox::Lifted => Sandbox::Project { also: Vec::new(), network: true },
        sandbox => sandbox,
    };
    let mut plan = permit.plan(situation, sandbox, grants).await?;
    plan.notices.drain(..).for_each(|notice| situation.record.tell_once(notice));
    permit.config.admit(&plan.permissions)?;
    let must_stay_absent = if commits { open_git(&mut plan.permissions, folder).await? } else { Vec::new() };

    let shell = services
        .environment
        .variables
        .text("SHELL")
        .filter(|shell| shell.ends_with("/zsh") || shell.ends_with("/bash"));
    let inner = ["/bin/sh", "-c", r#"cd "$1" && exec "$0" -c "$2""#, shell.as_deref().unwrap_or("bash")];
    let codex = services.engines.codex(settings).await?;
    let mut words = vec!["env".to_owned()];
    words.extend(CLAUDE_LOGINS.iter().flat_map(|name| ["-u".to_owned(), (*name).to_owned()]));
    words.extend(plan.permissions.variables().iter().map(|(name, path)| format!("{name}={}", path.display())));
    words.push(codex.program.to_string_lossy().into());
    words.extend(codex.sandbox_arguments(folder, &plan.permissions, &inner)?);
    let run = format!(r#"{} "$PWD" "$1""#, shlex::try_join(words.iter().map(String::as_str))?);
    let planted = shlex::try_join(must_stay_absent.iter().filter_map(|path| path.to_str()))?;
    let script = if commits {
        format!("trap {} EXIT\n{run}\n", shlex::try_quote(&format!("rm -rf -- {planted}"))?)
    } else {
        format!("exec {run}\n")
    };

    let file = situation.record.folder.join(format!("sandbox-{:.16x}.sh", Sha256::digest(&script)));
    store::write(&file, script.as_bytes()).with_context(|| format!("{} cannot be written", file.display()))?;
    Ok(format!("/bin/sh {}", shlex::try_quote(&file.to_string_lossy())?))
}

/// Makes Git's folders writable, apart from its settings. Returns those that the sandbox cannot guard, being absent.
async fn open_git(permissions: &mut Permissions, project: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let folders =
        Git::new(project).text(&["rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir"]).await?;
    let mut absent = Vec::new();
    for folder in folders.lines().map(|folder| sandbox::resolved(folder.as_ref())) {
        let named = |path: PathBuf| path.strip_prefix(sandbox::resolved(project)).map_or(path.clone(), Path::to_owned);
        for path in GIT_SETTINGS.iter().map(|name| folder.join(name)) {
            match path.canonicalize() {
                Ok(real) => permissions.limit(named(real), Access::Read),
                // A subagent may be given a worktree at any moment.
                Err(_) if path.ends_with("worktrees") || path.ends_with("modules") || path.is_symlink() => {}
                Err(_) => absent
                    .extend(["config.worktree", "commondir"].iter().any(|name| path.ends_with(name)).then_some(path)),
            }
        }
        permissions.limit(named(folder), Access::Write);
    }
    Ok(absent)
}
