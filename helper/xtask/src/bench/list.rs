//! What it costs to go from one task of a list to the next.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::json;
use testkit::World;

use super::checkpoint::add_many_files;
use super::turns::claude_turn;
use super::{medians, report};

const TASKS: usize = 100;
/// How many changes of task stand for the list's start, and for its end.
const SAMPLED: usize = 5;

pub(super) fn run(helper: &Path) -> Result<()> {
    let world = World::new(helper);
    add_many_files(&world);
    world.sh("git add . && git -c gc.auto=0 commit -qm many && sleep 2 && git status");
    let mut bare = world.bare_chat(&[]);
    let [floor] = medians(3, || {
        let start = Instant::now();
        world.sh("git worktree add -q --detach ../bare");
        let took = start.elapsed();
        world.sh("git worktree remove ../bare");
        Ok([took + claude_turn(&mut bare)])
    })?;
    drop(bare);
    let in_large = median(&changes_of_task(&world, SAMPLED + 1)?);
    report("From a task's last answer to the next one's first request", "ms", in_large, floor, Some(2.0));
    drop(world);

    // In a small repository no checkout hides what grows with the list.
    let changes = changes_of_task(&World::new(helper), TASKS)?;
    let first = median(&changes[..SAMPLED]);
    let last = median(&changes[changes.len() - SAMPLED..]);
    report("In a small repository, the same at the hundredth task, against the first", "ms", last, first, Some(1.25));
    Ok(())
}

/// Plays a list of `count` tasks. Each writes a file, and then says that it is done.
fn changes_of_task(world: &World, count: usize) -> Result<Vec<Duration>> {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    world.claude.answer_with(move |body| {
        let mut seen = seen.lock();
        seen.push(Instant::now());
        if body["messages"].to_string().contains("tool_result") {
            return json!({"text": "That is done."});
        }
        json!({"tool": ["Bash", {"command": format!("echo made > made-{}", seen.len())}]})
    });
    world.write("../todo.md", (1..=count).map(|number| format!("- Do piece {number}\n")).collect::<String>());
    let mut chat = world.chat();
    chat.say("/nightshift bedtime --tasks ../todo.md");
    ensure!(testkit::comes_true(3_600, || requests.lock().len() == 2 * count), "The list did not end.");

    let changes = requests.lock()[1..].chunks_exact(2).map(|pair| pair[1] - pair[0]).collect();
    Ok(changes)
}

/// In milliseconds.
fn median(times: &[Duration]) -> f64 {
    let mut times = times.to_vec();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}
