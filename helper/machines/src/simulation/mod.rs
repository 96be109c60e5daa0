//! Whole nights on both machines, with a made-up host, made-up sources and no real time.
//!
//! `SEED=n` plays one night alone, and `NIGHTS=n` sets how many are played. These rules must hold:
//!
//! - Work goes on within one pause of Claude or some source being able to answer, whatever that has said before.
//! - The work is finished in the end, and no action runs twice, off the record, or in a folder that the host has left.

mod night;
mod runs;
mod sources;
mod waits;

use std::collections::BTreeMap;

#[test]
fn every_night_is_finished_without_a_needless_wait() {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("NIGHTS").unwrap_or(10_000), |seed| seed..seed + 1);
    let mut counts = BTreeMap::<&str, usize>::new();
    for seed in seeds.clone() {
        let played = std::panic::catch_unwind(|| night::Night::new(seed).play());
        for happening in played.unwrap_or_else(|_| panic!("play it again with SEED={seed}")) {
            *counts.entry(happening).or_default() += 1;
        }
    }
    println!("{counts:?}");
    let is_rich = counts.len() == 20 && counts.values().all(|count| *count >= 50);
    assert!(seeds.count() < 10_000 || is_rich, "too little happened: {counts:?}");
}

#[test]
#[should_panic = "in which it could have been"]
fn a_failure_that_is_believed_until_claudes_reset_is_caught() {
    for seed in 0..100 {
        let mut night = night::Night::new(seed);
        night.loses_probes = true;
        night.play();
    }
}
