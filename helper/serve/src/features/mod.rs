//! What the chat offers around the takeover. Each feature owns its state.

pub(crate) mod bedtime;
pub(crate) mod board;
pub(crate) mod brief;
pub(crate) mod commands;
mod commits;
pub(crate) mod compaction;
mod diff;
pub(crate) mod front_door;
mod grammar;
mod grants;
mod help;
mod inspect;
pub(crate) mod jobs;
pub(crate) mod judge;
mod morning;
mod queue;
pub(crate) mod review_gate;
mod reviews;
mod selection;
pub(crate) mod settings;
pub(crate) mod side_question;
pub(crate) mod talk;
mod text;
pub(crate) mod undo;
mod undo_words;
pub(crate) mod warm_up;
