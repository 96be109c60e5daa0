//! Notices that Claude or a source can answer again, at its reset or before it.

use handoff::Speaker;
use handoff::limit::Mode;
use jiff::Timestamp;

use super::lane::{Lane, Stage};
use super::messages::{Effect, LaneId, Notice, Probed, Source};
use super::state::Machine;
use crate::prelude::*;

impl Machine {
    pub(super) fn expire(&mut self, now: Timestamp) {
        self.memory.outages.expire(now);
        for limit in self.memory.limits.expire(now) {
            if limit.is_on(&self.policy.model) {
                self.claude_is_back(limit.resets_at.unwrap_or(now));
            }
        }
    }

    pub(super) fn probe_deadline(&self) -> Option<Timestamp> {
        self.memory.probes.deadline(&self.worth_probing())
    }

    pub(super) fn probe(&mut self, now: Timestamp) {
        let due = self.memory.probes.take_due(&self.worth_probing(), now);
        self.effects.extend(due.into_iter().map(Effect::Probe));
    }

    pub(super) fn probe_passed(&mut self, probed: Probed, now: Timestamp) {
        if !self.worth_probing().contains(&probed) {
            return;
        }
        self.memory.probes.passed(probed, now);
        let resume = &self.memory.resume;
        let (with, is_awaited) = match probed {
            Probed::Claude => (Speaker::Claude, resume.is_planned()),
            Probed::Source(source) => (Speaker::Codex, resume.awaited.contains(&source)),
        };
        match probed {
            Probed::Claude => {
                self.memory.limits.lift(&self.policy.model);
                self.claude_is_back(now);
            }
            Probed::Source(source) => {
                self.memory.limits.refill(source);
                self.memory.limits.trust(source);
            }
        }
        // A turn that is still under way makes its own plan as it ends.
        if is_awaited && !self.lanes.contains_key(&LaneId::Main) {
            self.memory.resume.hurry(with, now);
            self.tell(Notice::WillResume { at: now, with });
        }
    }

    fn claude_is_back(&mut self, since: Timestamp) {
        let main = self.lanes.get_mut(&LaneId::Main).filter(|lane| lane.stage != Stage::Claude);
        let takes_over = main.as_ref().is_some_and(|lane| lane.running().is_some() && !lane.origin.is_for_codex());
        if let Some(lane) = main {
            lane.missed_reset = Some(since);
        }
        self.tell(Notice::ClaudeIsBack { takes_over });
    }

    /// Whoever is believed to be at a limit, and would be given work if that were not so.
    fn worth_probing(&self) -> Vec<Probed> {
        if self.is_shut_down {
            return Vec::new();
        }
        let resume = &self.memory.resume;
        let is_wanted = |source: &Source| {
            let prefers = |lane: &Lane| lane.running().is_none_or(|running| *source < running.source);
            resume.awaited.contains(source) || self.lanes.values().any(|lane| lane.is_in_hand() && prefers(lane))
        };
        let mut wanted: Vec<_> = self.memory.limits.set_aside().filter(is_wanted).map(Probed::Source).collect();

        let main = self.lanes.get(&LaneId::Main);
        let has_work = resume.is_planned() || main.is_some_and(|lane| lane.is_in_hand() && !lane.origin.is_for_codex());
        if has_work && self.policy.mode == Mode::Auto && self.memory.limits.on(&self.policy.model).is_some() {
            wanted.push(Probed::Claude);
        }
        wanted
    }
}
