//! When to find out whether a limit still holds. A probe is a request of a few words, which no chat shows.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::messages::Probed;
use super::outages::after;
use crate::prelude::*;

/// The pause before each probe, in seconds. The last holds from then on.
const PAUSES: [i64; 4] = [15, 30, 60, 120];
/// The same, where a reset has been stated.
const PAUSES_BEFORE_A_RESET: [i64; 3] = [60, 120, 300];
#[cfg(test)]
pub(crate) const LONGEST_BEFORE_A_RESET: i64 = PAUSES_BEFORE_A_RESET[PAUSES_BEFORE_A_RESET.len() - 1];
/// A probe that has passed was wrong, if the work itself is refused within this time.
const PROVEN_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// Each wrong probe starts a turn for nothing, so each after the first doubles the pauses. This often at most.
const MAX_DOUBLINGS: u32 = 7;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Probes(Vec<Schedule>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Schedule {
    of: Probed,
    has_reset: bool,
    /// When it was last refused or probed.
    asked_at: Timestamp,
    probes: usize,
    passed_at: Option<Timestamp>,
    /// How many probes in a row have been wrong.
    wrong: u32,
}

impl Probes {
    /// `of` has refused work.
    pub(super) fn refused(&mut self, of: Probed, has_reset: bool, now: Timestamp) {
        let wrong = self.find(of).map_or(0, |earlier| match earlier.passed_at {
            Some(passed_at) if now.duration_since(passed_at) < PROVEN_AFTER => earlier.wrong + 1,
            Some(_) => 0,
            None => earlier.wrong,
        });
        self.forget(of);
        self.0.push(Schedule { of, has_reset, asked_at: now, probes: 0, passed_at: None, wrong });
    }

    pub(super) fn forget(&mut self, of: Probed) {
        self.0.retain(|schedule| schedule.of != of);
    }

    pub(super) fn passed(&mut self, of: Probed, now: Timestamp) {
        if let Some(schedule) = self.find(of) {
            schedule.passed_at = Some(now);
        }
    }

    pub(super) fn deadline(&self, wanted: &[Probed]) -> Option<Timestamp> {
        self.0.iter().filter(|schedule| wanted.contains(&schedule.of)).map(Schedule::due).min()
    }

    /// Those of `wanted` whose time has come. A probe that fails or is lost needs no answer.
    pub(super) fn take_due(&mut self, wanted: &[Probed], now: Timestamp) -> Vec<Probed> {
        let mut due = Vec::new();
        for schedule in &mut self.0 {
            if wanted.contains(&schedule.of) && now >= schedule.due() {
                schedule.asked_at = now;
                schedule.probes += 1;
                due.push(schedule.of);
            }
        }
        due
    }

    fn find(&mut self, of: Probed) -> Option<&mut Schedule> {
        self.0.iter_mut().find(|schedule| schedule.of == of)
    }
}

impl Schedule {
    fn due(&self) -> Timestamp {
        let pauses: &[i64] = if self.has_reset { &PAUSES_BEFORE_A_RESET } else { &PAUSES };
        let longest = pauses[pauses.len() - 1];
        let pause = match self.wrong {
            0 | 1 => pauses.get(self.probes).copied().unwrap_or(longest),
            wrong => longest << (wrong - 1).min(MAX_DOUBLINGS),
        };
        after(self.asked_at, SignedDuration::from_secs(pause))
    }
}
