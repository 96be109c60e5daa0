//! The sources that have failed, and when and how each is tried again. None is believed for longer than a pause.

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
/// Each retry adds a prompt to its thread, so after this many the thread is a new one.
const RETRIES_PER_THREAD: usize = 10;
/// How often the replay is halved for each try after a second refusal. If the least is refused too, the request is not
/// at fault, so whole ones follow before the round starts again.
const HALVINGS: [u32; 8] = [0, 1, 2, 3, 0, 0, 0, 0];
/// Another source's run is ended ever more rarely for one that keeps turning work down: after up to eight times as long.
const MAX_DOUBLINGS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outages(BTreeMap<Source, Outage>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Outage {
    since: Timestamp,
    failed_at: Timestamp,
    failures: usize,
    next_try: Timestamp,
    trouble: Trouble,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Trouble {
    /// It gives no answer. That is often over in a moment, so the next source waits a little.
    Down,
    /// It turns down whatever it is sent.
    Denies,
    /// It turns down this request, and might take a plainer one.
    Refuses,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Try(Source),
    PauseUntil(Timestamp),
}

impl Outages {
    /// Failures within one pause, as of several lanes, count once.
    pub(super) fn fail(&mut self, source: Source, trouble: Trouble, now: Timestamp) {
        let first = Outage { since: now, failed_at: now, failures: 0, next_try: now, trouble };
        let outage = self.0.entry(source).or_insert(first);
        outage.trouble = trouble;
        if now >= outage.next_try {
            let pause = SignedDuration::from_secs(PAUSES[outage.failures.min(PAUSES.len() - 1)]);
            outage.failures += 1;
            outage.failed_at = now;
            outage.next_try = after(now, pause);
        }
    }

    pub(super) fn has(&self, source: Source) -> bool {
        self.0.contains_key(&source)
    }

    /// Whether the next source is tried at once.
    pub(super) fn is_passed_over(&self, source: Source) -> bool {
        self.0.get(&source).is_some_and(|outage| outage.trouble != Trouble::Down)
    }

    pub(super) fn needs_new_thread(&self, source: Source) -> bool {
        self.0.get(&source).is_some_and(|outage| match outage.trouble {
            Trouble::Refuses => outage.failures > 1,
            Trouble::Down | Trouble::Denies => outage.failures.is_multiple_of(RETRIES_PER_THREAD),
        })
    }

    /// How often the replay is halved for the next try.
    pub(super) fn halvings(&self, source: Source) -> u32 {
        let refusing = self.0.get(&source).filter(|outage| outage.trouble == Trouble::Refuses);
        refusing.map_or(0, |outage| HALVINGS[outage.failures.saturating_sub(2) % HALVINGS.len()])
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

    /// Chooses among `sources`, best first. One that is down is passed over only after `patience`.
    pub(super) fn choose(&self, sources: &[Source], patience: SignedDuration, now: Timestamp) -> Option<Next> {
        let mut looks = Vec::new();
        for &source in sources {
            let Some(outage) = self.0.get(&source) else { return Some(Next::Try(source)) };
            if now >= outage.next_try {
                return Some(Next::Try(source));
            }
            looks.push(outage.next_try);
            let passed_over_at = after(outage.since, patience);
            if outage.trouble == Trouble::Down && now < passed_over_at {
                looks.extend(Some(passed_over_at).filter(|_| sources.last() != Some(&source)));
                break;
            }
        }
        looks.into_iter().min().map(Next::PauseUntil)
    }

    /// Whether `source` is worth ending another's run for. That costs a new thread, so it is tried more rarely.
    pub(super) fn is_worth_a_change(&self, source: Source, patience: SignedDuration, now: Timestamp) -> bool {
        let Some(outage) = self.0.get(&source) else { return true };
        let doublings = match outage.trouble {
            Trouble::Down => 0,
            Trouble::Denies | Trouble::Refuses => outage.failures.saturating_sub(1).min(MAX_DOUBLINGS),
        };
        now >= outage.next_try.max(after(outage.failed_at, patience.saturating_mul(2 << doublings)))
    }
}

pub(super) fn after(time: Timestamp, pause: SignedDuration) -> Timestamp {
    time.checked_add(pause).unwrap_or(time)
}
