//! From one task of the list to the next.
//!
//! The chat stays in a task's worktree until the next one is ready. So no turn that knows a task runs in the user's checkout.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use handoff::limit::{self, FIVE_HOURS, Mode};
use handoff::night::Stop;
use handoff::text::{count, line};
use jiff::{SignedDuration, Timestamp};
use jobs::{Cause, Claim, Job, Outcome, ProjectCopy, Pythons, SentBack, Source, State};
use machines::chat::NIGHTS_OPENING;
use machines::night::{Input, TaskEnd};
use protocol::{Arrival, Event, Move};
use tokio_util::sync::CancellationToken;

use super::findings;
use super::shift::InHand;
use super::watch::NightWatch;
use crate::job_words::owner_in;

/// In percent of Claude's five-hour window: what a task is thought to take, until one has been measured.
const LIKELY_COST: f64 = 20.0;
const RUNS_CLOSE_WITHIN: Duration = Duration::from_secs(20);

enum Next {
    Begun,
    /// The user is at work in their own chat.
    PutOff,
    Over(Option<Stop>),
}

impl NightWatch {
    pub(super) async fn next_task(&self, ended: Option<TaskEnd>) {
        let _alone = self.0.changing.lock().await;
        let mut stop = if let Some(TaskEnd::PutOff(stop)) = ended { Some(stop) } else { None };
        let last = self.finish_task(ended).await;
        // A task that is sent back gets its worktree in the same place again.
        drop(self.0.clearing.write().await);
        if stop.is_none() {
            match self.begin_next().await.unwrap_or_else(|error| self.give_up(&error)) {
                Next::Begun => return self.clear_away(last),
                Next::PutOff => {
                    self.send(Input::ListPutOff);
                    self.0.services.outbox.push(Event::NeedActivity);
                    return;
                }
                Next::Over(why) => stop = why,
            }
        }
        let has_failure = self.0.list.lock().as_ref().is_some_and(|held| held.has_failure);
        let obstacle = self.0.list.lock().as_mut().and_then(|held| held.obstacle.take());
        self.go_home(true, last).await;
        if let Some((record, obstacle)) = self.0.services.record().zip(obstacle) {
            self.0.services.outbox.tell(&obstacle);
            record.update_nights(|nights| nights.open().map(|night| night.obstacle = Some(obstacle)));
        }
        self.send(Input::ListEnded(stop.or(has_failure.then_some(Stop::TasksFailed))));
    }

    /// The user has ended the night, or has put another chat on the screen. That one stays.
    pub(super) async fn leave_list(&self) {
        let _alone = self.0.changing.lock().await;
        let tasks_chat = self.0.list.lock().as_ref().and_then(|held| Some(held.task.as_ref()?.chat.clone()));
        let is_on_screen = tasks_chat.is_some() && tasks_chat == self.0.services.record().map(|it| it.session.clone());
        self.finish_task(Some(TaskEnd::PutOff(Stop::ByUser))).await;
        drop(self.0.clearing.write().await);
        self.go_home(is_on_screen, None).await;
    }

    /// Returns the task if it has ended for good. Its worktree is still there.
    async fn finish_task(&self, end: Option<TaskEnd>) -> Option<Job> {
        let services = &self.0.services;
        let InHand { mut job, taken_before, _claim, .. } = self.0.list.lock().as_mut()?.task.take()?;
        let outcome = match end {
            Some(TaskEnd::Done) => Some(Outcome::Done),
            Some(TaskEnd::Failed(stop)) => Some(Outcome::Failed(stop)),
            // With its claim gone, it waits again.
            Some(TaskEnd::PutOff(_)) | None => None,
        };
        self.note_shift(|shift| shift.outcome = outcome).await;
        if let Arrival::Failed { cause } = self.0.mover.make(&services.outbox, Move::EndTask).await {
            tracing::warn!(cause, "something of a task may still be running");
        }
        self.0.owner.wait_until(RUNS_CLOSE_WITHIN, |status| status.open_runs == 0).await;
        let host = services.host.clone();
        let mark = format!("NIGHTSHIFT_TASK={}", job.id);
        if let Err(error) = tokio::task::spawn_blocking(move || host.end_strays(&mark)).await {
            tracing::error!(%error, "a task's processes were not looked for");
        }
        services.spares_claude.store(false, Ordering::Relaxed);
        let stop = match outcome? {
            Outcome::Done => None,
            Outcome::Failed(stop) => Some(stop),
        };
        let record = services.record()?;
        findings::enter(&mut job, &services.environment, &record, stop).await;
        services.jobs.note_end(&mut job, findings::state_for(stop)).await;
        let cost = self.taken_of_window() - taken_before;
        if let Some(held) = self.0.list.lock().as_mut() {
            held.has_failure |= !job.has_passed();
            if cost > 0.0 {
                held.costliest = Some(held.costliest.unwrap_or_default().max(cost));
            }
        }
        Some(job)
    }

    async fn begin_next(&self) -> anyhow::Result<Next> {
        let services = &self.0.services;
        loop {
            let waiting = self.waiting().await;
            let Some(first) = waiting.first().filter(|_| self.view().is_some()) else { return Ok(Next::Over(None)) };
            if self.view().is_some_and(|night| night.is_winding_up) {
                return Ok(Next::Over(Some(Stop::TimeUp)));
            }
            let spares_claude = self.would_spend_morning();
            let settings = services.settings.for_run(&first.project);
            if spares_claude && !settings.is_ok_and(|settings| settings.mode != Mode::Claude) {
                return Ok(Next::Over(Some(Stop::Spared)));
            }
            let Some((mut task, claim)) = services.jobs.claim_task(&first.owner, &first.id).await? else { continue };
            let was_cut_off = first.was_cut_off();
            services.show_activity(Some(format!("Making a worktree for task {}", task.name())));
            let prepared = services.jobs.prepare_task(&mut task, &self.source_for(first)).await;
            services.show_activity(None);
            match prepared {
                Ok(copy) => return self.begin(task, claim, &copy, was_cut_off, spares_claude).await,
                // Only a task that was sent back has anything of its own to stumble over.
                Err(error) if task.harvest.is_some() => {
                    let state = State::Failed { cause: Cause::Internal, message: error.to_string() };
                    services.jobs.note_end(&mut task, state).await;
                    services.jobs.dismantle(&task).await;
                }
                Err(error) => {
                    services.jobs.dismantle(&task).await;
                    return Err(anyhow!("No worktree could be made: {error}"));
                }
            }
        }
    }

    async fn begin(
        &self,
        task: Job,
        claim: Claim,
        copy: &ProjectCopy,
        was_cut_off: bool,
        spares_claude: bool,
    ) -> anyhow::Result<Next> {
        let services = &self.0.services;
        let folder = sandbox::resolved(&services.jobs.worktree_of(&task));
        let mut had_begun = false;
        self.note_shift(|shift| {
            had_begun = std::mem::replace(&mut shift.has_begun, true);
            shift.task = None;
            shift.outcome = None;
        })
        .await;
        let step =
            Move::EnterTask { folder: folder.clone(), mark: task.id.clone(), python_path: copy.python_path.clone() };
        let arrival = self.0.mover.make(&services.outbox, step).await;
        if matches!(arrival, Arrival::Busy) {
            self.note_shift(|shift| shift.has_begun = had_begun).await;
            return Ok(Next::PutOff);
        }
        if let Arrival::Failed { cause } = arrival {
            return Err(anyhow!("Claude Code did not enter the task's worktree: {}", line(&cause, 300)));
        }
        let scene = services.scene().context("Claude Code has closed the chat.")?;
        ensure!(sandbox::resolved(&scene.project) == folder, "Claude Code did not enter the task's worktree.");

        let (goal, note) = briefing(&task, &folder, copy, was_cut_off);
        let id = task.id.clone();
        self.hold_task(task, claim).await;
        if self.view().is_none() {
            return Ok(Next::Begun);
        }
        services.spares_claude.store(spares_claude, Ordering::Relaxed);
        if spares_claude {
            services
                .outbox
                .tell("A stand-in takes this task, so that you have some of Claude's window when you are back.");
        }
        self.0.owner.configure(services).await;
        *self.0.last_turn.lock() = Default::default();
        self.send(Input::TaskBegan(self.time_limit()));
        services.outbox.push(Event::SetGoal { task: goal, note: Some(note) });
        self.note_shift(|shift| shift.task = Some(id)).await;
        Ok(Next::Begun)
    }

    pub(super) async fn hold_task(&self, job: Job, claim: Claim) {
        let left = self.waiting().await.len();
        let more = if left > 0 { format!(", {} to come", count(left, "task")) } else { String::new() };
        let label = format!("Task {}{more}: {}", job.name(), job.title);
        let ended = CancellationToken::new();
        let watch = self.clone();
        let id = job.id.clone();
        tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
            watch.0.services.jobs.cancelled(&id).await;
            watch.send(Input::TaskStopped(Stop::ByUser));
        }));
        let in_hand = InHand {
            job,
            chat: self.0.services.record().map(|record| record.session.clone()).unwrap_or_default(),
            taken_before: self.taken_of_window(),
            repeats: Default::default(),
            _claim: claim,
            _watching: ended.drop_guard(),
        };
        if let Some(held) = self.0.list.lock().as_mut() {
            held.task = Some(in_hand);
            held.label = Some(label);
        }
    }

    /// Leaves the worktrees, and lets go of the list.
    async fn go_home(&self, to_users_chat: bool, last: Option<Job>) {
        let services = &self.0.services;
        let held = self.0.list.lock().as_ref().map(|held| (held.project.clone(), held.shift.clone()));
        let Some((folder, shift)) = held else { return };
        if shift.has_begun {
            let step = Move::Return { folder, chat: to_users_chat.then_some(shift.chat) };
            if let Arrival::Failed { cause } = self.0.mover.make(&services.outbox, step).await {
                services.outbox.tell(format!("The chat is still in a task's worktree ({cause}). Restart Claude Code."));
            }
        }
        if let Some(task) = last {
            services.jobs.dismantle(&task).await;
        }
        self.note_shift(|shift| {
            shift.is_over = true;
            shift.night.stage_since = Timestamp::now();
        })
        .await;
        *self.0.list.lock() = None;
    }

    /// The next task need not wait for this.
    fn clear_away(&self, task: Option<Job>) {
        let jobs = self.0.services.jobs.clone();
        let under_way = self.0.clearing.clone().try_read_owned();
        if let Some(task) = task {
            tokio::spawn(async move {
                jobs.dismantle(&task).await;
                drop(under_way);
            });
        }
    }

    fn give_up(&self, error: &anyhow::Error) -> Next {
        let obstacle = format!("{}. /nightshift resume now tries again.", format!("{error:#}").trim_end_matches('.'));
        if let Some(held) = self.0.list.lock().as_mut() {
            held.obstacle = Some(obstacle);
        }
        Next::Over(Some(Stop::ListFailed))
    }

    async fn waiting(&self) -> Vec<Job> {
        let held = self.0.list.lock().as_ref().map(|held| (owner_in(&held.project), held.shift.is_only_for_sent_back));
        let Some((owner, is_only_for_sent_back)) = held else { return Vec::new() };
        let is_sent_back = |task: &Job| task.listed.as_ref().is_some_and(|listed| listed.sent_back.is_some());
        let mut tasks = self.0.services.jobs.tasks(&owner).await;
        tasks.retain(|task| task.is_waiting() && (is_sent_back(task) || !is_only_for_sent_back));
        tasks
    }

    fn source_for(&self, task: &Job) -> Source {
        let services = &self.0.services;
        let scope_in = |folder: &Path| {
            let watched = services.record().map(|record| record.last_watched(&services.environment, folder));
            checkpoint::Scope { folders: Vec::new(), ..watched.map(|it| it.scope).unwrap_or_default() }
        };
        let scope_there = scope_in(&services.jobs.worktree_of(task));
        Source { scope: scope_in(&task.project), scope_there, pythons: Pythons::of(&services.environment) }
    }

    pub(super) fn time_limit(&self) -> SignedDuration {
        let limit = self.0.services.settings.get().unwrap_or_default().jobs.timeout;
        limit.try_into().unwrap_or(SignedDuration::MAX)
    }

    fn would_spend_morning(&self) -> bool {
        let services = &self.0.services;
        let cost = self.0.list.lock().as_ref().and_then(|held| held.costliest).unwrap_or(LIKELY_COST);
        let back = services.open_night().and_then(|night| night.until);
        back.is_some_and(|back| limit::would_spend_morning(&services.claudes_windows.lock(), cost, back))
    }

    fn taken_of_window(&self) -> f64 {
        self.0.services.open_night().and_then(|night| Some(night.plan.get(FIVE_HOURS)?.taken)).unwrap_or_default()
    }
}

/// The task's goal, and what whoever is thinking reads before it.
fn briefing(task: &Job, worktree: &Path, copy: &ProjectCopy, was_cut_off: bool) -> (String, String) {
    let text = task.task.clone().unwrap_or_else(|| task.title.clone());
    let mut note = format!(
        "{NIGHTS_OPENING} the user is away, and has left a list of tasks. The goal that follows is one of them. You are in \
         a Git worktree of its own, {}, which holds the user's work and the earlier tasks. Stay in it, and push nothing. \
         You need not commit. Nobody will answer a question, so choose sensibly and say what you chose.",
        worktree.display()
    );
    if copy.folder != worktree {
        note += &format!(" The task is about {}.", copy.folder.display());
    }
    if was_cut_off {
        note += " An earlier try was cut off, so look at `git status` before you begin.";
    }
    let conflicts = task.conflict_note().map(|conflicts| format!("\n\n{conflicts}")).unwrap_or_default();
    let goal = match task.listed.as_ref().and_then(|listed| listed.sent_back.clone()) {
        None => return (text, note),
        Some(SentBack::WithComment(comment)) => comment,
        Some(SentBack::ToResolve) => "The task's change fits the user's files, and no conflict is left.".to_owned(),
    };
    (goal, format!("{note}\n\nThe user has sent this task back:\n{text}{}{conflicts}", task.what_was_said()))
}
