//! The night of the chat that is on the screen, and all that its machine is told.

use std::sync::Arc;
use std::time::Duration;

use handoff::limit::Window;
use handoff::night::{Night, Stage, Stop, Wait};
use jiff::Timestamp;
use machines::night::{Chat, Input, Machine, Rest};
use parking_lot::Mutex;
use protocol::{Activity, Ending, Event, NightView};
use record::Record;

use super::check::Checker;
use super::judging::LastTurn;
use super::mover::Mover;
use super::offer::Offer;
use super::shift::Held;
use crate::owner::Owner;
use crate::services::Services;

/// How often a script's last request looks whether the night is done with it.
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct NightWatch(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub services: Arc<Services>,
    pub owner: Owner,
    machine: Mutex<Machine>,
    pub checker: Checker,
    /// The whole text of the task that is to start.
    pub task: Mutex<Option<String>>,
    offer: Mutex<Option<Offer>>,
    pub last_turn: Mutex<LastTurn>,
    /// Shared by the calls to the user that are being worded.
    pub calling: Arc<tokio::sync::RwLock<()>>,
    pub list: Mutex<Option<Held>>,
    pub mover: Mover,
    /// Held while one task gives way to the next.
    pub changing: tokio::sync::Mutex<()>,
    /// Shared by the worktrees that are being removed.
    pub clearing: Arc<tokio::sync::RwLock<()>>,
}

impl NightWatch {
    pub(crate) fn new(services: Arc<Services>, owner: Owner) -> Self {
        Self(Arc::new(Inner {
            services,
            owner,
            machine: Mutex::default(),
            checker: Checker::default(),
            task: Mutex::default(),
            offer: Mutex::default(),
            last_turn: Mutex::default(),
            calling: Arc::default(),
            list: Mutex::default(),
            mover: Mover::default(),
            changing: Default::default(),
            clearing: Arc::default(),
        }))
    }

    pub(crate) fn send(&self, input: Input) {
        if let Some(record) = self.0.services.record() {
            self.send_for(&record, input);
        }
    }

    pub(super) fn send_for(&self, record: &Arc<Record>, input: Input) {
        let now = Timestamp::now();
        let chat = Input::Chat(self.chat());
        // The lock keeps the effects of two inputs in their order.
        let mut machine = self.0.machine.lock();
        let mut effects = machine.handle(chat, now);
        effects.extend(machine.handle(input, now));
        if effects.is_empty() && input == Input::Timeout {
            return;
        }
        if machine.is_open() || !effects.is_empty() {
            tracing::info!("night: {input:?} => {effects:?}");
        }
        for effect in effects {
            self.carry_out(record, effect, now);
        }
        self.0.services.changed.notify_one();
    }

    fn chat(&self) -> Chat {
        let status = self.0.owner.status();
        // A job works in a copy of its own, and holds no task up.
        let has_jobs = !self.has_list() && !self.0.services.job_progress.lock().is_empty();
        let wait = status.wake.map_or(Wait::StandIn, |wake| Wait::Reset(wake.reset));
        Chat {
            is_busy: status.open_runs > 0 || status.retry_at.is_some() || status.has_own_turn || has_jobs,
            lacks_source: status.awaits_source || status.retry_at.is_some(),
            resume: status.is_resume_planned.then_some(wait),
        }
    }

    /// Opens a night, or changes the one that is open. The `task` starts after `delay`, or at the user's key.
    pub(crate) fn open(&self, record: &Arc<Record>, until: Option<Timestamp>, task: Option<&str>, delay: Duration) {
        let services = &self.0.services;
        if record.open_night().is_some_and(|night| night.stage.is_over()) {
            self.send_for(record, Input::UserEnded);
        }
        let now = Timestamp::now();
        let repository = config::repository_of(&services.scene().map(|scene| scene.project).unwrap_or_default());
        let is_new = record.open_night().is_none();
        let was_open = self.view().is_some();
        record.update_nights(|nights| {
            if is_new {
                let host = services.host.identity.clone();
                nights.add(Night { repository, host, opened_at: now, stage_since: now, ..Night::default() });
            }
            if let Some(night) = nights.open() {
                night.until = until.or(night.until);
                night.task = task.map(|task| handoff::text::line(&record.mask(task), 200)).or(night.task.take());
            }
        });
        if let Some(task) = task {
            *self.0.task.lock() = Some(task.to_owned());
        }
        let task_at = task.and_then(|_| now.checked_add(delay).ok());
        self.send_for(record, Input::Bedtime { until, task_at });
        if !was_open {
            services.outbox.push(Event::NeedActivity);
        }
    }

    pub(crate) fn note_usage(&self, record: &Record, windows: Vec<Window>) {
        if record.open_night().is_some_and(|night| !night.stage.is_over()) {
            record.update_nights(|nights| nights.open().map(|night| night.note_usage(&windows)));
        }
        *self.0.services.claudes_windows.lock() = windows;
    }

    /// Call this when `record` has come on the screen, in the place of `previous`. True if that is the list's doing.
    pub(crate) async fn follow(&self, previous: Option<&Arc<Record>>, record: &Arc<Record>) -> bool {
        let is_lists = match previous {
            Some(previous) => self.follow_list(previous, record),
            None => self.restore_list(record).await,
        };
        if !is_lists {
            self.follow_user(previous, record).await;
        }
        is_lists
    }

    async fn follow_user(&self, previous: Option<&Arc<Record>>, record: &Arc<Record>) {
        let services = &self.0.services;
        let had_list = self.has_list();
        let moved = previous.and_then(|previous| previous.open_night()).filter(|night| !night.stage.is_over());
        let offer = self.0.offer.lock().take();
        if let Some(previous) = previous {
            self.send_for(previous, Input::UserEnded);
        }
        if let Some(night) = record.open_night() {
            self.restore(record, &night).await;
        } else if let Some((previous, night)) = previous.zip(moved) {
            let (rules, folders) = previous.read(|stored| (stored.deny_rules.clone(), stored.folders.clone()));
            record.update(|stored| {
                stored.deny_rules = rules;
                stored.folders = folders;
            });
            self.open(record, night.until.filter(|until| *until > Timestamp::now()), None, Duration::ZERO);
            self.make_offer(offer);
            services.outbox.tell("The night goes on in this chat.");
        }
        if had_list {
            services.outbox.tell("The list has stopped. /nightshift resume now goes on with it.");
        }
    }

    /// A night outlasts its helper. With its Claude Code it has stopped, until the user takes it up.
    pub(super) async fn restore(&self, record: &Arc<Record>, night: &Night) {
        let services = &self.0.services;
        let mut stage = night.stage;
        if night.host == services.host.identity {
            services.outbox.push(Event::NeedActivity);
        } else if stage.is_under_way() {
            stage = Stage::Stopped(Stop::ChatClosed);
        }
        let stopped_at = record.last_alive().unwrap_or_default().max(night.stage_since);
        if night.host != services.host.identity {
            record.recover_stretches(&services.environment).await;
        }
        record.update_nights(|nights| {
            let Some(night) = nights.open() else { return };
            night.host.clone_from(&services.host.identity);
            night.enter(stage, stopped_at);
        });
        self.send_for(record, Input::Restore { until: night.until, has_task: night.task.is_some(), stage });
        if night.host != services.host.identity && !stage.is_over() {
            self.send_for(record, Input::UserEnded);
        }
    }

    pub(crate) fn report_activity(&self, record: &Arc<Record>, activity: Activity) {
        let Activity::Ended { ending, answer, error, transcript, was_judged, tasks, has_wake_ups } = activity else {
            self.0.checker.set_idle(false);
            self.send_for(record, Input::TurnBegan);
            return;
        };
        if ending == Ending::Interrupted {
            *self.0.last_turn.lock() = LastTurn::default();
            self.send_for(record, Input::TurnInterrupted);
            return;
        }
        let is_claudes = record.read(|stored| stored.ledger.since_claude().next().is_none());
        let last_words = (is_claudes && ending == Ending::Answered).then_some(answer);
        *self.0.last_turn.lock() = LastTurn { transcript, was_judged, last_words };
        let is_limited = self.0.owner.status().limit.is_some_and(|limit| !limit.is_outage);
        let is_command = |kind: &String| matches!(&**kind, "shell" | "monitor");
        let rest = Rest {
            failure: (ending == Ending::Failed).then(|| stop_for(error.as_deref(), is_limited)),
            has_commands: tasks.iter().any(is_command),
            has_agents: !tasks.iter().all(is_command),
            has_wake_ups,
        };
        self.send_for(record, Input::TurnEnded(rest));
    }

    /// Resolves once the user has been told of the work's end, if it has ended. The check's own limit bounds this.
    pub(crate) async fn concluded(&self) {
        while self.0.machine.lock().is_concluding() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        drop(self.0.calling.write().await);
        self.0.services.notifier.finish().await;
    }

    pub(crate) fn checker(&self) -> &Checker {
        &self.0.checker
    }

    pub(crate) fn make_offer(&self, offer: Option<Offer>) {
        *self.0.offer.lock() = offer;
    }

    pub(crate) fn take_offer(&self) -> Option<Offer> {
        self.0.offer.lock().take()
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.0.machine.lock().deadline()
    }

    pub(crate) fn needs_machine_awake(&self) -> bool {
        self.0.machine.lock().needs_machine_awake() || self.0.calling.try_write().is_err()
    }

    pub(crate) fn view(&self) -> Option<NightView> {
        let machine = self.0.machine.lock();
        let offer = self.0.offer.lock().as_ref().and_then(Offer::question);
        let task = self.0.list.lock().as_ref().and_then(|held| held.label.clone());
        machine.is_open().then(|| NightView { offer, is_winding_up: machine.is_winding_up(), task })
    }
}

/// `error` is the host's word. It has the same for a plan's limit and for a passing throttle.
fn stop_for(error: Option<&str>, is_limited: bool) -> Stop {
    match error.unwrap_or_default() {
        "authentication_failed" | "cloud_credential_error" => Stop::SignedOut,
        "oauth_org_not_allowed" | "account_on_hold" | "verification_required" | "billing_error" => Stop::Account,
        "rate_limit" if is_limited => Stop::Limit,
        "rate_limit" | "overloaded" | "server_error" | "unknown" => Stop::Outage,
        _ => Stop::Error,
    }
}
