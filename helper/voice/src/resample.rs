//! Changes the sample rate of a mono stream.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _};

pub(crate) struct Resampler {
    /// None where the rates are equal.
    fft: Option<Fft<f32>>,
    input: Vec<f32>,
    scratch: Vec<f32>,
}

impl Resampler {
    pub(crate) fn new(from: u32, to: u32) -> Result<Self> {
        let fft = (from != to).then(|| Fft::new(from as usize, to as usize, from as usize / 100, 1, FixedSync::Both));
        let fft = fft.transpose().with_context(|| {
            format!("Audio cannot be converted from {from} Hz to {to} Hz. Set the device to 48000 Hz.")
        })?;
        let scratch = vec![0.0; fft.as_ref().map_or(0, Fft::output_frames_max)];
        Ok(Self { fft, input: Vec::new(), scratch })
    }

    /// Takes one sample. The output comes in blocks of about 10 ms.
    pub(crate) fn push(&mut self, sample: f32, output: &mut VecDeque<f32>) {
        let Some(fft) = &mut self.fft else {
            output.push_back(sample);
            return;
        };
        self.input.push(sample);
        if self.input.len() < fft.input_frames_next() {
            return;
        }
        let room = self.scratch.len();
        if let Ok(from) = InterleavedSlice::new(&self.input, 1, self.input.len())
            && let Ok(mut to) = InterleavedSlice::new_mut(&mut self.scratch, 1, room)
            && let Ok((_, written)) = fft.process_into_buffer(&from, &mut to, None)
        {
            output.extend(&self.scratch[..written]);
        }
        self.input.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_keeps_its_pitch_length_and_loudness() {
        for (from, to) in [(44_100, 48_000), (48_000, 44_100), (16_000, 48_000), (48_000, 22_050), (48_000, 48_000)] {
            let mut resampler = Resampler::new(from, to).unwrap();
            let mut output = VecDeque::new();
            for n in 0..2 * from {
                let phase = f64::from(n) * 440.0 / f64::from(from) * std::f64::consts::TAU;
                resampler.push(phase.sin() as f32, &mut output);
            }
            assert!(output.len().abs_diff(2 * to as usize) <= to as usize / 50, "{from} to {to}");
            let second = &output.make_contiguous()[to as usize / 2..][..to as usize];
            let cycles = second.windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0).count();
            let power = second.iter().map(|sample| sample * sample).sum::<f32>() / to as f32;
            assert!(cycles.abs_diff(440) <= 1 && (power - 0.5).abs() < 0.01, "{from} to {to}: {cycles}, {power}");
        }
    }
}
