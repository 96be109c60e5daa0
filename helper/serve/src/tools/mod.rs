//! Claude Code's tools and the bridge, as Codex sees them.

pub(crate) mod bridge;
pub(crate) mod catalog;
pub(crate) mod habits;
pub(crate) mod ids;
mod patch;
pub(crate) mod secrets;
pub(crate) mod toolbox;
pub(crate) mod translate;
