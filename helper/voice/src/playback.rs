//! From Opus packets to the speaker. It runs on the device's thread, so the speaker's clock paces it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::Result;
use opus_rs::OpusDecoder;
use rtrb::{Consumer, Producer, RingBuffer};

use crate::devices::Device;
use crate::jitter::{JitterBuffer, Next, Packet};
use crate::resample::Resampler;
use crate::streams::Stream;
use crate::{FRAME, RATE};

/// An Opus packet lasts at most 120 ms.
const LONGEST: usize = 6 * FRAME;

/// Returns the stream, where to put packets, and a copy of what is played, for the echo canceller.
pub(crate) fn start(device: &Device) -> Result<(Stream, SyncSender<Packet>, Consumer<f32>)> {
    let (packets, arrivals) = sync_channel(64);
    let (copy, played) = RingBuffer::new(RATE as usize / 2);
    let mut playback = Playback {
        arrivals,
        buffer: JitterBuffer::default(),
        decoder: Decoder::new(),
        resampler: Resampler::new(RATE, device.config.sample_rate)?,
        ready: VecDeque::new(),
        copy,
        quiet: true,
    };
    Ok((Stream::play(device, move || playback.sample())?, packets, played))
}

struct Playback {
    arrivals: Receiver<Packet>,
    buffer: JitterBuffer,
    decoder: Decoder,
    resampler: Resampler,
    ready: VecDeque<f32>,
    copy: Producer<f32>,
    quiet: bool,
}

impl Playback {
    fn sample(&mut self) -> f32 {
        while self.ready.is_empty() {
            for packet in self.arrivals.try_iter() {
                self.buffer.push(packet);
            }
            let frame = self.decoder.decode(self.buffer.pop(self.quiet));
            self.quiet = frame.iter().all(|sample| sample.abs() < 0.01);
            let _ = self.copy.push_entire_slice(frame);
            for &sample in frame {
                self.resampler.push(sample, &mut self.ready);
            }
        }
        self.ready.pop_front().unwrap_or(0.0)
    }
}

struct Decoder {
    opus: Option<OpusDecoder>,
    frame: Vec<f32>,
    /// The last packet's length, which a lost one is taken to share.
    length: usize,
}

impl Decoder {
    fn new() -> Self {
        Self { opus: OpusDecoder::new(RATE as i32, 1).ok(), frame: vec![0.0; LONGEST], length: FRAME }
    }

    /// Never empty: what cannot be decoded is silence.
    fn decode(&mut self, next: Next) -> &[f32] {
        let decoded = catch_unwind(AssertUnwindSafe(|| {
            let opus = self.opus.as_mut()?;
            let frame = &mut self.frame;
            let length = self.length;
            let decoded = match next {
                Next::Silence => return None,
                Next::Play(packet) if !packet.is_empty() => opus.decode(&packet, LONGEST, frame),
                Next::Recover(following) => opus.decode_fec(&following, length, frame),
                Next::Play(_) | Next::Conceal => opus.decode(&[], length, frame),
            };
            decoded.or_else(|_| opus.decode(&[], length, frame)).ok().filter(|length| (1..=LONGEST).contains(length))
        }));
        match decoded {
            Ok(Some(length)) if self.frame[..length].iter().all(|sample| sample.is_finite()) => self.length = length,
            Ok(None) => self.frame.fill(0.0),
            // A packet that breaks the decoder costs one frame, not the call.
            _ => *self = Self::new(),
        }
        &self.frame[..self.length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_packet_gives_a_frame() {
        let mut decoder = Decoder::new();
        let mut seed = 1u32;
        for n in 0..2000 {
            let noise = (0..n % 97).map(|_| {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                (seed >> 24) as u8
            });
            let next = if n % 5 == 0 { Next::Recover(noise.collect()) } else { Next::Play(noise.collect()) };
            assert!(!decoder.decode(next).is_empty());
        }
    }
}
