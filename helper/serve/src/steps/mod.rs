//! Answers the host's steps as the machine orders: from a run's output, with a row, or not at all.

mod answer;
mod answering;
mod aside;
mod briefs;
mod byline;
mod open_rows;
mod pause;
mod relay;
mod route;

pub(crate) use aside::aside;
pub(crate) use briefs::{Brief, Briefs};
pub(crate) use route::{StepRequest, Steps};
