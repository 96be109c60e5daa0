//! When each source can answer.

use std::ops::Range;

use fastrand::Rng;

pub(super) const HOUR: i64 = 3_600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trouble {
    Outage,
    Silence,
    Spent,
    SignedOut,
}

/// Each source's troubles, with the seconds in which they last.
pub(super) struct Sources(Vec<Vec<(Range<i64>, Trouble)>>);

impl Sources {
    pub(super) fn new(random: &mut Rng, count: usize) -> Self {
        let troubles = |source: usize| {
            let mut troubles = Vec::new();
            let mut from = 0;
            for _ in 0..random.u8(..4) {
                from += random.i64(0..200);
                let (trouble, lasts) = match random.u8(..12) {
                    0..4 => (Trouble::Outage, random.i64(1..300)),
                    4 | 5 => (Trouble::Outage, random.i64(300..HOUR)),
                    6 | 7 => (Trouble::Silence, random.i64(1..1_000)),
                    // Only the plan names its resets.
                    8..11 if source == 0 => (Trouble::Spent, random.i64(10..5 * HOUR)),
                    _ => (Trouble::SignedOut, 1_000 * HOUR),
                };
                troubles.push((from..from + lasts, trouble));
                from += lasts;
            }
            troubles
        };
        Self((0..count).map(troubles).collect())
    }

    /// With the second at which it ends.
    pub(super) fn trouble(&self, source: usize, now: i64) -> Option<(Trouble, i64)> {
        self.0[source].iter().find(|(span, _)| span.contains(&now)).map(|(span, trouble)| (*trouble, span.end))
    }

    /// For how many of the last seconds of `span` one source could answer without a break.
    pub(super) fn able_for(&self, span: Range<i64>) -> i64 {
        let able_for = |troubles: &Vec<(Range<i64>, Trouble)>| {
            let ends = troubles.iter().filter(|(it, _)| it.start <= span.end).map(|(it, _)| it.end);
            span.end - ends.max().unwrap_or(0).max(span.start)
        };
        self.0.iter().map(able_for).max().unwrap_or(0).max(0)
    }
}
