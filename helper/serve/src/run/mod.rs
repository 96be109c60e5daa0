//! One run of the stand-in: its prompt, its events, its rows and its record.
//!
//! A run is given the chat's situation and a channel, and never its owner. Only `wiring` knows what its stand-in is.

mod attachments;
pub mod briefing;
mod driver;
mod errands;
mod fit;
mod handle;
mod images;
mod instructions;
mod line;
mod meter;
mod output;
mod purpose;
mod recorder;
pub mod rows;
mod runner;
mod status;
mod task;
pub mod wiring;

pub use handle::Run;
pub use output::{Output, Returned, cause};
pub use purpose::{Asker, Purpose, PurposeKind};
pub use task::{Prepared, Task};
