//! The night's rules, each on the machine alone.

use handoff::ledger::Checked;
use handoff::night::{Stage, Stop, Wait};

use super::{Chat, Effect, Input, Judgement, MAX_TRIES, Machine, Rest};
use crate::chat::harness::at;

pub(super) const HOUR: i64 = 3_600;
pub(super) const IDLE: Rest = Rest { failure: None, has_commands: false, has_agents: false, has_wake_ups: false };
pub(super) const PASSED: Judgement =
    Judgement { stop: None, check: Some(Checked::Passed), is_check_new: true, has_changes: true };
pub(super) const FAILED: Judgement = Judgement { check: Some(Checked::Failed), ..PASSED };

#[derive(Default)]
pub(super) struct Night {
    pub machine: Machine,
    pub now: i64,
    pub effects: Vec<Effect>,
    /// The answer to each [`Effect::Judge`].
    pub judgement: Judgement,
}

impl Night {
    /// With a turn under way.
    pub(super) fn working(until: Option<i64>) -> Self {
        let mut night = Self { judgement: PASSED, ..Self::default() };
        night.send(Input::Bedtime { until: until.map(at), task_at: None });
        night.send(Input::TurnBegan);
        night
    }

    pub(super) fn send(&mut self, input: Input) {
        for effect in self.machine.handle(input, at(self.now)) {
            self.effects.push(effect);
            if let Effect::Judge { round, .. } = effect {
                self.send(Input::Judged { round, judgement: self.judgement });
            }
        }
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        let end = self.now + seconds;
        while let Some(deadline) = self.machine.deadline().filter(|deadline| *deadline <= at(end)) {
            self.now = self.now.max(deadline.as_second());
            self.send(Input::Timeout);
            assert!(self.machine.deadline().is_none_or(|next| next > at(self.now)), "{:?}", self.machine);
        }
        self.now = end;
    }

    pub(super) fn turn(&mut self, rest: Rest) {
        self.send(Input::TurnBegan);
        self.send(Input::TurnEnded(rest));
        self.wait(2);
    }

    pub(super) fn calls(&self) -> Vec<Stage> {
        self.effects.iter().filter_map(|it| if let Effect::Call(stage) = it { Some(*stage) } else { None }).collect()
    }

    pub(super) fn count(&self, effect: Effect) -> usize {
        self.effects.iter().filter(|it| **it == effect).count()
    }
}

#[test]
fn with_no_night_open_nothing_happens() {
    let mut night = Night::default();
    night.turn(Rest { failure: Some(Stop::SignedOut), ..IDLE });
    assert!(night.effects.is_empty() && !night.machine.needs_machine_awake());
}

#[test]
fn a_task_starts_at_the_users_key_or_without_it() {
    for is_pressed in [true, false] {
        let mut night = Night::default();
        night.send(Input::Bedtime { until: None, task_at: Some(at(20)) });
        if is_pressed {
            night.send(Input::Decided);
        }
        assert_eq!(night.count(Effect::StartTask), usize::from(is_pressed));
        night.wait(100);
        assert_eq!(night.count(Effect::StartTask), 1);
        assert_eq!(night.calls(), [Stage::Stopped(Stop::NotStarted)]);
    }
}

#[test]
fn the_work_has_ended_only_when_nothing_is_to_come() {
    for rest in [Rest { has_agents: true, ..IDLE }, Rest { has_wake_ups: true, ..IDLE }, IDLE] {
        let mut night = Night::working(None);
        night.send(Input::Chat(Chat { is_busy: rest == IDLE, ..Chat::default() }));
        night.turn(rest);
        night.wait(2 * HOUR);
        assert!(night.calls().is_empty() && night.machine.needs_machine_awake(), "{rest:?}");
        night.send(Input::Chat(Chat::default()));
        night.turn(IDLE);
        assert_eq!(night.calls(), [Stage::Ended]);
        assert!(!night.machine.needs_machine_awake());
    }
}

#[test]
fn a_task_that_never_ends_is_told_of_and_at_last_given_up() {
    for (rest, hours) in [(Rest { has_commands: true, ..IDLE }, 1), (Rest { has_agents: true, ..IDLE }, 4)] {
        let mut night = Night::working(None);
        night.turn(rest);
        night.wait(hours * HOUR);
        assert_eq!(night.calls(), [Stage::Waiting(Wait::Background)]);
        assert!(night.machine.needs_machine_awake());
        night.wait(12 * HOUR);
        assert_eq!(night.calls()[1..], [Stage::Stopped(Stop::Background)]);
    }
}

#[test]
fn a_wait_for_a_reset_is_told_once_and_is_not_the_end() {
    let mut night = Night::working(None);
    let wait = Wait::Reset(at(5 * HOUR));
    night.send(Input::Chat(Chat { resume: Some(wait), ..Chat::default() }));
    night.turn(Rest { failure: Some(Stop::Limit), ..IDLE });
    night.wait(5 * HOUR);
    night.send(Input::Chat(Chat { is_busy: true, ..Chat::default() }));
    night.send(Input::TurnBegan);
    night.send(Input::Chat(Chat::default()));
    night.turn(IDLE);
    assert_eq!(night.calls(), [Stage::Waiting(wait), Stage::Ended]);
}

#[test]
fn a_failing_check_gets_its_tries_unless_nothing_has_changed_or_nobody_can_answer() {
    let signed_out = Rest { failure: Some(Stop::SignedOut), ..IDLE };
    for (rest, judgement, tries, stop) in [
        (IDLE, FAILED, MAX_TRIES, Stop::CheckFails),
        (IDLE, Judgement { is_check_new: false, ..FAILED }, 0, Stop::CheckFails),
        (IDLE, Judgement { stop: Some(Stop::GoalGivenUp), ..FAILED }, 0, Stop::GoalGivenUp),
        (signed_out, FAILED, 0, Stop::SignedOut),
    ] {
        let mut night = Night { judgement, ..Night::working(None) };
        for _ in 0..=tries {
            assert!(night.calls().is_empty());
            night.turn(rest);
        }
        assert_eq!(night.calls(), [Stage::Stopped(stop)]);
        assert_eq!(night.effects.iter().filter(|it| matches!(it, Effect::Mend(_))).count(), tries as usize);
    }
}

#[test]
fn a_check_that_a_new_turn_has_overtaken_counts_for_nothing() {
    let mut machine = Night::working(None).machine;
    machine.handle(Input::TurnEnded(IDLE), at(0));
    assert_eq!(machine.handle(Input::Timeout, at(1)), [Effect::Judge { round: 1, has_task: false }]);
    machine.handle(Input::TurnBegan, at(2));
    machine.handle(Input::TurnEnded(IDLE), at(3));
    machine.handle(Input::Timeout, at(4));
    assert_eq!(machine.handle(Input::Judged { round: 1, judgement: PASSED }, at(5)), []);
}

#[test]
fn an_outage_is_told_at_once_and_claude_is_tried_again() {
    let mut night = Night::working(None);
    for _ in 0..3 {
        night.turn(Rest { failure: Some(Stop::Outage), ..IDLE });
        night.wait(300);
    }
    assert_eq!(night.count(Effect::Retry), 3);
    night.turn(IDLE);
    assert_eq!(night.calls(), [Stage::Waiting(Wait::Outage), Stage::Ended]);
}

#[test]
fn at_its_time_the_work_is_wound_up_then_halted_and_nothing_new_starts() {
    let mut night = Night { judgement: FAILED, ..Night::working(Some(HOUR)) };
    night.wait(HOUR);
    assert_eq!((night.count(Effect::WindUp), night.count(Effect::Halt)), (1, 0));
    night.wait(600);
    assert_eq!(night.count(Effect::Halt), 1);
    night.send(Input::TurnInterrupted);
    night.wait(2);
    night.turn(IDLE);
    assert_eq!(night.calls(), [Stage::Stopped(Stop::TimeUp)]);
    assert_eq!((night.count(Effect::Halt), night.count(Effect::Mend(1))), (2, 0));
}

#[test]
fn a_user_who_goes_on_past_the_time_is_not_stopped() {
    let mut night = Night::working(Some(HOUR));
    night.wait(HOUR + 60);
    night.send(Input::UserPrompted);
    night.wait(HOUR);
    night.turn(IDLE);
    assert_eq!((night.count(Effect::Halt), night.calls()), (0, vec![Stage::Ended]));
}

#[test]
fn the_night_lasts_until_its_work_has_ended_and_the_user_is_back() {
    let mut night = Night::working(None);
    for input in [Input::UserPrompted, Input::UserLooked, Input::TurnInterrupted, Input::UserPrompted] {
        night.send(input);
    }
    night.judgement = Judgement::default();
    night.turn(IDLE);
    night.send(Input::UserPrompted);
    assert!(night.machine.is_open(), "a question before leaving is not the night's work");
    night.judgement = PASSED;
    night.turn(IDLE);
    assert!(night.machine.is_open());
    night.send(Input::UserPrompted);
    assert!(!night.machine.is_open() && night.count(Effect::Close) == 1);
}

#[test]
fn whatever_happens_an_idle_chat_is_told_of_and_the_last_call_is_true() {
    for seed in 0..2_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut night = Night::working(random.bool().then(|| random.i64(1..3 * HOUR)));
        for _ in 0..random.usize(..12) {
            let failure = [None, None, Some(Stop::Outage), Some(Stop::SignedOut)][random.usize(..4)];
            let rest = Rest { failure, has_commands: random.bool(), has_agents: random.bool(), ..IDLE };
            let resume = random.bool().then_some(Wait::StandIn);
            night.judgement = if random.bool() { PASSED } else { FAILED };
            match random.u8(..5) {
                0 => night.turn(rest),
                1 => night.send(Input::TurnBegan),
                2 => night.send(Input::Chat(Chat { is_busy: random.bool(), resume, lacks_source: false })),
                3 => night.send(Input::UserResumed),
                _ => night.wait(random.i64(0..HOUR)),
            }
        }
        night.send(Input::Chat(Chat::default()));
        night.turn(IDLE);
        night.wait(HOUR);
        let last = night.calls().pop();
        assert!(night.machine.stage.is_over() && last == Some(night.machine.stage), "{seed}: {:?}", night.effects);
    }
}
