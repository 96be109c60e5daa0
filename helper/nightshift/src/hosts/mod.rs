//! Claude Code and Codex as programs that keep plugins, and where our plugin is kept for them.

pub mod claude;
pub mod codex_plugin;
pub mod plugin;
mod run;
