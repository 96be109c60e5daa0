//! End-to-end tests: the real Claude Code and the real Codex, with only the two models scripted.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod approvals;
mod at_home;
mod authors;
mod board;
mod browsing;
mod cannot_cover;
mod caps;
mod commands;
mod damage;
mod deny_rules;
mod evening;
mod everyday;
mod fallbacks;
mod faults;
mod following;
mod gates;
mod grants;
mod history;
mod host_tools;
mod images;
mod install;
mod jobs;
mod keeping;
mod key;
mod kills;
mod ladder;
mod lanes;
mod leaks;
mod list;
mod log;
mod logins;
mod looked_after;
mod machines;
mod morning;
mod night;
mod one_record;
mod openclaw;
mod oracle;
mod outages;
mod own_work;
mod parity;
mod patches;
mod permissions;
mod places;
mod real_chats;
mod released;
mod requests;
mod returns;
mod room;
mod screens;
mod secrets;
mod servers;
mod setbacks;
mod strip;
mod subagents;
mod supervision;
mod takeover;
// Elsewhere there are no file devices, and a call would open the real microphone.
#[cfg(target_os = "linux")]
mod talk;
mod talkto;
#[cfg(target_os = "linux")]
mod toolchains;
mod trial;
mod unattended;
mod undo;
mod vigil;
mod whole_night;
mod workspaces;

use testkit::{Hosts, Options, Process, Value, World, json};

const HELPER: &str = env!("CARGO_BIN_EXE_nightshift");
const ENGINES: [&str; 2] = ["app-server", "exec"];
const OWN_TOOLS: &str = "actions = \"sandbox\"\n";
const AUTO: &[&str] = &["--permission-mode", "auto"];
const NOTE: &str = "<nightshift-note id=";

fn world() -> World {
    World::new(HELPER.as_ref())
}

fn world_with(options: Options) -> World {
    World::with(HELPER.as_ref(), options)
}

/// For a test that takes all of the machine.
fn alone() -> World {
    world_with(Options { is_alone: true, ..Options::default() })
}

fn oldest() -> World {
    world_with(Options { hosts: Hosts::oldest(), ..Options::default() })
}

/// A world in which Claude is at its limit for an hour.
fn limited(settings: &str) -> World {
    let world = world();
    world.settings(settings);
    world.claude.exhaust(3_600, "five_hour");
    world
}

/// A world in which Claude is at its limit for four days.
fn weekly(settings: &str) -> World {
    let world = world();
    world.settings(settings);
    world.claude.exhaust(4 * 86_400, "seven_day");
    world
}

/// The step in which Codex's backend ends its stream with an error.
fn fails(code: &str) -> Value {
    let failed = json!({"type": "response.failed", "response": {"error": {"code": code, "message": "Scripted."}}});
    json!({"events": [failed], "drop": true})
}

/// The process id of `serve`.
fn helper(world: &World) -> u32 {
    testkit::eventually("the helper", 30, || !running(world, "nightshift serve").is_empty());
    running(world, "nightshift serve")[0].pid
}

/// The settings for a Codex that acts with its own tools, on the engine `name`.
fn engine(name: &str) -> String {
    format!("{OWN_TOOLS}engine = \"{name}\"\n")
}

/// The step in which Codex adds a file with a patch.
fn add(path: &str, line: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch")})
}

/// The step in which Codex calls one of the host's tools.
fn call(tool: &str, input: Value) -> Value {
    json!({"call": [tool, input]})
}

/// The step in which Codex asks to run a command of the host's outside the sandbox.
fn outside(command: &str) -> Value {
    call("Bash", json!({"command": command, "dangerouslyDisableSandbox": true}))
}

/// Has Codex run each of `commands` in one turn. Returns the text of each result, and whether it is a failure.
#[track_caller]
fn run_all(world: &World, chat: &mut testkit::Chat, commands: &[&str]) -> Vec<(String, bool)> {
    world.codex.script(commands.iter().map(|command| json!({"shell": command})).collect());
    let calls = chat.say("Work").has("Codex here.").calls();
    assert_eq!(calls.len(), commands.len(), "{calls:?}");
    calls.into_iter().map(|(_, text, failed)| (text, failed)).collect()
}

/// As [`run_all`], for commands that must succeed. Returns all that they have printed.
#[track_caller]
fn run_well(world: &World, chat: &mut testkit::Chat, commands: &[&str]) -> String {
    let results = run_all(world, chat, commands);
    for (command, (text, failed)) in commands.iter().zip(&results) {
        assert!(!failed, "{}:\n{text}", &command[..command.floor_char_boundary(300)]);
    }
    results.into_iter().map(|(text, _)| text + "\n").collect()
}

/// What Claude Code's Agent tool takes, for a subagent that its parent waits for.
fn task(prompt: &str) -> Value {
    json!({"description": prompt, "prompt": prompt, "subagent_type": "general-purpose", "run_in_background": false})
}

/// The last hand-back note that Claude has read.
#[track_caller]
fn note(world: &World) -> String {
    let saw = world.claude.saw();
    let (_, note) = saw.rsplit_once(NOTE).unwrap_or_else(|| panic!("Claude has read no note: {saw}"));
    note.split("</nightshift-note>").next().unwrap().replace("\\\"", "\"").replace("\\n", "\n")
}

/// The world's processes whose command line ends in `ending`, supervisors aside.
fn running(world: &World, ending: &str) -> Vec<Process> {
    let wanted = |process: &Process| process.command.ends_with(ending) && !process.command.contains(" supervise ");
    world.processes().into_iter().filter(wanted).collect()
}

/// The text of the newest message that Codex has as the user's.
fn prompt(world: &World) -> String {
    let request = world.codex.requests().pop().unwrap();
    let message = request["input"].as_array().unwrap().iter().rfind(|item| item["role"] == "user").unwrap();
    message["content"][0]["text"].as_str().unwrap().to_owned()
}

/// A command hook for `event`, as Claude Code's settings have it.
fn hook(event: &str, matcher: &str, command: &str) -> Value {
    json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]})
}

/// The thread of each of Codex's model requests.
fn threads(world: &World) -> Vec<String> {
    world.codex.requests().iter().map(|body| body["prompt_cache_key"].as_str().unwrap().to_owned()).collect()
}

/// Gives the world a bubblewrap that runs `script`, and then the real one with the arguments as that has left them.
#[cfg(target_os = "linux")]
fn before_bubblewrap(world: &World, script: &str) {
    let real = world.sh("PATH=/usr/bin:/bin command -v bwrap");
    testkit::tool(world, "bwrap", &format!("{script}; exec {} \"$@\"", real.trim()));
}

/// Writes another mod, whose `register(on)` has `body`, and returns its folder.
fn other_mod(world: &World, body: &str) -> String {
    world.write_mod(&format!("export function register(on) {{ {body} }}"))
}

/// The step in which Codex asks to run a command outside its sandbox.
fn escalate(command: &str) -> Value {
    let call = json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "It is outside."});
    json!({"js": format!("text(await tools.exec_command({call}))")})
}

/// Rewinds to before the last prompt, with the first of the host's options, which must be `option`.
fn rewind(terminal: &testkit::Terminal, option: &str) {
    terminal.type_line("/rewind");
    terminal.wait_for("(current)");
    terminal.keys(&["Up", "Enter"]);
    terminal.wait_for(&format!("1. {option}"));
    terminal.keys(&["Enter"]);
}

/// Says yes to the host's dialog that has `text`, and returns the screen with it. A dialog ignores keys at first.
fn approve(terminal: &testkit::Terminal, text: &str) -> String {
    let screen = terminal.wait_for(text);
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.keys(if screen.contains("❯ No") { &["Down", "Enter"] } else { &["Enter"] });
    screen
}

/// The text of each tool's result in the last request to `server`.
fn results(server: &testkit::OpenAi) -> Vec<String> {
    let request = server.requests().pop().unwrap();
    let outputs = request["input"].as_array().unwrap().iter().filter(|item| item["type"] == "function_call_output");
    outputs.map(|item| item["output"].as_str().or(item["output"][0]["text"].as_str()).unwrap().to_owned()).collect()
}
