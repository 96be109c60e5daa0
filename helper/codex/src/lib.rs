//! Finds and drives the Codex CLI. Two engines, `app-server` and `exec`, give one stream of [`Event`]s.

mod account;
mod app_server;
mod config;
mod error;
mod event;
mod exec;
mod locate;
mod patch;
mod profile;
mod realtime;
mod rollout;
mod rpc;
mod server_turn;
mod stand_in;
mod tailor;
mod turn;
pub mod wire;

pub use account::{Model, Usage, Window};
pub use app_server::AppServer;
pub use config::UserConfig;
pub use error::Error;
pub use event::Event;
pub use exec::ExecOptions;
pub use locate::{CLAUDE_LOGINS, Codex, OLDEST, Search, Version};
pub use platform::process;
pub use realtime::{Call, CallEvent, CallSpec, MAX_SPEECH};
pub use sandbox::{Access, Permissions, Sandbox};
pub use stand_in::Driver;
pub use standin::{Action, Approval, FileEdit, Finished, Message, Tool, ToolCall};
pub use tailor::{Catalogs, Toolset};
pub use turn::{MAX_PROMPT, Setup, Turn, TurnSpec};
pub use wire::Hook;
