//! Child processes and their supervisor, the private folder for sockets, and holding off the machine's sleep.

mod activity;
mod awake;
mod frozen;
mod host;
pub mod inhibit;
mod pinned;
mod presence;
pub mod process;
mod runtime;
mod strays;
mod supervisor;
mod withheld;

pub use activity::Activity;
pub use awake::{TimedOut, timeout};
pub use frozen::kill_if_frozen;
pub use host::Host;
pub use pinned::Pinned;
pub use runtime::Runtime;
pub use withheld::{async_command, command, withheld, withhold};
