//! What may run: whether Codex is given the chat at all, the ladder for each of its calls, and what the user has allowed.

pub mod admission;
pub mod allowance;
pub mod approvals;
mod closed_files;
pub mod commits;
mod confinement;
pub mod exposure;
pub mod gate;
pub mod grants;
pub mod hooks;
pub mod ladder;
pub mod needs;
pub mod permit;
mod publishing;
mod reasons;
pub mod referee;
pub mod remedies;
pub mod shell;
pub mod writes;
