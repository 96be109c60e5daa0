//! A run's driver, with a model that goes only by what its thread holds.

use serde_json::json;
use standin::{Event, Pulse, Setback};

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
                    self.thread = (!tally.is_thread_behind).then_some((run.source, knows));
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
        let deadline = run.machine.deadline().expect("a run waits for nothing").as_second();
        match self.sources.trouble(run.source, self.chat.now) {
            Some((Trouble::Silence, _)) => {
                self.chat.now = deadline + if self.happens(100, "sleeps") { 600 } else { 0 };
                return Input::Timeout;
            }
            Some((Trouble::Outage, _)) => {
                self.chat.now += self.random.i64(0..15);
                return failure(Setback::Passing);
            }
            Some((Trouble::Spent, reset)) => return failure(Setback::Spent { until: Some(at(reset)) }),
            Some((Trouble::SignedOut, _)) => return failure(Setback::Unusable),
            None => self.wasted = 0,
        }
        self.chat.now += self.random.i64(1..15);
        if self.happens(30, "deaths") {
            return failure(Setback::Died);
        } else if run.knows.as_ref().is_some_and(|it| it.len() > 2)
            && run.call.is_some()
            && self.happens(30, "full contexts")
        {
            return failure(Setback::Full);
        } else if !std::mem::take(&mut run.was_empty) && run.call.is_some() && self.happens(20, "empty replies") {
            run.was_empty = true;
            return Input::StandIn(Event::Done(Ok(())));
        }
        match run.knows.as_ref().and_then(|knows| (0..self.actions).find(|action| !knows.contains(action))) {
            Some(action) => tool_call("Bash", json!({"command": action.to_string()})),
            None => {
                run.inputs.push_back(Input::StandIn(Event::Done(Ok(()))));
                Input::StandIn(Event::Text { item: "last".into(), text: "Done.".into() })
            }
        }
    }
}

fn failure(kind: Setback) -> Input {
    Input::StandIn(Event::Done(Err(kind.because("It has failed."))))
}
