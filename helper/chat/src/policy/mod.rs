//! What may run: whether Codex is given the chat at all, the ladder for each of its calls, and what the user has allowed.

pub mod admission;
pub mod allowance;
pub mod approvals;
mod closed_files;
mod commits;
mod confinement;
pub mod grants;
pub mod hooks;
mod ladder;
pub mod permit;
mod publishing;
mod reasons;
pub mod referee;
pub mod remedies;
pub mod shell;
