//! `/nightshift bedtime`: what it proposes, what one key accepts, and what is remembered.

use testkit::{Expect, MessagesServer, eventually, json};

use crate::parity::with_mcp_server;
use crate::vigil::{NOTIFY, wait_for_call};
use crate::{AUTO, HELPER, add, limited, world};

#[test]
fn bedtime_names_what_would_stop_the_night_and_its_line_of_grants_cures_that() {
    let world = world();
    world.settings(&format!("{}key_env = \"ABSENT\"", MessagesServer::start(None).entry("sonnet")));
    world.claude_settings(json!({"permissions": {"ask": ["Bash(make deploy:*)"]}}));
    let commands = [
        "ls",
        "sh -c 'touch ran'",
        "curl -s localhost:9/health",
        "npm ci",
        "git add -A && git commit -m x",
        "git push",
        "make deploy",
    ];
    let tools = commands.map(|command| json!(["Bash", {"command": command}]));
    world.claude.script(json!([{"tools": tools}, {"tool": ["mcp__notes__add", {}]}]));
    let server = with_mcp_server(&world);
    let mut chat = world.chat_with(&["--permission-mode", "acceptEdits", &server[0], &server[1]]);
    chat.say("Work");
    let asked = world.claude.requests().len();

    let said = chat.say("/nightshift bedtime").text;
    assert!(said.lines().count() <= 28 && said.lines().all(|line| line.chars().count() <= 75), "{said}");
    said.has("1. Codex: 5h 88% left").has("2. sonnet").has("ABSENT").has("git push").has("Bash(make deploy:*)");
    said.has("/nightshift verify").has("config.toml").has("Sleep").has("Claude would be asked about").has("use notes");
    let grants = said.lines().last().unwrap();
    assert_eq!(grants, "/nightshift allow night");
    chat.say("/nightshift status").lacks("Allowed").has("The night is open");
    chat.say("/nightshift allow commits network no_such!place").has("Nothing was done");
    chat.say(grants).has("commits, mcp notes, network registries, network localhost, outages");
    chat.say("/nightshift bedtime").lacks("/nightshift allow").lacks("Proposed").has("git push");
    assert!(!world.exists("ran") && world.codex.requests().is_empty() && world.claude.requests().len() == asked);
}

#[test]
#[ignore = "slow"]
fn the_strip_suggests_bedtime_once() {
    let world = world();
    world.claude.set_utilization(0.95);
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    terminal.wait_for("/nightshift bedtime");
    terminal.type_line("/nightshift bedtime");
    terminal.wait_until_gone("Near the limit");
    world.claude.script(json!([{"text": "Second."}]));
    terminal.type_line("More");
    terminal.wait_for("Second.");
    std::thread::sleep(std::time::Duration::from_secs(2));
    terminal.screen().lacks("Near the limit");
}

#[test]
#[ignore = "slow"]
fn one_command_and_one_key_start_a_night_in_a_new_chat() {
    let world = limited(NOTIFY);
    world.claude.restore();
    world.write("test.sh", "[ -e __init__.py ] && echo '1 passed'");
    world.write("requirements.txt", "");
    let write = json!(["Write", {"file_path": world.project.join("__init__.py"), "content": "a\n"}]);
    world.claude.script(json!([{"tool": write}, {"limit": 4 * 86_400, "claim": "seven_day"}]));
    world.codex.script_for("You are evaluating", json!([crate::unattended::verdict(true, "It is *ported*.")]));
    world.codex.script(json!([add("port.py", "b"), {"shell": "git add -A && git commit -qm Port"}]));

    let terminal = world.terminal(80, AUTO);
    terminal.type_line("/nightshift bedtime Port the parser");
    let screen = terminal.wait_for("1 Accept");
    screen.has("Proposed: sh test.sh").has("may commit").has("package registries").has("when Claude is down");
    assert_eq!(world.read(world.home.join(".config/nightshift/config.toml")), NOTIFY);
    terminal.keys(&["1"]);
    wait_for_call(&world, "done").has("Work ended at").has("Claude changed 1 file").has("The check passed");
    terminal.screen().has("Claude has reached its weekly limit").lacks("1 Accept");
    assert_eq!(world.sh("git log -1 --format=%s; git status --short"), "Port\n");

    terminal.type_line("/nightshift report");
    let screen = terminal.wait_for("Commits");
    screen.has("nightshift: Work ended at").has("The check “sh test.sh” passed").has("It is *ported*.");
    screen.has("__init__.py (added, +1 -0, by Claude)").has("port.py (added, +1 -0, by Codex)");
    terminal.type_line("/nightshift diff");
    terminal.wait_for_all(&["By Codex, from", "By Claude, from"]);
}

#[test]
#[ignore = "slow"]
fn what_is_accepted_holds_in_the_repositorys_worktrees_and_later_chats_until_it_is_denied() {
    let mut world = limited("");
    world.write("Makefile", "test:\n\t@echo fine\n");
    world.sh("git add -A && git commit -qm make && git worktree add -q ../beside && git init -q ../other");
    let mut chat = world.chat_with(AUTO);
    chat.say("/nightshift bedtime").has("Proposed: make test");
    chat.say("/clear");
    chat.say("/nightshift allow night").has("Accepted");
    chat.say("/clear");
    chat.say("/nightshift status").has("Allowed: commits, outages").has("The night is open");
    chat.say("/nightshift bedtime off").has("over");
    chat.say("/nightshift status").lacks("Night:");

    let main = std::mem::replace(&mut world.project, world.root.join("beside"));
    let mut beside = world.chat_with(AUTO);
    world.codex.script(json!([add("made", "a"), {"shell": "git add -A && git commit -qm Beside"}]));
    beside.say("Work");
    beside.say("/nightshift bedtime").has("Check     make test").lacks("Proposed");
    beside.say("/nightshift deny commits");
    world.project = world.root.join("other");
    world.chat().say("/nightshift status").lacks("Allowed");
    world.project = main;
    world.chat().say("/nightshift status").has("Allowed: outages");
    world.sh("git worktree remove --force ../beside");
    world.sh(&format!("{HELPER} report")).has("made (added").has(" Beside");
}

#[test]
#[ignore = "slow"]
fn a_task_starts_with_no_key_and_nothing_is_granted() {
    let world = world();
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift bedtime Port the parser");
    terminal.wait_for("1 Accept");
    terminal.type_text("The prompt is free");
    terminal.wait_for("Goal set: Port the parser");
    terminal.wait_for_all(&["Work ended at", "The prompt is free"]);
    assert!(!world.exists(world.home.join(".config/nightshift/config.toml")));
}

#[test]
#[ignore = "slow"]
fn what_would_spoil_the_night_is_named_and_it_opens_all_the_same() {
    let world = world();
    world.write(".nightshift.toml", "enabled = false");
    world.write(world.home.join(".local/state/nightshift/chats"), "a file is in the way");
    let mut chat = world.chat_with(&["--permission-mode", "plan"]);
    let said = chat.say("/nightshift bedtime --until 7am").text.split_whitespace().collect::<Vec<_>>().join(" ");
    said.has("The night is open").has("07:00").has("Nothing can be saved").has("plan mode").has("switched off");
    chat.say("/nightshift bedtime --until soon").has("no time of day");
}

#[test]
#[ignore = "slow"]
fn a_desktop_is_proposed_for_the_calls_and_gets_the_line_as_text() {
    let mut world = world();
    // No test machine has a desktop, so this stands for its program.
    testkit::tool(&world, "notify-send", "printf '%s\\n' \"$@\" > ~/shown");
    world.env.insert("DISPLAY".into(), ":0".into());
    world.sh("mv ../project '../$(touch injected)'");
    world.project = world.root.join("$(touch injected)");
    let mut chat = world.chat();
    chat.say("/nightshift bedtime").has("Proposed: a notification");
    chat.say("/nightshift allow night");
    if cfg!(target_os = "linux") {
        chat.say("Work");
        eventually("the call", 30, || world.exists(world.home.join("shown")));
        world.read(world.home.join("shown")).has("$(touch injected): Work ended");
    }
    assert!(!world.exists(world.home.join("injected")));
}
