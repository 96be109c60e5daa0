//! `cargo xtask nights`: does a limit change who is thinking, and nothing else?
//!
//! The nights of even seeds are opened by `bedtime` in a real terminal. The others are headless.

mod headless;
mod idleness;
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

#[derive(Default)]
struct Tally {
    same: u64,
    covered: Duration,
    idle: Duration,
    at_takeovers: Duration,
}

pub(crate) fn run(seed: u64, count: u64) -> Result<()> {
    tools::prepare_worlds()?;
    // A build during the run would replace the original.
    let folder = tempfile::tempdir()?;
    let next = AtomicU64::new(0);
    let tally = Mutex::new(Tally::default());
    let helper = folder.path().join("nightshift");
    std::fs::copy(shell::build_helper()?, &helper)?;
    let work = || {
        while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < count) {
            let (seed, night) = (seed.wrapping_add(number), Night::new(seed.wrapping_add(number)));
            match play(&helper, &night) {
                Ok(None) => tally.lock().same += 1,
                Ok(Some((covered, idleness))) => {
                    let mut tally = tally.lock();
                    tally.same += 1;
                    tally.covered += covered;
                    tally.idle += idleness.total;
                    tally.at_takeovers += idleness.at_takeover.unwrap_or_default();
                }
                Err(difference) => save(&helper, seed, night, difference),
            }
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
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
        "cargo xtask nights {seed} 1\n{night:?}\nThe limit is at step {}.\n{steps}\n{difference:#}\n",
        night.limit()
    );
    let file = testkit::workspace().join(format!("target/nights/{seed}.txt"));
    match store::write(&file, text.as_bytes()) {
        Ok(()) => println!("Night {seed} is shrunk in {}.", file.display()),
        Err(error) => println!("Night {seed} cannot be saved ({error}).\n{text}"),
    }
}

/// For a headless night, returns how long it took with its limit and how much of that was idle.
fn play(helper: &Path, night: &Night) -> Result<Option<(Duration, Idleness)>> {
    let played = || match night.evening {
        Some(evening) => terminal::play(helper, night, evening).map(|()| None),
        None => headless::compare(helper, night).map(Some),
    };
    catch_unwind(AssertUnwindSafe(played)).unwrap_or_else(|panic| Err(anyhow!("{:?}", panic.downcast_ref::<String>())))
}
