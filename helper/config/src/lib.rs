//! The user's settings, and the places and variables of their machine.

mod binding;
mod confidential;
mod environment;
pub mod fallback;
mod grant;
mod neighbours;
pub mod network;
mod repository;
mod saving;
pub mod settings;
mod values;

pub use confidential::{Confidential, switched_off_around};
pub use environment::{CHAT_VARIABLE, Environment, RoomOverrides, Search, TRIAL_VARIABLE, Variables};
pub use grant::Grant;
pub use repository::{in_main_checkout, repository_of};
pub use settings::Settings;
