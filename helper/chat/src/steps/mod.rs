//! Answers the host's steps as the machine orders: from a run's output, with a row, or not at all.

mod answer;
mod open_rows;
mod relay;
mod route;

pub use route::{StepRequest, Steps};
