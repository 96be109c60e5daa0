//! A takeover and a hand-back, with no account needed.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{Chat, World};

use crate::{shell, tools};

pub(crate) const PROMPTS: [&str; 3] =
    ["What does greet.sh do?", "Make it greet whoever I name.", "What happened while you were out?"];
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
    world.sh("git add . && git commit -qm greet");
    world.settings(&format!("[verify]\n{} = \"sh test.sh\"", json!(world.project)));
    Ok(world)
}

pub(crate) fn script(world: &World, limit_seconds: u64) {
    let read = json!(["Read", {"file_path": world.project.join("greet.sh")}]);
    world.claude.script(json!([
        {"text": "It prints \"Hello, world\"."},
        {"text": "I'll read the script first.", "tool": read},
        {"limit": limit_seconds},
        {"text": "Codex changed greet.sh to take a name, and ran it. I'll carry on from here."},
    ]));
    world.codex.script(json!([
        {"patch": PATCH},
        {"shell": "sh greet.sh Ada"},
        {"text": "greet.sh now greets its first argument, and the world if there is none.", "delay": 0.04},
    ]));
}

fn narrate(world: &World) -> Result<()> {
    script(world, 10);
    let mut chat = world.chat();
    turn(&mut chat, "1. Claude answers as usual", PROMPTS[0])?;
    turn(&mut chat, "2. Claude reaches its limit in mid-turn, and Codex finishes that turn", PROMPTS[1])?;
    let diff = world.sh("git diff --unified=0 | tail -n +5");
    ensure!(!diff.is_empty(), "Codex did not change greet.sh.");
    section("3. Codex's edit to greet.sh", &diff);

    section("4. The limit resets", "Waiting a few seconds for it.");
    world.claude.wait_for_reset();
    turn(&mut chat, "5. Claude has the chat back", PROMPTS[2])?;
    section("6. The hand-back note that Claude received", &note(world).context("Claude received no hand-back note.")?);
    turn(&mut chat, "7. The morning report", "/nightshift report")?;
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
    // A headless turn repeats its answer beside the check's result, for scripts that read only the last message.
    let mut lines: Vec<&str> = answer.text.lines().collect();
    lines.dedup();
    indent(&lines.join("\n"));
    ensure!(!answer.is_error, "The turn ended in an error.");
    Ok(())
}

fn hand_over(world: &World) -> Result<()> {
    script(world, 30);
    let [first, second, third] = PROMPTS;
    println!(
        "
The answers are fixed, whatever you type. These prompts fit them:

  1. {first}
       Claude answers.
  2. {second}
       Claude reaches its limit in mid-turn. Codex finishes the turn and edits the file.
  3. {third}
       Send this after the reset, 30 seconds later. Claude has the chat back.

Leave with /exit, to see the note that Claude received. Press Enter to start."
    );
    stdin().read_line(&mut String::new())?;

    let mut claude = world.command("claude");
    claude.args(["--permission-mode", "acceptEdits", "--plugin-dir"]).arg(&world.plugin);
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
