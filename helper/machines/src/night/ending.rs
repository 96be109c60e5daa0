//! The one rule for "ended", and what follows from it.

use handoff::ledger::Checked;
use handoff::night::{Stage, Stop, Wait};
use jiff::{SignedDuration, Timestamp};

use super::messages::{Effect, Judgement, MAX_TRIES, Rest};
use super::state::{Curfew, LONGEST_IDLE, Machine, Phase};

/// A queued prompt, or the news of a task that has just ended, begins its turn within this time.
const SETTLING: SignedDuration = SignedDuration::from_secs(1);
/// A command in the background may be a server that never ends, so the user hears of it after this long.
const LONG_COMMAND: SignedDuration = SignedDuration::from_mins(30);
const LONG_AGENT: SignedDuration = SignedDuration::from_hours(3);
/// With the host's own retries, these last about eight hours.
const MAX_OUTAGES: u32 = 60;

impl Machine {
    pub(super) fn turn_ended(&mut self, rest: Rest, now: Timestamp) {
        let has_work_left = rest.has_commands || rest.has_agents || rest.has_wake_ups || self.chat.resume.is_some();
        if self.phase == Phase::Ready && has_work_left {
            self.record(Stage::Working);
        } else if self.phase != Phase::Working {
            return;
        }
        self.outages = if rest.failure == Some(Stop::Outage) { self.outages + 1 } else { 0 };
        let is_retried = (1..=MAX_OUTAGES).contains(&self.outages) && self.chat.resume.is_none();
        if !is_retried || self.is_winding_up() {
            self.enter(Phase::Resting(rest), now);
            return;
        }
        self.enter(Phase::Pausing, now);
        self.record(Stage::Waiting(Wait::Outage));
        if self.outages == 1 {
            self.effects.push(Effect::Call(self.stage));
        }
    }

    pub(super) fn has_ended(&self, rest: Rest) -> bool {
        let has_tasks = rest.has_commands || rest.has_agents;
        match self.curfew {
            Curfew::Halted => true,
            Curfew::WindingUpSince(_) => !self.chat.is_busy && !has_tasks,
            Curfew::None | Curfew::At(_) => {
                // Whatever these would start would fail in the same way.
                let goes_on = (has_tasks || rest.has_wake_ups) && rest.failure.is_none();
                !self.chat.is_busy && !self.awaits_resume(rest) && !goes_on
            }
        }
    }

    fn waits_only_for_tasks(&self, rest: Rest) -> bool {
        !self.has_ended(rest) && self.has_ended(Rest { has_commands: false, has_agents: false, ..rest })
    }

    /// How long the chat may rest like this. Nothing if something else is sure to end the rest.
    pub(super) fn patience_at(&self, rest: Rest) -> Option<SignedDuration> {
        if self.has_ended(rest) {
            Some(SETTLING)
        } else if let Some(patience) = self.lists_patience(rest) {
            Some(patience)
        } else if !self.waits_only_for_tasks(rest) {
            None
        } else if self.stage == Stage::Waiting(Wait::Background) {
            Some(LONGEST_IDLE)
        } else if rest.has_agents {
            Some(LONG_AGENT)
        } else {
            Some(LONG_COMMAND)
        }
    }

    /// Tells the user once of each wait for a reset or a stand-in.
    pub(super) fn note_wait(&mut self, rest: Rest, now: Timestamp) {
        if self.chat.is_busy || !self.awaits_resume(rest) {
            return;
        }
        let is_at_hand = |wait: &Wait| matches!(wait, Wait::Reset(reset) if *reset <= now);
        let Some(wait) = self.chat.resume.filter(|wait| !is_at_hand(wait)) else { return };
        if !rest.has_agents && !self.is_winding_up() && self.stage != Stage::Waiting(wait) {
            self.record(Stage::Waiting(wait));
            self.effects.push(Effect::Call(self.stage));
        }
    }

    pub(super) fn rested(&mut self, rest: Rest, now: Timestamp) {
        let has_finished_task = self.is_in_task() && self.curfew != Curfew::Halted && self.has_ended(rest);
        let stop = if self.is_winding_up() && !has_finished_task {
            self.halt();
            Some(Stop::TimeUp)
        } else if self.has_ended(rest) {
            rest.failure
        } else if self.lists_patience(rest).is_some() {
            // Nothing may write while the check runs.
            if self.is_in_task() {
                self.effects.push(Effect::Halt);
            }
            rest.failure
        } else if self.stage == Stage::Waiting(Wait::Background) {
            Some(Stop::Background)
        } else {
            self.record(Stage::Waiting(Wait::Background));
            self.effects.push(Effect::Call(self.stage));
            return;
        };
        self.round += 1;
        self.enter(Phase::Judging(stop), now);
        self.effects.push(Effect::Judge { round: self.round, has_task: self.has_task });
    }

    pub(super) fn judged(&mut self, round: u32, judgement: Judgement, now: Timestamp) {
        let Phase::Judging(stop) = self.phase else { return };
        if round != self.round {
            return;
        }
        self.has_worked |= self.has_task || judgement.has_changes;
        let stop = stop.or(judgement.stop);
        let may_mend = stop.is_none() && judgement.is_check_new && self.tries < MAX_TRIES && !self.is_winding_up();
        match judgement.check {
            Some(Checked::Failed) if may_mend => {
                self.tries += 1;
                self.effects.push(Effect::Mend(self.tries));
                self.enter(Phase::Prompting(Stop::CheckFails), now);
            }
            Some(Checked::Failed) => self.conclude(stop.or(Some(Stop::CheckFails)), now),
            Some(Checked::Unfinished) => self.conclude(stop.or(Some(Stop::CheckUnfinished)), now),
            Some(Checked::Passed) | None => self.conclude(stop, now),
        }
    }

    pub(super) fn conclude(&mut self, stop: Option<Stop>, now: Timestamp) {
        if self.goes_on_with_list(stop, now) {
            return;
        }
        if self.is_winding_up() {
            self.halt();
        }
        self.enter(Phase::Over, now);
        self.record(stop.map_or(Stage::Ended, Stage::Stopped));
        self.effects.push(Effect::Call(self.stage));
    }
}
