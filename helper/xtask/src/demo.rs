//! A whole night, with no account needed.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{Chat, World};

use crate::{shell, tools};

pub(crate) const BEDTIME: &str = "/nightshift bedtime greet.sh greets whoever I name, and the README says so";
pub(crate) const FLAGS: &[&str] = &["--permission-mode", "auto"];
const PATCH: &str = r#"*** Begin Patch
*** Update File: greet.sh
@@
-echo "Hello, world"
+echo "Hello, ${1:-world}"
*** End Patch"#;

pub(crate) fn run(interactive: bool) -> Result<()> {
    ensure!(!interactive || stdin().is_terminal(), "--interactive needs a terminal.");
    let world = world()?;

    println!("\nClaude Code, Codex and Nightshift are the real programs. Both models are scripted, and so is the");
    println!("usage limit. Everything runs in a throwaway home, with made-up logins.");
    if interactive { hand_over(&world) } else { narrate(&world) }
}

pub(crate) fn world() -> Result<World> {
    tools::prepare_worlds()?;
    shell::run(&mut shell::cargo(&["build", "--package", "nightshift"]))?;
    let world = World::new(&std::env::current_exe()?.with_file_name("nightshift"));
    world.write("greet.sh", "echo \"Hello, world\"\n");
    world.write("test.sh", "sh greet.sh Ada | grep -q 'Hello, Ada' && echo '1 test passed'\n");
    world.write("README.md", "Greets the world.\n");
    world.sh("git add . && git commit -qm greet");
    Ok(world)
}

pub(crate) fn script(world: &World, limit_seconds: u64) {
    let readme = world.project.join("README.md");
    let describe = json!({"file_path": readme, "old_string": "Greets the world.", "new_string": "Greets you by name."});
    world.claude.script(json!([
        {"text": "I'll read the script first.", "tool": ["Read", {"file_path": world.project.join("greet.sh")}]},
        {"limit": limit_seconds},
        {"text": "Codex has changed the script. The README is left.", "tool": ["Read", {"file_path": readme}]},
        {"tool": ["Edit", describe]},
        {"text": "greet.sh takes a name, and the README says so."},
    ]));
    world.claude.judge_with(|_| json!({"text": json!({"ok": true, "reason": "Both are changed."}).to_string()}));
    // Its second action lasts past the reset, at which Claude takes the turn back.
    world.codex.script(json!([{"text": "I'll make the name an argument.", "patch": PATCH}, {"shell": "sh greet.sh Ada", "wait": limit_seconds}]));
}

fn narrate(world: &World) -> Result<()> {
    script(world, 8);
    let mut chat = world.chat_with(FLAGS);
    turn(&mut chat, "1. The evening: Nightshift proposes what the night needs", "/nightshift bedtime")?;
    turn(&mut chat, "2. In a terminal, this is one key", "/nightshift allow night")?;
    chat.say(BEDTIME);
    section(
        "3. The night: Claude reaches its limit, Codex goes on, and Claude takes the turn back",
        &format!("> {BEDTIME}"),
    );
    let earlier = chat.notices().len();
    indent(&chat.answer().text);
    chat.wait_for("Work ended");
    for notice in &chat.notices()[earlier..] {
        indent(&format!("[{notice}]"));
    }
    section("4. The hand-back note that Claude received", &note(world).context("Claude received no hand-back note.")?);
    turn(&mut chat, "5. The morning", "/nightshift report")?;
    chat.close();
    Ok(())
}

fn turn(chat: &mut Chat, title: &str, prompt: &str) -> Result<()> {
    section(title, &format!("> {prompt}"));
    let earlier = chat.notices().len();
    let answer = chat.say(prompt);
    for notice in &chat.notices()[earlier..] {
        indent(&format!("[{notice}]"));
    }
    indent(&answer.text);
    ensure!(!answer.is_error, "The turn ended in an error.");
    Ok(())
}

fn hand_over(world: &World) -> Result<()> {
    script(world, 15);
    println!(
        "
The answers are fixed, whatever you type. These commands fit them:

  1. {BEDTIME}
       Press 1 to accept. Claude reaches its limit, Codex goes on, and 15 seconds later Claude takes the turn back.
  2. /nightshift report, /nightshift diff, /nightshift undo night
       Once the work has ended.

Leave with /exit, to see the note that Claude received. Press Enter to start."
    );
    stdin().read_line(&mut String::new())?;

    let mut claude = world.command("claude");
    claude.args(FLAGS).arg("--plugin-dir").arg(&world.plugin);
    claude.envs(["TERM", "COLORTERM", "TZ"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    claude.status().context("Claude Code could not start")?;
    if let Some(note) = note(world) {
        section("The hand-back note that Claude received", &note);
    }
    Ok(())
}

/// The newest hand-back note in Claude's last request.
fn note(world: &World) -> Option<String> {
    fn find(value: &Value) -> Option<&str> {
        match value {
            Value::String(text) => {
                let (_, tag) = text.rsplit_once("<nightshift-note")?;
                Some(tag.split_once('>')?.1.split_once("</nightshift-note>")?.0)
            }
            Value::Array(items) => items.iter().rev().find_map(find),
            Value::Object(fields) => fields.values().find_map(find),
            _ => None,
        }
    }
    find(&world.claude.requests().last()?["messages"]).map(str::to_owned)
}

fn section(title: &str, text: &str) {
    println!("\n{title}\n");
    indent(text);
}

fn indent(text: &str) {
    for line in text.trim().lines() {
        println!("   {line}");
    }
}
