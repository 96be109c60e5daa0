//! What holds for any order of limits, cancellations, queued prompts, crashes and late results.
//!
//! `SEED=n` runs one seed alone, and `CASES=n` sets how many are run.

use std::collections::BTreeMap;

use fastrand::Rng;
use handoff::ledger::Completion;
use handoff::limit::Mode;
use protocol::Ending;
use standin::{Flaw, Setback};

use super::harness::{Harness, agent, at, failed, refusal};
use super::messages::{Effect, Input, LaneId, Notice, Order, Pick, Private, Relayed, RunId, Step};
use crate::{End, LooseEnds, Restart};

/// What an observer knows from the inputs and the effects alone.
struct Observer {
    harness: Harness,
    random: Rng,
    /// The turn and the next step's index, for each lane of the host's.
    turns: BTreeMap<LaneId, (String, u32)>,
    made: u32,
    runs: BTreeMap<RunId, RunSeen>,
    /// Inputs of turns that have ended, which may yet arrive.
    late: Vec<Input>,
    has_been_limited: bool,
    /// The reset that was announced, and not since called off.
    announced: Option<i64>,
    resumed: Vec<i64>,
}

#[derive(Clone)]
struct RunSeen {
    lane: LaneId,
    turn: String,
    is_stopped: bool,
    is_closed: bool,
    holds_slot: bool,
}

#[test]
fn any_order_of_events_keeps_the_rules() {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("CASES").unwrap_or(300), |seed| seed..seed + 1);
    let mut runs = 0;
    let mut resumes = 0;
    for seed in seeds.clone() {
        let played = std::panic::catch_unwind(|| Observer::new(seed).play());
        let (more_runs, more_resumes) = played.unwrap_or_else(|_| panic!("run it again with SEED={seed}"));
        runs += more_runs;
        resumes += more_resumes;
    }
    assert!(
        seeds.count() < 100 || (runs > 1_000 && resumes > 10),
        "too little happened: {runs} runs, {resumes} resumes"
    );
}

impl Observer {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let harness = Harness::new(|policy| {
            policy.mode = [Mode::Auto, Mode::Auto, Mode::Auto, Mode::Codex, Mode::Claude][random.usize(..5)];
            policy.fallbacks = random.usize(..3);
            policy.slots = random.usize(1..3);
            policy.host_continues = random.bool();
        });
        Self {
            harness,
            random,
            turns: Default::default(),
            made: Default::default(),
            runs: Default::default(),
            late: Default::default(),
            has_been_limited: Default::default(),
            announced: Default::default(),
            resumed: Default::default(),
        }
    }

    fn play(mut self) -> (usize, usize) {
        for _ in 0..300 {
            let lane = [LaneId::Main, LaneId::Main, LaneId::Main, agent("a"), agent("b"), agent("c")]
                [self.random.usize(..6)]
            .clone();
            match self.random.u8(..20) {
                0..8 => self.step(lane),
                8..12 => self.end_turn(&lane),
                12 | 13 => self.close_runs(false),
                14 | 15 => self.pass_time(),
                16 => self.arrive_late(),
                17 => {
                    let takes_over = self.random.bool();
                    self.announced.take_if(|_| takes_over);
                    self.send(Input::Prompted { mid_turn: self.turns.contains_key(&LaneId::Main), takes_over });
                }
                18 if self.random.u8(..6) == 0 => {
                    self.runs.clear();
                    self.late.clear();
                    self.harness.crash();
                }
                _ => {
                    for lane in &self.turns.keys().cloned().collect::<Vec<_>>() {
                        self.end_turn(lane);
                    }
                }
            }
        }
        self.send(Input::Shutdown);
        assert!(self.runs.values().all(|run| run.is_stopped), "a run was left going");
        self.close_runs(true);
        assert_eq!(self.harness.machine.status(at(self.harness.now)).open_runs, 0);
        (
            self.harness.effects.iter().filter(|effect| matches!(effect, Effect::Start { .. })).count(),
            self.resumed.len(),
        )
    }

    /// Plays one step as `steps::route` does. It must come to an end.
    fn step(&mut self, lane: LaneId) {
        if !self.turns.contains_key(&lane) {
            self.made += 1;
            let is_asked = lane == LaneId::Main && self.random.u8(..5) == 0;
            let turn = format!("{} {}", if is_asked { "asked" } else { "turn" }, self.made);
            if is_asked {
                self.announced = None;
                self.send(Input::Asked(Private(turn.clone()), Pick::default()));
            }
            self.turns.insert(lane.clone(), (turn, 0));
        }
        let (turn, index) = self.turns[&lane].clone();
        self.turns.insert(lane.clone(), (turn.clone(), index + 1));
        let mut step = self.harness.step(lane.clone(), &turn, index);
        let mut withheld = step.seen.take_if(|_| self.random.bool());
        for attempt in 0.. {
            assert!(attempt < 60, "a step never ends");
            match self.send(Input::Step(step.clone())) {
                Order::NeedContext => step.seen = Some(withheld.take().expect("the context is asked for twice")),
                Order::Again => {}
                Order::Pause(until) => self.harness.now = until.as_second(),
                Order::Wait if self.runs.values().any(|run| run.is_stopped && !run.is_closed) => self.close_runs(true),
                Order::Wait => {
                    assert!(
                        lane != LaneId::Main && self.slots_held() >= self.harness.policy.slots,
                        "a step waits for nothing"
                    );
                    return;
                }
                Order::Relay { run, .. } => {
                    assert!(
                        self.runs[&run].turn == turn && !self.runs[&run].is_stopped,
                        "a step was given another turn's run"
                    );
                    self.runs.entry(run).and_modify(|run| run.holds_slot = true);
                    assert!(self.slots_held() <= self.harness.policy.slots);
                    step.refusal = None;
                    if self.relay(run, attempt) != Order::Again {
                        return;
                    }
                }
                Order::HandBack if attempt > 0 => return,
                order => {
                    assert!(!turn.starts_with("asked") || index > 0, "Claude was given a /codex prompt: {order:?}");
                    if step.refusal.is_some() || self.random.bool() {
                        return;
                    }
                    self.has_been_limited = true;
                    step = Step {
                        refusal: refusal(self.harness.now + self.random.i64(1..900)),
                        ..self.harness.step(lane.clone(), &turn, index)
                    };
                }
            }
        }
    }

    fn relay(&mut self, run: RunId, attempt: u32) -> Order {
        let relayed = match self.random.u8(..if attempt < 10 { 16 } else { 7 }) {
            0..3 => Relayed::Calls { awaits_agents: self.random.bool() },
            3..5 => Relayed::Ended(End::Finished(LooseEnds {
                completion: if self.random.bool() { Completion::Done } else { Completion::Unknown },
                has_todos: self.random.bool(),
                has_unanswered: self.random.u8(..4) == 0,
            })),
            5 => failed(Setback::Fatal),
            6 => Relayed::HungUp,
            7 => Relayed::Ended(End::Outdated(Restart::Prompt)),
            8 | 9 => failed(Setback::Passing),
            10 => failed(Setback::Full),
            11 => failed(Setback::Refused),
            12 => failed(Setback::Flawed(Flaw::Content)),
            13 => Relayed::Ended(End::Outdated(Restart::Claude)),
            _ => failed(Setback::Spent {
                until: self.random.bool().then(|| at(self.harness.now + self.random.i64(-5..600))),
            }),
        };
        self.runs.entry(run).and_modify(|run| run.holds_slot = relayed == Relayed::Calls { awaits_agents: false });
        self.send(Input::Relayed(run, relayed))
    }

    fn end_turn(&mut self, lane: &LaneId) {
        let Some((turn, index)) = self.turns.remove(lane) else { return };
        let ending = [Ending::Answered, Ending::Answered, Ending::Failed, Ending::Interrupted][self.random.usize(..4)];
        let ended = Input::TurnEnded { lane: lane.clone(), turn: turn.clone(), ending };
        let order = self.send(ended.clone());
        self.announced.take_if(|_| *lane == LaneId::Main && ending == Ending::Interrupted && order != Order::Nothing);
        let own: Vec<_> = self.runs.iter().filter(|(_, run)| run.turn == turn).collect();
        assert!(own.iter().all(|(_, run)| run.is_stopped), "a run has outlived its turn");
        self.late.extend(own.iter().flat_map(|(id, _)| {
            [Relayed::HungUp, failed(Setback::Fatal)].map(|relayed| Input::Relayed(**id, relayed))
        }));
        self.late.extend([ended, Input::Step(self.harness.step(lane.clone(), &turn, index))]);
    }

    fn arrive_late(&mut self) {
        if !self.late.is_empty() {
            self.send(Input::Timeout);
            let input = self.late.swap_remove(self.random.usize(..self.late.len()));
            let before = self.harness.effects.len();
            self.send(input);
            assert_eq!(self.harness.effects[before..], [], "a late input had an effect");
        }
    }

    fn pass_time(&mut self) {
        let machine = &self.harness.machine;
        let now = at(self.harness.now);
        self.harness.now += self.random.i64(0..400);
        let later = at(self.harness.now);
        if machine.deadline(now).is_none_or(|deadline| later < deadline) {
            let mut asked_early = machine.clone();
            assert_eq!(asked_early.handle(Input::Timeout, later), [], "something was due before the deadline");
            assert_eq!(asked_early.status(later), machine.status(now), "the status changed before the deadline");
        }
        self.send(Input::Timeout);
        let deadline = self.harness.machine.deadline(later);
        assert!(deadline.is_none_or(|deadline| deadline > later), "a timeout has left its deadline standing");
    }

    fn close_runs(&mut self, all: bool) {
        for (id, run) in self.runs.clone() {
            if run.is_stopped && !run.is_closed && (all || self.random.bool()) {
                self.runs.insert(id, RunSeen { is_closed: true, ..run });
                self.send(Input::Closed(id));
            }
        }
    }

    fn slots_held(&self) -> usize {
        self.runs.values().filter(|run| run.lane != LaneId::Main && run.holds_slot && !run.is_stopped).count()
    }

    fn send(&mut self, input: Input) -> Order {
        let before = self.harness.effects.len();
        let order = self.harness.send(input);
        for effect in self.harness.effects[before..].iter().cloned() {
            match effect {
                Effect::Start { run, lane, assignment } => {
                    let turn = self.turns[&lane].0.clone();
                    let mode = self.harness.policy.mode;
                    let is_due = turn.starts_with("asked")
                        || mode == Mode::Codex
                        || (mode == Mode::Auto && self.has_been_limited);
                    assert!(
                        is_due && assignment.source <= self.harness.policy.fallbacks,
                        "Codex was given a turn with no cause"
                    );
                    assert!(
                        self.runs.values().all(|other| other.lane != lane || other.is_closed),
                        "two runs share a lane"
                    );
                    let seen = RunSeen { lane, turn, is_stopped: false, is_closed: false, holds_slot: false };
                    assert!(self.runs.insert(run, seen).is_none());
                }
                Effect::Stop { run, .. } => {
                    assert!(!std::mem::replace(&mut self.runs.get_mut(&run).unwrap().is_stopped, true));
                }
                Effect::Tell(Notice::WillResume { at, .. }) => self.announced = Some(at.as_second()),
                Effect::Submit { .. } => {
                    let reset =
                        self.announced.take().expect("work was resumed unannounced, or after the user had stepped in");
                    assert!(
                        reset <= self.harness.now && !self.resumed.contains(&reset),
                        "work was resumed early, or twice"
                    );
                    assert!(self.runs.values().all(|run| run.is_stopped));
                    self.resumed.push(reset);
                }
                Effect::Tell(_) | Effect::Order(_) | Effect::Probe(_) => {}
            }
        }
        order
    }
}
