//! Finds the microphone and the speaker, and a configuration for each.

use std::fmt::Display;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use cpal::traits::{DeviceTrait, HostTrait};
use cpal::{BufferSize, ErrorKind, SampleFormat, StreamConfig, SupportedBufferSize, SupportedStreamConfig};

#[derive(clap::Args)]
pub(crate) struct Names {
    /// A part of the microphone's name [default: the system's]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    microphone: Option<String>,
    /// A part of the speaker's name [default: the system's]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    speaker: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Microphone,
    Speaker,
}

impl Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if *self == Self::Microphone { "microphone" } else { "speaker" })
    }
}

pub(crate) struct Device {
    pub side: Side,
    pub name: String,
    pub handle: cpal::Device,
    pub config: StreamConfig,
    pub format: SampleFormat,
}

impl Names {
    pub(crate) fn find(&self, side: Side) -> Result<Device> {
        let host = cpal::default_host();
        let (wanted, default) = match side {
            Side::Microphone => (&self.microphone, host.default_input_device()),
            Side::Speaker => (&self.speaker, host.default_output_device()),
        };
        let candidates = match wanted.as_deref().filter(|name| !name.is_empty()) {
            Some(wanted) => matching(&host, side, wanted)?,
            None => Vec::from_iter(default),
        };
        // ALSA lists one card under several names, and only some of them may open.
        let mut failure = None;
        for handle in candidates {
            match configure(&handle, side) {
                Ok((config, format)) => return Ok(Device { side, name: name(&handle), handle, config, format }),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(unusable(side, &failure.unwrap_or(ErrorKind::DeviceNotAvailable.into())))
    }
}

pub(crate) fn unusable(side: Side, error: &cpal::Error) -> Error {
    let step = match error.kind() {
        ErrorKind::DeviceBusy => "Close the program that is using it",
        ErrorKind::PermissionDenied => "Allow your terminal to use it in the system's settings",
        _ => "Connect one",
    };
    let cause = error.to_string();
    anyhow!("No {side} can be used ({}). {step}, or name another in the `{side}` setting.", cause.trim_end_matches('.'))
}

/// Bounds a job that calls the sound system, which can block for ever.
pub(crate) fn promptly<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, result) = sync_channel(1);
    std::thread::spawn(move || sender.send(job()).is_ok());
    result.recv_timeout(Duration::from_secs(10)).map_err(|_| {
        anyhow!("The microphone and speaker did not open within 10 s. Reconnect them, or restart the sound system.")
    })?
}

fn name(device: &cpal::Device) -> String {
    device.description().map_or("unnamed".into(), |description| description.name().into())
}

/// The devices with `wanted` in their name or the system's id for them, exact matches first.
fn matching(host: &cpal::Host, side: Side, wanted: &str) -> Result<Vec<cpal::Device>> {
    let all = if side == Side::Microphone { host.input_devices() } else { host.output_devices() };
    let all: Vec<_> = all.map_err(|error| unusable(side, &error))?.collect();
    let part = wanted.to_lowercase();
    let labels = |device: &cpal::Device| {
        [name(device).to_lowercase(), device.id().map(|id| id.id().to_lowercase()).unwrap_or_default()]
    };
    let mut found: Vec<_> =
        all.iter().filter(|device| labels(device).iter().any(|label| label.contains(&part))).cloned().collect();
    found.sort_by_key(|device| !labels(device).contains(&part));
    if !found.is_empty() {
        return Ok(found);
    }
    let names: std::collections::BTreeSet<_> = all.iter().map(|device| format!("{:?}", name(device))).collect();
    let step = match Vec::from_iter(names).join(", ") {
        names if names.is_empty() => format!("None is listed: connect one, or remove the `{side}` setting"),
        names => format!("Set `{side}` to one of: {names}"),
    };
    Err(anyhow!("No {side} matches {wanted:?}. {step}."))
}

fn configure(device: &cpal::Device, side: Side) -> Result<(StreamConfig, SampleFormat), cpal::Error> {
    let offered: Vec<SupportedStreamConfig> = match side {
        // Asking Core Audio for another rate would change it for every program.
        Side::Microphone if cfg!(target_os = "macos") => vec![device.default_input_config()?],
        Side::Speaker if cfg!(target_os = "macos") => vec![device.default_output_config()?],
        Side::Microphone => device.supported_input_configs()?.filter_map(nearest_rate).collect(),
        Side::Speaker => device.supported_output_configs()?.filter_map(nearest_rate).collect(),
    };
    let usable = offered.into_iter().filter(|config| !config.sample_format().is_dsd() && config.channels() > 0);
    let best = usable.min_by_key(|config| {
        let rate = config.sample_rate();
        let format = config.sample_format();
        (rate.abs_diff(RATE), format.sample_size() < 2, config.channels(), format != SampleFormat::I16)
    });
    let best = best.ok_or(ErrorKind::UnsupportedConfig)?;
    // A sound server's default buffer can hold seconds.
    let buffer_size = match *best.buffer_size() {
        SupportedBufferSize::Range { min, max } => BufferSize::Fixed((best.sample_rate() / 50).min(max).max(min)),
        SupportedBufferSize::Unknown => BufferSize::Default,
    };
    Ok((StreamConfig { buffer_size, ..best.config() }, best.sample_format()))
}

fn nearest_rate(range: cpal::SupportedStreamConfigRange) -> Option<SupportedStreamConfig> {
    range.try_with_sample_rate(RATE.min(range.max_sample_rate()).max(range.min_sample_rate()))
}

/// Between the devices, all audio is mono at this rate.
pub(crate) const RATE: u32 = 48_000;
