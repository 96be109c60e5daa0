//! The audio half of Talk. It is a program of its own so that a missing audio library costs only Talk.

mod call;
mod capture;
mod devices;
mod echo;
mod jitter;
mod owner;
mod peer;
mod playback;
mod resample;
mod silence;
mod sockets;
mod streams;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use devices::{Names, Side};
use owner::{Owner, report};
use protocol::voice::Report;
use silence::Silence;

use crate::devices::RATE;

/// The samples in one packet: 20 ms.
const FRAME: usize = 960;

#[derive(Parser)]
#[command(name = "nightshift-voice", version, about)]
enum Command {
    /// Check that the microphone and the speaker can be used, without recording
    Check(Names),
    /// Carry a call's audio, speaking JSON lines on stdin and stdout until stdin ends
    Call {
        #[command(flatten)]
        names: Names,
        /// End the call if the microphone gives only zeros for this long [default: 15 on macOS, elsewhere never]
        #[arg(long, value_name = "SECONDS")]
        silence_limit: Option<u64>,
    },
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Check(names) => match devices::promptly(move || check(&names)) {
            // A write fails only once its reader is gone, and then there is nobody to tell.
            Ok(found) => {
                _ = writeln!(std::io::stdout(), "{found}");
                return ExitCode::SUCCESS;
            }
            Err(error) => _ = writeln!(std::io::stderr(), "{error}"),
        },
        Command::Call { names, silence_limit } => match call::run(names, Silence::new(silence_limit), &Owner::listen())
        {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => report(&Report::Error { message: error.to_string() }),
        },
    }
    ExitCode::FAILURE
}

fn check(names: &Names) -> anyhow::Result<String> {
    let microphone = names.find(Side::Microphone)?;
    let speaker = names.find(Side::Speaker)?;
    Ok(format!("microphone {}, speaker {}", microphone.name, speaker.name))
}
