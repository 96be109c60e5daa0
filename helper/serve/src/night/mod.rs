//! Feeds the night's machine, and carries out its effects.

mod check;
mod claudes_calls;
mod effects;
mod findings;
mod guard;
mod judging;
mod mover;
mod offer;
mod shift;
mod tasks;
mod watch;

pub(crate) use claudes_calls::{answer_dialog, note_calls};
pub(crate) use offer::Offer;
pub(crate) use shift::Wanted;
pub(crate) use watch::NightWatch;
