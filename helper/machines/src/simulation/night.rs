//! The host's side of one night: its turns and steps, its tools, and Claude.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use fastrand::Rng;
use handoff::Speaker;
use jiff::SignedDuration;
use protocol::Ending;
use standin::Flaw;

use super::sources::{HOUR, Sources};
use crate::chat::harness::{Harness, at, refusal};
use crate::chat::{Effect, Input, LaneId, Order, Relayed, RunId, Source, Step};
use crate::run::rules::results;
use crate::run::{Input as RunInput, Machine, Results, Terms};
use crate::{End, Restart};

pub(super) struct Night {
    pub chat: Harness,
    pub random: Rng,
    pub sources: Sources,
    /// The reset that Claude names, and the second from which it truly answers.
    pub claude_reset: i64,
    pub claude_returns: i64,
    /// An action whose result no provider takes.
    pub flagged: Option<u32>,
    /// An action before which the model gets stuck, once.
    pub sticks_at: Option<u32>,
    /// A fault, to show that the rules find one.
    pub loses_probes: bool,
    /// The work is the actions from 0 up to this.
    pub actions: u32,
    done: BTreeMap<u32, Speaker>,
    pub recorded: BTreeSet<u32>,
    folder: u32,
    runs: BTreeMap<RunId, Run>,
    /// The chat's thread between runs: its source, the actions that it knows to be done, and whether it is clean.
    pub thread: Option<(Source, BTreeSet<u32>, bool)>,
    /// The waits since anyone last answered.
    pub idle_spans: Vec<Range<i64>>,
    pub happenings: Vec<&'static str>,
}

/// What became of one step.
enum Stepped {
    GoesOn,
    Finished,
    /// With the host's word for how the turn has ended.
    Unfinished(Ending),
}

impl Night {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let fallbacks = random.usize(..3);
        let claude_reset = [random.i64(1..600), random.i64(1..5 * HOUR), 96 * HOUR][random.usize(..3)];
        Self {
            chat: Harness::new(|policy| {
                policy.fallbacks = fallbacks;
                policy.host_continues = true;
            }),
            sources: Sources::new(&mut random, fallbacks + 1),
            claude_reset,
            claude_returns: if random.u8(..4) == 0 { claude_reset.min(random.i64(1..HOUR)) } else { claude_reset },
            flagged: (random.u8(..8) == 0).then(|| random.u32(..10)),
            sticks_at: (random.u8(..8) == 0).then(|| random.u32(..10)),
            loses_probes: false,
            actions: random.u32(1..25),
            done: BTreeMap::new(),
            recorded: BTreeSet::new(),
            folder: 0,
            runs: BTreeMap::new(),
            thread: None,
            idle_spans: Vec::new(),
            happenings: Vec::new(),
            random,
        }
    }

    /// Returns what has happened in it.
    pub(super) fn play(mut self) -> Vec<&'static str> {
        let mut prompt = "Work".to_owned();
        for turn in 0..50 {
            let Some(ending) = self.turn(&format!("{prompt} {turn}")) else {
                assert_eq!(self.done.len(), self.actions as usize, "the work was called finished too early");
                let by_codex = self.done.iter().filter(|(_, by)| **by == Speaker::Codex).map(|(action, _)| *action);
                assert_eq!(by_codex.collect::<BTreeSet<_>>(), self.recorded, "the record is not what Codex did");
                return self.happenings;
            };
            prompt = self.wait_for_resume(ending);
        }
        panic!("the night never ends");
    }

    pub(super) fn happens(&mut self, one_in: u32, what: &'static str) -> bool {
        let happens = self.random.u32(..one_in) == 0;
        if happens {
            self.happenings.push(what);
        }
        happens
    }

    /// Nothing if it has finished the work.
    fn turn(&mut self, turn: &str) -> Option<Ending> {
        for index in 0..1_000 {
            if self.happens(40, "compactions") && self.chat.now < self.claude_returns {
                let lane = LaneId::Aside(self.random.u64(..));
                let name = format!("{lane:?}");
                let step = self.chat.step(lane.clone(), &name, 0);
                self.step(step);
                self.send(Input::TurnEnded { lane, turn: name, ending: Ending::Interrupted });
            }
            let step = self.chat.step(LaneId::Main, turn, index);
            let (ending, is_finished) = match self.step(step) {
                Stepped::GoesOn => continue,
                Stepped::Finished => (Ending::Answered, true),
                Stepped::Unfinished(ending) => (ending, false),
            };
            self.maybe_crash();
            self.send(Input::TurnEnded { lane: LaneId::Main, turn: turn.into(), ending });
            return (!is_finished).then_some(ending);
        }
        panic!("a turn never ends");
    }

    fn step(&mut self, mut step: Step) -> Stepped {
        for _ in 0..10_000 {
            self.maybe_crash();
            assert_eq!(self.time_out(), None, "a prompt was submitted in the middle of a turn");
            let order = match self.send(Input::Step(step.clone())) {
                Order::Relay { run, gives_way, .. } => {
                    step.refusal = None;
                    let relayed = self.cover(run, gives_way);
                    let order = self.send(Input::Relayed(run, relayed.clone()));
                    match relayed {
                        Relayed::Calls { .. } => return Stepped::GoesOn,
                        Relayed::Ended(End::Finished(_)) => return Stepped::Finished,
                        _ => order,
                    }
                }
                order => order,
            };
            match order {
                Order::Again => {}
                Order::Pause(until) => {
                    step.refusal = None;
                    self.happenings.push("pauses");
                    self.pause(until.as_second());
                }
                Order::HandBack => {
                    self.happenings.push("hand-backs in mid-turn");
                    return Stepped::GoesOn;
                }
                Order::GiveUp { asks_claude: true } => return Stepped::GoesOn,
                Order::GiveUp { asks_claude: false } => return Stepped::Unfinished(Ending::Answered),
                _ if step.refusal.is_some() => return Stepped::Unfinished(Ending::Failed),
                _ if self.chat.now < self.claude_returns => step.refusal = refusal(self.claude_reset),
                _ => return self.claude_works(),
            }
        }
        panic!("a step never ends");
    }

    fn claude_works(&mut self) -> Stepped {
        let Some(action) = (0..self.actions).find(|it| !self.done.contains_key(it)) else { return Stepped::Finished };
        self.done.insert(action, Speaker::Claude);
        self.idle_spans.clear();
        Stepped::GoesOn
    }

    fn cover(&mut self, id: RunId, gives_way: Option<Restart>) -> Relayed {
        let mut run = self.runs.remove(&id).expect("a step was given a run that has ended");
        if let Some(action) = run.call {
            if gives_way == Some(Restart::Source) {
                self.happenings.push("returns to a better source");
            }
            let then = if run.folder == self.folder { gives_way } else { Some(Restart::Folder) };
            run.inputs.push_back(RunInput::Results(Results { then, ..results(&[(&action.to_string(), false)]) }));
        }
        let relayed = self.relay(&mut run);
        if let Some(action) = run.call.filter(|_| matches!(relayed, Relayed::Calls { .. })) {
            assert_eq!(run.folder, self.folder, "an action went to a folder that the host has left");
            assert!(self.done.insert(action, Speaker::Codex).is_none(), "action {action} ran twice");
            self.folder += u32::from(self.happens(30, "changes of folder"));
        }
        self.runs.insert(id, run);
        relayed
    }

    fn maybe_crash(&mut self) {
        if self.happens(150, "crashes of the helper") {
            // The next helper completes the record from the checkpoints.
            self.recorded.extend(self.runs.values().filter_map(|run| run.call));
            self.thread.take_if(|_| !self.runs.is_empty());
            self.runs.clear();
            self.chat.crash();
        }
    }

    pub(super) fn send(&mut self, input: Input) -> Order {
        self.chat.effects.clear();
        let order = self.chat.send(input);
        for effect in std::mem::take(&mut self.chat.effects) {
            match effect {
                Effect::Start { run, lane, assignment } => {
                    if assignment.source > 0 {
                        self.happenings.push("runs of a fallback");
                    }
                    let source = assignment.source;
                    let is_new = assignment.restart == Some(Restart::Thread);
                    let silence_timeout = SignedDuration::from_mins(5);
                    let asks_status = lane == LaneId::Main;
                    let terms = Terms {
                        through_host: true,
                        silence_timeout,
                        is_in_new_thread: is_new,
                        asks_status,
                        ..Terms::default()
                    };
                    let needs_new = is_new || assignment.restart == Some(Restart::Folder);
                    let was_clean = self.thread.as_ref().is_some_and(|(of, _, is_clean)| *of == source && *is_clean);
                    let is_clean = assignment.flaws.contains(&Flaw::Content) || (was_clean && !needs_new);
                    let knows = (lane == LaneId::Main).then(|| self.briefing(source, needs_new));
                    let machine = Machine::new(terms, at(self.chat.now));
                    let folder = self.folder;
                    self.runs.insert(
                        run,
                        Run {
                            machine,
                            source,
                            folder,
                            knows,
                            is_clean,
                            inputs: Default::default(),
                            call: Default::default(),
                            has_stopped: Default::default(),
                        },
                    );
                }
                Effect::Stop { run, .. } => {
                    self.runs.remove(&run);
                    self.chat.send(Input::Closed(run));
                }
                _ => {}
            }
        }
        order
    }

    /// A thread that goes on is told only what Claude has done since. A new one is told the whole chat.
    fn briefing(&mut self, source: Source, needs_new: bool) -> BTreeSet<u32> {
        let kept = self.thread.take().filter(|(of, ..)| *of == source && !needs_new).map(|(_, knows, _)| knows);
        let told = self.done.iter().filter(|(_, by)| kept.is_none() || **by == Speaker::Claude);
        told.map(|(action, _)| *action).chain(kept.clone().unwrap_or_default()).collect()
    }
}

pub(super) struct Run {
    pub machine: Machine,
    pub source: Source,
    pub folder: u32,
    /// The actions that its thread knows to be done. Nothing for a run that only writes a text.
    pub knows: Option<BTreeSet<u32>>,
    /// It was not told the result that no provider takes.
    pub is_clean: bool,
    pub inputs: VecDeque<RunInput>,
    /// The action that the host is to do, or has just done.
    pub call: Option<u32>,
    /// Its last reply was empty, or ended the turn too early.
    pub has_stopped: bool,
}
