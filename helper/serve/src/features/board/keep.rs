//! Brings the change of a job or a task into the user's files.

use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use handoff::ledger::{Outcome, Turn, TurnId};
use handoff::mask;
use handoff::text::{line, list};
use jobs::{Job, Step};
use record::{Action, Deed, Reach, Watched};

use super::items::in_chat;
use crate::request::Situation;

/// Returns what the user reads, and what takes it back.
pub(super) async fn keep(situation: &Situation, job: &Job) -> anyhow::Result<(String, Step)> {
    let jobs = &situation.services.jobs;
    let top = sandbox::checkout_around(&job.project).unwrap_or(&job.project);
    refuse_what_is_guarded(situation, job, top)?;
    let situation = &in_users_chat(situation, job).await;
    let _idle = situation.record.idle().await?;
    let missing = missing_ground(situation, job).await;
    let (turn, paths) = apply_on_record(situation, job, top).await.map_err(|error| match error.downcast_ref() {
        Some(conflict @ jobs::Error::Conflict(_)) => {
            let first = missing.as_ref().map(|names| format!(" It builds on {names}, so keep that first, or else:"));
            let name = job.name();
            anyhow!("{name}: {conflict}{} /nightshift resolve {name} has that resolved.", first.unwrap_or_default())
        }
        _ => error,
    })?;
    let changed = list(paths).unwrap_or_else(|| "nothing, since your files have it already".to_owned());
    let mut text = match job.listed {
        Some(_) => format!("Kept task {} ({}). It changed: {changed}", job.name(), job.title),
        None => format!("Applied job {} ({}). It changed: {changed}", job.name(), job.title),
    };
    if let Some(names) = missing {
        text += &format!("\nIt was made and checked on top of {names}, which is not in your files.");
    }
    text.extend(jobs.left_behind(job).map(|place| format!("\n{place}")));
    Ok((text, Step::Applied { chat: situation.record.session.clone(), turn }))
}

/// While a task has the screen, the user's own chat gets the apply on its record. A stand-in may be busy in the task's.
async fn in_users_chat(situation: &Situation, job: &Job) -> Situation {
    let services = &situation.services;
    let is_in_task = services.scene().is_some_and(|scene| scene.project != situation.scene.project);
    let shift = services.jobs.notebook(&job.owner).ok().and_then(|notebook| notebook.shift);
    match shift.filter(|_| is_in_task) {
        Some(shift) => in_chat(situation, &shift.chat).await.unwrap_or_else(|_| situation.clone()),
        None => situation.clone(),
    }
}

/// The tasks that `job` builds on, and that the user has not kept.
async fn missing_ground(situation: &Situation, job: &Job) -> Option<String> {
    let tasks = situation.services.jobs.tasks(&job.owner).await;
    list(tasks.iter().filter(|task| job.builds_on.contains(&task.id) && !task.is_applied).map(Job::name))
}

fn refuse_what_is_guarded(situation: &Situation, job: &Job, top: &Path) -> anyhow::Result<()> {
    let services = &situation.services;
    let rules = services.environment.rules(&situation.scene.project, &situation.known()?.context.settings.deny_rules());
    let patch_file = services.jobs.patch_file(&job.id);
    let mut wanted = job.changed.iter().filter(|path| !job.left_out.contains(path));
    if let Some(path) = wanted.find(|path| rules.is_protected(&top.join(path)) || rules.is_denied(&top.join(path))) {
        bail!(
            "Nothing was applied, since the patch changes {0}, which is protected. /nightshift drop {1} {0} leaves that \
             file out. If you want it, review {2} and use `git apply`.",
            line(path, 200),
            job.name(),
            patch_file.display()
        );
    }
    let patch = std::fs::read(&patch_file).unwrap_or_default();
    ensure!(
        !puts_mask_over_secret(&String::from_utf8_lossy(&patch), &job.left_out),
        "Nothing was applied, since the patch would write a mask in the place of a secret. Review {}.",
        patch_file.display()
    );
    Ok(())
}

/// A job's replay has masks, and nothing turns them back in its worktree.
fn puts_mask_over_secret(patch: &str, left_out: &[String]) -> bool {
    let is_wanted = |file: &&str| !left_out.iter().any(|name| file.contains(&format!("\n+++ b/{name}\n")));
    patch.split("\ndiff --git ").filter(is_wanted).any(|file| {
        let side = |mark: char| file.lines().filter_map(|line| line.strip_prefix(mark)).collect::<Vec<_>>().join("\n");
        let removed = side('-');
        let added = side('+');
        let masks = |text: &str| text.matches(mask::MASK).count() + mask::placeholders(text).count();
        masks(&added) > masks(&removed) && mask::secrets(&removed) != removed
    })
}

/// An apply is a turn of its own in the record, so that the report has it and `undo` takes it back.
async fn apply_on_record(situation: &Situation, job: &Job, top: &Path) -> anyhow::Result<(TurnId, Vec<String>)> {
    let Situation { record, services, .. } = situation;
    let rules = situation.known()?.context.settings.deny_rules();
    let watched = Watched::new(&services.environment, top, &rules, Vec::new());
    let request = format!("{}: {}", job.subject().to_lowercase(), job.title);
    let turn = Turn { project: top.to_owned(), request, is_apply: true, job: Some(job.id.clone()), ..Turn::default() };
    let id = record.begin_turn(turn, false, rules, Vec::new());
    if let Err(error) = record.watch(id, &watched).await {
        record.update(|stored| stored.ledger.forget(id));
        bail!("Nothing was applied, since {error}. Make room in {}, and try again.", record.folder.display());
    }
    record.note(id, Deed::Began(Action::new(&job.id, id, top, Reach::Anything)));
    let applied = services.jobs.apply(&job.owner, &job.id).await;
    record.note(id, Deed::Ended { call: job.id.clone(), at: checkpoint::now(), goes_on: false });
    if applied.is_err() {
        record.update(|stored| stored.ledger.forget(id));
    }
    let paths = applied?;
    let settle = |turn: &mut Turn| {
        turn.outcome = Outcome::Finished;
        // Claude reads the command's output.
        turn.settled = true;
    };
    record.close_turn(id, &watched, settle).await;
    Ok((id, paths))
}
