//! The sources whose failure will pass, and when each is tried again.

use alloc::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::messages::Source;
use crate::prelude::*;

/// The pause after each failure in a row, in seconds. The last holds from then on.
const PAUSES: [i64; 6] = [2, 5, 15, 30, 60, 120];
#[cfg(test)]
pub(crate) const LONGEST_PAUSE: i64 = PAUSES[PAUSES.len() - 1];
/// A source that nobody has tried for this long starts afresh.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outages(BTreeMap<Source, Outage>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Outage {
    since: Timestamp,
    failed_at: Timestamp,
    failures: usize,
    next_try: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Try(Source),
    PauseUntil(Timestamp),
}

impl Outages {
    /// Returns how often in a row `source` has now failed. Failures within one pause, as of several lanes, count once.
    pub(super) fn fail(&mut self, source: Source, now: Timestamp) -> usize {
        let outage = self.0.entry(source).or_insert(Outage { since: now, failed_at: now, failures: 0, next_try: now });
        if now >= outage.next_try {
            let pause = SignedDuration::from_secs(PAUSES[outage.failures.min(PAUSES.len() - 1)]);
            outage.failures += 1;
            outage.failed_at = now;
            outage.next_try = after(now, pause);
        }
        outage.failures
    }

    /// Makes the pause of a source that has failed last `until` then at least.
    pub(super) fn hold(&mut self, source: Source, until: Timestamp) {
        self.0.entry(source).and_modify(|outage| outage.next_try = outage.next_try.max(until));
    }

    pub(super) fn end(&mut self, source: Source) {
        self.0.remove(&source);
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        // A clock that was set back must not lengthen a pause.
        self.0.retain(|_, it| it.failed_at <= now && now.duration_since(it.failed_at) < FORGOTTEN_AFTER);
    }

    /// Ends every pause.
    pub(super) fn hurry(&mut self, now: Timestamp) {
        for outage in self.0.values_mut() {
            outage.next_try = now;
        }
    }

    /// Chooses among `sources`, best first. One is passed over only once it has been out for `patience`.
    pub(super) fn choose(&self, sources: &[Source], patience: SignedDuration, now: Timestamp) -> Option<Next> {
        let mut looks = Vec::new();
        for &source in sources {
            let Some(outage) = self.0.get(&source) else { return Some(Next::Try(source)) };
            if now >= outage.next_try {
                return Some(Next::Try(source));
            }
            looks.push(outage.next_try);
            let passed_over_at = after(outage.since, patience);
            if now < passed_over_at {
                looks.extend(Some(passed_over_at).filter(|_| sources.last() != Some(&source)));
                break;
            }
        }
        looks.into_iter().min().map(Next::PauseUntil)
    }

    /// Whether `source` is worth ending another's run for. That costs a new thread, so it is tried more rarely.
    pub(super) fn is_worth_a_change(&self, source: Source, patience: SignedDuration, now: Timestamp) -> bool {
        self.0.get(&source).is_none_or(|it| now >= it.next_try.max(after(after(it.failed_at, patience), patience)))
    }
}

fn after(time: Timestamp, pause: SignedDuration) -> Timestamp {
    time.checked_add(pause).unwrap_or(time)
}
