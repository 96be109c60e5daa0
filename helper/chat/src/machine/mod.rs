//! The pure state machine that decides who answers, and what happens next.
//!
//! Everything slow is an [`Effect`] whose result comes back as an [`Input`]. Each result names its turn or its run, and
//! a stale one changes nothing. `docs/architecture.md` has the diagram.

#[cfg(test)]
mod harness;
mod lane;
mod limits;
mod messages;
mod prompts;
#[cfg(test)]
mod properties;
mod resume;
#[cfg(test)]
mod rules;
mod state;
mod steps;
mod turns;

pub use messages::*;
pub use state::{Machine, Memory, Status};
