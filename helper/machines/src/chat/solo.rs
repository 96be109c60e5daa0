//! The chat's machine with one lane, for a job. A job outlasts Esc and `/clear`, and may have no chat at all.

use handoff::limit::Mode;
use jiff::Timestamp;

use super::messages::{Assignment, Effect, Input, LaneId, Order, Origin, Pick, Policy, Relayed, RunId, Seen, Step};
use super::state::Machine;
use crate::end::End;
use crate::prelude::*;

pub struct Solo {
    machine: Machine,
    step: Step,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    Start(RunId, Assignment),
    PauseUntil(Timestamp),
    /// The last run's end is the job's.
    Over,
}

impl Solo {
    pub fn new(policy: Policy, pick: Pick) -> Self {
        let machine = Machine { policy: Policy { mode: Mode::Codex, is_script: true, ..policy }, ..Machine::default() };
        let step = Step {
            number: 0,
            lane: LaneId::Aside(0),
            turn: String::new(),
            index: 0,
            model: String::new(),
            origin: Origin::Asked(pick),
            refusal: None,
            note_is_due: Some(false),
            seen: Some(Seen::default()),
        };
        Self { machine, step }
    }

    pub fn next(&mut self, now: Timestamp) -> Move {
        let moves = |effect| match effect {
            Effect::Start { run, assignment, .. } => Some(Move::Start(run, assignment)),
            Effect::Order(Order::Pause(until)) => Some(Move::PauseUntil(until)),
            _ => None,
        };
        self.machine.handle(Input::Step(self.step.clone()), now).into_iter().find_map(moves).unwrap_or(Move::Over)
    }

    /// Whether another run follows.
    pub fn goes_on_after(&mut self, run: RunId, end: End, now: Timestamp) -> bool {
        self.machine.handle(Input::Closed(run), now);
        self.machine.handle(Input::Relayed(run, Relayed::Ended(end)), now).contains(&Effect::Order(Order::Again))
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use standin::Setback;

    use super::*;
    use crate::chat::harness::at;

    #[test]
    fn a_job_is_retried_then_passed_on_and_ends_when_no_source_is_left() {
        let patience = SignedDuration::from_mins(10);
        let policy = Policy { fallbacks: 1, retry_timeout: patience, fallback_after: patience, ..Policy::default() };
        let mut solo = Solo::new(policy, Pick::default());
        let mut fail = |second, kind: Setback| {
            let Move::Start(run, assignment) = solo.next(at(second)) else { panic!("no run at {second}") };
            (assignment.source, solo.goes_on_after(run, End::Failed(kind.because("No.")), at(second)))
        };
        assert_eq!(fail(0, Setback::Passing), (0, true));
        assert_eq!(fail(2, Setback::Spent { until: None }), (0, true));
        assert_eq!(fail(2, Setback::Unusable), (1, false));
    }
}
