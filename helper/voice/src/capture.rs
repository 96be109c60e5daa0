//! From the microphone to Opus packets: resampling, echo cancellation, muting and the level.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, anyhow};
use opus_rs::{Application, OpusEncoder};
use rtrb::{Consumer, RingBuffer};

use crate::devices::Device;
use crate::echo::{BLOCK, Canceller};
use crate::resample::Resampler;
use crate::streams::Stream;
use crate::{FRAME, RATE};

/// Covers the sound that the device, the resampler and the canceller may still hold when muting ends.
const IN_TRANSIT: usize = 4 * FRAME;

pub(crate) struct Capture {
    pub stream: Stream,
    /// Whether any sample so far has been other than zero, muted or not.
    pub has_heard: bool,
    rate: u32,
    recorded: Consumer<f32>,
    played: Consumer<f32>,
    resampler: Resampler,
    pending: VecDeque<f32>,
    canceller: Canceller,
    encoder: OpusEncoder,
    /// How many of the next samples must not be sent.
    withheld: usize,
    /// How many recorded samples may be taken. A virtual device can run far faster than real time.
    allowance: usize,
    loudest: f32,
}

impl Capture {
    /// `played` is what the speaker plays.
    pub(crate) fn start(device: &Device, played: Consumer<f32>) -> Result<Self> {
        let rate = device.config.sample_rate;
        let (mut sink, recorded) = RingBuffer::new(rate as usize / 2);
        Ok(Self {
            has_heard: false,
            rate,
            recorded,
            played,
            resampler: Resampler::new(rate, RATE)?,
            pending: VecDeque::new(),
            canceller: Canceller::new(),
            encoder: encoder()?,
            withheld: IN_TRANSIT,
            allowance: 0,
            loudest: 0.0,
            stream: Stream::record(device, move |sample| _ = sink.push(sample))?,
        })
    }

    /// Collects what the devices did in the last `elapsed`.
    pub(crate) fn collect(&mut self, elapsed: Duration) {
        let mut block = [0.0; BLOCK];
        for _ in 0..self.played.slots() / BLOCK {
            if self.played.pop_entire_slice(&mut block).is_ok() {
                self.canceller.played(&block);
            }
        }
        let earned = (elapsed.as_secs_f32() * 1.5 * self.rate as f32) as usize;
        self.allowance = (self.allowance + earned).min(self.rate as usize);
        if let Ok(chunk) = self.recorded.read_chunk(self.recorded.slots().min(self.allowance)) {
            self.allowance -= chunk.len();
            for sample in chunk {
                self.has_heard |= sample != 0.0;
                self.resampler.push(sample, &mut self.pending);
            }
        }
    }

    /// Replaces everything recorded until now with silence.
    pub(crate) fn withhold(&mut self) -> Result<()> {
        if self.withheld == 0 {
            // The encoder looks ahead, so it holds a few milliseconds too.
            self.encoder = encoder()?;
        }
        self.withheld = self.recorded.slots() * RATE as usize / self.rate as usize + self.pending.len() + IN_TRANSIT;
        self.loudest = 0.0;
        Ok(())
    }

    pub(crate) fn packet(&mut self) -> Result<Option<Vec<u8>>> {
        if self.pending.len() < FRAME {
            return Ok(None);
        }
        let mut frame = [0.0; FRAME];
        for block in frame.as_chunks_mut::<BLOCK>().0 {
            // The canceller listens even while muted, or it would lose track of the room.
            *block = self.canceller.clean(&std::array::from_fn(|_| self.pending.pop_front().unwrap_or(0.0)));
        }
        if self.withheld > 0 {
            frame.fill(0.0);
            self.withheld = self.withheld.saturating_sub(FRAME);
        }
        self.loudest = self.loudest.max(frame.iter().map(|sample| sample * sample).sum::<f32>() / FRAME as f32);
        let mut packet = [0; 1000];
        let length = self.encoder.encode(&frame, FRAME, &mut packet).map_err(failed)?;
        Ok(Some(packet[..length].to_vec()))
    }

    /// The loudest frame since the last reading, from 0 (under -54 dB) to 8, in steps of 6 dB.
    pub(crate) fn level(&mut self) -> u8 {
        ((10.0 * std::mem::take(&mut self.loudest).log10() + 60.0) / 6.0).clamp(0.0, 8.0) as u8
    }
}

fn encoder() -> Result<OpusEncoder> {
    let mut encoder = OpusEncoder::new(RATE as i32, 1, Application::Voip).map_err(failed)?;
    encoder.bitrate_bps = 48_000;
    encoder.complexity = 5;
    encoder.use_inband_fec = true;
    encoder.packet_loss_perc = 5;
    Ok(encoder)
}

fn failed(cause: &str) -> anyhow::Error {
    anyhow!("The microphone's sound could not be encoded ({cause}). Call again.")
}
