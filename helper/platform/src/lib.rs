//! What is particular to Unix: supervised processes, and the private folder for sockets.

mod awake;
mod frozen;
mod host;
pub mod inhibit;
pub mod process;
mod runtime;
mod supervisor;
mod withheld;

pub use awake::{TimedOut, timeout};
pub use frozen::kill_if_frozen;
pub use host::Host;
pub use runtime::Runtime;
pub use withheld::{async_command, command, withheld, withhold};
