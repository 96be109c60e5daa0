//! How soon a watch ends once a message is complete.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::World;

use super::{medians, report};

const TARGET_MS: f64 = 200.0;

pub(super) fn run(helper: &Path) -> Result<()> {
    for (what, earlier) in [("A talkto.md watch wakes, against 200 ms", 0), ("The same after 1,000 messages", 500)] {
        let world = World::new(helper);
        let rounds = (0..earlier).map(|n| message("Codex", "Claude", n) + &message("Claude", "Codex", n));
        world.write("talkto.md", rounds.collect::<String>());
        let mut file = File::options().append(true).open(world.project.join("talkto.md"))?;
        let mut round = earlier;
        let [woke] = medians(21, || {
            round += 1;
            let mut watch = world.command(helper);
            watch.args(["talkto", "watch", "--as", "Claude", "--timeout", "10"]);
            let mut watch = watch.stdout(Stdio::null()).spawn()?;
            // Uneven, so that messages land all over the watch's polling period.
            std::thread::sleep(Duration::from_millis(500 + round % 23));
            ensure!(watch.try_wait()?.is_none(), "the watch ended with no message");
            let start = Instant::now();
            file.write_all(message("Codex", "Claude", round).as_bytes())?;
            ensure!(watch.wait()?.success(), "the watch missed a message");
            Ok([start.elapsed()])
        })?;
        report(what, "ms", woke, TARGET_MS, Some(1.0));
    }
    Ok(())
}

/// About 1 kB.
fn message(from: &str, to: &str, round: u64) -> String {
    let body = "A line of an argument, which cites `src/lib.rs:1`.\n".repeat(20);
    format!("\n## {from} → {to} — 2030-01-31 14:05 UTC · Round {round}\n\n{body}\nWaiting on: {to} — a reply\n")
}
