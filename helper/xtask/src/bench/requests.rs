//! How much of the user's Codex plan a request takes.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testkit::World;

use super::bare::Bare;
use super::report;
use super::turns::covering;

/// In kilobytes: all that the model reads.
fn size(request: &Value) -> f64 {
    json!([request["instructions"], request["tools"], request["input"]]).to_string().len() as f64 / 1e3
}

pub(super) fn sizes(helper: &Path) -> Result<()> {
    let free = World::new(helper);
    let mut limited = covering(helper);
    Bare::exec(&free, &mut None)?;
    // Claude Code does this by itself at Anthropic's own address.
    limited.env.insert("ENABLE_TOOL_SEARCH".into(), "true".into());
    let terminal = limited.terminal(120, &["--permission-mode", "auto"]);
    for turn in 1..=3 {
        let actions = (0..5).map(|n| json!({"shell": format!("echo {turn} {n}")}));
        limited.codex.script(actions.chain([json!({"text": format!("Answer {turn}.")})]).collect());
        terminal.type_line("Hello");
        terminal.wait_for(&format!("Answer {turn}."));
        terminal.wait_until_gone("esc to interrupt");
    }
    let bare = free.codex.requests();
    let ours = limited.codex.requests();
    let (bare, first) = bare.first().zip(ours.first()).context("a request is missing")?;
    report("The first request in a terminal, against a bare Codex's", "KB", size(first), size(bare), Some(1.4));
    let appends = |pair: &&[Value]| {
        let inputs = pair[0]["input"].as_array().zip(pair[1]["input"].as_array());
        pair[0]["tools"] == pair[1]["tools"] && inputs.is_some_and(|(earlier, later)| later.starts_with(earlier))
    };
    let later = ours.len() - 1;
    let appending = ours.windows(2).filter(appends).count();
    report("Later requests, against those that only append", "requests", later as f64, appending as f64, Some(1.0));
    Ok(())
}
