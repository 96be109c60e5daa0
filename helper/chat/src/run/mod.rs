//! One run of Codex: its prompt, its events, its rows and its record.
//!
//! A run is given the chat's situation and a channel, and never its owner.

pub mod attachments;
pub mod briefing;
mod events;
mod handle;
mod images;
mod instructions;
mod output;
pub mod rows;
mod runner;
mod speech;
mod task;

pub use handle::Run;
pub use output::{End, Output};
pub use task::{Prepared, Purpose, Task};
