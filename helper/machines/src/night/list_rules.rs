//! The rules of a night's list, on the machine alone.

use handoff::night::{Stage, Stop, Wait};
use jiff::SignedDuration;

use super::rules::{FAILED, HOUR, IDLE, Night, PASSED};
use super::{Chat, Effect, Input, Rest, TaskEnd};
use crate::chat::harness::at;
use crate::prelude::*;

impl Night {
    /// With the turn of its first task under way.
    fn in_task(until: Option<i64>) -> Self {
        let mut night = Self { judgement: PASSED, ..Self::default() };
        night.send(Input::Bedtime { until: until.map(at), task_at: None });
        night.send(Input::ListDue(at(0)));
        assert_eq!(night.count(Effect::NextTask(None)), 1);
        night.send(Input::TaskBegan(SignedDuration::from_hours(1)));
        night.send(Input::TurnBegan);
        night
    }

    fn ends(&self) -> Vec<TaskEnd> {
        self.effects.iter().filter_map(|it| if let Effect::NextTask(end) = it { *end } else { None }).collect()
    }
}

#[test]
fn the_list_waits_for_the_chats_own_work_and_the_user_is_called_only_at_its_end() {
    let mut night = Night::working(None);
    night.judgement = FAILED;
    night.send(Input::ListDue(at(0)));
    for _ in 0..4 {
        assert_eq!(night.count(Effect::NextTask(None)), 0);
        night.turn(IDLE);
    }
    night.send(Input::TaskBegan(SignedDuration::from_hours(1)));
    night.judgement = PASSED;
    night.turn(IDLE);
    assert_eq!((night.ends(), night.calls()), (vec![TaskEnd::Done], vec![]));
    night.send(Input::ListEnded(None));
    assert_eq!(night.calls(), [Stage::Stopped(Stop::CheckFails)]);
}

#[test]
fn no_way_of_ending_holds_up_the_next_task() {
    let left_to_claude = Chat { resume: Some(Wait::Reset(at(96 * HOUR))), ..Chat::default() };
    for (rest, chat, expected) in [
        (None, Chat::default(), TaskEnd::Failed(Stop::OutOfTime)),
        (Some(Rest { has_agents: true, ..IDLE }), Chat::default(), TaskEnd::Failed(Stop::OutOfTime)),
        (Some(Rest { has_commands: true, has_wake_ups: true, ..IDLE }), Chat::default(), TaskEnd::Done),
        (Some(IDLE), left_to_claude, TaskEnd::Done),
        (Some(Rest { failure: Some(Stop::Error), ..IDLE }), Chat::default(), TaskEnd::Failed(Stop::Error)),
        (Some(Rest { failure: Some(Stop::SignedOut), ..IDLE }), Chat::default(), TaskEnd::PutOff(Stop::SignedOut)),
    ] {
        let mut night = Night::in_task(None);
        night.send(Input::Chat(chat));
        if let Some(rest) = rest {
            night.send(Input::TurnEnded(rest));
        }
        night.wait(HOUR);
        assert_eq!(night.ends(), [expected], "{rest:?}");
    }
}

#[test]
fn a_task_is_not_charged_for_a_wait_for_a_reset_or_for_the_machines_sleep() {
    let mut night = Night::in_task(None);
    night.send(Input::Chat(Chat { resume: Some(Wait::Reset(at(5 * HOUR))), lacks_source: true, is_busy: false }));
    night.send(Input::TurnEnded(IDLE));
    night.wait(5 * HOUR);
    night.send(Input::TurnBegan);
    night.send(Input::Chat(Chat::default()));
    night.now += 8 * HOUR;
    night.wait(HOUR / 2);
    assert_eq!(night.ends(), []);
    night.wait(HOUR / 2);
    assert_eq!(night.ends(), [TaskEnd::Failed(Stop::OutOfTime)]);
}

#[test]
fn a_task_may_finish_after_the_users_time_but_not_much_later() {
    for (delay, expected) in [(60, TaskEnd::Done), (900, TaskEnd::Failed(Stop::TimeUp))] {
        let mut night = Night::in_task(Some(10));
        night.wait(delay);
        night.send(Input::TurnEnded(IDLE));
        night.wait(2);
        assert_eq!(night.ends(), [expected]);
        assert!(night.machine.is_winding_up());
    }
}

#[test]
fn the_list_lets_go_when_the_user_ends_the_night_and_stays_back_after_their_esc() {
    let mut night = Night::in_task(None);
    night.send(Input::UserEnded);
    assert_eq!(night.count(Effect::LeaveList), 1);

    let mut night = Night::working(None);
    night.send(Input::ListDue(at(0)));
    night.send(Input::TurnInterrupted);
    night.wait(600);
    assert_eq!(night.count(Effect::NextTask(None)), 0);
    night.wait(600);
    assert_eq!(night.count(Effect::NextTask(None)), 1);
}
