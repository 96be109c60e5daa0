//! What the helper holds on to.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use testkit::{Process, World};

use super::report;

pub(super) fn run(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    let terminal = world.terminal(100, &[]);
    terminal.wait_for("5h 88%");
    for n in 0..10 {
        world.claude.script(serde_json::json!([{"text": format!("Answer {n}.")}]));
        terminal.type_line("Hello");
        terminal.wait_for(&format!("Answer {n}."));
    }
    std::thread::sleep(Duration::from_secs(3));
    let processes = world.processes();
    ensure!(!processes.iter().any(|process| process.command.contains("bin/codex")), "Codex runs between readings");
    let own = processes.iter().filter(|process| {
        process.command.ends_with("nightshift serve") || process.command.contains("nightshift-janitor")
    });
    let resident = own.clone().map(|process| megabytes(&world, process)).sum::<Result<f64>>()?;
    if cfg!(target_os = "linux") {
        // With a second chat open, the program's own pages are shared, and what stays private is one chat's cost.
        world.terminal(100, &[]).wait_for("5h 88%");
        let private = |process: &Process| {
            let sum =
                format!("awk '/^Private_/ {{ sum += $2 }} END {{ print sum }}' /proc/{}/smaps_rollup", process.pid);
            anyhow::Ok(world.sh(&sum).trim().parse::<f64>()? * 1024.0 / 1e6)
        };
        let each = own.map(private).sum::<Result<f64>>()?;
        report("Each further chat's own memory, against the helper's resident size", "MB", each, resident, None);
    }
    report("The helper's resident size while Claude answers, against 10 MB. No Codex runs", "MB", resident, 10.0, None);

    let world = World::new(helper);
    world.settings("mode = \"codex\"");
    let mut chat = world.chat();
    let mut after = |turns: usize| {
        for _ in 0..turns {
            chat.say("Hello").has("Codex here.");
            world.codex.forget();
        }
        std::thread::sleep(Duration::from_secs(1));
        let serve = world.processes().into_iter().find(|process| process.command.ends_with("nightshift serve"));
        let serve = serve.context("the helper is not running")?;
        let files = world.sh(&format!("ls /proc/{0}/fd 2>/dev/null || lsof -p {0}", serve.pid)).lines().count();
        anyhow::Ok((megabytes(&world, &serve)?, files as f64))
    };
    let early = after(100)?;
    let late = after(400)?;
    report("`serve`'s memory after 500 covered turns, against 100", "MB", late.0, early.0, Some(1.25));
    report("Its open files", "files", late.1, early.1, Some(1.0));
    Ok(())
}

pub(super) fn megabytes(world: &World, process: &Process) -> Result<f64> {
    Ok(world.sh(&format!("ps -o rss= -p {}", process.pid)).trim().parse::<f64>()? * 1024.0 / 1e6)
}
