//! The machine's rules, one to a test.

use handoff::Speaker;
use handoff::ledger::Completion;
use handoff::limit::{Limit, Mode};
use protocol::Ending;
use standin::Setback;

use super::harness::{Harness, agent, at, failed, refusal, run_of};
use super::messages::LaneId::Main;
use super::messages::{Effect, Input, Notice, Order, Origin, Pick, Private, Relayed, Step, StopReason};
use crate::{End, LooseEnds, Restart};

const NO_LOOSE_ENDS: LooseEnds = LooseEnds { completion: Completion::Done, has_todos: false, has_unanswered: false };
pub(super) const UNSAID: Relayed =
    Relayed::Ended(End::Finished(LooseEnds { completion: Completion::Unknown, ..NO_LOOSE_ENDS }));
pub(super) const DONE: Relayed = Relayed::Ended(End::Finished(NO_LOOSE_ENDS));
const TODOS_OPEN: Relayed = Relayed::Ended(End::Finished(LooseEnds { has_todos: true, ..NO_LOOSE_ENDS }));
pub(super) const CALLS: Relayed = Relayed::Calls { awaits_agents: false };

pub(super) fn sources(harness: &Harness) -> Vec<usize> {
    let source =
        |effect: &Effect| if let Effect::Start { assignment, .. } = effect { Some(assignment.source) } else { None };
    harness.effects.iter().filter_map(source).collect()
}

/// Codex has answered a turn with `relayed`, and Claude's limit resets at second 100.
fn night(relayed: Relayed, ending: Ending) -> Harness {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", 100);
    harness.finish(run, relayed);
    harness.end(Main, "work", ending);
    harness
}

#[test]
fn a_cancelled_step_that_resumes_late_leaves_the_next_turn_alone() {
    let mut harness = Harness::new(|_| {});
    let unheard = harness.step(Main, "unheard", 0);
    let first = harness.cover(Main, "first", 100);
    let late = harness.step(Main, "first", 1);
    assert_eq!(harness.ask(Main, "second", 0), Order::Wait);
    harness.send(Input::Closed(first));
    let second = run_of(&harness.ask(Main, "second", 0));

    harness.effects.clear();
    for stale in [
        Input::Step(unheard),
        Input::Step(late),
        Input::Relayed(first, Relayed::HungUp),
        Input::Relayed(first, failed(Setback::Fatal)),
    ] {
        harness.send(stale);
    }
    harness.end(Main, "first", Ending::Interrupted);
    assert_eq!(harness.effects, []);
    harness.send(Input::Relayed(second, CALLS));
    assert_eq!(run_of(&harness.ask(Main, "second", 1)), second);
}

#[test]
fn a_run_is_relayed_by_one_step_at_a_time() {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", 100);
    assert_eq!(harness.ask(Main, "work", 1), Order::Wait);
    harness.send(Input::Relayed(run, CALLS));
    assert_eq!(run_of(&harness.ask(Main, "work", 1)), run);
}

#[test]
fn only_a_plan_limit_is_covered_and_not_in_claude_mode() {
    for (mode, status, is_covered) in [(Mode::Auto, 429, true), (Mode::Auto, 529, false), (Mode::Claude, 429, false)] {
        let mut harness = Harness::new(|policy| policy.mode = mode);
        let mut step = Step { refusal: refusal(100), ..harness.step(Main, "work", 3) };
        step.refusal.as_mut().unwrap().response.as_mut().unwrap().status = status;
        assert_eq!(matches!(harness.send(Input::Step(step)), Order::Relay { .. }), is_covered);
    }
}

#[test]
fn a_codex_prompt_stays_codexs_across_a_crash() {
    let mut harness = Harness::new(|_| {});
    harness.send(Input::Asked(Private("for codex".into()), Pick::default()));
    assert!(matches!(harness.ask(Main, "queued earlier", 0), Order::ClaudeBegins { .. }));
    for index in [0, 0, 1] {
        harness.crash();
        run_of(&harness.ask(Main, "for codex", index));
    }
}

#[test]
fn a_stop_hook_goes_to_whoever_has_the_chat() {
    for (now, is_codexs) in [(50, true), (150, false)] {
        let mut harness = Harness::new(|_| {});
        let run = harness.cover(Main, "work", 100);
        harness.finish(run, DONE);
        harness.now = now;
        assert_eq!(harness.ask(Main, "work", 1), if is_codexs { Order::Again } else { Order::HandBack });
    }
}

#[test]
fn a_wrap_up_is_a_limit() {
    let mut harness = Harness::new(|_| {});
    let step = harness.step(Main, "work", 4);
    assert_eq!(harness.send(Input::WrappedUp(step, Limit::from_wrap_up(&[], "opus", at(0)))), Order::TakeOver);
    run_of(&harness.ask(Main, "work", 5));
    assert!(
        harness
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Start { assignment, .. } if assignment.after_wrap_up))
    );
}

#[test]
fn subagents_share_the_slots_and_one_that_waits_for_others_gives_up_its_own() {
    let mut harness = Harness::new(|policy| policy.slots = 1);
    let parent = harness.cover(agent("a"), "a", 100);
    assert_eq!(harness.ask(agent("b"), "b", 0), Order::Wait);
    harness.send(Input::Relayed(parent, Relayed::Calls { awaits_agents: true }));
    let child = run_of(&harness.ask(agent("b"), "b", 0));
    assert_eq!(harness.ask(agent("a"), "a", 1), Order::Wait);
    harness.finish(child, DONE);
    assert_eq!(run_of(&harness.ask(agent("a"), "a", 1)), parent);
}

#[test]
fn a_subagents_own_limit_leaves_the_main_chat_to_claude_and_esc_stops_it() {
    let mut harness = Harness::new(|_| {});
    let step = Step { refusal: refusal(100), model: "haiku".into(), ..harness.step(agent("a"), "a", 0) };
    let run = run_of(&harness.send(Input::Step(step)));
    assert!(matches!(harness.ask(Main, "work", 0), Order::ClaudeBegins { .. }));
    harness.end(Main, "work", Ending::Interrupted);
    assert!(harness.effects.contains(&Effect::Stop { run, why: StopReason::Interrupted }));
}

#[test]
fn fallbacks_step_in_by_order_and_the_plan_is_used_again_at_its_reset() {
    let mut harness = Harness::new(|policy| policy.fallbacks = 2);
    let mut run = harness.cover(Main, "work", 1_000);
    for reset in [Some(at(50)), None] {
        assert_eq!(harness.finish(run, failed(Setback::Spent { until: reset })), Order::Again);
        run = run_of(&harness.ask(Main, "work", 0));
    }
    harness.send(Input::Relayed(run, CALLS));
    harness.now = 50;
    assert!(matches!(harness.ask(Main, "work", 1), Order::Relay { gives_way: Some(Restart::Source), .. }));
    assert_eq!(harness.finish(run, Relayed::Ended(End::Outdated(Restart::Source))), Order::Again);
    run_of(&harness.ask(Main, "work", 1));
    assert_eq!(sources(&harness), [0, 1, 2, 0]);
}

#[test]
fn unfinished_work_resumes_once_at_the_first_reset_and_finished_work_wakes_nobody() {
    let unanswered = Relayed::Ended(End::Finished(LooseEnds { has_unanswered: true, ..NO_LOOSE_ENDS }));
    for (relayed, ending, expected) in [
        (DONE, Ending::Answered, vec![]),
        (TODOS_OPEN, Ending::Answered, vec![105]),
        (UNSAID, Ending::Answered, vec![105]),
        (unanswered, Ending::Answered, vec![105]),
        (failed(Setback::Fatal), Ending::Failed, vec![105]),
        (failed(Setback::Spent { until: Some(at(40)) }), Ending::Failed, vec![45]),
        (failed(Setback::Spent { until: Some(at(400)) }), Ending::Failed, vec![105]),
        (TODOS_OPEN, Ending::Interrupted, vec![]),
    ] {
        let mut harness = night(relayed.clone(), ending);
        let is_announced =
            harness.effects.iter().any(|effect| matches!(effect, Effect::Tell(Notice::WillResume { .. })));
        harness.crash();
        assert_eq!((is_announced, harness.wait_until(1_000)), (!expected.is_empty(), expected), "{relayed:?}");
    }
}

#[test]
fn a_failed_subagent_is_unfinished_work() {
    let mut harness = Harness::new(|_| {});
    let main = harness.cover(Main, "work", 100);
    let sub = harness.cover(agent("a"), "a", 100);
    harness.finish(sub, failed(Setback::Fatal));
    harness.end(agent("a"), "a", Ending::Failed);
    harness.finish(main, DONE);
    harness.end(Main, "work", Ending::Answered);
    assert_eq!(harness.wait_until(200), [105]);
}

#[test]
fn nothing_resumes_once_the_user_has_typed_or_switched_it_off() {
    let mut typed = night(TODOS_OPEN, Ending::Answered);
    typed.send(Input::Prompted { mid_turn: false, takes_over: true });
    let mut off = night(TODOS_OPEN, Ending::Answered);
    off.policy.resumes = false;
    off.crash();
    assert_eq!((typed.wait_until(500), off.wait_until(500)), (vec![], vec![]));
}

#[test]
fn the_hosts_own_auto_continue_goes_first() {
    for (host_continues, expected) in [(true, vec![]), (false, vec![400])] {
        let mut harness = Harness::new(|policy| policy.host_continues = true);
        let run = harness.cover(Main, "work", 100);
        harness.finish(run, failed(Setback::Fatal));
        harness.end(Main, "work", Ending::Failed);
        assert_eq!(harness.wait_until(200), [0; 0]);
        harness.send(Input::Prompted { mid_turn: false, takes_over: host_continues });
        assert_eq!(harness.wait_until(1_000), expected);
    }
}

#[test]
fn a_reset_that_passed_during_the_turn_resumes_at_its_end() {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", 100);
    assert_eq!(harness.wait_until(200), [0; 0]);
    harness.finish(run, TODOS_OPEN);
    harness.end(Main, "work", Ending::Answered);
    assert!(harness.effects.contains(&Effect::Tell(Notice::WillResume { at: at(100), with: Speaker::Claude })));
    assert_eq!(harness.wait_until(300), [200]);
}

#[test]
fn own_turns_are_submitted_one_at_a_time_and_not_into_another_chat() {
    let mut harness = Harness::new(|_| {});
    for (session, prompt) in [("chat", "one"), ("earlier", "lost"), ("chat", "two")] {
        harness.send(Input::Enqueue {
            session: session.into(),
            prompt: Private(prompt.into()),
            origin: Origin::Spoken(Speaker::Codex),
        });
    }
    assert_eq!(harness.wait_until(5), [0]);
    let run = run_of(&harness.ask(Main, "one", 0));
    assert_eq!(harness.wait_until(60), [0; 0]);
    harness.finish(run, DONE);
    harness.end(Main, "one", Ending::Answered);
    assert_eq!(harness.wait_until(200), [60]);
}

#[test]
fn pauses_grow_and_the_next_source_is_tried_after_a_few_minutes() {
    let mut harness = Harness::new(|policy| policy.fallbacks = 1);
    let mut run = harness.cover(Main, "work", 100_000);
    let mut tries = Vec::new();
    while sources(&harness).last() == Some(&0) {
        assert_eq!(harness.finish(run, failed(Setback::Passing)), Order::Again);
        let Order::Pause(until) = harness.ask(Main, "work", 0) else { panic!("no pause") };
        assert_eq!(harness.machine.status(at(harness.now)).retry_at, Some(until));
        harness.now = until.as_second();
        tries.push(harness.now);
        run = run_of(&harness.ask(Main, "work", 0));
    }
    assert_eq!(tries, [2, 7, 22, 52, 112, 120]);
    for (now, is_plans_turn) in [(300, false), (400, true)] {
        harness.send(Input::Relayed(run, CALLS));
        harness.now = now;
        assert!(
            matches!(harness.ask(Main, "work", 1), Order::Relay { gives_way, .. } if gives_way.is_some() == is_plans_turn)
        );
    }
}

#[test]
fn a_script_and_a_brief_give_up_in_time_and_a_chat_never() {
    for (is_script, origin, gives_up) in
        [(true, Origin::Chat, true), (false, Origin::Brief, true), (false, Origin::Chat, false)]
    {
        let mut harness = Harness::new(|policy| {
            policy.mode = Mode::Codex;
            policy.is_script = is_script;
            policy.retry_timeout = jiff::SignedDuration::from_secs(60);
        });
        let orders = [0, 60].map(|now| {
            harness.now = now;
            let step = Step { origin: origin.clone(), ..harness.step(agent("a"), "a", 0) };
            let run = run_of(&harness.send(Input::Step(step)));
            harness.finish(run, failed(Setback::Passing))
        });
        assert_eq!(orders, [Order::Again, if gives_up { Order::GiveUp { asks_claude: false } } else { Order::Again }]);
    }
}

#[test]
fn a_brief_is_codexs_with_no_limit_and_its_failure_wakes_nobody() {
    let mut harness = Harness::new(|_| {});
    let step = Step { origin: Origin::Brief, ..harness.step(agent("a"), "a", 0) };
    let run = run_of(&harness.send(Input::Step(step)));
    assert_eq!(harness.finish(run, failed(Setback::Fatal)), Order::GiveUp { asks_claude: false });
    harness.end(agent("a"), "a", Ending::Failed);
    assert!(!harness.machine.status(at(0)).wants_prompts);
}

#[test]
fn a_context_that_stays_full_gets_less_and_less_and_then_gives_way() {
    let mut harness = Harness::new(|policy| policy.fallbacks = 1);
    let mut run = harness.cover(Main, "work", 100);
    for _ in 0..5 {
        harness.finish(run, failed(Setback::Full));
        run = run_of(&harness.ask(Main, "work", 0));
    }
    let halvings = harness.effects.iter().filter_map(|effect| match effect {
        Effect::Start { assignment, .. } => Some((assignment.source, assignment.halvings)),
        _ => None,
    });
    assert_eq!(halvings.collect::<Vec<_>>(), [(0, 0), (0, 0), (0, 1), (0, 2), (0, 3), (1, 0)]);
}

#[test]
fn a_helper_that_is_told_to_end_leaves_the_resume_to_the_next() {
    let mut harness = night(TODOS_OPEN, Ending::Answered);
    harness.send(Input::Shutdown);
    harness.crash();
    assert_eq!(harness.wait_until(200), [105]);
}

#[test]
fn only_the_next_steps_look_for_a_prompt_that_was_typed_ahead() {
    let mut harness = Harness::new(|_| {});
    let run = harness.cover(Main, "work", 100);
    harness.send(Input::Prompted { mid_turn: true, takes_over: true });
    let looks = (1..5).map(|index| {
        harness.send(Input::Relayed(run, CALLS));
        matches!(harness.ask(Main, "work", index), Order::Relay { has_news: true, .. })
    });
    assert_eq!(looks.collect::<Vec<_>>(), [true, true, false, false]);
}
