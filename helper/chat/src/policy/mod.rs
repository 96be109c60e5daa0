//! What may run: whether Codex is given the chat at all, its sandbox, and what the user has allowed.

pub mod admission;
pub mod approvals;
pub mod commits;
pub mod grants;
pub mod launcher;
pub mod permit;
