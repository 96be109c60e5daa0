//! `cargo xtask nights`: does a limit change who is thinking, and nothing else?
//!
//! The nights of even seeds are opened by `bedtime` in a real terminal. The others are headless. Then come as many
//! lists of tasks.

mod headless;
mod idleness;
mod lists;
mod models;
mod plan;
mod spelling;
mod terminal;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;

use self::idleness::Idleness;
use self::plan::Night;
use crate::{shell, tools};

const AT_ONCE: usize = 3;
/// A list spends much of its time in waits.
const LISTS_AT_ONCE: usize = 4;

#[derive(Default)]
struct Tally {
    same: u64,
    covered: Duration,
    idle: Duration,
    at_takeovers: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Kind {
    /// Nights with one task
    Single,
    Lists,
}

pub(crate) fn run(seed: u64, count: u64, only: Option<Kind>) -> Result<()> {
    tools::prepare_worlds()?;
    // A build during the run would replace the original.
    let folder = tempfile::tempdir()?;
    let helper = folder.path().join("nightshift");
    std::fs::copy(shell::build_helper()?, &helper)?;
    if only != Some(Kind::Lists) {
        play_single(&helper, seed, count)?;
    }
    if only != Some(Kind::Single) {
        play_lists(&helper, seed, count)?;
    }
    Ok(())
}

/// Calls `play` with each of `count` seeds from `first` on, `at_once` at a time.
fn for_each_seed(first: u64, count: u64, at_once: usize, play: impl Fn(u64) + Sync) {
    let next = AtomicU64::new(0);
    let work = || {
        while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < count) {
            play(first.wrapping_add(number));
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));
}

fn play_lists(helper: &Path, first: u64, count: u64) -> Result<()> {
    let same = AtomicU64::new(0);
    for_each_seed(first, count, LISTS_AT_ONCE, |seed| match caught(|| lists::play(helper, seed)) {
        Ok(()) => drop(same.fetch_add(1, Ordering::Relaxed)),
        Err(difference) => {
            println!("List {seed} differs: {}", difference.root_cause());
            note(&format!("list-{seed}"), &format!("cargo xtask nights {seed} 1 --only lists\n{difference:#}\n"));
        }
    });
    let same = same.into_inner();
    println!("{same} of {count} lists gave the tree that their tasks give by hand.");
    ensure!(same == count, "Some lists differ.");
    Ok(())
}

fn play_single(helper: &Path, first: u64, count: u64) -> Result<()> {
    let tally = Mutex::new(Tally::default());
    for_each_seed(first, count, AT_ONCE, |seed| {
        let night = Night::new(seed);
        match play(helper, &night) {
            Ok(None) => tally.lock().same += 1,
            Ok(Some((covered, idleness))) => {
                let mut tally = tally.lock();
                tally.same += 1;
                tally.covered += covered;
                tally.idle += idleness.total;
                tally.at_takeovers += idleness.at_takeover.unwrap_or_default();
            }
            Err(difference) => save(helper, seed, night, difference),
        }
    });
    let Tally { same, covered, idle, at_takeovers } = tally.into_inner();
    println!("{same} of {count} nights ended as they should.");
    println!(
        "In {:.0} s of the headless ones' {:.0} s, or {:.1}%, work could have gone on and did not. The target is at most 10%.",
        idle.as_secs_f64(),
        covered.as_secs_f64(),
        100.0 * idle.div_duration_f64(covered)
    );
    println!("Of that, {:.0} s were the takeovers themselves.", at_takeovers.as_secs_f64());
    ensure!(same == count, "Some nights differ.");
    Ok(())
}

/// Leaves out each step without which `night` still differs, and saves what remains.
fn save(helper: &Path, seed: u64, mut night: Night, mut difference: anyhow::Error) {
    println!("Night {seed} differs: {difference:#}");
    for at in (0..night.seeds.len()).rev() {
        let mut shorter = night.clone();
        shorter.seeds.remove(at);
        if let Some(still) = (!shorter.seeds.is_empty()).then(|| play(helper, &shorter).err()).flatten() {
            night = shorter;
            difference = still;
        }
    }
    let steps: String = night
        .steps()
        .iter()
        .map(|step| format!("{:?} in style {} {:?}\n", step.work, step.style, step.mishap))
        .collect();
    let text = format!(
        "cargo xtask nights {seed} 1 --only single\n{night:?}\nThe limit is at step {}.\n{steps}\n{difference:#}\n",
        night.limit()
    );
    note(&seed.to_string(), &text);
}

fn note(name: &str, text: &str) {
    let file = testkit::workspace().join(format!("target/nights/{name}.txt"));
    match store::write(&file, text.as_bytes()) {
        Ok(()) => println!("It is saved as {}.", file.display()),
        Err(error) => println!("It cannot be saved ({error}).\n{text}"),
    }
}

/// For a headless night, returns how long it took with its limit and how much of that was idle.
fn play(helper: &Path, night: &Night) -> Result<Option<(Duration, Idleness)>> {
    caught(|| match night.evening {
        Some(evening) => terminal::play(helper, night, evening).map(|()| None),
        None => headless::compare(helper, night).map(Some),
    })
}

/// The test kit fails by panicking.
fn caught<T>(play: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(play)).unwrap_or_else(|panic| Err(anyhow!("{:?}", panic.downcast_ref::<String>())))
}
