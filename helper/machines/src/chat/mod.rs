//! The pure state machine that decides who answers, and what happens next.
//!
//! Everything slow is an [`Effect`] whose result comes back as an [`Input`]. Each result names its turn or its run, and
//! a stale one changes nothing. `docs/architecture.md` has the diagram.

#[cfg(test)]
pub(crate) mod harness;
mod lane;
mod limits;
mod messages;
mod outages;
mod prompts;
#[cfg(test)]
mod properties;
mod resume;
#[cfg(test)]
mod rules;
mod runs;
mod solo;
mod state;
mod steps;
mod turns;

pub use messages::*;
#[cfg(test)]
pub(crate) use outages::LONGEST_PAUSE;
pub use resume::{Wake, is_resume_prompt};
pub use solo::{Move, Solo};
pub use state::{Machine, Memory, Status};
