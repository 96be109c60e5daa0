//! All that the night's machine knows, and how the user and the clock change it.

use handoff::night::{Stage, Stop};
use jiff::{SignedDuration, Timestamp};

use super::list::List;
use super::messages::{Chat, Effect, Input, Rest};
use crate::prelude::*;

/// How long the work may take to finish, once its time is up.
const WINDING_UP: SignedDuration = SignedDuration::from_mins(10);
/// A user who has typed within this time has not left yet.
const AWAY_AFTER: SignedDuration = SignedDuration::from_mins(15);
/// A night in which nothing happens for this long is over.
pub(super) const LONGEST_IDLE: SignedDuration = SignedDuration::from_hours(12);
const OUTAGE_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// A prompt of ours that has begun no turn by now was dropped.
const LOST_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Closed,
    /// Nothing happens until the user starts something.
    Ready,
    /// A turn of ours is to begin. If none does, the work has stopped for this reason.
    Prompting(Stop),
    Working,
    Resting(Rest),
    /// Until the next try after an outage.
    Pausing,
    Judging(Option<Stop>),
    /// The chat is moving to the next task of the list, or back from the last.
    Changing,
    Over,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Curfew {
    #[default]
    None,
    At(Timestamp),
    WindingUpSince(Timestamp),
    Halted,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub(super) phase: Phase,
    /// When that phase began.
    pub(super) since: Timestamp,
    pub(super) stage: Stage,
    pub(super) curfew: Curfew,
    pub(super) chat: Chat,
    pub(super) list: List,
    /// Why the chat's own work has ended unfinished, before the list.
    pub(super) own_stop: Option<Stop>,
    pub(super) task_at: Option<Timestamp>,
    pub(super) has_task: bool,
    /// There was a task or a change, so the night was more than talk.
    pub(super) has_worked: bool,
    user_seen_at: Timestamp,
    pub(super) round: u32,
    pub(super) tries: u32,
    /// The outages in a row.
    pub(super) outages: u32,
    pub(super) effects: Vec<Effect>,
}

impl Machine {
    /// The one way to change the machine. It does no I/O, and reads no clock.
    pub fn handle(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        match input {
            Input::Chat(chat) => self.chat_changed(chat, now),
            Input::Bedtime { until, task_at } => self.bedtime(until, task_at, now),
            Input::Restore { until, has_task, stage } => self.restore(until, has_task, stage, now),
            _ if self.phase == Phase::Closed => {}
            Input::Decided => self.decided(now),
            Input::ListDue(at) => self.list_due(at, now),
            Input::TaskBegan(limit) => self.task_began(limit, now),
            Input::TaskRestored(limit) => self.take_task(limit),
            Input::ListRestored(ended) => self.next_task(ended, now),
            Input::TaskStopped(stop) => self.stop_task(stop, now),
            Input::ListPutOff => self.list_put_off(now),
            Input::ListEnded(stop) => self.list_ended(stop, now),
            Input::TurnBegan if self.phase == Phase::Changing => {}
            Input::TurnBegan if self.curfew == Curfew::Halted => self.effects.push(Effect::Halt),
            Input::TurnBegan => self.work(now),
            Input::TurnEnded(rest) => self.turn_ended(rest, now),
            Input::TurnInterrupted => self.interrupted(now),
            Input::Judged { round, judgement } => self.judged(round, judgement, now),
            Input::UserPrompted if self.is_user_back(now) => self.close(),
            Input::UserPrompted | Input::UserResumed => self.user_goes_on(now),
            Input::UserLooked if self.phase == Phase::Over => self.close(),
            Input::UserEnded => self.close(),
            Input::UserLooked | Input::Timeout => {}
        }
        self.keep_curfew(now);
        self.advance(now);
        self.keep_list(now);
        core::mem::take(&mut self.effects)
    }

    /// When [`Input::Timeout`] is due.
    pub fn deadline(&self) -> Option<Timestamp> {
        let curfew = match self.curfew {
            Curfew::At(until) => Some(until),
            Curfew::WindingUpSince(since) => since.checked_add(WINDING_UP).ok(),
            Curfew::None | Curfew::Halted => None,
        };
        [self.task_at, curfew, self.phase_deadline(), self.list_deadline()].into_iter().flatten().min()
    }

    pub fn is_open(&self) -> bool {
        self.phase != Phase::Closed
    }

    pub fn is_winding_up(&self) -> bool {
        matches!(self.curfew, Curfew::WindingUpSince(_) | Curfew::Halted)
    }

    /// Whether the work has ended, and the user has yet to be told.
    pub fn is_concluding(&self) -> bool {
        match self.phase {
            Phase::Judging(_) => true,
            Phase::Resting(rest) => self.has_ended(rest),
            _ => false,
        }
    }

    /// A wait for a reset is left to the chat's own rule, since it can take days.
    pub fn needs_machine_awake(&self) -> bool {
        match self.phase {
            Phase::Closed | Phase::Over => false,
            Phase::Resting(rest) => self.chat.resume.is_none() || rest.has_commands || rest.has_agents,
            _ => true,
        }
    }

    fn phase_deadline(&self) -> Option<Timestamp> {
        let patience = match self.phase {
            Phase::Ready => LONGEST_IDLE,
            Phase::Prompting(_) => LOST_AFTER,
            Phase::Resting(rest) => self.patience_at(rest)?,
            Phase::Pausing => OUTAGE_PAUSE,
            Phase::Closed | Phase::Working | Phase::Judging(_) | Phase::Changing | Phase::Over => return None,
        };
        self.since.checked_add(patience).ok()
    }

    fn advance(&mut self, now: Timestamp) {
        if self.task_at.take_if(|at| *at <= now).is_some() {
            self.effects.push(Effect::StartTask);
            if self.phase != Phase::Working {
                self.enter(Phase::Prompting(Stop::NotStarted), now);
            }
        }
        if let Phase::Resting(rest) = self.phase {
            self.note_wait(rest, now);
        }
        if self.phase_deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        match self.phase {
            Phase::Ready => self.close(),
            Phase::Prompting(stop) => self.conclude(Some(stop), now),
            Phase::Resting(rest) => self.rested(rest, now),
            Phase::Pausing => {
                self.effects.push(Effect::Retry);
                self.enter(Phase::Prompting(Stop::Outage), now);
            }
            Phase::Closed | Phase::Working | Phase::Judging(_) | Phase::Changing | Phase::Over => {}
        }
    }

    /// A rest counts from the last thing that has happened in it.
    fn chat_changed(&mut self, chat: Chat, now: Timestamp) {
        if chat != self.chat && matches!(self.phase, Phase::Resting(_)) {
            self.since = now;
        }
        self.chat = chat;
    }

    fn bedtime(&mut self, until: Option<Timestamp>, task_at: Option<Timestamp>, now: Timestamp) {
        if self.phase == Phase::Closed {
            self.enter(Phase::Ready, now);
        }
        if let Some(until) = until {
            self.curfew = Curfew::At(until);
        }
        if task_at.is_some() {
            self.task_at = task_at;
            self.has_task = true;
        }
        self.user_seen_at = now;
    }

    fn decided(&mut self, now: Timestamp) {
        self.task_at = self.task_at.map(|_| now);
        if let List::Due(at) = &mut self.list {
            *at = now;
        }
    }

    fn restore(&mut self, until: Option<Timestamp>, has_task: bool, stage: Stage, now: Timestamp) {
        self.curfew = until.map_or(Curfew::None, Curfew::At);
        self.has_task = has_task;
        self.has_worked = true;
        self.stage = stage;
        let phase = match stage {
            Stage::Open | Stage::Interrupted => Phase::Ready,
            Stage::Working | Stage::Waiting(_) => Phase::Working,
            Stage::Ended | Stage::Stopped(_) => Phase::Over,
        };
        self.enter(phase, now);
    }

    fn work(&mut self, now: Timestamp) {
        self.enter(Phase::Working, now);
        self.record(Stage::Working);
    }

    fn interrupted(&mut self, now: Timestamp) {
        if self.phase != Phase::Working {
            return;
        }
        if self.is_winding_up() {
            self.enter(Phase::Resting(Rest::default()), now);
        } else {
            self.enter(Phase::Ready, now);
            self.record(Stage::Interrupted);
            // Whoever has pressed Esc is there, and does not want their chat taken away.
            if let List::Due(at) = &mut self.list {
                *at = now.checked_add(AWAY_AFTER).unwrap_or(now);
            }
        }
    }

    /// Someone who only asks a question before they leave has not come back.
    fn is_user_back(&self, now: Timestamp) -> bool {
        self.phase == Phase::Over && (self.has_worked || now.duration_since(self.user_seen_at) >= AWAY_AFTER)
    }

    fn user_goes_on(&mut self, now: Timestamp) {
        self.user_seen_at = now;
        self.tries = 0;
        self.outages = 0;
        if self.is_winding_up() {
            self.curfew = Curfew::None;
            self.effects.push(Effect::ForgetUntil);
        }
    }

    fn keep_curfew(&mut self, now: Timestamp) {
        match self.curfew {
            Curfew::At(until) if now >= until => self.wind_up(now),
            Curfew::WindingUpSince(since) if now.duration_since(since) >= WINDING_UP => self.halt(),
            _ => {}
        }
    }

    fn wind_up(&mut self, now: Timestamp) {
        self.task_at = None;
        match self.phase {
            Phase::Ready => self.close(),
            Phase::Closed | Phase::Over => self.curfew = Curfew::Halted,
            _ => {
                self.curfew = Curfew::WindingUpSince(now);
                self.effects.push(Effect::WindUp);
            }
        }
        if matches!(self.phase, Phase::Pausing | Phase::Prompting(_)) {
            self.enter(Phase::Resting(Rest::default()), now);
        }
    }

    pub(super) fn halt(&mut self) {
        if self.curfew != Curfew::Halted {
            self.curfew = Curfew::Halted;
            self.effects.push(Effect::Halt);
        }
    }

    fn close(&mut self) {
        if self.stage.is_under_way() {
            self.record(Stage::Stopped(Stop::ByUser));
        }
        self.leave_list();
        self.effects.push(Effect::Close);
        let effects = core::mem::take(&mut self.effects);
        *self = Self { chat: self.chat, round: self.round, effects, ..Self::default() };
    }

    pub(super) fn enter(&mut self, phase: Phase, now: Timestamp) {
        self.phase = phase;
        self.since = now;
    }

    pub(super) fn record(&mut self, stage: Stage) {
        if self.stage != stage {
            self.stage = stage;
            self.effects.push(Effect::Record(stage));
        }
    }
}
