//! Printing that never panics, and the program's exit code.
//!
//! The standard print macros panic once a reader such as `head` has gone. These replace them in the whole program.
//! SIGPIPE stays ignored, so a command still finishes its work, and a server outlives the reader of its output.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

/// The first failure to print that somebody would want to know of, such as a full disk.
static LOST: OnceLock<io::Error> = OnceLock::new();

macro_rules! print {
    ($($format:tt)+) => { $crate::output::to_stdout(format_args!($($format)+)) };
}

macro_rules! eprint {
    ($($format:tt)+) => { $crate::output::to_stderr(format_args!($($format)+)) };
}

macro_rules! println {
    () => { print!("\n") };
    ($($format:tt)+) => { print!("{}\n", format_args!($($format)+)) };
}

macro_rules! eprintln {
    () => { eprint!("\n") };
    ($($format:tt)+) => { eprint!("{}\n", format_args!($($format)+)) };
}

pub(crate) fn to_stdout(text: Arguments) {
    match io::stdout().write_fmt(text) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => tracing::debug!("nobody reads stdout"),
        Err(error) => _ = LOST.get_or_init(|| error),
    }
}

pub(crate) fn to_stderr(text: Arguments) {
    io::stderr().write_fmt(text).unwrap_or_else(|error| tracing::debug!(%error, "stderr cannot be written"));
}

/// Reports a command's failure, or else the loss of its output.
pub(crate) fn finish(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    match (outcome, LOST.get()) {
        (Ok(code), None) => return code,
        (Err(error), _) => eprintln!("error: {error:#}"),
        (Ok(_), Some(error)) => {
            eprintln!("error: The command ran, but its output was lost: {error}. Send it elsewhere.");
        }
    }
    ExitCode::FAILURE
}
