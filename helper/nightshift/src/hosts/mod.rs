//! Claude Code and Codex as programs that keep plugins, and where our plugin is kept for them.

pub(crate) mod claude;
pub(crate) mod codex_plugin;
pub(crate) mod plugin;
mod run;
