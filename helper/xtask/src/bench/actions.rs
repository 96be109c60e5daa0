//! What actions and long answers cost.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Chat, World};

use super::bare::Bare;
use super::turns::{covering, with_empty_mod};
use super::{medians, report, settled};

const FLAGS: &[&str] = &["--allowedTools", "Bash"];

/// A step that either model can take. No two are alike, since the host cuts a repeated call short.
fn action(n: usize) -> Value {
    let call = json!(["Bash", {"command": format!("echo {n}")}]);
    json!({"tool": call, "call": call})
}

pub(super) fn ten_calls(helper: &Path) -> Result<()> {
    let free = World::new(helper);
    let limited = covering(helper);
    let mut without = free.bare_chat(FLAGS);
    let mut with = free.chat_with(FLAGS);
    let mut at_night = free.chat_with(FLAGS);
    let mut covered = limited.chat_with(FLAGS);
    let mut with_empty = with_empty_mod(&free, FLAGS);
    let mut app_server = Bare::app_server(&free)?;
    let turn = |chat: &mut Chat, script: &dyn Fn(Value), calls: usize| {
        script((0..calls).map(action).collect());
        settled(chat.say("Work").took)
    };
    let mut bare_turn = |calls: usize| {
        free.codex.script((0..calls).map(action).collect());
        settled(app_server.turn(calls))
    };
    let claude = |steps| free.claude.script(steps);
    let codex = |steps| limited.codex.script(steps);
    let night_turn = |chat: &mut Chat| {
        settled(chat.say("/nightshift bedtime"));
        let took = turn(chat, &claude, 10);
        settled(chat.say("/nightshift bedtime off"));
        took
    };
    let [without_none, without_ten, with_ten, night_ten, empty_ten, codex_none, codex_ten, bare_none, bare_ten] =
        medians(15, || {
            Ok([
                turn(&mut without, &claude, 0),
                turn(&mut without, &claude, 10),
                turn(&mut with, &claude, 10),
                night_turn(&mut at_night),
                turn(&mut with_empty, &claude, 10),
                turn(&mut covered, &codex, 0),
                turn(&mut covered, &codex, 10),
                bare_turn(0)?,
                bare_turn(10)?,
            ])
        })?;
    report("A Claude turn with ten tool calls, against one under the empty mod", "ms", with_ten, empty_ten, Some(1.1));
    report("The same, against one without any plugin", "ms", with_ten, without_ten, None);
    report("The same with a night open, against one under the empty mod", "ms", night_ten, empty_ten, Some(1.25));
    let [by_codex, by_claude, within_codex] =
        [codex_ten - codex_none, without_ten - without_none, bare_ten - bare_none].map(|ten| ten / 10.0);
    let what = format!("An action of Codex's, against Claude's ({by_claude:.0} ms) plus a bare Codex's");
    report(&what, "ms", by_codex, by_claude + within_codex, Some(1.2));
    Ok(())
}

/// In a project of 2,000 files and 20 secrets, where each action prints 200 lines.
pub(super) fn gate(helper: &Path) -> Result<()> {
    let world = covering(helper);
    for number in 0..2_000 {
        world.write(format!("src/{}/{number}.txt", number % 50), "let total = count(items);\n".repeat(200));
    }
    world.sh("echo .env > .gitignore; git add -A; git commit -qm files");
    world
        .write(".env", (0..20).map(|number| format!("KEY_{number}=heron-in-the-reeds-{number}\n")).collect::<String>());
    let mut chat = world.chat_with(FLAGS);
    let [turn, in_gate] = medians(15, || {
        world.codex.script((0..10).map(|number| json!({"shell": format!("cat src/{number}/{number}.txt")})).collect());
        let took = settled(chat.say("Work").took);
        let log = world.sh(&format!("{} logs", helper.display()));
        let (_, figure) = log.rsplit_once("gate_micros=").context("the log has no time of the gate's")?;
        Ok([took, Duration::from_micros(figure.lines().next().unwrap_or_default().parse()?)])
    })?;
    report(
        "The gate's time in a turn of ten actions, against the rest of that turn",
        "ms",
        in_gate,
        turn - in_gate,
        Some(0.05),
    );
    Ok(())
}

/// The time of an action is the time from one request to the model to the next.
pub(super) fn long_turn(helper: &Path) -> Result<()> {
    const ACTIONS: usize = 2_010;
    let world = covering(helper);
    let samples = Arc::new(Mutex::new(Vec::new()));
    let mut chat = world.chat_with(FLAGS);
    chat.say("Hello");
    let serve = world.processes().into_iter().find(|process| process.command.ends_with("nightshift serve"));
    let serve = serve.context("the helper is not running")?.pid;
    let noted = samples.clone();
    let start = Instant::now();
    world.codex.answer_with(move |_| {
        let mut samples = noted.lock();
        samples.push([start.elapsed(), processor_time(serve)]);
        if samples.len() <= ACTIONS { action(samples.len()) } else { json!({"text": "Done."}) }
    });
    chat.send("Work");
    testkit::eventually("the last action", 3_600, || {
        world.codex.forget();
        samples.lock().len() > ACTIONS
    });
    let around = |n: usize, series: usize| {
        let step = |pair: &[[Duration; 2]]| pair[1][series].saturating_sub(pair[0][series]);
        let mut took: Vec<_> = samples.lock()[n - 10..n + 10].windows(2).map(step).collect();
        took.sort();
        took[took.len() / 2].as_secs_f64() * 1e3
    };
    report("The 2,000th action of a turn, against the 20th", "ms", around(2_000, 0), around(20, 0), Some(1.25));
    if cfg!(target_os = "linux") {
        report("The same, in the helper's own processor time", "ms", around(2_000, 1), around(20, 1), Some(1.25));
    }
    Ok(())
}

/// Summed over the threads of process `pid`. Zero where there is no `/proc`.
pub(super) fn processor_time(pid: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let counters = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(counters.filter_map(|line| line.split(' ').next()?.parse::<u64>().ok()).sum())
}

pub(super) fn long_answer(helper: &Path) -> Result<()> {
    const DELTAS: usize = 87_000;
    let free = World::new(helper);
    let limited = covering(helper);
    // One word over and over would be stopped as a loop.
    let text: String = (0..DELTAS).map(|number| format!("word{number:07} ")).collect();
    let step = json!([{"text": text, "pieces": DELTAS}]);
    let time = |mut chat: Chat, script: &dyn Fn(Value)| {
        chat.say("Hello");
        script(step.clone());
        settled(chat.say("Say a lot").took)
    };
    let [claude, codex] = medians(1, || {
        Ok([
            time(free.bare_chat(&[]), &|steps| free.claude.script(steps)),
            time(limited.chat(), &|steps| limited.codex.script(steps)),
        ])
    })?;
    report("A 1 MB answer in 87,000 deltas, against the same from Claude", "ms", codex, claude, Some(2.0));
    Ok(())
}
