//! The id of a turn, as the record has it and as a note in the chat names it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A time in Unix milliseconds, made unique within its chat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TurnId(pub(crate) u64);

impl TurnId {
    /// Later than any other.
    pub const MAX: Self = Self(u64::MAX);

    pub fn at(time: Timestamp) -> Self {
        Self(time.as_millisecond().unsigned_abs())
    }

    pub(crate) fn time(self) -> Timestamp {
        self.0.try_into().ok().and_then(|time| Timestamp::from_millisecond(time).ok()).unwrap_or(Timestamp::MAX)
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl std::fmt::Display for TurnId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
