//! Claude Code's tools and the bridge, as Codex sees them.

pub mod bridge;
pub mod catalog;
mod habits;
pub mod ids;
mod patch;
pub mod secrets;
pub mod toolbox;
pub mod translate;
