//! The rules for failures and for returns, one to a test.

use handoff::limit::Mode;
use protocol::Ending;
use standin::{Flaw, Setback};

use super::harness::{Harness, agent, at, failed, refusal, run_of};
use super::messages::LaneId::Main;
use super::messages::{Assignment, Effect, Input, Notice, Order, Origin, Private, Probed, Relayed, RunId, Step};
use super::rules::{CALLS, UNSAID, sources};
use crate::{End, Restart};

const WEEK: i64 = 7 * 86_400;

/// Has `run` fail, waits out any pause, and returns the run that follows.
fn retried(harness: &mut Harness, run: RunId, setback: Setback) -> RunId {
    assert_eq!(harness.finish(run, failed(setback)), Order::Again);
    loop {
        match harness.ask(Main, "work", 1) {
            Order::Pause(until) => harness.now = until.as_second(),
            order => return run_of(&order),
        }
    }
}

fn assignments(harness: &Harness) -> Vec<&Assignment> {
    let assignments = harness.effects.iter().filter_map(|effect| match effect {
        Effect::Start { assignment, .. } => Some(assignment),
        _ => None,
    });
    assignments.collect()
}

/// The seconds up to `end` at which `probed` is probed.
fn probes_until(harness: &mut Harness, probed: Probed, end: i64) -> Vec<i64> {
    let is_probed = |second: &i64| {
        harness.effects.clear();
        harness.wait_until(*second);
        harness.effects.contains(&Effect::Probe(probed))
    };
    (0..=end).filter(is_probed).collect()
}

#[test]
fn whatever_a_server_says_it_is_asked_again_with_the_usual_pauses() {
    for setback in [Setback::Passing, Setback::Denied, Setback::Refused] {
        let mut harness = Harness::new(|_| {});
        let mut run = harness.cover(Main, "work", WEEK);
        let tries = [(); 8].map(|()| {
            run = retried(&mut harness, run, setback);
            harness.now
        });
        assert_eq!(tries, [2, 7, 22, 52, 112, 232, 352, 472]);
    }
}

#[test]
fn a_request_that_is_refused_gets_plainer_and_one_that_is_denied_does_not() {
    for (setback, expected) in [(Setback::Refused, [0, 0, 0, 1, 2, 3, 0]), (Setback::Denied, [0; 7])] {
        let mut harness = Harness::new(|_| {});
        let first = harness.cover(Main, "work", WEEK);
        (0..6).fold(first, |run, _| retried(&mut harness, run, setback));
        let tries = assignments(&harness);
        assert_eq!(tries.iter().map(|it| it.halvings).collect::<Vec<_>>(), expected);
        assert_eq!(tries[2].restart == Some(Restart::Thread), setback == Setback::Refused);
    }
}

#[test]
fn a_flaw_gets_a_new_thread_then_the_next_source_and_then_the_turn_ends() {
    let flawed = Setback::Flawed(Flaw::Content);
    let mut harness = Harness::new(|policy| policy.fallbacks = 1);
    let first = harness.cover(Main, "work", WEEK);
    let last = (0..3).fold(first, |run, _| retried(&mut harness, run, flawed));
    assert!(matches!(harness.finish(last, failed(flawed)), Order::GiveUp { .. }));
    let tries: Vec<_> = assignments(&harness).iter().map(|it| (it.source, !it.flaws.is_empty())).collect();
    assert_eq!(tries, [(0, false), (0, true), (1, false), (1, true)]);
    harness.end(Main, "work", Ending::Failed);
    assert_eq!(harness.wait_until(WEEK + 10), [WEEK + 5]);
}

#[test]
fn a_loop_that_comes_back_after_some_work_is_given_up_the_third_time() {
    let mut harness = Harness::new(|policy| policy.fallbacks = 1);
    let mut run = harness.cover(Main, "work", WEEK);
    for _ in 0..3 {
        harness.send(Input::Relayed(run, CALLS));
        harness.ask(Main, "work", 1);
        run = retried(&mut harness, run, Setback::Flawed(Flaw::Loop));
    }
    assert_eq!(sources(&harness), [0, 0, 0, 1]);
}

#[test]
fn work_that_waits_probes_whoever_could_do_it_and_goes_on_as_soon_as_one_answers() {
    let stated = Setback::Spent { until: Some(at(WEEK)) };
    for (setback, probed, expected) in [
        (Setback::Unusable, Probed::Source(0), vec![15, 45, 105, 225, 345, 465]),
        (stated, Probed::Source(0), vec![60, 180, 480]),
        (Setback::Fatal, Probed::Claude, vec![60, 180, 480]),
    ] {
        let mut harness = Harness::new(|_| {});
        let run = harness.cover(Main, "work", WEEK);
        harness.finish(run, failed(setback));
        harness.end(Main, "work", Ending::Failed);
        harness.crash();
        assert_eq!(probes_until(&mut harness, probed, 500), expected);
        harness.send(Input::ProbePassed(probed));
        assert_eq!(harness.wait_until(600), [505]);
    }
}

#[test]
fn nothing_is_probed_once_the_user_has_the_word() {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", WEEK);
    harness.finish(run, failed(Setback::Unusable));
    harness.end(Main, "work", Ending::Failed);
    harness.send(Input::Prompted { mid_turn: false, takes_over: true });
    harness.send(Input::ProbePassed(Probed::Source(0)));
    assert_eq!(harness.wait_until(5_000), [0; 0]);
    assert!(!harness.effects.iter().any(|effect| matches!(effect, Effect::Probe(_))));
}

#[test]
fn probes_that_keep_being_wrong_become_rare() {
    let mut harness = Harness::new(|_| {});
    let mut turns = 0;
    while harness.now < 86_400 {
        turns += 1;
        let turn = turns.to_string();
        let run = harness.cover(Main, &turn, WEEK);
        harness.finish(run, failed(Setback::Unusable));
        harness.end(Main, &turn, Ending::Failed);
        harness.effects.clear();
        while !harness.effects.contains(&Effect::Probe(Probed::Source(0))) {
            assert!(harness.now < WEEK, "no probe has come");
            harness.wait_until(harness.now + 15);
        }
        harness.send(Input::ProbePassed(Probed::Source(0)));
        assert_eq!(harness.wait_until(harness.now + 5).len(), 1);
        harness.wait_until(harness.now + 15);
    }
    assert!(turns < 16, "{turns}");
}

#[test]
fn claude_takes_over_after_the_next_action_at_its_reset_or_when_the_user_says_so() {
    for (lane, expected) in [(Main, Order::HandBack), (agent("a"), Order::Nothing)] {
        for (now, mode) in [(100, Mode::Auto), (50, Mode::Claude)] {
            let mut harness = Harness::new(|_| {});
            let run = harness.cover(lane.clone(), "work", 100);
            harness.send(Input::Relayed(run, CALLS));
            harness.now = now;
            harness.policy.mode = mode;
            harness.send(Input::Configure(harness.policy.clone()));
            let order = harness.ask(lane.clone(), "work", 1);
            assert!(matches!(order, Order::Relay { gives_way: Some(Restart::Claude), .. }));
            harness.finish(run, Relayed::Ended(End::Outdated(Restart::Claude)));
            assert_eq!(harness.ask(lane.clone(), "work", 1), expected);
            assert_eq!(harness.ask(lane.clone(), "work", 2), Order::Nothing);
            harness.end(lane.clone(), "work", Ending::Answered);
            assert_eq!(harness.effects.contains(&Effect::Tell(Notice::NightOver)), lane == Main);
        }
    }
}

#[test]
fn claude_takes_the_turn_back_also_where_the_run_ends_for_another_reason() {
    for restart in [Restart::Folder, Restart::Mode, Restart::Thread] {
        let mut harness = Harness::new(|_| {});
        let run = harness.cover(Main, "work", 100);
        harness.now = 100;
        harness.finish(run, Relayed::Ended(End::Outdated(restart)));
        assert_eq!(harness.ask(Main, "work", 1), Order::HandBack);
    }
}

#[test]
fn a_claude_that_refuses_past_its_reset_is_not_handed_the_turn_at_each_action() {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", 100);
    harness.now = 100;
    harness.finish(run, Relayed::Ended(End::Outdated(Restart::Claude)));
    harness.ask(Main, "work", 1);
    let refused = Step { refusal: refusal(100), ..harness.step(Main, "work", 2) };
    let run = run_of(&harness.send(Input::Step(refused)));
    for (now, is_handed_back) in [(101, false), (220, true)] {
        harness.send(Input::Relayed(run, CALLS));
        harness.now = now;
        let order = harness.ask(Main, "work", 3);
        assert!(matches!(order, Order::Relay { gives_way, .. } if gives_way.is_some() == is_handed_back));
    }
}

#[test]
fn the_nights_review_leaves_a_promised_resume_standing() {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", 100);
    harness.finish(run, UNSAID);
    harness.end(Main, "work", Ending::Answered);
    harness.wait_until(100);
    harness.send(Input::Enqueue { session: "chat".into(), prompt: Private("review".into()), origin: Origin::Review });
    assert_eq!(harness.wait_until(101), [100]);
    harness.ask(Main, "review", 0);
    assert_eq!(harness.wait_until(200), [0; 0]);
    harness.end(Main, "review", Ending::Answered);
    assert_eq!(harness.wait_until(210), [200]);
}
