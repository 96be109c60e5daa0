//! The one loop over the sources: which of them a run gets, and what follows when it ends.

use handoff::Speaker;
use handoff::limit::Mode;
use jiff::{SignedDuration, Timestamp};
use standin::Setback;

use super::flaws::Flaws;
use super::lane::{Cause, Lane, Running, Stage};
use super::messages::{
    Assignment, Effect, LaneId, Notice, Order, Origin, Pick, Probed, Relayed, RunId, Source, Step, StopReason,
};
use super::outages::{Next, Trouble};
use super::state::Machine;
use crate::end::{End, LooseEnds, Restart};
use crate::prelude::*;

/// A Claude that refuses again as soon as it has the turn, as when the clocks differ, is not handed it for this long.
const BETWEEN_HAND_BACKS: SignedDuration = SignedDuration::from_mins(2);
/// If Claude's reset is further off, the host meets its error with a menu, and a resumed prompt waits behind that.
const MENU_BEYOND: SignedDuration = SignedDuration::from_hours(6);

impl Machine {
    /// The source for the next run of `lane`, or the pause before it.
    pub(super) fn next_source(&self, lane: &Lane, cause: Cause, now: Timestamp) -> Next {
        // The reserve may be all that has closed the plan, and does not hold for what the user asks of Codex.
        let is_asked = lane.origin.is_for_codex() && cause != Cause::Restart(Restart::Source);
        if is_asked && lane.failing_since.is_none() && !lane.unfit.contains(&self.policy.codex_source) {
            return Next::Try(self.policy.codex_source);
        }
        let mut sources: Vec<_> = self.sources_for(lane).collect();
        if sources.is_empty() {
            sources.extend((0..=self.policy.fallbacks).find(|source| !lane.unfit.contains(source)));
        }
        self.memory.outages.choose(&sources, self.policy.fallback_after, now).unwrap_or(Next::Try(0))
    }

    /// Those that might answer, best first.
    fn sources_for(&self, lane: &Lane) -> impl Iterator<Item = Source> {
        self.memory.limits.usable(self.policy.fallbacks).filter(|source| !lane.unfit.contains(source))
    }

    /// Why the run of `lane` is to end after its action, although `source` answers.
    pub(super) fn gives_way(&self, lane: &Lane, model: &str, source: Source, now: Timestamp) -> Option<Restart> {
        let was_just_tried = lane.handed_back_at.is_some_and(|at| now.duration_since(at) < BETWEEN_HAND_BACKS);
        let is_claudes = match self.mode() {
            Mode::Claude => true,
            Mode::Auto => self.memory.limits.on(model).is_none() && !was_just_tried,
            Mode::Codex => false,
        };
        if is_claudes && !lane.origin.is_for_codex() {
            return Some(Restart::Claude);
        }
        let mut better = self.sources_for(lane).take_while(|other| *other < source);
        let is_ready = |other| self.memory.outages.is_worth_a_change(other, self.policy.fallback_after, now);
        better.any(is_ready).then_some(Restart::Source)
    }

    /// Whether Claude could do what `lane` is waiting to have done.
    pub(super) fn is_claude_back(&self, lane: &Lane, model: &str, now: Timestamp) -> bool {
        let has_reset = self.memory.limits.on(model).is_none_or(|limit| limit.resets_at.is_none());
        let is_wanted = self.policy.mode == Mode::Claude || has_reset;
        !lane.origin.is_for_codex() && is_wanted && self.who_answers(model, now) == Speaker::Claude
    }

    pub(super) fn start(&mut self, step: &Step, lane: &Lane, cause: Cause, source: Source) -> Running {
        let id = &step.lane;
        let is_worth_telling = !self.memory.limits.is_doubted(source) && !self.memory.outages.has(source);
        if is_worth_telling && core::mem::replace(&mut self.announced_source, source) != source {
            self.tell(Notice::SourceChanged(source));
        }
        let is_asked = match id {
            _ if lane.origin.is_for_codex() => true,
            // The turn that it serves has been admitted.
            LaneId::Aside(_) => self.lanes.get(&LaneId::Main).and_then(Lane::running).is_some(),
            LaneId::Main | LaneId::Subagent(_) => false,
        };
        self.runs_started += 1;
        let run = RunId(self.runs_started);
        let halvings_for_refusals = self.memory.outages.halvings(source);
        let assignment = Assignment {
            source,
            is_automatic: self.policy.mode == Mode::Auto && !is_asked,
            is_probe: false,
            restart: if let Cause::Restart(restart) = cause { Some(restart) } else { None },
            halvings: lane.flaws.halvings().max(halvings_for_refusals),
            is_plain: halvings_for_refusals > 0,
            flaws: lane.flaws.causes().to_vec(),
            claudes_model: step.model.clone(),
            after_wrap_up: cause == Cause::WrapUp,
            pick: if let Origin::Asked(pick) = &lane.origin { pick.clone() } else { Pick::default() },
        };
        self.open_runs.insert(run, id.clone());
        self.effects.push(Effect::Start { run, lane: id.clone(), assignment });
        Running { run, source }
    }

    pub(super) fn relayed(&mut self, run: RunId, relayed: Relayed, now: Timestamp) -> Order {
        let owner =
            self.lanes.iter().find_map(|(id, lane)| Some((id, lane, lane.running().filter(|it| it.run == run)?)));
        let Some((id, lane, running)) = owner else {
            return if self.is_shut_down { Order::Again } else { Order::Nothing };
        };
        let id = id.clone();
        let mut lane = lane.clone();
        if matches!(relayed, Relayed::Calls { .. } | Relayed::Ended(End::Finished(_))) {
            lane.failing_since = None;
            lane.flaws.answered();
            self.memory.outages.end(running.source);
            self.memory.probes.forget(Probed::Source(running.source));
            self.memory.limits.trust(running.source);
        }
        let order = match relayed {
            Relayed::Calls { awaits_agents } => {
                lane.stage = Stage::AwaitingTool { running, awaits_agents };
                Order::Nothing
            }
            Relayed::Ended(End::Finished(ends)) => {
                self.finished(&id, &lane, running.source, ends);
                lane.stage = Stage::Answered;
                Order::Nothing
            }
            Relayed::HungUp => {
                lane.restart(Restart::Thread);
                Order::Nothing
            }
            Relayed::Ended(End::Outdated(restart)) => lane.restart(restart),
            Relayed::Ended(End::Failed(failure)) => self.failed(&id, &mut lane, running.source, failure.kind, now),
            Relayed::Ended(End::Stopped) => self.give_up(&id, &mut lane, now),
        };
        match lane.stage {
            Stage::AwaitingTool { .. } => {}
            Stage::Answered => self.effects.push(Effect::Stop { run, why: StopReason::Finished }),
            _ if order == Order::Again => self.effects.push(Effect::Stop { run, why: StopReason::Continued }),
            _ => self.effects.push(Effect::Stop { run, why: StopReason::Interrupted }),
        }
        self.lanes.insert(id, lane);
        order
    }

    fn finished(&mut self, id: &LaneId, lane: &Lane, source: Source, ends: LooseEnds) {
        let resume = &mut self.memory.resume;
        resume.has_casualties |= ends.has_unanswered && id.has_steps() && lane.origin != Origin::Brief;
        if *id == LaneId::Main && !lane.origin.is_beside_the_work() {
            resume.main_is_unfinished = ends.has_todos || ends.completion.doubt().is_some();
            resume.awaited.clear();
        }
        self.memory.limits.refill(source);
    }

    fn failed(&mut self, id: &LaneId, lane: &mut Lane, source: Source, setback: Setback, now: Timestamp) -> Order {
        let trouble = match setback {
            Setback::Passing | Setback::Died | Setback::Forgot | Setback::Throttled { .. } => Trouble::Down,
            Setback::Denied => Trouble::Denies,
            Setback::Refused => Trouble::Refuses,
            Setback::Full if lane.flaws.may_shrink() => return lane.restart(Restart::Thread),
            Setback::Flawed(flaw) if lane.flaws.may_cure(flaw) => return lane.restart(Restart::Thread),
            Setback::Full | Setback::Flawed(_) | Setback::Unfit => {
                lane.unfit.insert(source);
                return self.pass_on(id, lane, now);
            }
            Setback::Spent { until } => return self.set_aside(id, lane, source, until, now),
            Setback::Unusable => return self.set_aside(id, lane, source, None, now),
            Setback::Fatal => return self.give_up(id, lane, now),
        };
        if self.has_waited_enough(lane, now) {
            return self.set_aside(id, lane, source, None, now);
        }
        self.memory.limits.refill(source);
        self.memory.outages.fail(source, trouble, now);
        if let Setback::Throttled { until } = setback {
            self.memory.outages.hold(source, until);
        }
        lane.restart(if self.memory.outages.needs_new_thread(source) { Restart::Thread } else { Restart::Retry })
    }

    pub(super) fn give_up(&mut self, id: &LaneId, lane: &mut Lane, now: Timestamp) -> Order {
        match id {
            LaneId::Main => self.memory.resume.main_is_unfinished = true,
            // Claude reads of a brief's failure, and decides for itself what to do.
            LaneId::Subagent(_) => self.memory.resume.has_casualties |= lane.origin != Origin::Brief,
            LaneId::Aside(_) => {}
        }
        let reset = self.memory.limits.on(&self.policy.model).and_then(|limit| limit.resets_at);
        let opens_menu = *id == LaneId::Main
            && self.policy.host_continues
            && self.policy.resumes
            && reset.is_some_and(|reset| reset.duration_since(now) > MENU_BEYOND);
        let asks_claude = self.may_ask_claude(lane) && !opens_menu;
        lane.stage = if asks_claude { Stage::HandingBack } else { Stage::Over };
        Order::GiveUp { asks_claude }
    }

    /// From here on only a probe or its reset brings `source` back.
    fn set_aside(
        &mut self,
        id: &LaneId,
        lane: &mut Lane,
        source: Source,
        reset: Option<Timestamp>,
        now: Timestamp,
    ) -> Order {
        let reset = reset.filter(|reset| *reset > now);
        self.memory.limits.spend(source, reset, now);
        self.memory.probes.refused(Probed::Source(source), reset.is_some(), now);
        self.memory.outages.end(source);
        self.pass_on(id, lane, now)
    }

    /// Goes on with the next source, if there is any.
    fn pass_on(&mut self, id: &LaneId, lane: &mut Lane, now: Timestamp) -> Order {
        lane.flaws = Flaws::default();
        if self.sources_for(lane).next().is_some() {
            return lane.restart(Restart::Source);
        }
        if id.has_steps() && !lane.origin.is_for_codex() {
            self.memory.resume.awaited = self.memory.limits.set_aside().collect();
        }
        self.give_up(id, lane, now)
    }

    fn has_waited_enough(&self, lane: &mut Lane, now: Timestamp) -> bool {
        let failing_for = now.duration_since(*lane.failing_since.get_or_insert(now));
        (self.policy.is_script || lane.origin == Origin::Brief) && failing_for >= self.policy.retry_timeout
    }

    fn may_ask_claude(&self, lane: &Lane) -> bool {
        self.mode() == Mode::Auto && !lane.origin.is_for_codex()
    }
}
