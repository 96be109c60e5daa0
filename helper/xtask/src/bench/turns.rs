//! How long turns take.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use testkit::{Chat, World};

use super::bare::Bare;
use super::{medians, report, settled};

const ROUNDS: usize = 31;
/// The hooks of Nightshift's that every turn of Claude's passes, doing nothing.
const EMPTY_MOD: &str = "export function register(on) {
  on('turn.step', async function* (_, e, next) { return yield* next(e) })
  on('http.fetch', (_, e, next) => next(e))
  on('prompt.submit', (_, e, next) => next(e))
  on('classic.UserPromptSubmit', (_, e, next) => next(e))
  on('classic.PostToolUse', (_, e, next) => next(e))
  on('session.measure', (_, e, next) => next(e))
  on('tool.call', (_, e, next) => next(e))
  on('turn.start', (_, e, next) => next(e))
  on('classic.Stop', (_, e, next) => next(e))
  on('turn.complete', (_, e, next) => next(e))
}";

pub(super) fn with_empty_mod(world: &World, flags: &[&str]) -> Chat {
    world.bare_chat(&[flags, &["--plugin-dir", &world.write_mod(EMPTY_MOD)]].concat())
}

pub(super) fn claude_turn(chat: &mut Chat) -> Duration {
    settled(chat.say("Hello").has("Claude here.").took)
}

fn first_text(chat: &mut Chat) -> Result<Duration> {
    let answer = chat.say("Hello");
    // The mark comes at once, and is no word of Codex's.
    let first = answer.has("Codex here.").deltas.iter().find(|(_, text)| text.trim_start().starts_with("Codex"));
    settled(first.map(|(at, _)| *at).context("no text was streamed"))
}

pub(super) fn covering(helper: &Path) -> World {
    let world = World::new(helper);
    world.claude.exhaust(3_600, "five_hour");
    world
}

pub(super) fn ordinary(helper: &Path) -> Result<()> {
    let free = World::new(helper);
    let limited = covering(helper);
    let nearly = World::new(helper);
    let mut without = free.bare_chat(&[]);
    let mut with = free.chat();
    let mut covered = limited.chat();
    // With this flag Codex's mark takes no step of its own, as in a terminal.
    let mut after_codex = free.chat();
    let mut in_one_step = limited.chat_with(&["--max-turns", "100"]);
    let mut with_empty = with_empty_mod(&free, &[]);
    after_codex.ask_codex("Hello");
    let mut app_server = Bare::app_server(&free)?;
    let mut thread = None;
    nearly.claude.set_utilization(0.95);
    let [without, with_empty, with, after_codex, app_server, covered, in_one_step, exec, hit] =
        medians(ROUNDS, || {
            Ok([
                claude_turn(&mut without),
                claude_turn(&mut with_empty),
                claude_turn(&mut with),
                claude_turn(&mut after_codex),
                settled(app_server.turn(0)?),
                first_text(&mut covered)?,
                first_text(&mut in_one_step)?,
                settled(Bare::exec(&free, &mut thread)?),
                hits_the_limit(&nearly)?,
            ])
        })?;
    let floor = without + app_server;
    report("A Claude turn, against one under the empty mod", "ms", with, with_empty, Some(1.1));
    report("The same, against one without any plugin", "ms", with, without, None);
    report("The same, in a chat where Codex has answered", "ms", after_codex, without, None);
    report("First text of a covered turn, against the floor", "ms", covered, floor, Some(1.25));
    report("The same without the step that carries the mark for a script", "ms", in_one_step, floor, Some(1.25));
    report("First text of bare `codex exec resume`, against the floor", "ms", exec, floor, None);
    report("First text of the turn that hits the limit, against the floor", "ms", hit, floor, Some(3.0));
    Ok(())
}

fn hits_the_limit(world: &World) -> Result<Duration> {
    world.claude.restore();
    let mut chat = world.chat();
    (0..3).for_each(|_| _ = claude_turn(&mut chat));
    // The time to type a message.
    std::thread::sleep(Duration::from_secs(1));
    world.claude.exhaust(3_600, "five_hour");
    let took = first_text(&mut chat);
    chat.close();
    settled(took)
}

pub(super) fn long_history(helper: &Path) -> Result<()> {
    let free = World::new(helper);
    let limited = covering(helper);
    let [mut bare_short, mut bare_long] = [40, 4_000].map(|rows| free.bare_chat(&["--resume", &history(&free, rows)]));
    let [mut short, mut long] = [40, 4_000].map(|rows| limited.chat_with(&["--resume", &history(&limited, rows)]));
    let [bare_short, bare_long, short, long] = medians(ROUNDS / 2, || {
        Ok([claude_turn(&mut bare_short), claude_turn(&mut bare_long), first_text(&mut short)?, first_text(&mut long)?])
    })?;
    let by_host = bare_long - bare_short;
    let what = format!(
        "First text with 4,000 rows ({long:.0} ms) less the {by_host:.0} ms that the host adds, against 40 rows"
    );
    report(&what, "ms", long - by_host, short, Some(1.5));
    Ok(())
}

/// Saves a chat of `rows` rows where Claude Code keeps them, and returns its id.
fn history(world: &World, rows: usize) -> String {
    let id = |n: usize| format!("00000000-0000-4000-8000-{rows:06}{n:06}");
    let row = |n: usize| {
        let text = format!("Row {n}: the parser reads a header, then each record, and checks its length.");
        let role = if n.is_multiple_of(2) { "user" } else { "assistant" };
        let call = format!("toolu_{}", n / 4);
        let content = match n % 4 {
            1 => json!([{"type": "tool_use", "id": call, "name": "Bash", "input": {"command": "cargo test"}}]),
            2 => json!([{"type": "tool_result", "tool_use_id": call, "content": text}]),
            _ => json!([{"type": "text", "text": text}]),
        };
        let usage = json!({"input_tokens": 10, "output_tokens": 1});
        let message = json!({"role": role, "content": content, "id": format!("msg_{n}"), "usage": usage});
        let row = json!({
            "type": role, "uuid": id(n + 1), "parentUuid": (n > 0).then(|| id(n)), "sessionId": id(0), "cwd": world.project,
            "isSidechain": false, "timestamp": "2026-01-01T00:00:00.000Z", "message": message,
        });
        format!("{row}\n")
    };
    let folder = world.project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    world.write(
        world.home.join(format!(".claude/projects/{folder}/{}.jsonl", id(0))),
        (0..rows).map(row).collect::<String>(),
    );
    id(0)
}
