//! A run's driver, with a model that goes only by what its thread holds.

use serde_json::json;
use standin::{Event, Flaw, Pulse, Setback};

use super::night::{Night, Run};
use super::sources::Trouble;
use crate::End;
use crate::chat::Relayed;
use crate::chat::harness::at;
use crate::run::rules::{host_call, tool_call};
use crate::run::{Effect, Input};

impl Night {
    /// Drives `run` until the step is complete.
    pub(super) fn relay(&mut self, run: &mut Run) -> Relayed {
        for _ in 0..1_000 {
            let input = run.inputs.pop_front().unwrap_or_else(|| self.ask_model(run));
            let mut relayed = None;
            for effect in run.machine.handle(input, at(self.chat.now)) {
                relayed = self.carry_out(run, effect).or(relayed);
            }
            if let Some(relayed) = relayed {
                return relayed;
            }
        }
        panic!("a run never ends");
    }

    fn carry_out(&mut self, run: &mut Run, effect: Effect) -> Option<Relayed> {
        match effect {
            Effect::Translate(asker) => {
                let call = host_call(asker.arguments["command"].as_str()?, "Bash");
                run.inputs.push_back(Input::Translated(asker, Ok(vec![call])));
            }
            Effect::Calls(calls) => {
                run.call = calls[0].id.parse().ok();
                if self.happens(25, "deaths during a call") {
                    run.inputs.push_back(failure(Setback::Died));
                }
                return Some(Relayed::Calls { awaits_agents: false });
            }
            Effect::Record(settled) => assert!(self.recorded.insert(settled.call.id.parse().unwrap())),
            Effect::Reply { to: call, .. } => {
                run.knows.as_mut()?.insert(call.arguments["command"].as_str()?.parse().ok()?);
            }
            Effect::FeelPulse => {
                let pulse = if self.happens(30, "freezes") { Pulse::Frozen } else { Pulse::AwaitsModel };
                run.inputs.push_back(Input::Pulse(pulse));
            }
            Effect::End(ending) => {
                let tally = run.machine.tally();
                if let Some(knows) = run.knows.take() {
                    self.thread = (!tally.is_thread_behind).then_some((run.source, knows, run.is_clean));
                }
                let has_finished = matches!(ending, End::Finished(_));
                assert!(!has_finished || !tally.answer.is_empty(), "an empty reply was taken for an answer");
                return Some(Relayed::Ended(ending));
            }
            _ => {}
        }
        None
    }

    fn ask_model(&mut self, run: &mut Run) -> Input {
        if let Some(trouble) = self.sources.trouble(run.source, self.chat.now) {
            return self.suffer(run, trouble);
        }
        self.idle_spans.clear();
        self.chat.now += self.random.i64(1..15);
        let Some(knows) = &run.knows else { return last_words(run, "The gist.") };
        let next = (0..self.actions).find(|action| !knows.contains(action));
        if self.flagged.is_some_and(|action| knows.contains(&action)) && !run.is_clean {
            self.happenings.push("refusals for content");
            return failure(Setback::Flawed(Flaw::Content));
        }
        if self.happens(30, "deaths") {
            return failure(Setback::Died);
        }
        if knows.len() > 2 && run.call.is_some() && self.happens(30, "full contexts") {
            return failure(Setback::Full);
        }
        let Some(action) = next else { return last_words(run, "Done. <nightshift>done</nightshift>") };
        if run.call.is_some() && self.sticks_at.take_if(|at| *at == action).is_some() {
            self.happenings.push("loops");
            return last_words(run, &"I will do it now. ".repeat(100));
        }
        let may_stop = !std::mem::take(&mut run.has_stopped) && run.call.is_some();
        if may_stop && self.happens(20, "empty replies") {
            run.has_stopped = true;
            return Input::StandIn(Event::Done(Ok(())));
        }
        if may_stop && self.happens(20, "early stops") {
            run.has_stopped = true;
            return last_words(run, "Some steps remain. Shall I go on?");
        }
        tool_call("Bash", json!({"command": action.to_string()}))
    }

    fn suffer(&mut self, run: &Run, trouble: Trouble) -> Input {
        let deadline = run.machine.deadline().expect("a run waits for nothing").as_second();
        match trouble {
            Trouble::Silence => {
                self.chat.now = deadline + if self.happens(100, "sleeps") { 600 } else { 0 };
                Input::Timeout
            }
            Trouble::Outage => {
                self.chat.now += self.random.i64(0..15);
                failure(Setback::Passing)
            }
            Trouble::BadRequests => {
                self.happenings.push("bad requests");
                failure(Setback::Refused)
            }
            Trouble::Denials => {
                self.happenings.push("denials");
                failure(Setback::Denied)
            }
            Trouble::EmptyReplies => Input::StandIn(Event::Done(Ok(()))),
            Trouble::Spent(stated) => failure(Setback::Spent { until: Some(at(stated)) }),
            Trouble::OutOfCredit => failure(Setback::Spent { until: None }),
            Trouble::SignedOut => failure(Setback::Unusable),
        }
    }
}

fn last_words(run: &mut Run, text: &str) -> Input {
    run.inputs.push_back(Input::StandIn(Event::Done(Ok(()))));
    Input::StandIn(Event::Text { item: format!("{:?} {text}", run.call), text: text.into() })
}

fn failure(kind: Setback) -> Input {
    Input::StandIn(Event::Done(Err(kind.because("It has failed."))))
}
