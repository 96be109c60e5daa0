//! Runs a device as a stream of mono samples, and notices when it stops.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use anyhow::{Result, ensure};
use cpal::traits::{DeviceTrait, StreamTrait};
use cpal::{ErrorKind, FromSample, Sample, SampleFormat, SizedSample};

use crate::devices::{Device, Side, unusable};

const STALL: Duration = Duration::from_secs(3);
/// Errors a second. A working device has at most one underrun in each of its 50 periods.
const TOLERATED: f32 = 100.0;

/// Calls a generic function with the sample type of a format.
macro_rules! with_sample_type {
    ($format:expr, $function:ident $arguments:tt) => {
        with_sample_type!($format, $function $arguments, I8 i8, I16 i16, I24 cpal::I24, I32 i32, I64 i64,
            U8 u8, U16 u16, U24 cpal::U24, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($format:expr, $function:ident $arguments:tt, $($name:ident $type:ty),*) => {
        match $format {
            $(SampleFormat::$name => $function::<$type> $arguments,)*
            _ => Err(ErrorKind::UnsupportedConfig.into()),
        }
    };
}

#[derive(Default)]
struct Health {
    moved: AtomicBool,
    lost: AtomicBool,
    errors: AtomicU32,
}

pub(crate) struct Stream {
    /// Dropping a stream waits for its thread, which a stuck device never lets go. Exiting releases the device.
    _running: ManuallyDrop<cpal::Stream>,
    side: Side,
    health: Arc<Health>,
    idle: Duration,
    excess_errors: f32,
}

impl Stream {
    pub(crate) fn record(device: &Device, sink: impl FnMut(f32) + Send + 'static) -> Result<Self> {
        Self::start(device.side, |health| with_sample_type!(device.format, input(device, health, sink)))
    }

    pub(crate) fn play(device: &Device, source: impl FnMut() -> f32 + Send + 'static) -> Result<Self> {
        Self::start(device.side, |health| with_sample_type!(device.format, output(device, health, source)))
    }

    fn start(side: Side, build: impl FnOnce(Arc<Health>) -> Result<cpal::Stream, cpal::Error>) -> Result<Self> {
        let health = Arc::new(Health::default());
        let stream = ManuallyDrop::new(build(health.clone()).map_err(|error| unusable(side, &error))?);
        stream.play().map_err(|error| unusable(side, &error))?;
        Ok(Self { _running: stream, side, health, idle: Duration::ZERO, excess_errors: 0.0 })
    }

    /// Fails once the device is gone or stalled. `elapsed` is the time since the last look.
    pub(crate) fn watch(&mut self, elapsed: Duration) -> Result<()> {
        self.idle = if self.health.moved.swap(false, Relaxed) { Duration::ZERO } else { self.idle + elapsed };
        let errors = self.health.errors.swap(0, Relaxed) as f32;
        self.excess_errors = (self.excess_errors + errors - TOLERATED * elapsed.as_secs_f32()).max(0.0);
        let side = self.side;
        let lost = self.health.lost.load(Relaxed) || self.excess_errors > TOLERATED;
        ensure!(
            !lost && self.idle < STALL,
            "The {side} {}. Reconnect it, or name another in the `{side}` setting, and call again.",
            if lost { "was unplugged or changed" } else { "stopped responding, and may be unplugged" }
        );
        Ok(())
    }
}

/// Not every driver says that a device is gone. Some just fail again and again.
fn on_error(health: Arc<Health>) -> impl FnMut(cpal::Error) {
    move |error| {
        health.errors.fetch_add(1, Relaxed);
        if matches!(error.kind(), ErrorKind::DeviceNotAvailable | ErrorKind::StreamInvalidated) {
            health.lost.store(true, Relaxed);
        }
    }
}

/// Integer formats have no 1.0, and one NaN would stay in every filter for good.
fn in_range(sample: f32) -> f32 {
    if sample.is_nan() { 0.0 } else { sample.clamp(-1.0, 0.9999) }
}

fn mix<T: Sample>(frame: &[T]) -> f32
where
    f32: FromSample<T>,
{
    in_range(frame.iter().map(|&sample| f32::from_sample(sample)).sum::<f32>() / frame.len() as f32)
}

fn spread<T: Sample + FromSample<f32>>(sample: f32, frame: &mut [T]) {
    frame.fill(T::from_sample(in_range(sample)));
}

fn input<T: SizedSample>(
    device: &Device,
    health: Arc<Health>,
    mut sink: impl FnMut(f32) + Send + 'static,
) -> Result<cpal::Stream, cpal::Error>
where
    f32: FromSample<T>,
{
    let channels = device.config.channels;
    let errors = on_error(health.clone());
    let take = move |data: &[T], _: &_| {
        health.moved.store(true, Relaxed);
        for frame in data.chunks_exact(channels.into()) {
            sink(mix(frame));
        }
    };
    device.handle.build_input_stream(device.config, take, errors, None)
}

fn output<T: SizedSample + FromSample<f32>>(
    device: &Device,
    health: Arc<Health>,
    mut source: impl FnMut() -> f32 + Send + 'static,
) -> Result<cpal::Stream, cpal::Error> {
    let channels = device.config.channels;
    let errors = on_error(health.clone());
    let fill = move |data: &mut [T], _: &_| {
        health.moved.store(true, Relaxed);
        for frame in data.chunks_exact_mut(channels.into()) {
            spread(source(), frame);
        }
    };
    device.handle.build_output_stream(device.config, fill, errors, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_and_channels_convert_without_wrapping() {
        assert_eq!((mix(&[16_384i16, 0]), mix(&[128u8; 6]), mix(&[f32::NAN])), (0.25, 0.0, 0.0));
        let mut unsigned = [0u16; 2];
        let mut wide = [cpal::I24::EQUILIBRIUM; 2];
        spread(0.5, &mut unsigned);
        spread(7.0, &mut wide);
        assert_eq!(unsigned, [49_152; 2]);
        assert!(mix(&wide) > 0.99);
    }
}
