//! The morning: tasks, jobs and requests in one list, what the user can decide of each, and the screen for that.

mod commands;
mod decide;
mod items;
mod keep;
mod layout;
mod pages;
mod screen;
mod take_back;

pub(super) use commands::{cancel, command, result};
pub(crate) use decide::Controls;
pub(super) use items::undecided_and_waiting;
pub(crate) use screen::Screen;
