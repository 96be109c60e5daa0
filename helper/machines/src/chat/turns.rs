//! The rules between turns: how one ends, and what a prompt, a reset or a new chat changes.

use handoff::Speaker;
use handoff::limit::{Limit, Mode};
use jiff::{SignedDuration, Timestamp};
use protocol::Ending;

use super::lane::{Lane, Stage};
use super::messages::{Effect, Input, LaneId, Notice, Order, Origin, Policy, Private, StopReason};
use super::resume::{self, Wake};
use super::state::Machine;
use super::steps::LOOKS;
use crate::prelude::*;

/// Whoever waits this long for a turn has probably turned to something else.
const LEFT_ALONE_AFTER: SignedDuration = SignedDuration::from_mins(2);

impl Machine {
    /// The one way to change the machine. It does no I/O, and reads no clock.
    pub fn handle(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        self.expire(now);
        if !self.may_submit() {
            self.own_turns.hold(now);
        }
        let mut order = Order::Nothing;
        match input {
            Input::Configure(policy) => self.configure(policy),
            Input::Step(step) => order = self.step(&step, now),
            Input::Relayed(run, relayed) => order = self.relayed(run, relayed, now),
            Input::Closed(run) => drop(self.open_runs.remove(&run)),
            Input::WrappedUp(step, limit) => order = self.wrapped_up(&step, limit, now),
            Input::TurnEnded { lane, turn, ending } => order = self.turn_ended(&lane, &turn, ending, now),
            Input::Prompted { mid_turn, takes_over } => {
                if mid_turn {
                    self.has_queued_prompt = true;
                    self.looks_due = LOOKS;
                }
                if takes_over {
                    self.memory.resume.cancel();
                }
            }
            Input::Asked(prompt, pick) => {
                self.memory.resume.cancel();
                self.memory.asked.add(&prompt, pick);
            }
            Input::Enqueue { session, prompt, origin } if session == self.policy.session => {
                self.enqueue(prompt, origin);
            }
            Input::Enqueue { .. } => {}
            Input::Limited(limit) => self.learn(limit, now),
            Input::LimitShown(limit) => order = self.limit_shown(limit, now),
            Input::ResumeNow => {
                self.memory.resume.cancel();
                self.enqueue(Private(resume::PROMPT_NOW.to_owned()), Origin::Resumed);
            }
            Input::ProbePassed(probed) => self.probe_passed(probed, now),
            Input::Timeout => {
                self.start_own_turn(now);
                self.probe(now);
            }
            Input::Shutdown => {
                self.is_shut_down = true;
                self.close_all_lanes(StopReason::CutOff);
            }
        }
        if order != Order::Nothing {
            self.effects.push(Effect::Order(order));
        }
        core::mem::take(&mut self.effects)
    }

    /// When [`Input::Timeout`] is due. Until then, time alone changes neither the status nor what is to be done.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let resume = self.memory.resume.wake().filter(|_| self.may_resume()).map(|wake| wake.due());
        let own_turn = self.own_turns.deadline(now).filter(|_| self.may_submit());
        [self.memory.limits.deadline(now), resume, own_turn, self.probe_deadline()].into_iter().flatten().min()
    }

    fn configure(&mut self, policy: Policy) {
        // `/clear` and `/resume` put another chat in the place of the last. Only the limits carry over.
        if policy.session != self.memory.session {
            self.close_all_lanes(StopReason::Interrupted);
            self.memory.resume.cancel();
            self.memory.session.clone_from(&policy.session);
            self.memory.asked = Default::default();
            self.own_turns = Default::default();
            self.has_queued_prompt = Default::default();
            self.is_unexplained = Default::default();
        }
        if !policy.resumes || policy.mode == Mode::Claude {
            self.memory.resume.cancel();
        }
        self.policy = policy;
    }

    fn may_submit(&self) -> bool {
        !self.is_shut_down && !self.lanes.contains_key(&LaneId::Main)
    }

    fn may_resume(&self) -> bool {
        !self.is_shut_down && self.lanes.is_empty() && self.own_turns.is_empty()
    }

    fn start_own_turn(&mut self, now: Timestamp) {
        self.own_turns.forget_lost(now);
        if self.may_resume() && self.memory.resume.take_due(now) {
            self.enqueue(Private(resume::PROMPT.to_owned()), Origin::Resumed);
        }
        if self.may_submit() {
            self.effects.extend(self.own_turns.submit_next(now));
        }
    }

    fn enqueue(&mut self, prompt: Private, origin: Origin) {
        if let Err(prompt) = self.own_turns.add(prompt, origin) {
            self.tell(Notice::LeftOut(prompt));
        }
    }

    /// The last resort, for a per-model limit on a host that shows no headers: the error is on the screen by now.
    fn limit_shown(&mut self, limit: Limit, now: Timestamp) -> Order {
        if !core::mem::take(&mut self.is_unexplained) {
            return Order::Nothing;
        }
        self.learn(limit, now);
        Order::Resubmit
    }

    /// The next turn may have begun by now: the host does not wait for this.
    fn turn_ended(&mut self, id: &LaneId, turn: &str, ending: Ending, now: Timestamp) -> Order {
        let is_current = self.lanes.get(id).is_some_and(|lane| lane.turn == turn);
        let why = if ending == Ending::Answered { StopReason::Finished } else { StopReason::Interrupted };
        let Some(lane) = is_current.then(|| self.close_lane(id, why)).flatten() else {
            // The helper that gave this turn up may have died before it could plan what follows.
            let is_orphan = *id == LaneId::Main && self.lanes.is_empty() && !self.ended.iter().any(|it| it == turn);
            if is_orphan && ending != Ending::Interrupted && self.memory.resume.has_evidence() {
                self.plan_resume(&Lane::new(turn, Origin::Chat, Speaker::Codex, now), ending, now);
            }
            self.retire(turn);
            return Order::Nothing;
        };
        let by = lane.speaker();
        let has_claude_answered = by == Speaker::Claude && ending == Ending::Answered;
        match (id, ending) {
            (LaneId::Main, Ending::Interrupted) => {
                self.close_all_lanes(StopReason::Interrupted);
                self.memory.resume.cancel();
            }
            (LaneId::Main, _) if lane.origin.is_beside_the_work() => {}
            (LaneId::Main, _) if has_claude_answered => {
                self.memory.resume.main_is_unfinished = false;
                self.memory.resume.awaited.clear();
                if self.memory.limits.lift(&self.policy.model).is_some() {
                    self.tell(Notice::ClaudeIsBack { takes_over: false });
                }
            }
            // The host has cut Codex off.
            (LaneId::Main, _) => {
                self.memory.resume.main_is_unfinished |= lane.running().is_some() && ending == Ending::Failed;
            }
            (LaneId::Subagent(_), Ending::Failed) => self.memory.resume.has_casualties |= lane.origin != Origin::Brief,
            _ => {}
        }
        if *id == LaneId::Main && ending != Ending::Interrupted && !lane.origin.is_beside_the_work() {
            self.plan_resume(&lane, ending, now);
        }
        Order::Ended { by, origin: lane.origin, began: lane.began }
    }

    fn plan_resume(&mut self, lane: &Lane, ending: Ending, now: Timestamp) {
        let limits = &self.memory.limits;
        let has_failed = lane.stage == Stage::HandingBack && ending == Ending::Failed;
        let reset = lane.missed_reset.or(limits.on(&self.policy.model).or(limits.newest()).and_then(|it| it.resets_at));
        let yields_to_host = ending == Ending::Failed && self.policy.host_continues && lane.missed_reset.is_none();
        let claude = reset.filter(|_| self.mode() == Mode::Auto);
        let claude = claude.map(|reset| Wake { reset, with: Speaker::Claude, yields_to_host });
        let is_allowed = self.policy.resumes && self.policy.mode != Mode::Claude && !lane.origin.is_for_codex();
        let resume = &mut self.memory.resume;
        if !is_allowed {
            resume.awaited.clear();
        }
        // A source that is no longer set aside has come back since the work stopped.
        let returns: Vec<_> =
            resume.awaited.iter().map(|source| limits.spent(*source).map_or(Some(now), |spent| spent.reset)).collect();
        let codex = returns.iter().flatten().map(|&reset| Wake { reset, with: Speaker::Codex, yields_to_host: false });
        if let Some(wake) = resume.plan(claude.into_iter().chain(codex).filter(|_| is_allowed)) {
            self.tell(Notice::WillResume { at: wake.reset, with: wake.with });
        }
        if returns.contains(&None) {
            self.tell(Notice::AwaitsSource);
        }
        if self.memory.resume.is_planned() || !self.lanes.is_empty() {
            return;
        }
        self.memory.resume.cancel();
        let was_long = lane.speaker() == Speaker::Codex && now.duration_since(lane.began) >= LEFT_ALONE_AFTER;
        if was_long || has_failed || lane.origin == Origin::Resumed || lane.handed_back_at.is_some() {
            self.tell(Notice::NightOver);
        }
    }

    fn close_all_lanes(&mut self, why: StopReason) {
        for id in self.lanes.keys().cloned().collect::<Vec<_>>() {
            self.close_lane(&id, why);
        }
    }
}
