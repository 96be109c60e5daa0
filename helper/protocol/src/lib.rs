//! What the helper says to the mod, the bridge and the voice program.

#[cfg(feature = "chat")]
pub mod bridge;
#[cfg(feature = "chat")]
pub mod confine;
#[cfg(feature = "chat")]
mod plugin;
#[cfg(feature = "chat")]
pub mod probe;
#[cfg(feature = "chat")]
mod settings;
pub mod voice;

#[cfg(feature = "chat")]
pub use plugin::*;
