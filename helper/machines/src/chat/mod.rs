//! The pure state machine that decides who answers, and what happens next.
//!
//! Everything slow is an [`Effect`] whose result comes back as an [`Input`]. Each result names its turn or its run, and
//! a stale one changes nothing. `docs/inside/architecture.md` has the diagram.

mod flaws;
#[cfg(test)]
pub(crate) mod harness;
mod lane;
mod limits;
mod messages;
mod outages;
mod probes;
mod prompts;
#[cfg(test)]
mod properties;
mod resume;
mod returns;
#[cfg(test)]
mod rules;
mod runs;
#[cfg(test)]
mod setback_rules;
mod solo;
mod state;
mod steps;
mod turns;

pub use messages::*;
#[cfg(test)]
pub(crate) use outages::LONGEST_PAUSE;
#[cfg(test)]
pub(crate) use probes::LONGEST_BEFORE_A_RESET;
pub use resume::{NIGHTS_OPENING, PROMPT as RESUME_PROMPT, Wake, is_resume_prompt};
pub use solo::{Move, Solo};
pub use state::{Machine, Memory, Status};
