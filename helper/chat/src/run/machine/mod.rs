//! The pure state machine of one run: what the stand-in's events, the host's results and the clock lead to.
//!
//! It does no I/O, and has no clock or lock. `run::driver` carries out its effects, in their order.

mod calls;
mod check;
mod messages;
mod repeats;
#[cfg(test)]
pub mod rules;
mod silence;
mod speech;
mod state;

pub use messages::{Cut, Effect, Input, Results, Settled, Terms};
pub use state::{Machine, Tally};
