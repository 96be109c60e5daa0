//! When a task of the list begins, and how long it may hold up the next.

use handoff::night::{Stage, Stop};
use jiff::{SignedDuration, Timestamp};

use super::messages::{Effect, Rest, TaskEnd};
use super::state::{Machine, Phase};

/// What is left running or scheduled may be a long test, so the list waits this long for it.
const LEFT_RUNNING: SignedDuration = SignedDuration::from_mins(10);
/// The clock is read this often. A much longer gap is the machine's sleep, and does not count.
const TICK: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum List {
    #[default]
    None,
    /// From this time on.
    Due(Timestamp),
    BetweenTasks,
    InTask(Clock),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Clock {
    limit: SignedDuration,
    used: SignedDuration,
    /// When it was last read, if it has been running since.
    read_at: Option<Timestamp>,
}

impl Machine {
    /// Whether the chat is one that the list has opened, or is about to give way to one.
    fn has_list_begun(&self) -> bool {
        matches!(self.list, List::BetweenTasks | List::InTask(_))
    }

    pub(super) fn is_in_task(&self) -> bool {
        matches!(self.list, List::InTask(_))
    }

    pub(super) fn list_due(&mut self, at: Timestamp, now: Timestamp) {
        if self.has_list_begun() {
            return;
        }
        self.list = List::Due(at);
        if self.phase == Phase::Over {
            self.enter(Phase::Ready, now);
        }
    }

    pub(super) fn task_began(&mut self, limit: SignedDuration, now: Timestamp) {
        if self.list == List::BetweenTasks {
            self.take_task(limit);
            self.enter(Phase::Prompting(Stop::NotStarted), now);
        }
    }

    pub(super) fn take_task(&mut self, limit: SignedDuration) {
        self.list = List::InTask(Clock { limit, used: SignedDuration::ZERO, read_at: None });
        self.has_task = true;
        self.has_worked = true;
        self.tries = 0;
        self.outages = 0;
    }

    pub(super) fn list_put_off(&mut self, now: Timestamp) {
        if self.list == List::BetweenTasks {
            self.list = List::Due(now);
            self.enter(Phase::Working, now);
        }
    }

    pub(super) fn list_ended(&mut self, stop: Option<Stop>, now: Timestamp) {
        if self.list == List::BetweenTasks {
            self.list = List::None;
            self.has_worked = true;
            let stop = stop.or(self.own_stop.take());
            self.conclude(stop, now);
        }
    }

    /// Call this when a piece of work has ended, for `stop` if unfinished. False if the night's work ends with it.
    pub(super) fn goes_on_with_list(&mut self, stop: Option<Stop>, now: Timestamp) -> bool {
        match self.list {
            List::InTask(_) => {
                let end = match stop {
                    None => TaskEnd::Done,
                    Some(stop) if stop.holds_up_list() => TaskEnd::PutOff(stop),
                    Some(stop) => TaskEnd::Failed(stop),
                };
                self.next_task(Some(end), now);
            }
            List::Due(_) if !self.is_winding_up() && !stop.is_some_and(Stop::holds_up_list) => {
                self.own_stop = stop;
                self.next_task(None, now);
            }
            List::Due(_) => self.leave_list(),
            List::None | List::BetweenTasks => {}
        }
        self.list == List::BetweenTasks
    }

    pub(super) fn leave_list(&mut self) {
        if core::mem::take(&mut self.list) != List::None {
            self.effects.push(Effect::LeaveList);
        }
    }

    pub(super) fn stop_task(&mut self, stop: Stop, now: Timestamp) {
        if self.is_in_task() {
            self.next_task(Some(TaskEnd::Failed(stop)), now);
        }
    }

    /// How long the list waits for what `rest` has left in the background. Nothing if no list waits for that.
    pub(super) fn lists_patience(&self, rest: Rest) -> Option<SignedDuration> {
        match self.list {
            List::InTask(clock) if self.has_ended(Rest { has_commands: false, has_wake_ups: false, ..rest }) => {
                Some(LEFT_RUNNING.min(clock.limit / 4))
            }
            // The user's own loop is work that they want done.
            List::Due(_) if self.has_ended(Rest { has_commands: false, ..rest }) => Some(LEFT_RUNNING),
            _ => None,
        }
    }

    /// Whether the chat's unfinished work is worth waiting for. The next task need not wait for Claude to take up what a
    /// stand-in has left, unless nobody can answer.
    pub(super) fn awaits_resume(&self, rest: Rest) -> bool {
        let is_stuck = self.chat.lacks_source || rest.failure == Some(Stop::Limit);
        self.chat.resume.is_some() && (is_stuck || self.list == List::None)
    }

    pub(super) fn list_deadline(&self) -> Option<Timestamp> {
        match self.list {
            List::Due(at) if self.is_idle() => Some(at),
            List::InTask(clock) => clock.read_at?.checked_add(TICK.min(clock.limit - clock.used)).ok(),
            _ => None,
        }
    }

    /// Call this last for each input.
    pub(super) fn keep_list(&mut self, now: Timestamp) {
        match self.list {
            List::Due(at) if at <= now && self.is_idle() => self.next_task(None, now),
            List::InTask(mut clock) => {
                let elapsed = clock.read_at.map(|at| now.duration_since(at)).unwrap_or_default();
                clock.used += elapsed.clamp(SignedDuration::ZERO, TICK * 2);
                clock.read_at = self.is_task_at_work().then_some(now);
                self.list = List::InTask(clock);
                if clock.used >= clock.limit && self.is_task_at_work() {
                    self.stop_task(Stop::OutOfTime, now);
                }
            }
            _ => {}
        }
    }

    fn is_idle(&self) -> bool {
        self.phase == Phase::Ready && self.task_at.is_none() && !self.chat.is_busy
    }

    /// A task is not charged for a wait that any other would have too. The check has a limit of its own.
    fn is_task_at_work(&self) -> bool {
        match self.phase {
            Phase::Working => !self.chat.lacks_source,
            Phase::Resting(rest) => !self.awaits_resume(rest) && !self.has_ended(rest),
            _ => false,
        }
    }

    pub(super) fn next_task(&mut self, ended: Option<TaskEnd>, now: Timestamp) {
        self.list = List::BetweenTasks;
        self.enter(Phase::Changing, now);
        self.record(Stage::Working);
        self.effects.push(Effect::NextTask(ended));
    }
}
