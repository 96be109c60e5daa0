//! Tells when a model is going round in a loop: the same call fails in the same way, with nothing changed in between.

use alloc::collections::BTreeMap;

use sha2::{Digest, Sha256};
use standin::ToolCall;

use crate::prelude::*;

const WARN_AT: u32 = 3;
pub(super) const STOP_AT: u32 = 8;
const MAX_KNOWN: usize = 1_000;
/// A command with one of these words in it waits for something, and so do these tools.
const WAITING: &[&str] = &["sleep", "wait", "watch", "Monitor", "TaskOutput", "ScheduleWakeup"];

pub(super) const WARNING: &str = "Claude Code adds: this same call has now failed several times in the same way. Do not repeat \
    it: change something first, or say what is in the way and stop. If you are waiting for something, put a `sleep` in \
    the command. More repeats will end your turn.";

#[derive(Default)]
pub(super) struct Repeats(BTreeMap<[u8; 32], u32>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Repeat {
    Harmless,
    Suspect,
    Loop,
}

/// What is asked for, without a command's description, which a model words anew each time.
pub(super) fn gist(ToolCall { tool, arguments, .. }: &ToolCall) -> String {
    match arguments["command"].as_str().or(arguments["cmd"].as_str()) {
        Some(command) if tool == "Bash" => command.to_owned(),
        _ => format!("{tool} {arguments}"),
    }
}

impl Repeats {
    /// Something may have changed, so a call that failed is worth another try.
    pub(super) fn forget(&mut self) {
        self.0.clear();
    }

    pub(super) fn failed(&mut self, call: &str, output: &str) -> Repeat {
        let is_waiting = call.split(|c: char| !c.is_alphanumeric()).any(|word| WAITING.contains(&word));
        if is_waiting || self.0.len() >= MAX_KNOWN {
            self.forget();
            return Repeat::Harmless;
        }
        // Times and process ids differ between runs of one failure.
        let output = output.replace(|c: char| c.is_ascii_digit(), "");
        let digest = Sha256::new().chain_update(call).chain_update([0]).chain_update(output).finalize();
        let count = self.0.entry(digest.into()).or_default();
        *count += 1;
        match *count {
            STOP_AT.. => Repeat::Loop,
            WARN_AT.. => Repeat::Suspect,
            _ => Repeat::Harmless,
        }
    }
}
