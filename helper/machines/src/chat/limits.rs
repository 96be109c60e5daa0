//! Which of Claude's models, and which of the sources that stand in for it, are used up.

use alloc::collections::{BTreeMap, BTreeSet};

use handoff::Speaker;
use handoff::limit::{self, Limit, Mode, Refusal};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::messages::Source;
use crate::prelude::*;

/// A source that names no reset is given a new turn after this long, whatever a probe would find.
const TRY_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(10);
const MAX_MODELS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Limits {
    claude: Vec<Limit>,
    sources: BTreeMap<Source, Spent>,
    /// The sources that named no reset when they were set aside, and have not answered since.
    doubted: BTreeSet<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spent {
    since: Timestamp,
    pub reset: Option<Timestamp>,
}

impl Limits {
    pub(super) fn on(&self, model: &str) -> Option<&Limit> {
        self.claude.iter().find(|limit| limit.is_on(model))
    }

    pub(super) fn newest(&self) -> Option<&Limit> {
        self.claude.last()
    }

    pub(super) fn who_answers(&self, mode: Mode, model: &str, now: Timestamp) -> Speaker {
        limit::who_answers(mode, self.on(model), model, now)
    }

    /// The plan limit behind `refusal`, or an outage that is to be covered.
    pub(super) fn behind(&self, refusal: &Refusal, model: &str, covers_outages: bool, now: Timestamp) -> Option<Limit> {
        let outage = || Limit::from_outage(refusal, model, now).filter(|_| covers_outages);
        Limit::from_refusal(refusal, self.newest(), model, now).or_else(outage)
    }

    pub(super) fn learn(&mut self, limit: Limit) {
        self.lift(limit.model());
        self.claude.drain(..self.claude.len().saturating_sub(MAX_MODELS));
        self.claude.push(limit);
    }

    pub(super) fn lift(&mut self, model: &str) -> Option<Limit> {
        self.claude.extract_if(.., |limit| limit.is_on(model)).last()
    }

    /// Forgets what has reset by `now`, and returns Claude's limits among that.
    pub(super) fn expire(&mut self, now: Timestamp) -> Vec<Limit> {
        self.sources.retain(|_, spent| spent.reset.is_none_or(|reset| reset > now));
        self.claude.extract_if(.., |limit| limit.has_reset(now)).collect()
    }

    /// When the next of them resets, or is no longer believed.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let resets = self.claude.iter().filter_map(|limit| limit.resets_at);
        let doubts = self.claude.iter().map(Limit::trusted_until).filter(|time| *time > now);
        resets.chain(doubts).chain(self.sources.values().filter_map(|spent| spent.reset)).min()
    }

    pub(super) fn spend(&mut self, source: Source, reset: Option<Timestamp>, now: Timestamp) {
        self.sources.insert(source, Spent { since: now, reset });
        self.trust(source);
        if reset.is_none() {
            self.doubted.insert(source);
        }
    }

    /// Gives the sources another chance that have named no reset, and were last refused a while ago.
    pub(super) fn forget_old(&mut self, now: Timestamp) {
        self.sources.retain(|_, spent| spent.reset.is_some() || now.duration_since(spent.since) < TRY_AGAIN_AFTER);
    }

    /// The source has answered, whatever was known of it.
    pub(super) fn refill(&mut self, source: Source) {
        self.sources.remove(&source);
    }

    pub(super) fn is_doubted(&self, source: Source) -> bool {
        self.doubted.contains(&source)
    }

    pub(super) fn trust(&mut self, source: Source) {
        self.doubted.remove(&source);
    }

    /// The sources that are not known to be spent, best first.
    pub(super) fn usable(&self, fallbacks: usize) -> impl Iterator<Item = Source> {
        (0..=fallbacks).filter(|source| !self.sources.contains_key(source))
    }

    pub(super) fn set_aside(&self) -> impl Iterator<Item = Source> {
        self.sources.keys().copied()
    }

    pub(super) fn spent(&self, source: Source) -> Option<Spent> {
        self.sources.get(&source).copied()
    }
}
