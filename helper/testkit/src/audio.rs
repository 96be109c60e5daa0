//! Known sounds, and finding them again in a recording. All audio is 48 kHz mono.

use std::f64::consts::{PI, TAU};

pub const RATE: usize = 48_000;
/// 20 ms.
pub const FRAME: usize = RATE / 50;

/// Searches run on every twelfth sample, and are then refined.
const STEP: usize = 12;
/// A sound is matched in pieces of this length, which may each have slipped by `SLACK`.
const PIECE: usize = RATE * 3 / 10;
const SLACK: usize = RATE / 5;

/// Voiced syllables of random pitch and timbre. Codecs keep their waveform, and noise filters let them pass.
pub fn speech(seed: u64, seconds: f64) -> Vec<i16> {
    let length = (seconds * RATE as f64) as usize;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
    let mut samples = Vec::new();
    while samples.len() < length {
        let formant = between(3.0, 7.0);
        let harmonics: Vec<_> = (1..=14)
            .map(f64::from)
            .map(|n| (n, between(0.5, 1.0) / (1.0 + ((n - formant) / 3.0).powi(2)), between(0.0, TAU)))
            .collect();
        let wave = |at: f64| harmonics.iter().map(|(n, gain, phase)| gain * (n * at + phase).sin()).sum::<f64>();
        let period: Vec<_> = (0..1024).map(|at| wave(TAU * f64::from(at) / 1024.0)).collect();
        let gain = between(9_000.0, 13_000.0) / period.iter().fold(0.0, |most, value| value.abs().max(most));
        let pitch = between(110.0, 230.0);
        let glide = between(-0.3, 0.3);
        let count = between(0.08, 0.16) * RATE as f64;
        let mut phase = 0.0;
        samples.extend((0..count as usize).map(|at| {
            let progress = at as f64 / count;
            phase += pitch * (1.0 + glide * progress) / RATE as f64;
            (period[(phase * 1024.0) as usize % 1024] * gain * (PI * progress).sin().sqrt()) as i16
        }));
    }
    samples.truncate(length);
    samples
}

pub fn peak(samples: &[i16]) -> u16 {
    samples.iter().map(|sample| sample.unsigned_abs()).max().unwrap_or(0)
}

/// How well `haystack` holds `needle`, from 0 to 1, and where it starts. A dropped or added frame costs only a part of
/// one piece. Unrelated speech scores about 0.3.
pub fn best_match(needle: &[i16], haystack: &[i16]) -> (f64, usize) {
    if needle.len() < STEP {
        return (0.0, 0);
    }
    // Padded, so that a recording that starts late or ends early still matches in part.
    let padded = [&vec![0; 2 * SLACK][..], haystack, &vec![0; needle.len() + 2 * SLACK]].concat();
    let start = SLACK + locate(needle, &padded[SLACK..padded.len() - SLACK - STEP]);
    let pieces = needle.chunks(PIECE).enumerate().filter(|(_, piece)| piece.len() >= STEP).map(|(index, piece)| {
        let from = start + index * PIECE - SLACK;
        let window = &padded[from..from + piece.len() + 2 * SLACK];
        let near = locate(piece, window);
        let energy = dot(piece, piece);
        let lags = near.saturating_sub(STEP / 2)..=(near + STEP / 2).min(2 * SLACK);
        let found = &window[near.min(2 * SLACK)..][..piece.len()];
        let scale = (energy * dot(found, found)).sqrt();
        let scores = lags.map(|lag| ((dot(piece, &window[lag..]) / scale.max(1.0)).min(1.0), lag));
        let (score, lag) = scores.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        (score, energy, (start + lag).saturating_sub(3 * SLACK))
    });
    let pieces: Vec<_> = pieces.collect();
    let energy: f64 = pieces.iter().map(|piece| piece.1).sum();
    let score = pieces.iter().map(|piece| piece.0 * piece.1).sum::<f64>() / energy.max(1.0);
    (score, pieces.iter().find(|piece| piece.0 >= score * 0.8).map_or(0, |piece| piece.2))
}

fn dot(a: &[i16], b: &[i16]) -> f64 {
    a.iter().zip(b).map(|(a, b)| *a as i64 * *b as i64).sum::<i64>() as f64
}

/// The offset with the highest normalised correlation, to the nearest `STEP`.
fn locate(needle: &[i16], haystack: &[i16]) -> usize {
    let thin = |samples: &[i16]| -> Vec<f64> {
        samples.chunks_exact(STEP).map(|run| run.iter().map(|sample| *sample as f64).sum()).collect()
    };
    let needle = thin(needle);
    let haystack = thin(haystack);
    let size = haystack.len().next_power_of_two();
    let spectrum = |values: &[f64]| fft((0..size).map(|at| (values.get(at).copied().unwrap_or(0.0), 0.0)).collect());
    // The product is conjugated, so that a forward transform inverts it.
    let product = spectrum(&needle).into_iter().zip(spectrum(&haystack)).map(|(a, b)| times(a, (b.0, -b.1)));
    let products = fft(product.collect());
    let mut energy = vec![0.0];
    for (at, value) in haystack.iter().enumerate() {
        energy.push(energy[at] + value * value);
    }
    let score = |at: usize| products[at].0 / (energy[at + needle.len()] - energy[at]).max(1e4).sqrt();
    let scores = (0..=haystack.len() - needle.len()).map(|at| (score(at), at));
    scores.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, at)| at * STEP)
}

type Complex = (f64, f64);

fn times(a: Complex, b: Complex) -> Complex {
    (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)
}

/// Radix 2. The length is a power of two.
fn fft(values: Vec<Complex>) -> Vec<Complex> {
    let bits = values.len().ilog2();
    let mirrored = |at: usize| at.reverse_bits().checked_shr(usize::BITS - bits).unwrap_or(0);
    let mut values: Vec<_> = (0..values.len()).map(|at| values[mirrored(at)]).collect();
    for half in (0..bits).map(|stage| 1 << stage) {
        let (sin, cos) = (-PI / half as f64).sin_cos();
        for block in values.chunks_exact_mut(2 * half) {
            let mut turn = (1.0, 0.0);
            for at in 0..half {
                let even = block[at];
                let odd = times(block[at + half], turn);
                block[at] = (even.0 + odd.0, even.1 + odd.1);
                block[at + half] = (even.0 - odd.0, even.1 - odd.1);
                turn = times(turn, (cos, sin));
            }
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speech_is_found_despite_a_gap_and_other_speech_is_not() {
        let sound = speech(1, 2.0);
        let recording = [&speech(2, 1.0), &sound[..RATE], &sound[RATE + 2 * FRAME..]].concat();
        let (score, offset) = best_match(&sound, &recording);
        assert!(score > 0.85 && offset == RATE, "{score} at {offset}");
        for other in [speech(3, 3.0), speech(4, 3.0), vec![0; RATE], Vec::new()] {
            let (score, _) = best_match(&sound, &other);
            assert!(score < 0.4, "{score}");
        }
    }
}
