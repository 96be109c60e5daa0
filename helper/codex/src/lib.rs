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
mod reset;
mod rollout;
mod rpc;
mod server_turn;
mod setup;
mod stand_in;
mod tailor;
mod turn;
mod version;
pub mod wire;

pub use account::{Model, Usage, Window};
pub use app_server::AppServer;
pub use config::UserConfig;
pub use error::{Error, MAX_PROMPT};
pub use event::Event;
pub use locate::{CLAUDE_LOGINS, Codex};
pub use realtime::{Call, CallEvent, CallSpec, MAX_SPEECH};
pub use setup::{Setup, TurnSpec};
pub use stand_in::Driver;
pub use tailor::{Catalogs, Toolset};
pub use turn::Turn;
pub use version::{OLDEST, Version};
pub use wire::Hook;
