//! A checkpoint in a large repository.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use checkpoint::{Checkpoints, Scope};
use testkit::World;

use super::{medians, report};

pub fn run(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    (0..50_000).for_each(|n| world.write(format!("src/{}/{}/{n}.txt", n / 2_500, n / 50), n.to_string()));
    // Git rereads files that are as new as its index.
    world.sh("git add . && git -c gc.auto=0 commit -qm many && sleep 2 && git status");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let take = |checkpoints: &mut Checkpoints| -> Result<Duration> {
        let start = Instant::now();
        Ok(runtime.block_on(checkpoints.take(&Scope::default())).map(|_| start.elapsed())?)
    };
    let (mut kept, mut round) = (Checkpoints::new(&world.project, &world.root.join("kept")), 0);
    let [status, changed, unchanged, first] = medians(15, || {
        round += 1;
        (0..5).for_each(|n| world.write(format!("src/0/0/{n}.txt"), round.to_string()));
        let start = Instant::now();
        world.command("git").arg("status").output()?;
        let status = start.elapsed();
        let mut new = Checkpoints::new(&world.project, &world.root.join(format!("new-{round}")));
        Ok([status, take(&mut kept)?, take(&mut kept)?, take(&mut new)?])
    })?;
    report("A checkpoint of 50,000 files with 5 changed, against `git status`", "ms", changed, status, Some(2.0));
    report("The same with none changed, which is what a command waits for", "ms", unchanged, status, Some(1.0));
    report("A chat's first checkpoint, with 5 changed", "ms", first, status, Some(2.0));
    Ok(())
}

pub fn state(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    world.settings("mode = \"codex\"");
    (0..30_000)
        .for_each(|n| world.write(format!("vendor/{}/{n}.js", n / 100), format!("exports.n = {n}\n").repeat(20)));
    let (mut chat, mut turn) = (world.chat(), 0);
    let mut after = |turns: usize| {
        for _ in 0..turns {
            turn += 1;
            world.codex.script(serde_json::json!([{"shell": format!("touch {turn}")}]));
            chat.say("Work").has("Codex here.");
        }
        anyhow::Ok(world.sh("du -sk ~/.local/state/nightshift/chats | cut -f1").trim().parse::<f64>()? * 1024.0 / 1e6)
    };
    let (first, later) = (after(1)?, after(19)?);
    report(
        "A chat's state with 30,000 unignored files after 20 editing turns, against 1",
        "MB",
        later,
        first,
        Some(1.25),
    );
    Ok(())
}
