//! Which time a report is about.

use jiff::{SignedDuration, Timestamp};

use crate::ledger::Turn;
use crate::night::Night;

/// Work that follows a pause of this length belongs to another night.
const PAUSE: SignedDuration = SignedDuration::from_hours(8);

pub(super) struct Span<'a> {
    pub since: Timestamp,
    /// Several, where chats had their nights side by side.
    pub nights: Vec<&'a Night>,
}

impl<'a> Span<'a> {
    /// The last night, or else the stand-ins' last stretch of work. `turns` are in the order of their starts.
    pub(super) fn of(turns: &[&Turn], nights: &'a [Night]) -> Self {
        let last_night = Self::of_last_night(nights);
        let night_over = last_night.nights.iter().map(|night| over_at(night)).max();
        let mut stretch: Option<&Turn> = None;
        for turn in turns.iter().rev().filter(|turn| !turn.is_claudes) {
            if stretch.is_some_and(|later| !goes_on_from(turn, later)) {
                break;
            }
            stretch = Some(turn);
        }
        let stretch_began = stretch.map_or(Timestamp::MIN, Turn::start);
        let newest = turns.iter().rfind(|turn| !turn.is_claudes).map_or(Timestamp::MIN, |turn| turn.start());
        match night_over {
            Some(over) if newest.duration_since(over) < PAUSE => last_night,
            Some(over) => Self { since: stretch_began.max(over), nights: Vec::new() },
            None => Self { since: stretch_began, nights: Vec::new() },
        }
    }

    fn of_last_night(nights: &'a [Night]) -> Self {
        let mut begun: Vec<_> = nights.iter().filter(|night| night.has_begun()).collect();
        // A night that has moved on with its list is on record in each of its chats, and the last knows how it stands.
        begun.sort_by_key(|night| (night.opened_at, std::cmp::Reverse(night.stage_since)));
        begun.dedup_by_key(|night| night.opened_at);
        begun.sort_by_key(|night| std::cmp::Reverse(over_at(night)));
        let mut span = Self { since: Timestamp::MAX, nights: Vec::new() };
        for night in begun {
            if span.nights.is_empty() || over_at(night) > span.since {
                span.since = span.since.min(night.opened_at);
                span.nights.push(night);
            }
        }
        span
    }
}

/// A request that has waited for a reset stays one, however long that took.
fn goes_on_from(earlier: &Turn, later: &Turn) -> bool {
    let is_same_request = earlier.chat == later.chat && earlier.request == later.request;
    let was_left_open = earlier.outcome.cause().is_some() || earlier.doubt().is_some();
    later.start().duration_since(earlier.end()) < PAUSE || (is_same_request && was_left_open)
}

fn over_at(night: &Night) -> Timestamp {
    if night.stage.is_under_way() { Timestamp::MAX } else { night.stage_since }
}
