//! All that the machine knows, and what others may see of it.

use alloc::collections::{BTreeMap, VecDeque};

use handoff::Speaker;
use handoff::limit::{Limit, Mode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lane::Lane;
use super::limits::Limits;
use super::messages::{Effect, LaneId, Notice, Policy, Probed, RunId, Source, StopReason};
use super::outages::Outages;
use super::probes::Probes;
use super::prompts::{Asked, OwnTurns};
use super::resume::{Resume, Wake};
use crate::prelude::*;

/// How many ended turns are known by their id.
const ENDED_KEPT: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub(super) policy: Policy,
    pub(super) memory: Memory,
    pub(super) lanes: BTreeMap<LaneId, Lane>,
    /// The runs that are not yet on record, also those that their lane has let go of.
    pub(super) open_runs: BTreeMap<RunId, LaneId>,
    pub(super) runs_started: u64,
    pub(super) ended: VecDeque<String>,
    /// The number of the main lane's newest step.
    pub(super) newest_step: u32,
    pub(super) own_turns: OwnTurns,
    /// A prompt is in the host's queue. It enters at a later step or starts the next turn, unannounced either way.
    pub(super) has_queued_prompt: bool,
    /// How many more steps look for that prompt. The host hands it over at the next, or else not in this turn.
    pub(super) looks_due: u8,
    pub(super) is_shut_down: bool,
    /// Claude has failed in a way that only its error row can explain.
    pub(super) is_unexplained: bool,
    /// The source that the user last heard of.
    pub(super) announced_source: Source,
    /// The effects of the input that is being applied.
    pub(super) effects: Vec<Effect>,
}

/// What a helper that takes over from a killed one must know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub(super) session: String,
    pub(super) limits: Limits,
    pub(super) outages: Outages,
    pub(super) probes: Probes,
    pub(super) asked: Asked,
    pub(super) resume: Resume,
}

impl Memory {
    pub fn is_blank(&self) -> bool {
        *self == Self { session: self.session.clone(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The limit on the main lane's model.
    pub limit: Option<Limit>,
    /// The limit that was met last, on any model.
    pub newest_limit: Option<Limit>,
    /// Whether Codex is asked first in a new turn.
    pub is_covering: bool,
    /// Whether Codex has the main lane's turn.
    pub is_working: bool,
    pub subagents: usize,
    /// Those of the host's conversations, and any other that has been stopped.
    pub open_runs: usize,
    pub free_slots: usize,
    pub source: Source,
    pub wake: Option<Wake>,
    /// Whether work has stopped, and is to be taken up again: at `wake`, or when a probe passes.
    pub is_resume_planned: bool,
    /// It has stopped for want of a source.
    pub awaits_source: bool,
    /// When a source that has failed is next tried, if anything waits for that.
    pub retry_at: Option<Timestamp>,
    /// Whether Codex has a turn in hand, or one is to be taken up again. Unknown once the helper is ending.
    pub has_work: Option<bool>,
    /// A turn of Nightshift's own is about to begin.
    pub has_own_turn: bool,
    pub wants_steps: bool,
    pub wants_prompts: bool,
}

impl Machine {
    pub fn remembering(memory: Memory) -> Self {
        Self { memory, ..Self::default() }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn status(&self, now: Timestamp) -> Status {
        let Memory { limits, asked, resume, .. } = &self.memory;
        let main = self.lanes.get(&LaneId::Main).and_then(Lane::running);
        let is_covering = self.who_answers(&self.policy.model, now) == Speaker::Codex;
        let is_in_hand = self.lanes.get(&LaneId::Main).is_some_and(Lane::is_in_hand);
        let asides = self.lanes.iter().filter(|(id, lane)| !id.has_steps() && lane.running().is_some()).count();
        let expects_prompt = self.has_queued_prompt || !asked.is_empty() || !self.own_turns.is_empty();
        Status {
            limit: limits.on(&self.policy.model).cloned(),
            newest_limit: limits.newest().cloned(),
            is_covering,
            is_working: main.is_some(),
            subagents: self.subagents().filter(|lane| lane.running().is_some()).count(),
            open_runs: self.open_runs.len().saturating_sub(asides),
            free_slots: self.free_slots(),
            source: main.map_or_else(|| self.likely_source(), |running| running.source),
            wake: resume.wake(),
            is_resume_planned: resume.is_planned(),
            awaits_source: !resume.awaited.is_empty(),
            retry_at: self.lanes.values().filter_map(|lane| lane.paused_until).min(),
            has_work: (!self.is_shut_down).then_some(is_in_hand || resume.is_planned()),
            has_own_turn: !self.own_turns.is_empty(),
            wants_steps: is_covering
                || expects_prompt
                || self.policy.is_gated
                || limits.newest().is_some()
                || resume.has_evidence()
                || self.lanes.keys().any(LaneId::has_steps)
                || self.open_runs.values().any(LaneId::has_steps),
            wants_prompts: resume.has_evidence(),
        }
    }

    /// The source that would probably answer a new turn.
    fn likely_source(&self) -> Source {
        let usable = self.memory.limits.usable(self.policy.fallbacks);
        usable.min_by_key(|source| self.memory.outages.is_passed_over(*source)).unwrap_or(0)
    }

    pub(super) fn who_answers(&self, model: &str, now: Timestamp) -> Speaker {
        self.memory.limits.who_answers(self.mode(), model, now)
    }

    /// The mode by which turns are given out.
    pub(super) fn mode(&self) -> Mode {
        if self.policy.spares_claude && self.policy.mode == Mode::Auto { Mode::Codex } else { self.policy.mode }
    }

    /// Claude has refused with `limit`.
    pub(super) fn learn(&mut self, limit: Limit, now: Timestamp) {
        if limit.is_on(&self.policy.model) {
            self.memory.probes.refused(Probed::Claude, true, now);
        }
        self.memory.limits.learn(limit);
    }

    pub(super) fn subagents(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|(id, _)| matches!(id, LaneId::Subagent(_))).map(|(_, lane)| lane)
    }

    pub(super) fn free_slots(&self) -> usize {
        self.policy.slots.max(1).saturating_sub(self.subagents().filter(|lane| lane.holds_slot()).count())
    }

    pub(super) fn tell(&mut self, notice: Notice) {
        self.effects.push(Effect::Tell(notice));
    }

    /// Ends the turn of lane `id` and stops its run. Any step of that turn is stale from now on.
    pub(super) fn close_lane(&mut self, id: &LaneId, why: StopReason) -> Option<Lane> {
        let lane = self.lanes.remove(id)?;
        self.effects.extend(lane.running().map(|running| Effect::Stop { run: running.run, why }));
        self.retire(&lane.turn);
        Some(lane)
    }

    pub(super) fn retire(&mut self, turn: &str) {
        self.memory.asked.ended(turn);
        self.ended.truncate(ENDED_KEPT);
        self.ended.push_front(turn.to_owned());
    }
}
