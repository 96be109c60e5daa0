//! `cargo xtask soak`: random chats in the real hosts, with a fault in most turns.
//!
//! A seed fixes what is done in each chat. Where a fault falls also depends on the machine's timing.

mod faults;
mod front;
mod models;
mod session;

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use self::session::{SETUPS, Session, Tally};
use crate::{shell, tools};

/// Most of a chat's time goes on waiting, for a reset or for a frozen process to be noticed.
const CHATS_AT_ONCE: usize = 8;
const FAULTS_PER_CHAT: usize = 15;

pub(crate) fn run(seed: u64, faults: usize) -> Result<()> {
    tools::prepare_terminals()?;
    let built = shell::build_helper()?;
    let copy = tempfile::tempdir()?;
    let helper = copy.path().join("nightshift");
    std::fs::copy(built, &helper)?;

    let tally = Mutex::new(Tally::default());
    let chats = AtomicU64::new(0);
    let is_done = || {
        let tally = tally.lock();
        tally.faults.values().sum::<usize>() >= faults || tally.broken.len() >= 20
    };
    let play = || {
        while !is_done() {
            let number = chats.fetch_add(1, Ordering::Relaxed);
            let setup = SETUPS[number as usize % SETUPS.len()];
            let chat = || {
                Session::start(&helper, setup, seed.wrapping_mul(100_000).wrapping_add(number), &tally)
                    .play(FAULTS_PER_CHAT, &is_done);
            };
            // A rule is broken by a panic, which has printed the chat's last events and the log.
            if let Err(panic) = std::panic::catch_unwind(AssertUnwindSafe(chat)) {
                let text = panic.downcast_ref::<String>().map_or("", |text| text.lines().next().unwrap_or_default());
                tally.lock().broken.push(format!("chat {number}, {setup:?}: {text}"));
            }
            eprintln!("{} faults so far", tally.lock().faults.values().sum::<usize>());
        }
    };
    std::thread::scope(|scope| {
        (0..faults.div_ceil(FAULTS_PER_CHAT).clamp(SETUPS.len(), CHATS_AT_ONCE)).for_each(|_| drop(scope.spawn(play)));
    });

    let Tally { faults, faults_by_setup, deeds, broken } = tally.into_inner();
    println!("\nDone: {deeds:?}\nFaults: {faults:?}\nBy setup: {faults_by_setup:?}");
    for rule in &broken {
        println!("{rule}");
    }
    println!("{} rules broken in {} faults, with seed {seed}.", broken.len(), faults.values().sum::<usize>());
    ensure!(broken.is_empty(), "The soak has broken a rule.");
    Ok(())
}
