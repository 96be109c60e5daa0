//! Takes a project's list on, carries the night from chat to chat with it, and lets go of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use handoff::night::{Night, Stage};
use jiff::{SignedDuration, Timestamp};
use jobs::{Claim, Job, Outcome, Shift};
use machines::night::{Input, TaskEnd};
use protocol::Arrival;
use record::Record;
use tokio_util::sync::DropGuard;

use super::guard::Repeats;
use super::watch::NightWatch;
use crate::job_words::owner_in;
use crate::request::{Situation, home_of};

/// A list that is taken up again within this time goes on in the same night.
const SAME_NIGHT: SignedDuration = SignedDuration::from_hours(20);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    AllTasks,
    /// The others wait for the night.
    SentBack,
}

/// The list that this chat has taken on.
pub(super) struct Held {
    pub project: PathBuf,
    pub shift: Shift,
    pub task: Option<InHand>,
    /// For the line above the strip. It names the last task until the next has begun.
    pub label: Option<String>,
    /// In percent of Claude's five-hour window: the most that one task has taken.
    pub costliest: Option<f64>,
    pub has_failure: bool,
    /// Why it cannot go on.
    pub obstacle: Option<String>,
    _claim: Claim,
}

pub(super) struct InHand {
    pub job: Job,
    pub chat: String,
    /// What the night had taken of that window when it began.
    pub taken_before: f64,
    pub repeats: Repeats,
    pub _claim: Claim,
    /// Ends the watch for a `cancel`.
    pub _watching: DropGuard,
}

impl Held {
    fn new(project: PathBuf, shift: Shift, claim: Claim) -> Self {
        Self {
            project,
            shift,
            task: None,
            label: None,
            costliest: None,
            has_failure: false,
            obstacle: None,
            _claim: claim,
        }
    }
}

impl NightWatch {
    pub(crate) fn has_list(&self) -> bool {
        self.0.list.lock().is_some()
    }

    /// A list that has not begun begins after `delay`, and no sooner.
    pub(crate) fn put_list_off(&self, delay: Duration) {
        if let Some(time) = Timestamp::now().checked_add(delay).ok().filter(|_| self.has_list()) {
            self.send(Input::ListDue(time));
        }
    }

    /// Resolves once no task is giving way to the next, and no worktree is being removed.
    pub(crate) async fn settled(&self) {
        drop(self.0.changing.lock().await);
        drop(self.0.clearing.write().await);
    }

    /// Has the list of the project in `situation` worked off, from `delay` on. A night is opened if none is.
    pub(crate) async fn take_list(&self, situation: &Situation, wanted: Wanted, delay: Duration) -> anyhow::Result<()> {
        let Situation { services, record, scene, .. } = situation;
        ensure!(
            services.stays_open(scene),
            "A list needs a chat that stays open, and `claude -p` exits. Use a terminal."
        );
        self.settled().await;
        if let Some(held) = self.0.list.lock().as_mut() {
            held.shift.is_only_for_sent_back &= wanted == Wanted::SentBack;
            return Ok(());
        }
        let owner = owner_in(&scene.project);
        let claim = services.jobs.claim_list(&owner).await.context(
            "Another chat is working off this project's list. Wait for it, or type /nightshift bedtime off there.",
        )?;
        let last = services.jobs.notebook(&owner)?.shift;
        if record.open_night().is_none_or(|night| night.stage.is_over()) {
            let is_recent = |night: &Night| Timestamp::now().duration_since(night.stage_since) < SAME_NIGHT;
            let night = last.as_ref().map(|last| last.night.clone()).filter(is_recent);
            self.reopen(
                record,
                night.map(|night| Night { until: night.until.filter(|_| wanted == Wanted::AllTasks), ..night }),
            );
        }
        let is_in_task = services.scene().is_some_and(|now| now.project != scene.project);
        let shift = Shift {
            night: record.open_night().unwrap_or_default(),
            chat: last.filter(|_| is_in_task).map_or_else(|| record.session.clone(), |last| last.chat),
            is_only_for_sent_back: wanted == Wanted::SentBack,
            has_begun: false,
            task: None,
            outcome: None,
            is_over: false,
        };
        *self.0.list.lock() = Some(Held::new(scene.project.clone(), shift, claim));
        self.note_shift(|_| {}).await;
        self.send(Input::ListDue(Timestamp::now().checked_add(delay)?));
        Ok(())
    }

    /// Opens a night: a new one, or `earlier` once more.
    fn reopen(&self, record: &Arc<Record>, earlier: Option<Night>) {
        self.send_for(record, Input::UserEnded);
        let now = Timestamp::now();
        let until = earlier.as_ref().and_then(|night| night.until).filter(|until| *until > now);
        if let Some(earlier) = earlier {
            let host = self.0.services.host.identity.clone();
            let night = Night { host, until, stage: Stage::Open, stage_since: now, ..earlier };
            record.update_nights(|nights| nights.take_over(night));
        }
        self.open(record, until, None, Duration::ZERO);
    }

    /// Stores how the list stands, so that it can go on after a crash.
    pub(super) async fn note_shift(&self, change: impl FnOnce(&mut Shift)) {
        let services = &self.0.services;
        let night = services.open_night();
        let noted = self.0.list.lock().as_mut().map(|held| {
            if let Some(night) = night {
                held.shift.night = night;
            }
            change(&mut held.shift);
            (owner_in(&held.project), held.shift.clone())
        });
        let Some((owner, shift)) = noted else { return };
        if let Err(error) = services.jobs.update_notebook(&owner, |notebook| notebook.shift = Some(shift)).await {
            tracing::warn!(%error, "the list could not go on by itself after a crash");
        }
    }

    /// Whether `record` has come on the screen for the list's sake. Then the night goes on in it.
    pub(super) fn follow_list(&self, previous: &Arc<Record>, record: &Arc<Record>) -> bool {
        let Some(shift) = self.0.list.lock().as_ref().map(|held| held.shift.clone()) else { return false };
        // The mod finishes a move that an earlier helper has asked for.
        let is_between_tasks = shift.has_begun && shift.task.is_none();
        if !self.0.mover.is_moving() && !is_between_tasks {
            return false;
        }
        if record.session != shift.chat {
            carry_grants(previous, record);
        }
        let now = Timestamp::now();
        if let Some(night) = previous.open_night() {
            record.update_nights(|nights| nights.take_over(Night { stage_since: now, ..night }));
            previous.update_nights(|nights| {
                let Some(night) = nights.open() else { return };
                night.stage = Stage::Ended;
                night.closed_at = Some(now);
            });
        }
        true
    }

    /// Takes up the list that an earlier helper of this Claude Code has had. False if there is none.
    pub(super) async fn restore_list(&self, record: &Arc<Record>) -> bool {
        let services = &self.0.services;
        let folder = services.scene().map(|scene| scene.project).unwrap_or_default();
        let project = home_of(&services.jobs, &folder);
        let owner = owner_in(&project);
        let shift = services.jobs.notebook(&owner).ok().and_then(|notebook| notebook.shift);
        let Some(shift) = shift.filter(|it| !it.is_over && it.night.host == services.host.identity) else {
            return false;
        };
        let Some(claim) = services.jobs.claim_list(&owner).await else { return false };
        *self.0.list.lock() = Some(Held::new(project, shift.clone(), claim));

        let now = Timestamp::now();
        if record.open_night().is_none() {
            let night = Night { stage: Stage::Working, stage_since: now, ..shift.night.clone() };
            record.update_nights(|nights| nights.take_over(night));
        }
        let Some(mut night) = record.open_night() else { return false };
        let in_hand = services.jobs.task_around(&folder).filter(|task| shift.task.as_ref() == Some(&task.id));
        let claimed = match in_hand {
            Some(task) => services.jobs.claim_task(&owner, &task.id).await.ok().flatten(),
            None => None,
        };
        if shift.has_begun && (claimed.is_none() || shift.outcome.is_some()) {
            night.stage = Stage::Open;
        }
        self.restore(record, &night).await;
        match claimed {
            Some((task, claim)) => {
                self.hold_task(task, claim).await;
                let input = match shift.outcome {
                    None => Input::TaskRestored(self.time_limit()),
                    Some(Outcome::Done) => Input::ListRestored(Some(TaskEnd::Done)),
                    Some(Outcome::Failed(stop)) => Input::ListRestored(Some(TaskEnd::Failed(stop))),
                };
                self.send_for(record, input);
            }
            None if shift.has_begun => self.send_for(record, Input::ListRestored(None)),
            None => self.send_for(record, Input::ListDue(now)),
        }
        true
    }

    pub(crate) fn arrived(&self, id: &str, arrival: Arrival) {
        self.0.mover.arrived(id, arrival);
    }
}

/// What the user has allowed in their chat holds for its tasks.
fn carry_grants(from: &Record, to: &Record) {
    from.read(|from| {
        to.update(|to| {
            to.deny_rules.clone_from(&from.deny_rules);
            to.folders.clone_from(&from.folders);
            to.edits_allowed = from.edits_allowed;
            to.takeover_allowed = from.takeover_allowed;
            to.network_allowed = from.network_allowed;
            to.destinations_allowed.clone_from(&from.destinations_allowed);
            to.commits_allowed = from.commits_allowed;
        });
    });
}
