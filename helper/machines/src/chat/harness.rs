//! A machine with a clock, for the tests of its rules.

use handoff::limit::{Refusal, Response};
use jiff::Timestamp;
use protocol::Ending;
use standin::Setback;

use super::messages::{Effect, Input, LaneId, Order, Origin, Policy, Private, Relayed, RunId, Seen, Step};
use super::state::Machine;
use crate::End;

pub(crate) struct Harness {
    pub machine: Machine,
    pub policy: Policy,
    /// Unix seconds.
    pub now: i64,
    /// Every effect so far.
    pub effects: Vec<Effect>,
    steps: u32,
}

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub(crate) fn refusal(reset: i64) -> Option<Refusal> {
    let headers = [("status", "rejected".to_owned()), ("reset", reset.to_string())];
    let headers = headers.map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value)).into();
    Some(Refusal { response: Some(Response { status: 429, headers }), ..Refusal::default() })
}

pub(crate) fn failed(kind: Setback) -> Relayed {
    Relayed::Ended(End::Failed(kind.because("It has failed.")))
}

pub(crate) fn agent(name: &str) -> LaneId {
    LaneId::Subagent(name.into())
}

impl Harness {
    pub(crate) fn new(change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = Policy {
            session: "chat".into(),
            model: "opus".into(),
            slots: 2,
            resumes: true,
            fallback_after: jiff::SignedDuration::from_mins(2),
            ..Policy::default()
        };
        change(&mut policy);
        let mut harness = Self { machine: Machine::default(), policy, now: 0, effects: Vec::new(), steps: 0 };
        harness.send(Input::Configure(harness.policy.clone()));
        harness
    }

    pub(crate) fn send(&mut self, input: Input) -> Order {
        let effects = self.machine.handle(input, at(self.now));
        let mut orders = effects
            .iter()
            .filter_map(|effect| if let Effect::Order(order) = effect { Some(order.clone()) } else { None });
        let order = orders.next().unwrap_or(Order::Nothing);
        assert_eq!(orders.next(), None);
        self.effects.extend(effects);
        order
    }

    /// Puts a new helper in the place of a killed one.
    pub(crate) fn crash(&mut self) {
        let memory = serde_json::from_str(&serde_json::to_string(self.machine.memory()).unwrap()).unwrap();
        self.machine = Machine::remembering(memory);
        self.send(Input::Configure(self.policy.clone()));
    }

    /// A step whose turn's id is also the text of its prompt.
    pub(crate) fn step(&mut self, lane: LaneId, turn: &str, index: u32) -> Step {
        self.steps += 1;
        let seen = Some(Seen { request: Private(turn.into()), cue: Private(turn.into()), last_speaker: None });
        Step {
            number: self.steps,
            lane,
            turn: turn.into(),
            index,
            model: "opus".into(),
            origin: Origin::Chat,
            refusal: None,
            note_is_due: Some(false),
            seen,
        }
    }

    pub(crate) fn ask(&mut self, lane: LaneId, turn: &str, index: u32) -> Order {
        let step = self.step(lane, turn, index);
        self.send(Input::Step(step))
    }

    /// Claude refuses the first step of `turn` until `reset`, and Codex is given it.
    #[track_caller]
    pub(crate) fn cover(&mut self, lane: LaneId, turn: &str, reset: i64) -> RunId {
        let step = Step { refusal: refusal(reset), ..self.step(lane, turn, 0) };
        run_of(&self.send(Input::Step(step)))
    }

    pub(crate) fn finish(&mut self, run: RunId, relayed: Relayed) -> Order {
        self.send(Input::Closed(run));
        self.send(Input::Relayed(run, relayed))
    }

    pub(crate) fn end(&mut self, lane: LaneId, turn: &str, ending: Ending) -> Order {
        self.send(Input::TurnEnded { lane, turn: turn.into(), ending })
    }

    /// Lets time pass, and returns the seconds at which a prompt was submitted.
    pub(crate) fn wait_until(&mut self, end: i64) -> Vec<i64> {
        let mut submitted_at = Vec::new();
        while let Some(deadline) = self.machine.deadline(at(self.now)).filter(|deadline| *deadline <= at(end)) {
            let before = self.effects.len();
            self.now = self.now.max(deadline.as_second());
            self.send(Input::Timeout);
            if self.effects[before..].iter().any(|effect| matches!(effect, Effect::Submit { .. })) {
                submitted_at.push(self.now);
            }
        }
        self.now = end;
        submitted_at
    }
}

#[track_caller]
pub(crate) fn run_of(order: &Order) -> RunId {
    let Order::Relay { run, .. } = order else { panic!("Codex was not given the step: {order:?}") };
    *run
}
