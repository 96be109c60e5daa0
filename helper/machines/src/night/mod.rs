//! The pure state machine that looks after a night, whoever is thinking.
//!
//! The work has *ended* when the chat is idle, with no task, subagent, wake-up or resume to come. Then the goal is
//! read and the check is run, and only then is the user told how it went.

mod ending;
mod list;
#[cfg(test)]
mod list_rules;
mod messages;
#[cfg(test)]
mod rules;
mod state;

pub use messages::*;
pub use state::Machine;
