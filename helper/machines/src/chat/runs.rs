//! The one loop over the sources: which of them a run gets, and what follows when it ends.

use handoff::Speaker;
use handoff::limit::Mode;
use jiff::{SignedDuration, Timestamp};
use standin::Setback;

use super::lane::{Cause, Lane, Running, Stage};
use super::messages::{Assignment, Effect, LaneId, Notice, Order, Origin, Pick, Relayed, RunId, Source, StopReason};
use super::outages::Next;
use super::state::Machine;
use crate::end::{End, LooseEnds, Restart};
use crate::prelude::*;

/// Each retry adds a prompt to its thread, so after this many the thread is a new one.
const RETRIES_PER_THREAD: usize = 20;
/// A context that is full this often in a row, with half the replay each time, is too small for the chat.
const MAX_OVERFLOWS: u32 = 4;
/// If Claude's reset is further off, the host meets its error with a menu, and a resumed prompt waits behind that.
const MENU_BEYOND: SignedDuration = SignedDuration::from_hours(6);

impl Machine {
    /// The source for the next run of `lane`, or the pause before it.
    pub(super) fn next_source(&self, lane: &Lane, cause: Cause, now: Timestamp) -> Next {
        // The reserve may be all that has closed the plan, and does not hold for what the user asks of Codex.
        let is_asked = lane.origin.is_for_codex() && cause != Cause::Restart(Restart::Source);
        if is_asked && lane.failing_since.is_none() {
            return Next::Try(self.policy.codex_source);
        }
        let mut sources: Vec<_> = self.memory.limits.usable(self.policy.fallbacks).collect();
        if sources.is_empty() {
            sources.push(0);
        }
        self.memory.outages.choose(&sources, self.policy.fallback_after, now).unwrap_or(Next::Try(0))
    }

    /// Whether a source that is better than `source` is ready.
    pub(super) fn has_better(&self, source: Source, now: Timestamp) -> bool {
        let mut better = self.memory.limits.usable(self.policy.fallbacks).take_while(|other| *other < source);
        // Ending a run costs its thread, which is too much for another look at a source that needs the user.
        better.any(|other| {
            !self.memory.limits.is_doubted(other)
                && self.memory.outages.is_worth_a_change(other, self.policy.fallback_after, now)
        })
    }

    /// Whether Claude could do what `lane` is waiting to have done.
    pub(super) fn is_claude_back(&self, lane: &Lane, model: &str, now: Timestamp) -> bool {
        let has_reset = self.memory.limits.on(model).is_none_or(|limit| limit.resets_at.is_none());
        self.may_ask_claude(lane) && has_reset && self.who_answers(model, now) == Speaker::Claude
    }

    pub(super) fn start(&mut self, id: &LaneId, lane: &Lane, cause: Cause, source: Source) -> Running {
        let is_worth_telling = !self.memory.limits.is_doubted(source);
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
        let assignment = Assignment {
            source,
            is_automatic: self.policy.mode == Mode::Auto && !is_asked,
            restart: if let Cause::Restart(restart) = cause { Some(restart) } else { None },
            halvings: lane.overflows.saturating_sub(1),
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
            lane.overflows = 0;
            self.memory.outages.end(running.source);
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
        if *id == LaneId::Main {
            resume.main_is_unfinished = ends.has_todos;
        }
        self.memory.limits.refill(source);
    }

    fn failed(&mut self, id: &LaneId, lane: &mut Lane, source: Source, setback: Setback, now: Timestamp) -> Order {
        match setback {
            Setback::Passing | Setback::Died | Setback::Forgot | Setback::Throttled { .. } => {
                if self.has_waited_enough(lane, now) {
                    return self.pass_on(id, lane, source, None, now);
                }
                self.memory.limits.refill(source);
                let failures = self.memory.outages.fail(source, now);
                if let Setback::Throttled { until } = setback {
                    self.memory.outages.hold(source, until);
                }
                lane.restart(if failures.is_multiple_of(RETRIES_PER_THREAD) { Restart::Thread } else { Restart::Retry })
            }
            Setback::Full if lane.overflows < MAX_OVERFLOWS => {
                lane.overflows += 1;
                lane.restart(Restart::Thread)
            }
            Setback::Full | Setback::Unusable => self.pass_on(id, lane, source, None, now),
            Setback::Spent { until } => self.pass_on(id, lane, source, until, now),
            Setback::Fatal => self.give_up(id, lane, now),
        }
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

    /// Sets `source` aside, and goes on with the next one if there is any.
    fn pass_on(
        &mut self,
        id: &LaneId,
        lane: &mut Lane,
        source: Source,
        reset: Option<Timestamp>,
        now: Timestamp,
    ) -> Order {
        self.memory.limits.spend(source, reset, now);
        self.memory.outages.end(source);
        lane.overflows = 0;
        let has_source = self.memory.limits.usable(self.policy.fallbacks).next().is_some();
        if has_source { lane.restart(Restart::Source) } else { self.give_up(id, lane, now) }
    }

    fn has_waited_enough(&self, lane: &mut Lane, now: Timestamp) -> bool {
        let failing_for = now.duration_since(*lane.failing_since.get_or_insert(now));
        (self.policy.is_script || lane.origin == Origin::Brief) && failing_for >= self.policy.retry_timeout
    }

    fn may_ask_claude(&self, lane: &Lane) -> bool {
        self.policy.mode == Mode::Auto && !lane.origin.is_for_codex()
    }
}
