//! Turns Claude's deny rules and a project's layout into permissions for Codex's sandbox.
//!
//! The sandbox is given real paths only. It cannot start on a path that crosses a link, its own globs mind letter case,
//! and one unreadable folder makes them fail. So the rules are matched here, against the files as they are now.

mod caches;
mod logins;
mod paths;
mod permissions;
mod plan;
mod repositories;
mod rules;
mod sensitive;
mod shared;
mod sockets;
mod survey;
mod toolchains;

pub use caches::caches_in;
pub use logins::{key_stores, real_places, registry_logins};
pub use paths::{checkout_around, relative, resolved};
pub use permissions::{Access, Permissions, Sandbox, System};
pub use plan::{OwnPlaces, Plan};
pub use repositories::git_folders;
pub use rules::{HOST_FILES, Rules};
pub use sensitive::{Inventory, is_sensitive};
pub use shared::SharedFolder;
pub use toolchains::Toolchains;

/// Why Codex must not run. A rule that cannot be enforced fails closed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("Codex is held back, since the meaning of Claude's deny rule {0} is not clear. Correct that rule.")]
    Malformed(String),
    #[error(
        "Codex is held back, since its sandbox could enforce Claude's deny rules only by closing all of {0}. Narrow the rules."
    )]
    ClosesProject(String),
    #[error("Too many files here have no copy for the sandbox to make each of them read-only.")]
    TooManyUnkept,
}
