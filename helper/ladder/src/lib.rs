//! The ladder: what becomes of a call that the host has not simply allowed or denied, and what would let it through.
//!
//! The crate is built without the standard library, so a ruling can rest on nothing but its [`Case`].

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod commits;
mod git_verbs;
mod grants;
pub mod hints;
pub mod needs;
mod prelude;
mod publishing;
mod reasons;
pub mod remedies;
mod rungs;

pub use grants::Grants;
pub use publishing::{publishes, push_aliases};
pub use reasons::is_safety_check;
pub use rungs::{Case, Concern, Exposure, HostSandbox, InGit, Rung, climb};
