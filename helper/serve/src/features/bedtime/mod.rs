//! `/nightshift bedtime`: opens a night, and proposes what it will need.

mod accepting;
mod arguments;
mod obstacles;
mod outlook;
mod project;
mod screen;

pub(crate) use accepting::{accept, decline};
pub(crate) use screen::{bedtime, suggest};
