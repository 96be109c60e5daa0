//! Answers the host's steps as the machine orders: from a run's output, with a row, or not at all.

mod answer;
mod aside;
mod briefs;
mod byline;
mod open_rows;
mod pause;
mod relay;
mod route;

pub use aside::aside;
pub use briefs::{Brief, Briefs};
pub use route::{StepRequest, Steps};
