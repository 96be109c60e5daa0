//! One run of the stand-in: its prompt, its events, its rows and its record.
//!
//! A run is given the chat's situation and a channel, and never its owner. Only `wiring` knows what its stand-in is.

mod attachments;
pub(crate) mod briefing;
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
pub(crate) mod rows;
mod runner;
pub(crate) mod status;
mod task;
pub(crate) mod wiring;

pub(crate) use handle::Run;
pub(crate) use output::{Output, Returned, cause};
pub use purpose::PurposeKind;
pub(crate) use purpose::{Asker, Purpose};
pub(crate) use task::{Prepared, Task};
