//! The pure state machine of one run: what the stand-in's events, the host's results and the clock lead to.
//!
//! Its effects are to be carried out in their order.

mod calls;
mod check;
mod closing;
mod listening;
mod messages;
mod repeats;
#[cfg(test)]
pub(crate) mod rules;
mod silence;
mod speech;
mod state;

pub use closing::STATUS_ORDERS;
pub use messages::{Effect, Input, Results, Settled, Terms};
pub use state::{Machine, Tally};
