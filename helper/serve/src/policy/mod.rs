//! What may run: whether Codex is given the chat at all, the case for the ladder of each of its calls, and what the user has allowed.

pub mod admission;
pub mod allowance;
pub mod approvals;
mod closed_files;
pub mod confinement;
pub mod exposure;
pub mod gate;
pub mod grants;
pub mod hooks;
pub mod permit;
pub mod referee;
pub mod writes;
