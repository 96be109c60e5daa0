//! What the chat offers around the takeover. Each feature owns its state.

pub mod brief;
pub mod commands;
pub mod compaction;
mod commits;
mod diff;
mod morning;
mod selection;
pub mod grammar;
mod grants;
mod inspect;
mod jobs;
pub mod judge;
pub mod review_gate;
mod reviews;
pub mod settings;
pub mod talk;
mod text;
pub mod undo;
pub mod warm_up;
