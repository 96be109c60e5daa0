//! The times in a night from a scripted failure to the next request. Each failure is over at once, so all of that is idle.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// The first two of Nightshift's pauses. No source fails more often in a row than that.
const PAUSES: Duration = Duration::from_secs(2 + 5);
/// For starting Codex on a machine that is busy with other nights.
const SLACK: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Default)]
pub(super) struct Idleness {
    since: Option<Instant>,
    pub total: Duration,
    /// The first of them, from Claude's refusal on.
    pub at_takeover: Option<Duration>,
    longest: Duration,
}

impl Idleness {
    pub(super) fn begin(&mut self) {
        self.since = Some(Instant::now());
    }

    pub(super) fn end(&mut self) {
        let Some(since) = self.since.take() else { return };
        let idle = since.elapsed();
        self.at_takeover.get_or_insert(idle);
        self.total += idle;
        self.longest = self.longest.max(idle);
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.longest <= PAUSES + SLACK, "It idled for {:.0?}, which no pause allows.", self.longest);
        Ok(())
    }
}
