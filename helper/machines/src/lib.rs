//! The pure state machines: how a night stands, who answers in a chat, and what happens in a run.
//!
//! Each has `handle(input, now) -> effects`, and a `deadline` at which it wants a timeout. The crate is built without
//! the standard library, so it has no file, socket, thread or lock to name. `simulation` plays whole nights on the last two.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod chat;
mod end;
pub mod night;
mod prelude;
pub mod run;
#[cfg(test)]
mod simulation;

pub use end::{End, LooseEnds, Restart};
