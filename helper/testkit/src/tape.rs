//! Audio on its way in or out, with the time of each sample.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::audio::{FRAME, RATE};

pub(crate) fn duration(samples: usize) -> Duration {
    Duration::from_secs_f64(samples as f64 / RATE as f64)
}

#[derive(Default)]
pub(crate) struct Tape {
    pub samples: Vec<i16>,
    /// Where each run of samples starts, and when.
    runs: Vec<(usize, Instant)>,
}

impl Tape {
    pub(crate) fn record(&mut self, samples: impl IntoIterator<Item = i16>, start: Instant) {
        let index = self.samples.len();
        self.samples.extend(samples);
        if self.samples.len() > index {
            self.runs.push((index, start));
        }
    }

    pub(crate) fn time_of(&self, index: usize) -> Option<Instant> {
        self.samples.get(index)?;
        let (first, start) = self.runs[self.runs.partition_point(|run| run.0 <= index) - 1];
        Some(start + duration(index - first))
    }
}

/// One end of a call.
#[derive(Default)]
pub(crate) struct Tapes {
    pub queued: VecDeque<i16>,
    /// What has left the queue, without the silence in between.
    pub sent: Tape,
    pub received: Tape,
}

impl Tapes {
    /// The next frame to send, filled up with silence.
    pub(crate) fn next_frame(&mut self, start: Instant) -> Vec<i16> {
        let mut frame: Vec<_> = self.queued.drain(..FRAME.min(self.queued.len())).collect();
        self.sent.record(frame.iter().copied(), start);
        frame.resize(FRAME, 0);
        frame
    }

    pub(crate) fn forget(&mut self) {
        self.sent = Default::default();
        self.received = Default::default();
    }
}
