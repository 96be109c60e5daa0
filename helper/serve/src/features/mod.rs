//! What the chat offers around the takeover. Each feature owns its state.

pub mod bedtime;
pub mod brief;
pub mod commands;
mod commits;
pub mod compaction;
mod diff;
pub mod grammar;
mod grants;
mod inspect;
pub mod jobs;
pub mod judge;
mod morning;
pub mod review_gate;
mod reviews;
mod selection;
pub mod settings;
pub mod talk;
mod text;
pub mod undo;
mod undo_words;
pub mod warm_up;
