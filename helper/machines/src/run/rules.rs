//! The rules of a run, one to a test.

use handoff::ledger::Completion;
use handoff::results::ToolResult;
use jiff::SignedDuration;
use protocol::HostCall;
use serde_json::{Value, json};
use standin::{Action, Event, Finished, Flaw, Pulse, Setback, ToolCall};

use super::{Effect, Input, Machine, Results, Terms};
use crate::chat::harness::at;
use crate::{End, Restart};

pub(crate) fn tool_call(tool: &str, arguments: Value) -> Input {
    Input::StandIn(Event::ToolCall(ToolCall { request: Value::Null, tool: tool.into(), arguments }))
}

pub(crate) fn host_call(id: &str, name: &str) -> HostCall {
    let id = id.into();
    let name = name.into();
    let unanswered = String::new();
    HostCall {
        id,
        name,
        input: Value::Null,
        needs_ruling: false,
        is_of_patch: false,
        timeout_ms: 0,
        unanswered,
        byline: None,
    }
}

/// Each call's id, and whether it has failed.
pub(crate) fn results(calls: &[(&str, bool)]) -> Results {
    let result = |(id, failed): &(&str, bool)| ((*id).to_owned(), ToolResult { failed: *failed, ..Default::default() });
    Results { by_id: calls.iter().map(result).collect(), ..Results::default() }
}

const LOOP: Option<Setback> = Some(Setback::Flawed(Flaw::Loop));

struct Run(Machine);

impl Run {
    fn new(through_host: bool) -> Self {
        let terms = Terms { through_host, silence_timeout: SignedDuration::from_secs(50), ..Terms::default() };
        Self(Machine::new(terms, at(0)))
    }

    fn asking_status() -> Self {
        Self(Machine::new(Terms { through_host: true, asks_status: true, ..Terms::default() }, at(0)))
    }

    /// The model ends its turn with `words`.
    fn close(&mut self, words: &str) -> Vec<Effect> {
        self.hear(text(words));
        self.hear(Event::Done(Ok(())))
    }

    fn print(&mut self, command: &str, output: String) -> Vec<Effect> {
        self.ask(command, &["Bash"]);
        let by_id = [("Bash".to_owned(), ToolResult { text: output, ..Default::default() })].into();
        self.send(Input::Results(Results { by_id, ..Results::default() }))
    }

    fn send(&mut self, input: Input) -> Vec<Effect> {
        self.0.handle(input, at(0))
    }

    fn hear(&mut self, event: Event) -> Vec<Effect> {
        self.send(Input::StandIn(event))
    }

    /// The model asks for `command`, which becomes these calls of the host's.
    fn ask(&mut self, command: &str, calls: &[&str]) -> Vec<Effect> {
        let Some(Effect::Translate(request)) = self.send(tool_call("Bash", json!({"command": command}))).pop() else {
            panic!("the call was not taken")
        };
        let call = |name: &&str| HostCall { is_of_patch: calls.len() > 1, ..host_call(name, name) };
        self.send(Input::Translated(request, Ok(calls.iter().map(call).collect())))
    }

    fn run(&mut self, command: &str, fails: bool) -> Vec<Effect> {
        self.ask(command, &["Bash"]);
        self.send(Input::Results(results(&[("Bash", fails)])))
    }

    /// Lets time pass with this `pulse` until the run ends, and returns the second at which it does.
    fn stay_silent(&mut self, pulse: Pulse) -> (i64, Option<Setback>) {
        loop {
            let now = self.0.deadline().unwrap();
            assert!(matches!(self.0.handle(Input::Timeout, now)[..], [Effect::FeelPulse]));
            if let Some(kind) = failure(&self.0.handle(Input::Pulse(pulse), now)) {
                return (now.as_second(), Some(kind));
            }
        }
    }
}

fn failure(effects: &[Effect]) -> Option<Setback> {
    match effects.last()? {
        Effect::End(End::Failed(failure)) => Some(failure.kind),
        _ => None,
    }
}

fn reply(effects: &[Effect]) -> &str {
    effects.iter().find_map(|it| if let Effect::Reply { text, .. } = it { Some(&**text) } else { None }).unwrap()
}

fn text(text: &str) -> Event {
    Event::Text { item: text.into(), text: text.into() }
}

#[test]
fn a_call_that_is_refused_for_want_of_a_checkpoint_is_answered_and_the_run_goes_on() {
    let mut run = Run::new(true);
    let Some(Effect::Calls(calls)) = run.ask("x", &["Write", "Bash"]).pop() else { panic!("no calls") };
    let effects = run.send(Input::Results(Results::refusing(&calls, "No room.", "Make room.")));
    assert!(matches!(&effects[..], [Effect::Record(settled), Effect::Reply { is_success: false, text, .. }]
        if settled.was_declined() && text.contains("No room.")));
}

#[test]
fn a_file_is_removed_only_once_what_replaces_it_is_written() {
    for fails in [false, true] {
        let mut run = Run::new(true);
        assert!(matches!(run.ask("move", &["Write", "Bash"]).last(), Some(Effect::Calls(calls)) if calls.len() == 1));
        let effects = run.send(Input::Results(results(&[("Write", fails)])));
        match effects.last() {
            Some(Effect::Calls(calls)) => assert!(!fails && calls[0].name == "Bash"),
            _ => assert!(
                fails && reply(&effects).contains("failed: Write") && reply(&effects).contains("not tried: Bash")
            ),
        }
    }
}

#[test]
fn an_empty_reply_is_prompted_once_and_is_never_the_answer() {
    let mut run = Run::new(true);
    run.hear(text("I will run it."));
    run.run("make", false);
    assert!(matches!(run.hear(Event::Done(Ok(())))[..], [Effect::Prompt(_)]));
    run.hear(text(" \n"));
    assert_eq!(failure(&run.hear(Event::Done(Ok(())))), Some(Setback::Refused));
    assert_eq!(run.0.tally().answer, "");
}

#[test]
fn an_image_is_an_answer() {
    let mut run = Run::new(false);
    run.hear(Event::Finished(Finished::plain("image".into(), Action::Image)));
    assert!(matches!(run.hear(Event::Done(Ok(())))[..], [Effect::End(End::Finished(_))]));
}

#[test]
fn a_loop_is_named_and_then_stopped_whether_its_calls_fail_succeed_or_take_turns() {
    for (first_fails, second_fails) in [(true, true), (false, true), (false, false)] {
        let mut run = Run::new(true);
        run.run("cat wait.rs", first_fails);
        for round in 1..8 {
            for (command, fails) in [("make", second_fails), ("cat wait.rs", first_fails)] {
                assert_eq!(reply(&run.run(command, fails)).contains("Do not repeat"), round >= 3);
            }
        }
        assert_eq!(failure(&run.run("make", second_fails)), LOOP);
    }
}

#[test]
fn a_number_that_moves_is_progress_and_a_time_is_not() {
    let mut run = Run::new(true);
    for number in 0..60 {
        assert!(!reply(&run.print("./migrate next", format!("{number}/60 applied"))).contains("Do not repeat"));
    }
    let ends = (0..8).map(|time| failure(&run.print("pytest", format!("3 passed in 0.{time}s (02:14:0{time})"))));
    assert_eq!(ends.collect::<Vec<_>>().pop(), Some(LOOP));
}

#[test]
fn one_sentence_over_and_over_is_a_loop_and_a_long_text_is_not() {
    for piece in ["I will now run the tests. ", "the "] {
        let mut run = Run::new(true);
        assert_eq!((0..9_000).find_map(|_| failure(&run.hear(text(piece)))), LOOP);
    }
    let mut run = Run::new(true);
    let code = |number| text(&format!("fn case_{number}() {{\n    check_all();\n}}\n"));
    assert_eq!((0..2_000).find_map(|number| failure(&run.hear(code(number)))), None);
}

#[test]
fn an_answer_that_does_not_say_how_the_request_stands_is_told_to_go_on_twice() {
    let mut run = Run::asking_status();
    for _ in 0..5 {
        assert!(matches!(run.close("Steps 2 and 3 remain. Shall I go on?")[..], [Effect::Prompt(_)]));
        assert!(matches!(run.close("Bash({})")[..], [Effect::Prompt(_)]));
        run.run("sleep 1", false);
    }
    run.close("One.");
    run.close("Two.");
    let effects = run.close("Three.");
    assert!(matches!(effects[..], [Effect::End(End::Finished(ends))] if ends.completion == Completion::Unknown));
}

#[test]
fn a_status_alone_confirms_the_answer_before_it() {
    for (status, expected) in [("done", Completion::Done), ("waiting", Completion::Waiting)] {
        let mut run = Run::asking_status();
        run.close("All is ported.");
        let effects = run.close(&format!("<nightshift>{status}</nightshift>"));
        assert!(matches!(effects[..], [Effect::End(End::Finished(ends))] if ends.completion == expected));
        assert_eq!(run.0.tally().answer, "All is ported.");
    }
}

#[test]
fn a_status_from_before_an_action_does_not_count_and_one_that_stays_unfinished_is_a_loop() {
    let mut run = Run::asking_status();
    run.hear(text("Done. <nightshift>done</nightshift>"));
    run.run("make", true);
    let ends =
        [1, 2, 3].map(|try_| failure(&run.close(&format!("Not yet, {try_}. <nightshift>unfinished</nightshift>"))));
    assert_eq!(ends, [None, None, LOOP]);
}

#[test]
fn a_patch_is_applied_whole_before_claude_takes_over() {
    let mut run = Run::new(true);
    run.ask("move", &["Write", "Bash"]);
    let effects = run.send(Input::Results(Results { then: Some(Restart::Claude), ..results(&[("Write", false)]) }));
    assert!(matches!(effects.last(), Some(Effect::Calls(_))));
    let effects = run.send(Input::Results(results(&[("Bash", false)])));
    assert!(matches!(effects[..], [Effect::Record(_), Effect::Interrupt, Effect::End(End::Outdated(Restart::Claude))]));
}

#[test]
fn a_loop_with_the_stand_ins_own_tools_is_stopped_too() {
    let mut run = Run::new(false);
    let mut fail = |n: u32| {
        let command = Finished::plain(n.to_string(), Action::Command("make".into()));
        run.hear(Event::Finished(Finished { exit_code: Some(2), output: format!("failed in {n} s"), ..command }))
    };
    let warnings = (1..8).filter(|n| matches!(fail(*n).last(), Some(Effect::Steer(_)))).count();
    assert_eq!((warnings, failure(&fail(8))), (5, LOOP));
}

#[test]
fn polling_and_trying_again_after_a_change_are_no_loop() {
    let mut run = Run::new(true);
    for _ in 0..60 {
        assert_eq!(reply(&run.run("sleep 5; curl localhost", true)), "");
    }
    for _ in 0..60 {
        run.run("sleep 30", false);
        assert_eq!(reply(&run.run("gh run view", false)), "");
    }
    for line in 0..60 {
        run.run(&format!("sed -i {line}s/a/b/ main.c"), false);
        assert_eq!(reply(&run.run("make", true)), "");
    }
}

#[test]
fn a_call_is_seen_to_its_end_although_the_stand_in_has_died() {
    let mut run = Run::new(true);
    run.ask("make", &["Bash"]);
    assert!(run.hear(Event::Done(Err(Setback::Passing.because("Gone.")))).is_empty());
    assert!(!run.0.is_listening() && run.0.deadline().is_none());
    let effects = run.send(Input::Results(results(&[("Bash", false)])));
    assert!(matches!(effects[..], [Effect::Record(_), Effect::End(End::Failed(_))]));
    assert!(run.0.tally().is_thread_behind);
}

#[test]
fn the_last_results_are_recorded_and_not_replied() {
    let mut run = Run::new(true);
    run.ask("make", &["Bash"]);
    let effects = run.send(Input::Results(Results { then: Some(Restart::Folder), ..results(&[("Bash", false)]) }));
    assert!(matches!(effects[..], [Effect::Interrupt, Effect::Record(_), Effect::End(End::Outdated(_))]));
    assert!(run.send(Input::Stop(End::Stopped)).is_empty());
}

#[test]
fn silence_is_borne_for_as_long_as_its_reason_allows() {
    assert_eq!(Run::new(true).stay_silent(Pulse::AwaitsModel), (50, Some(Setback::Passing)));
    assert_eq!(Run::new(true).stay_silent(Pulse::Frozen), (20, Some(Setback::Died)));
    assert_eq!(Run::new(false).stay_silent(Pulse::InTool), (3_630, Some(Setback::Passing)));
}

#[test]
fn a_machine_that_has_slept_is_no_silent_stand_in() {
    let mut run = Run::new(true);
    assert!(run.0.handle(Input::Timeout, at(9_000)).is_empty());
    assert_eq!(run.stay_silent(Pulse::AwaitsModel).0, 9_050);
}
