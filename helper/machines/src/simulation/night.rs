//! The host's side of one night: its turns and steps, its tools, and Claude.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use handoff::Speaker;
use jiff::SignedDuration;
use protocol::Ending;

use super::sources::{HOUR, Sources};
use crate::chat::harness::{Harness, at, refusal};
use crate::chat::{Effect, Input, LONGEST_PAUSE, LaneId, Order, Relayed, RunId, Source, Step};
use crate::run::rules::results;
use crate::run::{Input as RunInput, Machine, Results, Terms};
use crate::{End, Restart};

/// How long after Claude's reset the host continues by itself.
const AUTO_CONTINUE: i64 = 100;

pub(super) struct Night {
    pub chat: Harness,
    pub random: Rng,
    pub sources: Sources,
    claude_reset: i64,
    /// The work is the actions from 0 up to this.
    pub actions: u32,
    done: BTreeMap<u32, Speaker>,
    pub recorded: BTreeSet<u32>,
    folder: u32,
    runs: BTreeMap<RunId, Run>,
    /// The chat's thread between runs: its source, and the actions that it knows to be done.
    pub thread: Option<(Source, BTreeSet<u32>)>,
    /// The seconds of waiting since a source last answered, in which one could have.
    pub wasted: i64,
    happenings: Vec<&'static str>,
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
        Self {
            chat: Harness::new(|policy| {
                policy.fallbacks = fallbacks;
                policy.host_continues = true;
            }),
            sources: Sources::new(&mut random, fallbacks + 1),
            claude_reset: [random.i64(1..600), random.i64(1..5 * HOUR), 96 * HOUR][random.usize(..3)],
            actions: random.u32(1..25),
            done: BTreeMap::new(),
            recorded: BTreeSet::new(),
            folder: 0,
            runs: BTreeMap::new(),
            thread: None,
            wasted: 0,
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
            if self.happens(40, "compactions") && self.chat.now < self.claude_reset {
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
                    // Claude's reset changes the status, which ends a pause.
                    let reset = Some(self.claude_reset).filter(|reset| *reset > self.chat.now);
                    self.wait(until.as_second().min(reset.unwrap_or(i64::MAX)));
                }
                Order::HandBack => {
                    self.happenings.push("hand-backs during an outage");
                    return Stepped::GoesOn;
                }
                Order::GiveUp { asks_claude: true } => return Stepped::GoesOn,
                Order::GiveUp { asks_claude: false } => return Stepped::Unfinished(Ending::Answered),
                _ if step.refusal.is_some() => return Stepped::Unfinished(Ending::Failed),
                _ if self.chat.now < self.claude_reset => step.refusal = refusal(self.claude_reset),
                _ => return self.claude_works(),
            }
        }
        panic!("a step never ends");
    }

    fn claude_works(&mut self) -> Stepped {
        let Some(action) = (0..self.actions).find(|it| !self.done.contains_key(it)) else { return Stepped::Finished };
        self.done.insert(action, Speaker::Claude);
        Stepped::GoesOn
    }

    fn cover(&mut self, id: RunId, gives_way: bool) -> Relayed {
        let mut run = self.runs.remove(&id).expect("a step was given a run that has ended");
        if let Some(action) = run.call {
            if gives_way {
                self.happenings.push("returns to a better source");
            }
            let then =
                if run.folder == self.folder { gives_way.then_some(Restart::Source) } else { Some(Restart::Folder) };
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

    /// Returns the prompt with which the work goes on.
    fn wait_for_resume(&mut self, ending: Ending) -> String {
        let wait = self.claude_reset - self.chat.now;
        assert!(ending != Ending::Failed || wait <= 6 * HOUR, "the host's menu would hold up the resume");
        let wake = self.chat.machine.status(at(self.chat.now)).wake.expect("unfinished work was left for good");
        if ending == Ending::Failed && self.claude_reset + AUTO_CONTINUE <= wake.reset.as_second().max(self.chat.now)
            || wake.yields_to_host
        {
            self.wait(self.claude_reset + AUTO_CONTINUE);
            self.send(Input::Prompted { mid_turn: false, takes_over: true });
            return "Continue".into();
        }
        self.wait(wake.reset.as_second() + 5);
        self.happenings.push("resumes");
        self.chat.effects.clear();
        self.chat.send(Input::Timeout);
        let submitted = |effect: &Effect| match effect {
            Effect::Submit { prompt, .. } => Some(prompt.0.clone()),
            _ => None,
        };
        self.chat.effects.iter().find_map(submitted).expect("a promised resume did not happen")
    }

    fn wait(&mut self, until: i64) {
        let span = self.chat.now..until.max(self.chat.now);
        let wasted = self.sources.able_for(span.clone()).max(span.end - span.start.max(self.claude_reset));
        assert!(wasted <= LONGEST_PAUSE, "nothing was tried for {wasted} s in which a source could have answered");
        // Each source that is ahead of the able one, and out, is given its few minutes.
        self.wasted = if wasted == span.end - span.start { self.wasted + wasted } else { wasted };
        let sources = self.chat.policy.fallbacks as i64 + 1;
        assert!(self.wasted <= sources * LONGEST_PAUSE, "an able source was passed over for {} s", self.wasted);
        self.chat.now = span.end;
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

    fn send(&mut self, input: Input) -> Order {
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
                    let terms =
                        Terms { through_host: true, silence_timeout, is_in_new_thread: is_new, ..Terms::default() };
                    let needs_new = is_new || assignment.restart == Some(Restart::Folder);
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
                            inputs: Default::default(),
                            call: Default::default(),
                            was_empty: Default::default(),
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
        let kept = self.thread.take().filter(|(of, _)| *of == source && !needs_new).map(|(_, knows)| knows);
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
    pub inputs: VecDeque<RunInput>,
    /// The action that the host is to do, or has just done.
    pub call: Option<u32>,
    pub was_empty: bool,
}
