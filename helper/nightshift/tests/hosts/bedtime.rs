//! Checking the night ahead, staying awake, and calling the user.

use testkit::{Expect, MessagesServer, Value, World, eventually, json};

use crate::parity::with_mcp_server;
use crate::{HELPER, limited, outside, running, world};

const NOTIFY: &str = "notify = [\"sh\", \"-c\", \"cat >> calls\", \"; touch injected\"]\n";

fn calls(world: &World) -> Vec<Value> {
    world.sh("cat ~/calls 2>/dev/null; true").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn wait_for_call(world: &World, event: &str) -> String {
    let find = || calls(world).into_iter().find(|call| call["event"] == event);
    eventually(event, 60, || find().is_some());
    find().unwrap()["line"].to_string()
}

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
    assert!(said.lines().count() <= 22 && said.lines().all(|line| line.len() <= 75), "{said}");
    said.has("1. Codex: 5h 88% left").has("2. sonnet").has("ABSENT").has("git push").has("Bash(make deploy:*)");
    said.has("Withheld  notes").has("/nightshift verify").has("`notify`").has("Sleep").lacks("touch ran");
    let grants = said.lines().last().unwrap();
    assert_eq!(grants, "/nightshift allow commits network localhost registries mcp notes");
    chat.say("/nightshift status").lacks("Allowed");
    chat.say("/nightshift allow commits network no_such!place").has("Nothing was done");
    chat.say(grants);
    chat.say("/nightshift bedtime").lacks("/nightshift allow").lacks("Network").has("git push");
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
fn the_user_is_called_at_a_takeover_a_question_a_cap_a_stall_and_the_end() {
    let server = MessagesServer::start(None);
    let entry = server.entry("paid");
    let world = limited(&format!("{NOTIFY}fallback_after = 3\n{entry}daily_tokens = 10\nfirst = true"));
    server.script(json!([{"shell": "echo secret-contents"}]));
    world.codex.script(json!([outside("sh -c 'echo secret-contents'"), {"text": "Over."}]));
    let terminal = world.terminal(120, &[]);
    terminal.type_line("Work");
    wait_for_call(&world, "takeover").has("project: ").has("paid");
    wait_for_call(&world, "cap").has("paid");
    wait_for_call(&world, "question");
    crate::approve(&terminal, "Do you want");
    wait_for_call(&world, "done").has("took 1 request");
    world.codex.answer_with(|_| json!({"status": 503}));
    terminal.type_line("More");
    wait_for_call(&world, "stall");
    json!(calls(&world)).to_string().has(world.project.to_str().unwrap()).lacks("secret-contents");
    assert!(!world.exists(world.home.join("injected")));
}

#[test]
#[ignore = "slow"]
fn a_script_calls_at_its_end_too_and_a_failing_program_is_shown() {
    let world = limited(&NOTIFY.replace("cat >>", "sleep 1; cat >>"));
    world.sh(&format!("claude -p Work --plugin-dir {} < /dev/null", world.plugin.display()));
    wait_for_call(&world, "done");
    world.chat().say("/nightshift notify test").has("has run");
    world.settings("notify = [\"sh\", \"-c\", \"echo No such topic >&2; exit 3\"]");
    let mut chat = world.chat();
    chat.say("/nightshift notify test").has("No such topic");
    chat.say("Work").has("Codex here.");
    chat.wait_for("Your `notify` program has failed");
}

#[test]
#[ignore = "slow"]
fn sleep_is_held_off_while_work_runs_or_is_due_and_not_past_the_helpers_death() {
    for (settings, is_held) in [("", true), ("keep_awake = false", false)] {
        let mut world = limited(settings);
        // No test machine has a session to lock, so this stands for the system's program.
        let inhibitor = "while [ \"${1#-}\" != \"$1\" ]; do shift; done; touch ~/held; \"$@\"; rm ~/held";
        for name in &["systemd-inhibit", "caffeinate"] {
            testkit::tool(&world, name, inhibitor);
        }
        world.env.insert("PATH".into(), format!("{}/tools:{}", world.root.display(), world.env["PATH"]));
        let held = || world.exists(world.home.join("held"));
        let mut chat = world.chat();
        world.codex.script(json!([{"wait": 5, "text": "Done."}, {"limit": 9_000}]));
        chat.send("Work");
        std::thread::sleep(std::time::Duration::from_secs(4));
        assert_eq!(held(), is_held);
        chat.answer();
        eventually("the release", 20, || !held());
        chat.say("More");
        eventually("the hold for the resume", 20, || held() == is_held);
        world.kill(chat.pid());
        for helper in &running(&world, " serve") {
            world.kill(helper.pid);
        }
        eventually("the release", 20, || !held());
    }
}

#[test]
#[ignore = "slow"]
fn doctor_runs_the_helper_that_the_host_would() {
    let world = world();
    let doctor = || world.sh(&format!("unset NIGHTSHIFT_BIN; {HELPER} doctor; true"));
    world.sh(&format!("{HELPER} install --no-voice; find ~ -path '*libexec/nightshift' -exec chmod -x {{}} +"));
    doctor().has("FAIL  Plugin").has("cannot be run");
    world.sh(&format!("{HELPER} install --no-voice"));
    doctor().lacks("FAIL");
}
