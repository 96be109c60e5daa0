//! The true state of each source. The machines learn of it only what a request is answered with.

use std::ops::Range;

use fastrand::Rng;

use crate::chat::{LONGEST_BEFORE_A_RESET, LONGEST_PAUSE};

pub(super) const HOUR: i64 = 3_600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trouble {
    Outage,
    Silence,
    /// HTTP 400.
    BadRequests,
    /// HTTP 401 or 404.
    Denials,
    EmptyReplies,
    /// It names this reset, which may be later than the true one.
    Spent(i64),
    OutOfCredit,
    SignedOut,
}

/// Each source's troubles, with the seconds in which they last.
pub(super) struct Sources(Vec<Vec<(Range<i64>, Trouble)>>);

impl Sources {
    pub(super) fn new(random: &mut Rng, count: usize) -> Self {
        Self((0..count).map(|_| troubles(random)).collect())
    }

    pub(super) fn trouble(&self, source: usize, now: i64) -> Option<Trouble> {
        self.0[source].iter().find(|(span, _)| span.contains(&now)).map(|(_, trouble)| *trouble)
    }

    /// For each source that can answer `now`: since when, and the pause within which that must be found out.
    pub(super) fn able(&self, now: i64) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().filter_map(move |troubles| {
            let begun = || troubles.iter().filter(|(span, _)| span.start <= now);
            let is_held = |(_, trouble): &(_, Trouble)| matches!(trouble, Trouble::Spent(stated) if *stated > now - LONGEST_PAUSE);
            let pause = if begun().any(is_held) { LONGEST_BEFORE_A_RESET } else { LONGEST_PAUSE };
            let since = begun().map(|(span, _)| span.end).max().unwrap_or(0);
            (since <= now).then_some((since, pause))
        })
    }
}

fn troubles(random: &mut Rng) -> Vec<(Range<i64>, Trouble)> {
    let mut troubles = Vec::new();
    let mut from = 0;
    for _ in 0..random.u8(..4) {
        from += random.i64(0..200);
        let lasts = [random.i64(1..10), random.i64(1..300), random.i64(300..HOUR)][random.usize(..3)];
        let (trouble, lasts) = match random.u8(..14) {
            0..3 => (Trouble::Outage, lasts),
            3 => (Trouble::Silence, lasts),
            4 | 5 => (Trouble::BadRequests, lasts),
            6 => (Trouble::Denials, lasts),
            7 => (Trouble::EmptyReplies, lasts),
            8 | 9 => (Trouble::Spent(from + 5 * lasts), 5 * lasts),
            10 => (Trouble::Spent(from + 50 * HOUR), lasts),
            11 => (Trouble::OutOfCredit, lasts),
            12 => (Trouble::SignedOut, lasts),
            _ => (Trouble::SignedOut, 1_000 * HOUR),
        };
        troubles.push((from..from + lasts, trouble));
        from += lasts;
    }
    troubles
}
