//! Puts packets back in order and decides what to play next, with little delay.
//!
//! The delay grows when a packet comes too late, and shrinks when all have been early for a while. The same two
//! rules absorb the drift between the sender's clock and the speaker's. Everything is counted in packets.

use std::collections::BTreeMap;
use std::sync::Arc;

/// How early the latest packets should be.
const SPARE: u64 = 1;
/// A packet that is later than this is a stray, and not worth more delay.
const STRAY: u64 = 4;
/// The most that is held: half a second.
const CAP: u64 = 25;
/// How long packets must have been early for the delay to shrink.
const WINDOW: u32 = 100;
/// The longest gap to conceal. After that the sender is taken to have paused.
const LONGEST_GAP: u32 = 6;

pub(crate) struct Packet {
    pub source: u32,
    pub number: u64,
    pub payload: Arc<[u8]>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Play(Arc<[u8]>),
    /// The packet is lost, but the following one, given here, may carry a rough copy.
    Recover(Arc<[u8]>),
    Conceal,
    Silence,
}

#[derive(Default)]
pub(crate) struct JitterBuffer {
    packets: BTreeMap<u64, Arc<[u8]>>,
    /// None while the sender pauses.
    source: Option<u32>,
    next: u64,
    last_played: Option<u64>,
    /// Turns to let pass before playing on.
    hold: u64,
    gap: u32,
    turns: u32,
    /// How early the latest packet of this window was.
    least_lead: Option<u64>,
    /// Packets to skip, and whether that has already waited a window for a quiet moment.
    surplus: u64,
    overdue: bool,
}

impl JitterBuffer {
    pub(crate) fn push(&mut self, Packet { source, number, payload }: Packet) {
        if self.source != Some(source) {
            *self = Self { source: Some(source), next: number, hold: SPARE, ..Self::default() };
        }
        let lead = number.saturating_sub(self.next);
        self.least_lead = Some(self.least_lead.map_or(lead, |least| least.min(lead)));
        if self.last_played.is_some_and(|played| number <= played) {
            // Overtaken, and too late to play. Leave more room for the next like it.
            if self.next - number <= STRAY && self.last_played != Some(number) {
                self.hold = 1;
            }
            return;
        }
        self.next = self.next.min(number);
        self.packets.insert(number, payload);
        let newest = self.packets.keys().next_back().copied().unwrap_or(number);
        if newest - self.next >= CAP {
            self.packets.retain(|&held, _| newest - held < CAP);
            self.next = self.packets.keys().next().copied().unwrap_or(newest);
        }
    }

    /// `quiet` says that the last frame was quiet, so that a skip will not be heard.
    pub(crate) fn pop(&mut self, quiet: bool) -> Next {
        if self.source.is_none() {
            return Next::Silence;
        }
        if self.hold > 0 {
            self.hold -= 1;
            return if self.last_played.is_some() { Next::Conceal } else { Next::Silence };
        }
        self.shrink(quiet);
        let number = self.next;
        self.next = number.saturating_add(1);
        if let Some(payload) = self.packets.remove(&number) {
            self.last_played = Some(number);
            self.gap = 0;
            return Next::Play(payload);
        }
        self.gap += 1;
        if self.gap >= LONGEST_GAP && self.packets.is_empty() {
            self.source = None;
        }
        self.packets.get(&self.next).map_or(Next::Conceal, |following| Next::Recover(following.clone()))
    }

    fn shrink(&mut self, quiet: bool) {
        self.turns += 1;
        if self.turns == WINDOW {
            self.overdue = self.surplus > 0;
            self.surplus = self.least_lead.take().unwrap_or(0).saturating_sub(SPARE);
            self.turns = 0;
        }
        if self.surplus > 0 && (quiet || self.overdue) && self.packets.len() > 1 {
            self.packets.remove(&self.next);
            self.last_played = Some(self.next);
            self.next += 1;
            self.surplus -= 1;
            self.least_lead = self.least_lead.map(|lead| lead.saturating_sub(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(number: u64) -> Packet {
        Packet { source: 1, number, payload: number.to_le_bytes().into() }
    }

    fn played(next: Next) -> Option<u64> {
        let Next::Play(payload) = next else { return None };
        Some(u64::from_le_bytes(payload[..].try_into().unwrap()))
    }

    #[test]
    fn packets_are_reordered_and_gaps_concealed() {
        let mut buffer = JitterBuffer::default();
        for number in [11, 10, 14, 11] {
            buffer.push(packet(number));
        }
        let [a, b, c] = [10, 11, 14].map(|number| packet(number).payload);
        let turns: Vec<_> = (0..14).map(|_| buffer.pop(false)).skip(SPARE as usize).collect();
        assert_eq!(turns[..5], [Next::Play(a), Next::Play(b), Next::Conceal, Next::Recover(c.clone()), Next::Play(c)]);
        assert_eq!(turns.last(), Some(&Next::Silence));
        // After a pause the sender goes on with the next number.
        buffer.push(packet(15));
        assert_eq!((0..=SPARE).find_map(|_| played(buffer.pop(false))), Some(15));
    }

    #[test]
    fn a_flood_is_capped_and_then_worked_off() {
        let mut buffer = JitterBuffer::default();
        for number in 0..1000 {
            buffer.push(packet(number));
        }
        assert_eq!(buffer.packets.len() as u64, CAP);
        for number in 1000..1500 {
            buffer.push(packet(number));
            buffer.pop(false);
        }
        assert_eq!(buffer.packets.len() as u64, SPARE);
    }

    #[test]
    fn ten_minutes_of_loss_jitter_and_drift_stay_bounded() {
        for drift in [0.998, 1.0, 1.002] {
            let mut seed = 1u32;
            let mut random = || {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                f64::from(seed) / f64::from(u32::MAX)
            };
            let sent = |number: u64| number as f64 * 20.0 * drift;
            let mut arrivals: Vec<_> = (0..30_000).map(|n| (sent(n) + 40.0 * random(), n)).collect();
            arrivals.retain(|_| random() >= 0.05);
            arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
            let total = arrivals.len();
            let mut arrivals = arrivals.into_iter().peekable();
            let mut buffer = JitterBuffer::default();
            let mut heard = Vec::new();
            for now in (0..30_100).map(|turn| f64::from(turn) * 20.0) {
                while let Some((_, number)) = arrivals.next_if(|(time, _)| *time <= now) {
                    buffer.push(packet(number));
                }
                if let Some(number) = played(buffer.pop(false)) {
                    assert!(now - sent(number) <= 120.0, "{drift}: {} ms at {now}", now - sent(number));
                    heard.push(number);
                }
                assert!(buffer.packets.len() <= 7);
            }
            assert!(heard.is_sorted_by(|a, b| a < b));
            assert!(heard.len() * 100 >= total * 99, "{drift}: {} of {total}", heard.len());
        }
    }
}
