//! The user's settings, and the places and variables of their machine.

mod environment;
mod neighbours;
pub mod network;
pub mod settings;

pub use environment::{CHAT_VARIABLE, Environment, RoomOverrides, TRIAL_VARIABLE, Variables};
pub use settings::Settings;
