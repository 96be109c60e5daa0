//! `cargo xtask bench`: each figure beside its baseline, from one run, with instant scripted models.

mod actions;
mod bare;
mod checkpoint;
mod list;
mod memory;
mod requests;
mod room;
mod server;
mod talkto;
mod turns;
mod voice;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{shell, tools};

type Bench = fn(&Path) -> Result<()>;

const BENCHES: &[(&str, Bench)] = &[
    ("turns", turns::ordinary),
    ("actions", actions::ten_calls),
    ("gate", actions::gate),
    ("requests", requests::sizes),
    ("long-turn", actions::long_turn),
    ("long-answer", actions::long_answer),
    ("server", server::run),
    ("history", turns::long_history),
    ("checkpoint", checkpoint::run),
    ("state", checkpoint::state),
    ("long-night", checkpoint::long_night),
    ("list", list::run),
    ("memory", memory::run),
    ("voice", voice::run),
    ("talkto", talkto::run),
    ("room", room::run),
];

pub(crate) fn run(names: &[String], profile: &str) -> Result<()> {
    let known: Vec<_> = BENCHES.iter().map(|(name, _)| *name).collect();
    ensure!(names.iter().all(|name| known.contains(&&**name)), "Choose from: {}", known.join(", "));
    tools::prepare_terminals()?;
    shell::run(&mut shell::cargo(&["build", "--profile", profile, "--package", "nightshift"]))?;
    let helper = std::env::current_exe()?.with_file_name(format!("../{profile}/nightshift")).canonicalize()?;
    println!("\n| What | Measured | Against | Ratio | Target | |\n| --- | --- | --- | --- | --- | --- |");
    let chosen = BENCHES.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name));
    chosen.into_iter().try_for_each(|(_, bench)| bench(&helper))
}

/// Prints a row of the table. A missed target is reported, and is no error: timings depend on the machine.
fn report(what: &str, unit: &str, measured: f64, against: f64, target: Option<f64>) {
    let ratio = measured / against;
    let verdict = target
        .map_or(" | ".into(), |target| format!("{target} | {}", if ratio <= target { "holds" } else { "MISSED" }));
    println!("| {what} | {measured:.1} {unit} | {against:.1} {unit} | {ratio:.2} | {verdict} |");
}

/// The median of each series in milliseconds. One round takes a sample of each, so that all meet the same load.
fn medians<const N: usize>(rounds: usize, mut round: impl FnMut() -> Result<[Duration; N]>) -> Result<[f64; N]> {
    const WARM_UP: usize = 3;
    let samples = (0..WARM_UP + rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|series| {
        let mut times: Vec<_> = samples[WARM_UP..].iter().map(|sample| sample[series]).collect();
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e3
    }))
}

/// Lets the last sample's stragglers finish, so that they do not count against the next.
fn settled<T>(sample: T) -> T {
    std::thread::sleep(Duration::from_millis(150));
    sample
}
