//! What actions and long answers cost.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Chat, World};

use super::turns::covering;
use super::{medians, report, settled};

const FLAGS: &[&str] = &["--allowedTools", "Bash"];

/// A step that either model can take. No two are alike, since the host cuts a repeated call short.
fn action(n: usize) -> Value {
    let call = json!(["Bash", {"command": format!("echo {n}")}]);
    json!({"tool": call, "call": call})
}

pub fn ten_calls(helper: &Path) -> Result<()> {
    let (free, limited) = (World::new(helper), covering(helper));
    let (mut without, mut with, mut covered) = (free.bare_chat(FLAGS), free.chat_with(FLAGS), limited.chat_with(FLAGS));
    let turn = |chat: &mut Chat, script: &dyn Fn(Value), calls: usize| {
        script((0..calls).map(action).collect());
        settled(chat.say("Work").took)
    };
    let (claude, codex) = (|steps| free.claude.script(steps), |steps| limited.codex.script(steps));
    let [bare_none, bare_ten, _, with_ten, codex_none, codex_ten] = medians(9, || {
        Ok([
            turn(&mut without, &claude, 0),
            turn(&mut without, &claude, 10),
            turn(&mut with, &claude, 0),
            turn(&mut with, &claude, 10),
            turn(&mut covered, &codex, 0),
            turn(&mut covered, &codex, 10),
        ])
    })?;
    report("A Claude turn with ten tool calls, against one without the plugin", "ms", with_ten, bare_ten, Some(1.15));
    let (by_codex, by_claude) = ((codex_ten - codex_none) / 10.0, (bare_ten - bare_none) / 10.0);
    report("A command of Codex's that the host runs, against the same by Claude", "ms", by_codex, by_claude, Some(1.5));
    Ok(())
}

/// The time of an action is the time from one request to the model to the next.
pub fn long_turn(helper: &Path) -> Result<()> {
    const ACTIONS: usize = 2_010;
    let (world, times) = (covering(helper), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    world.codex.answer_with(move |_| {
        let mut times = noted.lock();
        times.push(Instant::now());
        if times.len() <= ACTIONS { action(times.len()) } else { json!({"text": "Done."}) }
    });
    let mut chat = world.chat_with(FLAGS);
    chat.send("Work");
    testkit::eventually("the last action", 3_600, || {
        world.codex.forget();
        times.lock().len() > ACTIONS
    });
    let around = |n: usize| {
        let mut took: Vec<Duration> = times.lock()[n - 10..n + 10].windows(2).map(|pair| pair[1] - pair[0]).collect();
        took.sort();
        took[took.len() / 2].as_secs_f64() * 1e3
    };
    report("The 2,000th action of a turn, against the 20th", "ms", around(2_000), around(20), Some(1.25));
    Ok(())
}

pub fn long_answer(helper: &Path) -> Result<()> {
    const DELTAS: usize = 87_000;
    let (free, limited) = (World::new(helper), covering(helper));
    let step = json!([{"text": "abcdefghijk ".repeat(DELTAS), "pieces": DELTAS}]);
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
