//! The project's check, which runs when the stand-in says that it is done.

use handoff::ledger::{Check, Checked};
use handoff::text::clip;
use protocol::HostCall;

use super::messages::Settled;
use crate::prelude::*;

/// How often the stand-in is sent back to a failing check in one run.
const MAX_TRIES: usize = 3;
const OUTPUT_SHOWN: usize = 12_000;

#[derive(Default)]
pub(super) enum Stage {
    #[default]
    Idle,
    Preparing,
    Running(HostCall),
}

#[derive(Default)]
pub(super) struct Checking {
    pub stage: Stage,
    failures: usize,
    /// The stand-in has done nothing since the last check, so another would end the same.
    pub is_current: bool,
}

pub(super) enum Next {
    /// The stand-in is to go on with this prompt.
    Mend(String),
    /// The run ends with these words.
    End(String),
}

impl Checking {
    pub(super) fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::Idle)
    }

    pub(super) fn conclude(&mut self, command: &str, settled: &Settled) -> (Check, Next) {
        let output = settled.result.text.as_str();
        let check = if settled.was_declined() {
            Check::new(command, Checked::Unfinished, "it was declined".into())
        } else {
            Check::from_output(command, settled.exit_code(), settled.goes_on(), output)
        };
        let result = check.result;
        self.is_current = true;
        self.failures += usize::from(result == Checked::Failed);
        let hint = settled.advice().join("\n\n");
        let next = match result {
            Checked::Failed if self.failures <= MAX_TRIES => Next::Mend(format!(
                "Claude Code itself, and not the user, says: the user's check has failed after your work (try {} of \
                 {MAX_TRIES}). Fix the cause, and do not weaken the check. If you cannot, or it failed before your work, \
                 say so plainly in your closing message.\n\n$ {command}\n{}\n\n{hint}",
                self.failures,
                clip(output, OUTPUT_SHOWN),
            )),
            result => Next::End(format!("Nightshift ran your check, and it {result}.")),
        };
        (check, next)
    }
}
