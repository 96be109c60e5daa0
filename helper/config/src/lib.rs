//! The user's settings, and the places and variables of their machine.

mod environment;
pub mod fallback;
mod neighbours;
pub mod network;
pub mod settings;
mod values;

pub use environment::{CHAT_VARIABLE, Environment, RoomOverrides, TRIAL_VARIABLE, Variables};
pub use settings::Settings;
