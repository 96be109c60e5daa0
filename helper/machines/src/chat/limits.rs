//! Which of Claude's models, and which of the sources that stand in for it, are used up.

use alloc::collections::{BTreeMap, BTreeSet};

use handoff::Speaker;
use handoff::limit::{self, Limit, Mode, Refusal};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::messages::Source;
use crate::prelude::*;

/// A source that names no reset is tried again after this long.
const TRY_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(10);
const MAX_MODELS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Limits {
    claude: Vec<Limit>,
    sources: BTreeMap<Source, Spent>,
    /// The sources that named no reset when they were set aside, and have not answered since.
    #[serde(default)]
    doubted: BTreeSet<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Spent {
    until: Timestamp,
    is_reset: bool,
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

    /// Whether `refusal` is a plan limit, or an outage that is to be covered. If so, it is remembered.
    pub(super) fn refused(&mut self, refusal: &Refusal, model: &str, covers_outages: bool, now: Timestamp) -> bool {
        let outage = || Limit::from_outage(refusal, model, now).filter(|_| covers_outages);
        Limit::from_refusal(refusal, self.newest(), model, now).or_else(outage).map(|limit| self.learn(limit)).is_some()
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
        self.sources.retain(|_, spent| spent.until > now);
        self.claude.extract_if(.., |limit| limit.has_reset(now)).collect()
    }

    /// When the next of them resets, or is no longer believed.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let resets = self.claude.iter().filter_map(|limit| limit.resets_at);
        let doubts = self.claude.iter().map(Limit::trusted_until).filter(|time| *time > now);
        resets.chain(doubts).chain(self.sources.values().map(|spent| spent.until)).min()
    }

    pub(super) fn spend(&mut self, source: Source, reset: Option<Timestamp>, now: Timestamp) {
        let reset = reset.filter(|reset| *reset > now);
        let until = reset.unwrap_or(now.checked_add(TRY_AGAIN_AFTER).unwrap_or(now));
        self.sources.insert(source, Spent { until, is_reset: reset.is_some() });
        self.trust(source);
        if reset.is_none() {
            self.doubted.insert(source);
        }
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

    pub(super) fn source_resets(&self) -> impl Iterator<Item = Timestamp> {
        self.sources.values().filter(|spent| spent.is_reset).map(|spent| spent.until)
    }
}
