//! What the user can decide. Each decision is noted with what takes it back.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use handoff::text::{len, line, list};
use jobs::{Decision, Job, MAX_LISTED, SentBack, State, Step};
use machines::chat::Input;

use super::items::{self, Fate, InPlace, Item, Work, in_chat};
use super::keep::keep;
use crate::features::selection::Selection;
use crate::features::undo::{self, Undone};
use crate::features::{jobs as chat_jobs, queue};
use crate::job_words::{Verdict, owner_in};
use crate::night::{NightWatch, Wanted};
use crate::owner::Owner;
use crate::request::Situation;

#[derive(Clone, Copy)]
pub(crate) struct Controls<'a> {
    pub owner: &'a Owner,
    pub night: &'a NightWatch,
}

pub(super) struct Decider<'a> {
    pub controls: Controls<'a>,
    /// In the user's own project, and with the chat's context.
    pub situation: &'a Situation,
    /// How long a task that is sent back waits, unless the screen is closed first.
    pub delay: Duration,
}

impl Decider<'_> {
    pub(super) async fn keep(&self, item: &Item) -> anyhow::Result<String> {
        let (text, step) = match &item.work {
            Work::Job(job) => keep(self.situation, job).await?,
            Work::InPlace(_) => {
                let name = item.name.clone();
                ensure!(item.fate != Fate::Dropped, "{name} has been undone. /nightshift back {name} brings it back.");
                ensure!(item.fate == Fate::Open, "{name} has been kept already.");
                self.jobs().update_notebook(&self.owner(), |notebook| notebook.accepted.push(name.clone())).await?;
                (format!("Kept {name}. Its changes were in your files already."), Step::Accepted { name })
            }
        };
        self.note(vec![item.name.clone()], vec![step]).await?;
        Ok(text)
    }

    /// Keeps each job and task that has passed, in their order.
    pub(super) async fn keep_all(&self) -> anyhow::Result<String> {
        let mut lines = Vec::new();
        let mut names = Vec::new();
        let mut steps = Vec::new();
        for item in items::of_jobs(self.situation).await {
            let Work::Job(job) = &item.work else { continue };
            if !job.has_passed() || !job.awaits_decision() {
                continue;
            }
            match keep(self.situation, job).await {
                Ok((_, step)) => {
                    names.push(item.name);
                    steps.push(step);
                }
                Err(error) => lines.push(format!("{error:#}")),
            }
        }
        let Some(kept) = list(names.clone()) else {
            ensure!(!lines.is_empty(), "Nothing that has passed is left to keep. /nightshift morning shows the rest.");
            bail!(lines.join("\n"));
        };
        self.note(names, steps).await?;
        lines.push(format!("Kept {kept}."));
        Ok(lines.join("\n"))
    }

    /// All of it, or only its changes of `paths`.
    pub(super) async fn drop(&self, item: &Item, paths: Vec<String>, is_confirmed: bool) -> anyhow::Result<String> {
        let name = &item.name;
        ensure!(item.verdict != Verdict::Running, "{name} is still running. /nightshift cancel {name} stops it.");
        ensure!(item.fate != Fate::Dropped, "{name} has been dropped already.");
        let job = match &item.work {
            Work::Job(job) => job,
            Work::InPlace(work) => return self.undo(item, work, paths, is_confirmed).await,
        };
        ensure!(item.fate != Fate::Kept, "{name} is in your files. /nightshift back {name} takes it out again.");
        ensure!(job.state.has_ended() || job.is_waiting(), "{name} is queued. /nightshift cancel {name} stops it.");
        let text = if paths.is_empty() {
            self.jobs().drop_job(Job::clone(job)).await?;
            format!("Dropped {name} ({}).", item.title)
        } else {
            let files = files_among(job, &paths)?;
            let mut without = Job::clone(job);
            without.left_out.extend(files.iter().cloned());
            without.conflicts.retain(|file| !files.contains(file));
            self.jobs().save(&without)?;
            format!("{name} now leaves out {}.", list(files).unwrap_or_default())
        };
        self.note(vec![name.clone()], vec![Step::Changed { job: job.clone() }]).await?;
        Ok(text)
    }

    async fn undo(
        &self,
        item: &Item,
        work: &InPlace,
        paths: Vec<String>,
        is_confirmed: bool,
    ) -> anyhow::Result<String> {
        let situation = in_chat(self.situation, &work.chat).await?;
        let words = ["drop", &item.name].into_iter().chain(paths.iter().map(String::as_str));
        let command = shlex::try_join(words)?;
        match undo::take_back(&situation, &Selection::of(work.turn_ids(), paths, is_confirmed)).await? {
            Undone::No { text, .. } => bail!("{text}\nTo go ahead all the same: /nightshift {command} confirm"),
            Undone::Yes { text, turns } => {
                if situation.record.session == self.situation.record.session {
                    // Work that the user has taken back must not be taken up again at a reset.
                    self.controls.owner.send(Input::Prompted { mid_turn: false, takes_over: true }).await;
                }
                self.note(vec![item.name.clone()], vec![Step::Undid { chat: work.chat.clone(), turns }]).await?;
                Ok(text)
            }
        }
    }

    pub(super) async fn send_back(&self, item: &Item, comment: &str) -> anyhow::Result<String> {
        let name = &item.name;
        let job = match &item.work {
            Work::Job(job) if job.listed.is_none() => return self.carry_on(job, comment).await,
            Work::Job(job) => Some(job),
            Work::InPlace(_) => None,
        };
        ensure!(
            len(comment) <= MAX_LISTED,
            "A comment has at most {MAX_LISTED} characters. Put it in a file, and name that."
        );
        ensure!(item.verdict != Verdict::Running, "{name} is still running. To steer it, type in its chat.");
        ensure!(item.verdict != Verdict::Waiting, "{name} is yet to be done. Drop it, and queue it as you want it.");
        let comment = if comment.is_empty() { "Carry on, and finish the task." } else { comment };
        let before = match job {
            Some(job) => Job::clone(job),
            None => self.task_for(item).await?,
        };
        self.put_on_list(item, before, SentBack::WithComment(comment.to_owned())).await
    }

    async fn carry_on(&self, job: &Job, comment: &str) -> anyhow::Result<String> {
        let text = chat_jobs::carry_on(self.situation, job.clone(), comment).await?;
        if job.state.has_ended() {
            self.note(vec![job.name()], vec![Step::Changed { job: Box::new(job.clone()) }]).await?;
        }
        Ok(text)
    }

    /// A task that takes up work which is in the user's files. It is dropped, until it is sent back.
    async fn task_for(&self, item: &Item) -> anyhow::Result<Job> {
        let files = list(item.files.iter().map(|file| file.name.clone())).unwrap_or("none".to_owned());
        let text = format!("{}\n\nThe files that were changed for it: {}", item.title, line(&files, 2_000));
        let added = self.jobs().add_tasks(&self.owner(), &self.situation.scene.project, &[text]).await?;
        let task =
            added.into_iter().next().context("That has been sent back already. /nightshift morning shows it.")?;
        let task = Job { is_dropped: true, messages: Vec::from_iter(item.last_words.clone()), ..task };
        self.jobs().save(&task)?;
        Ok(task)
    }

    pub(super) async fn resolve(&self, item: &Item) -> anyhow::Result<String> {
        match &item.work {
            Work::Job(job) if item.fate == Fate::Conflict => {
                self.put_on_list(item, Job::clone(job), SentBack::ToResolve).await
            }
            _ => bail!("{0} has met no conflict. /nightshift keep {0} brings it into your files.", item.name),
        }
    }

    async fn put_on_list(&self, item: &Item, before: Job, why: SentBack) -> anyhow::Result<String> {
        let night = self.controls.night;
        let is_running = self.jobs().tasks(&self.owner()).await.iter().any(|task| task.state == State::Running);
        queue::note_what_is_watched(self.situation)?;
        let task = self.jobs().send_back(before.clone(), why).await?;
        self.note(vec![item.name.clone(), task.name()], vec![Step::Changed { job: Box::new(before) }]).await?;
        let start = match night.take_list(self.situation, Wanted::SentBack, self.delay).await {
            _ if is_running => "It is next, after the task in hand.".to_owned(),
            Ok(()) if !self.delay.is_zero() => "It starts when you close this screen.".to_owned(),
            Ok(()) => "It starts now, in a chat of its own. This chat comes back after it.".to_owned(),
            Err(error) => format!("It waits there. {error}"),
        };
        Ok(format!("{} is on the list. {start}", task.subject()))
    }

    /// `place` counts from 0, among the tasks that wait.
    pub(super) async fn move_to(&self, item: &Item, place: usize) -> anyhow::Result<String> {
        let waiting = queue::waiting(self.situation).await;
        let from = waiting.iter().position(|task| task.name() == item.name);
        let from = from.context("Only a task that waits can be moved. /nightshift queue shows those.")?;
        let id = waiting[from].id.clone();
        let place = self.jobs().move_task(&self.owner(), &id, place).await?;
        if place != from {
            self.note(vec![item.name.clone()], vec![Step::Moved { id, from }]).await?;
        }
        Ok(format!("{} is now number {} of {}.", item.name, place + 1, waiting.len()))
    }

    async fn note(&self, names: Vec<String>, steps: Vec<Step>) -> anyhow::Result<()> {
        let decision = Decision { names, steps };
        Ok(self.jobs().update_notebook(&self.owner(), |notebook| notebook.decisions.push(decision)).await?)
    }

    pub(super) fn jobs(&self) -> &jobs::Jobs {
        &self.situation.services.jobs
    }

    pub(super) fn owner(&self) -> String {
        owner_in(&self.situation.scene.project)
    }
}

/// The files of `job` that `paths` name: from the top of the repository, or from the user's project.
fn files_among(job: &Job, paths: &[String]) -> anyhow::Result<Vec<String>> {
    let top = sandbox::checkout_around(&job.project).unwrap_or(&job.project);
    let mut files = Vec::new();
    for path in paths {
        let is_meant =
            |file: &&String| [top, &job.project].iter().any(|from| top.join(file).starts_with(from.join(path)));
        let meant: Vec<_> = job.changed.iter().filter(is_meant).filter(|file| !job.left_out.contains(file)).collect();
        ensure!(
            !meant.is_empty(),
            "Nothing was done, since {0} has no change of `{1}`. /nightshift result {0} lists its files.",
            job.name(),
            line(path, 200)
        );
        files.extend(meant.into_iter().cloned());
    }
    Ok(files)
}
