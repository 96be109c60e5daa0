//! Tells agents of each other's edits and claims.
//!
//! A room is one SQLite file that answers the calls in [`api`]. A [`Client`] opens it directly, or reaches it through
//! a [`server`]. A [`Member`] is one developer in one checkout: it turns the hosts' hooks into reports and advice.

mod advice;
mod agent;
pub mod api;
mod checkout;
mod client;
mod commands;
mod commit;
mod db;
mod edit;
mod error;
mod follow;
pub mod hook;
mod imports;
mod marks;
mod member;
mod memory;
mod names;
pub mod server;
mod source;
pub mod text;
mod tools;
mod words;

pub use checkout::Checkout;
pub use client::{Client, Team};
pub use db::Db;
pub use error::Error;
pub use marks::Marks;
pub use member::{Member, Membership, Rooms};
use sha2::{Digest, Sha256};
pub use words::ago;

/// A name for `parts` that reveals none of them.
fn digest(parts: &[&str]) -> String {
    format!("{:.32x}", Sha256::digest(parts.join("\0")))
}

/// FNV-1a, folded to `bits`. Other machines must get the same sum, whatever they were built with.
fn checksum(bytes: impl Iterator<Item = u8>, bits: u32) -> u32 {
    let sum = bytes.fold(0x811c_9dc5_u32, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (sum ^ (sum >> bits)) & ((1 << bits) - 1)
}

/// `prefix` and `length` random hex digits, of which there can be 32.
fn random(prefix: &str, length: usize) -> String {
    format!("{prefix}{}", &digest(&[&uuid::Uuid::new_v4().to_string()])[..length])
}
