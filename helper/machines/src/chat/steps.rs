//! The rules within a turn: who answers each step, and when.

use handoff::Speaker;
use handoff::limit::{Limit, Mode, Refusal};
use jiff::Timestamp;

use super::lane::{Cause, Lane, Running, Stage};
use super::messages::{LaneId, Order, Origin, Step, StopReason};
use super::outages::Next;
use super::state::Machine;
use crate::end::Restart;

/// A queued prompt can just miss the next step, so one more looks for it.
pub(super) const LOOKS: u8 = 2;

impl Machine {
    pub(super) fn step(&mut self, step: &Step, now: Timestamp) -> Order {
        if self.is_shut_down {
            return Order::Wait;
        }
        if self.is_stale(step) {
            return Order::Nothing;
        }
        let is_new = self.lanes.get(&step.lane).is_none_or(|lane| lane.turn != step.turn);
        if is_new && let Some(order) = self.begin(step, now) {
            return order;
        }
        if let Some(refusal) = &step.refusal {
            self.refused(step, refusal, now);
        }
        let Some(mut lane) = self.lanes.get(&step.lane).cloned() else { return Order::Nothing };
        let order = self.advance(&mut lane, step, now);
        self.lanes.insert(step.lane.clone(), lane);
        // A subagent that is Claude's needs no lane, and the host may never say that it has ended.
        self.lanes.retain(|id, lane| *id == LaneId::Main || lane.stage != Stage::Claude);
        order
    }

    /// A step that was cancelled can still arrive, also after the next turn's first.
    fn is_stale(&mut self, step: &Step) -> bool {
        let is_main = step.lane == LaneId::Main;
        let is_stale = self.ended.contains(&step.turn) || (is_main && step.number < self.newest_step);
        if is_main && !is_stale {
            self.newest_step = step.number;
        }
        is_stale
    }

    /// Opens a lane for the turn of `step`. Returns an order if the step needs no more than that, or must come again.
    fn begin(&mut self, step: &Step, now: Timestamp) -> Option<Order> {
        self.close_lane(&step.lane, StopReason::Interrupted);
        let mut speaker = if step.refusal.is_some() { Speaker::Claude } else { self.who_answers(&step.model, now) };
        if step.lane != LaneId::Main {
            let speaker = if step.lane.has_steps() && !step.origin.is_for_codex() { speaker } else { Speaker::Codex };
            self.lanes.insert(step.lane.clone(), Lane::new(&step.turn, step.origin.clone(), speaker, now));
            return None;
        }
        // Whoever answers must know all that the last run did.
        if self.is_closing(&step.lane) {
            return Some(Order::Wait);
        }
        let is_first = step.index == 0 && step.refusal.is_none();
        let must_look = step.index > 0 || step.note_is_due.is_none() || self.policy.is_gated || self.has_queued_prompt;
        if step.seen.is_none() && (must_look || !self.memory.asked.is_empty() || !self.own_turns.is_empty()) {
            return Some(Order::NeedContext);
        }
        let opening = step.seen.as_ref().filter(|_| is_first);
        let asked = self.memory.asked.recognise(&step.turn, opening.map(|seen| &seen.request)).map(Origin::Asked);
        let origin = asked.or_else(|| self.own_turns.recognise(opening?)).unwrap_or_default();
        match &origin {
            Origin::Asked(_) => speaker = Speaker::Codex,
            Origin::Spoken(by) => speaker = *by,
            // The user has chosen Codex in mid-turn. If Claude began the turn, it finishes it.
            _ if step.index > 0 && self.policy.mode == Mode::Codex => {
                let last = step.seen.as_ref().and_then(|seen| seen.last_speaker);
                speaker = last.filter(|last| *last == Speaker::Claude).unwrap_or(speaker);
            }
            _ => {}
        }
        let mut lane = Lane::new(&step.turn, origin.clone(), speaker, now);
        if is_first && core::mem::take(&mut self.has_queued_prompt) {
            self.looks_due = LOOKS;
        }
        self.memory.limits.forget_old(now);
        // Whoever has just sent a prompt expects a try, and not the rest of an old pause.
        if matches!(self.next_source(&lane, Cause::Limit, now), Next::PauseUntil(_)) && is_first {
            self.memory.outages.hurry(now);
        }
        let order = match origin {
            Origin::Heard(reply) => {
                lane.stage = Stage::Over;
                Some(Order::Say(reply))
            }
            _ if speaker == Speaker::Codex || step.refusal.is_some() => None,
            origin if is_first => Some(Order::ClaudeBegins { origin, hands_back: step.note_is_due == Some(true) }),
            _ => (step.note_is_due == Some(true)).then_some(Order::HandBack),
        };
        self.lanes.insert(LaneId::Main, lane);
        order
    }

    fn refused(&mut self, step: &Step, refusal: &Refusal, now: Timestamp) {
        let limit = self.memory.limits.behind(refusal, &step.model, self.policy.covers_outages, now);
        let is_limit = limit.is_some();
        if let Some(limit) = limit {
            self.learn(limit, now);
        }
        let may_cover = self.policy.mode != Mode::Claude;
        let lane = self.lanes.get_mut(&step.lane).filter(|lane| may_cover && lane.stage == Stage::Claude);
        if step.lane == LaneId::Main {
            self.is_unexplained = lane.is_some() && !is_limit && refusal.response.is_none();
        }
        if let Some(lane) = lane.filter(|_| is_limit) {
            lane.stage = Stage::Admitting(Cause::Limit);
        }
    }

    pub(super) fn wrapped_up(&mut self, step: &Step, limit: Limit, now: Timestamp) -> Order {
        if self.is_stale(step) || self.policy.mode == Mode::Claude {
            return Order::Nothing;
        }
        if self.lanes.get(&step.lane).is_some_and(|lane| lane.turn != step.turn) {
            self.close_lane(&step.lane, StopReason::Interrupted);
        }
        let lane = self.lanes.entry(step.lane.clone());
        let lane = lane.or_insert_with(|| Lane::new(&step.turn, Origin::Chat, Speaker::Claude, now));
        if lane.stage != Stage::Claude {
            return Order::Nothing;
        }
        lane.stage = Stage::Admitting(Cause::WrapUp);
        self.learn(limit, now);
        Order::TakeOver
    }

    fn advance(&mut self, lane: &mut Lane, step: &Step, now: Timestamp) -> Order {
        let is_main = step.lane == LaneId::Main;
        let has_news = is_main && self.looks_due > 0;
        lane.paused_until = None;
        match lane.stage {
            Stage::Claude | Stage::HandingBack | Stage::Over => Order::Nothing,
            Stage::Answered if lane.origin.is_for_codex() || self.who_answers(&step.model, now) == Speaker::Codex => {
                lane.stage = Stage::Admitting(Cause::Limit);
                Order::Again
            }
            Stage::Answered => {
                lane.stage = Stage::Claude;
                lane.is_marked = false;
                if is_main { Order::HandBack } else { Order::Nothing }
            }
            // The last step has lost its connection, and may still take output that the host will never see.
            Stage::Covering(_) => Order::Wait,
            Stage::Admitting(_) if self.is_closing(&step.lane) => Order::Wait,
            Stage::Admitting(_) | Stage::AwaitingTool { awaits_agents: true, .. }
                if matches!(step.lane, LaneId::Subagent(_)) && self.free_slots() == 0 =>
            {
                Order::Wait
            }
            Stage::Admitting(cause) => self.admit(lane, step, cause, now),
            Stage::AwaitingTool { .. } if has_news && step.seen.is_none() => Order::NeedContext,
            Stage::AwaitingTool { running, .. } => {
                self.looks_due -= u8::from(has_news);
                let gives_way = self.gives_way(lane, &step.model, running.source, now);
                relay(lane, running, is_main, has_news, gives_way)
            }
        }
    }

    fn admit(&mut self, lane: &mut Lane, step: &Step, cause: Cause, now: Timestamp) -> Order {
        let next = self.next_source(lane, cause, now);
        let is_main = step.lane == LaneId::Main;
        let is_claude_back = self.is_claude_back(lane, &step.model, now);
        if is_claude_back && matches!(cause, Cause::Restart(_)) {
            lane.hand_back(now);
            // A subagent's own messages hold all that was done in its place.
            return if is_main { Order::HandBack } else { Order::Nothing };
        }
        let is_held_up = lane.failing_since.is_some() || matches!(next, Next::PauseUntil(_));
        if is_claude_back && is_held_up {
            lane.hand_back(now);
            // Only the main lane has a row that makes its turn go on.
            return if is_main { Order::HandBack } else { self.give_up(&step.lane, lane, now) };
        }
        match next {
            Next::PauseUntil(until) => Order::Pause(*lane.paused_until.insert(until)),
            Next::Try(_) if step.seen.is_none() => Order::NeedContext,
            Next::Try(source) => {
                let running = self.start(step, lane, cause, source);
                relay(lane, running, is_main, false, None)
            }
        }
    }

    fn is_closing(&self, lane: &LaneId) -> bool {
        self.open_runs.values().any(|owner| owner == lane)
    }
}

fn relay(lane: &mut Lane, running: Running, is_main: bool, has_news: bool, gives_way: Option<Restart>) -> Order {
    lane.stage = Stage::Covering(running);
    let needs_mark = is_main && !core::mem::replace(&mut lane.is_marked, true);
    Order::Relay { run: running.run, has_news, needs_mark, gives_way }
}
