//! The list of tasks for the night: `/nightshift queue`, `bedtime --tasks`, and taking it up again.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use handoff::text::{count, line};
use jobs::Job;
use jobs::markdown::List;

use crate::job_words::owner_in;
use crate::night::{NightWatch, Wanted};
use crate::policy::permit;
use crate::request::Situation;

/// How long a task waits for the user's key, or for their next line.
pub(super) const TASK_WAITS: Duration = Duration::from_secs(20);
/// In bytes. A full list of the longest tasks fits.
const MAX_FILE: u64 = 2 << 20;

pub(super) async fn waiting(situation: &Situation) -> Vec<Job> {
    let mut tasks = situation.services.jobs.tasks(&owner_in(&situation.scene.project)).await;
    tasks.retain(Job::is_waiting);
    tasks
}

pub(super) async fn add(situation: &Situation, night: &NightWatch, text: &str) -> anyhow::Result<String> {
    let Situation { services, record, scene, .. } = situation;
    let owner = owner_in(&scene.project);
    let is_night = record.open_night().is_some_and(|night| !night.stage.is_over()) && services.stays_open(scene);
    let is_for_sent_back = services.jobs.notebook(&owner)?.shift.is_some_and(|shift| shift.is_only_for_sent_back);
    let is_running = services.jobs.is_list_running(&owner);
    if is_night && !is_running {
        note_what_is_watched(situation)?;
    }
    let added = services.jobs.add_tasks(&owner, &scene.project, &[text.to_owned()]).await?;
    let task = added.first().context("That task is on the list already. /nightshift morning shows it.")?;
    let start = if is_running && !is_for_sent_back {
        "The night takes it in its turn."
    } else if is_night && !is_running {
        night.take_list(situation, Wanted::AllTasks, if scene.attended { TASK_WAITS } else { Duration::ZERO }).await?;
        "It starts once this chat's own work has ended."
    } else {
        "/nightshift bedtime starts the list."
    };
    Ok(format!("Added {}. The list has {}. {start}", task.name(), count(waiting(situation).await.len(), "task")))
}

/// `typed` is the file's name, from the user's project.
pub(super) fn read_file(situation: &Situation, typed: &str) -> anyhow::Result<List> {
    let file = situation.scene.project.join(situation.services.environment.expanded(Path::new(typed)));
    let opening = || format!("Nothing was done, since {} cannot be used", line(&file.to_string_lossy(), 200));
    ensure!(file.exists(), "{}: there is no such file. Check its name.", opening());
    let text = store::read_text_up_to(MAX_FILE, &file).with_context(opening)?;
    jobs::markdown::read(&text).with_context(opening)
}

/// Adds the tasks of `list`, and returns a line for each thing in it that is left out.
pub(super) async fn add_all(situation: &Situation, list: &List) -> anyhow::Result<Vec<String>> {
    let project = &situation.scene.project;
    let added = situation.services.jobs.add_tasks(&owner_in(project), project, &list.tasks).await?;
    let mut lines = Vec::new();
    if list.ticked > 0 {
        lines.push(format!("Skipped, being ticked: {}", count(list.ticked, "item")));
    }
    if added.len() < list.tasks.len() {
        lines.push(format!("Skipped, being on the list already: {}", count(list.tasks.len() - added.len(), "item")));
    }
    if let Some(first) = list.stray.first() {
        lines.push(format!(
            "Skipped, being in no item: {}, from “{}”",
            count(list.stray.len(), "line"),
            line(first, 40)
        ));
    }
    Ok(lines)
}

/// Has the list go on, if it has stopped with tasks left. Returns whether that is all there is to take up.
pub(super) async fn resume(situation: &Situation, night: &NightWatch) -> anyhow::Result<Option<bool>> {
    let shift = situation.services.jobs.notebook(&owner_in(&situation.scene.project))?.shift;
    let Some(shift) = shift.filter(|_| !night.has_list()) else { return Ok(None) };
    let tasks = waiting(situation).await;
    let is_sent_back = |task: &Job| task.listed.as_ref().is_some_and(|listed| listed.sent_back.is_some());
    let has_work = if shift.is_only_for_sent_back {
        tasks.iter().any(is_sent_back)
    } else {
        // Tasks that were added after its end are for the next night.
        let ended_at = shift.night.stage_since.as_millisecond();
        tasks.iter().any(|task| !shift.is_over || task.created_at <= ended_at)
    };
    if !has_work {
        return Ok(None);
    }
    note_what_is_watched(situation)?;
    let has_own_work = !shift.has_begun && shift.chat == situation.record.session;
    let wanted = if shift.is_only_for_sent_back { Wanted::SentBack } else { Wanted::AllTasks };
    night.take_list(situation, wanted, if has_own_work { TASK_WAITS } else { Duration::ZERO }).await?;
    Ok(Some(!has_own_work))
}

/// A night's checkpoints and worktrees must keep to the rules that a stand-in's would.
pub(super) fn note_what_is_watched(situation: &Situation) -> anyhow::Result<()> {
    let rules = permit::deny_rules(&situation.known()?.context);
    let folders = permit::watched(situation)?.scope.folders;
    situation.record.update(|stored| {
        stored.deny_rules = rules;
        stored.folders = folders;
    });
    Ok(())
}
