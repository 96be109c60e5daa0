//! How long the stand-in has said nothing, and what that comes to.

use jiff::{SignedDuration, Timestamp};

use crate::prelude::*;

pub(super) const WARN_AFTER: SignedDuration = SignedDuration::from_secs(20);
/// A command may be quiet for long. But one left running must not hide a dead backend for ever.
const QUIET_COMMAND: SignedDuration = SignedDuration::from_hours(1);
/// A timeout that comes this late shows that the machine has slept, and the stand-in with it.
const OVERSLEPT: SignedDuration = SignedDuration::from_secs(5);

pub(super) struct Silence {
    began: Timestamp,
    /// When it was last found to have a good reason.
    excused_at: Timestamp,
    looked_at: Timestamp,
    is_announced: bool,
    /// Why the stand-in is retrying, if it is.
    pub trouble: Option<String>,
}

pub(super) enum Finding {
    Bearable,
    WorthAWarning,
    TooLong,
}

impl Silence {
    pub(super) fn since(now: Timestamp) -> Self {
        Self { began: now, excused_at: now, looked_at: now, is_announced: false, trouble: None }
    }

    /// When to look into it next.
    pub(super) fn deadline(&self, timeout: SignedDuration) -> Timestamp {
        let after = |time: Timestamp, wait| time.checked_add(wait).unwrap_or(time);
        after(self.looked_at, WARN_AFTER).min(after(self.excused_at, timeout))
    }

    pub(super) fn has_slept(&self, timeout: SignedDuration, now: Timestamp) -> bool {
        now < self.looked_at || now.duration_since(self.deadline(timeout)) > OVERSLEPT
    }

    /// `is_busy` if the stand-in is running a tool of its own.
    pub(super) fn look(&mut self, is_busy: bool, timeout: SignedDuration, now: Timestamp) -> Finding {
        self.looked_at = now;
        if is_busy && now.duration_since(self.began) < QUIET_COMMAND {
            self.excused_at = now;
            Finding::Bearable
        } else if now.duration_since(self.excused_at) >= timeout {
            Finding::TooLong
        } else if core::mem::replace(&mut self.is_announced, true) {
            Finding::Bearable
        } else {
            Finding::WorthAWarning
        }
    }
}
