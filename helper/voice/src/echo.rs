//! Takes the speaker's sound out of the microphone's, so that the voice does not interrupt itself.

use sonora::config::{EchoCanceller, MaxProcessingRate, Pipeline};
use sonora::{AudioProcessing, Config, StreamConfig};

use crate::RATE;

/// The canceller works on 10 ms at a time.
pub(crate) const BLOCK: usize = 480;
pub(crate) type Block = [f32; BLOCK];

pub(crate) struct Canceller(AudioProcessing);

impl Canceller {
    pub(crate) fn new() -> Self {
        let pipeline = Pipeline { maximum_internal_processing_rate: MaxProcessingRate::Rate48kHz, ..<_>::default() };
        let config = Config { pipeline, echo_canceller: Some(EchoCanceller::default()), ..<_>::default() };
        let mono = StreamConfig::new(RATE, 1);
        Self(AudioProcessing::builder().config(config).capture_config(mono).render_config(mono).build())
    }

    // Both calls fail only for a wrong format, and the format is fixed.
    pub(crate) fn played(&mut self, block: &Block) {
        let _ = self.0.process_render_f32(&[block], &mut [&mut [0.0; BLOCK]]);
    }

    pub(crate) fn clean(&mut self, block: &Block) -> Block {
        let mut cleaned = [0.0; BLOCK];
        let _ = self.0.process_capture_f32(&[block], &mut [&mut cleaned]);
        cleaned
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of the microphone's power that is left in the last two of five seconds.
    fn left(speaker_volume: f32) -> f32 {
        let mut seed = 1u32;
        let noise = (0..5 * RATE).scan(0.0, |low: &mut f32, n| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            *low = 0.9 * *low + 0.1 * (seed as f32 / u32::MAX as f32 - 0.5);
            Some(*low * (n as f32 / 4000.0).sin())
        });
        let noise: Vec<f32> = noise.collect();
        let mut canceller = Canceller::new();
        let mut before = 0.0;
        let mut after = 0.0;
        let power = |block: Block| block.iter().map(|sample| sample * sample).sum::<f32>();
        let blocks = noise.as_chunks::<BLOCK>().0;
        // The microphone hears the noise 60 ms late.
        for (n, (played, heard)) in blocks[6..].iter().zip(blocks).enumerate() {
            canceller.played(&played.map(|sample| sample * speaker_volume));
            let heard = heard.map(|sample| sample * 0.5);
            let cleaned = canceller.clean(&heard);
            if n >= 300 {
                before += power(heard);
                after += power(cleaned);
            }
        }
        after / before
    }

    #[test]
    fn an_echo_is_cut_by_30_db_and_other_sound_is_kept() {
        let echo = left(1.0);
        let other = left(0.0);
        assert!(echo < 0.001 && other > 0.7, "{echo}, {other}");
    }
}
