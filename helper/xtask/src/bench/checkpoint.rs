//! What checkpoints and the record cost: in a large repository, for a large file, and over a long night.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use checkpoint::{Checkpoints, Scope};
use serde_json::json;
use testkit::World;

use super::actions::processor_time;
use super::turns::covering;
use super::{medians, report};

pub(super) fn add_many_files(world: &World) {
    for n in 0..50_000 {
        world.write(format!("src/{}/{}/{n}.txt", n / 2_500, n / 50), n.to_string());
    }
}

pub(super) fn run(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    add_many_files(&world);
    for n in 0..30_000 {
        world.write(format!("node_modules/p{}/{n}.js", n / 30), n.to_string());
    }
    world.write(".gitignore", "node_modules\ndata\n");
    world.sh("mkdir data; for n in $(seq 20); do head -c 10000000 /dev/urandom > data/$n; done");
    // Git rereads files that are as new as its index.
    world.sh("git add . && git -c gc.auto=0 commit -qm many && sleep 2 && git status");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let take = |checkpoints: &mut Checkpoints| -> Result<Duration> {
        let start = Instant::now();
        Ok(runtime.block_on(checkpoints.take(&Scope::default())).map(|_| start.elapsed())?)
    };
    let mut kept = Checkpoints::new(&world.project, &world.root.join("kept"));
    let first = take(&mut kept)?.as_secs_f64() * 1e3;
    let mut round = 0;
    let [status, changed, unchanged, cold] = medians(15, || {
        round += 1;
        for n in 0..5 {
            world.write(format!("src/0/0/{n}.txt"), round.to_string());
        }
        let start = Instant::now();
        world.command("git").arg("status").output()?;
        let status = start.elapsed();
        let changed = take(&mut kept)?;
        let unchanged = take(&mut kept)?;
        kept.rest();
        Ok([status, changed, unchanged, take(&mut kept)?])
    })?;
    report("A checkpoint with none changed, against `git status`", "ms", unchanged, status, Some(1.0));
    report("The same with five changed", "ms", changed, status, Some(2.0));
    report("The first after Claude has had the chat", "ms", cold, status, None);
    report("A chat's very first, which copies the ignored data", "ms", first, status, None);
    Ok(())
}

fn megabytes_of_state(world: &World) -> Result<f64> {
    Ok(world.sh("du -sk ~/.local/state/nightshift/chats | cut -f1").trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn large_file(helper: &Path) -> Result<()> {
    let world = covering(helper);
    world.sh("echo log > .gitignore; head -c 20000000 /dev/urandom > log");
    let start = world.sh("cksum log");
    world.codex.script((0..40).map(|n| json!({"shell": format!("echo line {n} >> log")})).collect());
    let mut chat = world.chat();
    chat.say("Work").has("Codex here.");
    report(
        "A chat's state after forty changes to a 20 MB file, against 60 MB",
        "MB",
        megabytes_of_state(&world)?,
        60.0,
        Some(1.0),
    );
    chat.say("/nightshift undo").has("Undid");
    anyhow::ensure!(world.sh("cksum log") == start, "The large file did not come back.");
    Ok(())
}

/// The chat is compacted as often as a real one would be, so that its own length does not count.
pub(super) fn long_night(helper: &Path) -> Result<()> {
    const REQUESTS: usize = 1_050;
    const HUNDRED: usize = 100;
    let world = covering(helper);
    let mut chat = world.chat();
    chat.say("Hello");
    let serve = world.processes().into_iter().find(|process| process.command.ends_with("nightshift serve"));
    let serve = serve.context("the helper is not running")?.pid;
    let mut samples = Vec::new();
    for number in 0..REQUESTS {
        if number % (HUNDRED / 2) == 0 {
            chat.say("/compact");
        }
        world.codex.forget();
        world.codex.script(json!([{"shell": format!("echo {number} >> README.md")}]));
        let before = processor_time(serve);
        let took = chat.say(&format!("Request {number}")).has("Codex here.").took;
        samples.push([took, processor_time(serve).saturating_sub(before)]);
    }
    let mean = |from: usize, series: usize| {
        samples[from..from + HUNDRED].iter().map(|sample| sample[series].as_secs_f64()).sum::<f64>() * 1e3
            / HUNDRED as f64
    };
    report(
        "A request among the last hundred of 1,000, against the first hundred",
        "ms",
        mean(900, 0),
        mean(0, 0),
        Some(1.5),
    );
    if cfg!(target_os = "linux") {
        report("The same, in the helper's own processor time", "ms", mean(900, 1), mean(0, 1), Some(1.5));
    }
    let took = chat.say("/nightshift undo all").has("1050 requests").took;
    anyhow::ensure!(world.read("README.md") == "one\n", "`undo all` did not reach the start of the night.");
    report("`undo all` of 1,050 requests, against one of them", "ms", took.as_secs_f64() * 1e3, mean(0, 0), None);
    Ok(())
}

pub(super) fn state(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    world.settings("mode = \"codex\"");
    for n in 0..30_000 {
        world.write(format!("vendor/{}/{n}.js", n / 100), format!("exports.n = {n}\n").repeat(20));
    }
    let mut chat = world.chat();
    let mut turn = 0;
    let mut after = |turns: usize| {
        for _ in 0..turns {
            turn += 1;
            world.codex.script(serde_json::json!([{"shell": format!("touch {turn}")}]));
            chat.say("Work").has("Codex here.");
        }
        megabytes_of_state(&world)
    };
    let first = after(1)?;
    let later = after(19)?;
    report(
        "A chat's state with 30,000 unignored files after 20 editing turns, against 1",
        "MB",
        later,
        first,
        Some(1.25),
    );
    large_file(helper)
}
