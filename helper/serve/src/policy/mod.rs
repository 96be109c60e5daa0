//! What may run: whether Codex is given the chat at all, the case for the ladder of each of its calls, and what the user has allowed.

pub(crate) mod admission;
pub(crate) mod allowance;
pub(crate) mod approvals;
mod closed_files;
pub(crate) mod confinement;
pub(crate) mod exposure;
pub(crate) mod gate;
pub(crate) mod grants;
pub(crate) mod hooks;
pub(crate) mod permit;
pub(crate) mod referee;
pub(crate) mod shared_folders;
pub(crate) mod shims;
mod stakes;
pub(crate) mod verdicts;
pub(crate) mod writes;
