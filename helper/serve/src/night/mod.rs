//! Feeds the night's machine, and carries out its effects.

mod check;
mod claudes_calls;
mod effects;
mod judging;
mod offer;
mod watch;

pub(crate) use claudes_calls::{answer_dialog, note_calls};
pub(crate) use offer::Offer;
pub(crate) use watch::NightWatch;
