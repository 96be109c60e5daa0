//! Staying awake and calling the user, with no night open.

use testkit::{Expect, MessagesServer, Value, World, eventually, json};

use crate::{HELPER, limited, outside, running, world};

pub(crate) const NOTIFY: &str = "notify = [\"sh\", \"-c\", \"cat >> calls\", \"; touch injected\"]\n";

pub(crate) fn calls(world: &World) -> Vec<Value> {
    world.sh("cat ~/calls 2>/dev/null; true").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub(crate) fn wait_for_call(world: &World, event: &str) -> String {
    let find = || calls(world).into_iter().find(|call| call["event"] == event);
    eventually(event, 60, || find().is_some());
    find().unwrap()["line"].to_string()
}

/// No test machine has a session to lock, so this stands for the system's program. It keeps `~/held` while it runs.
pub(crate) fn fake_inhibitor(world: &mut World) {
    let inhibitor = "while [ \"${1#-}\" != \"$1\" ]; do shift; done; touch ~/held; \"$@\"; rm ~/held";
    for name in &["systemd-inhibit", "caffeinate"] {
        testkit::tool(world, name, inhibitor);
    }
    world.env.insert("PATH".into(), format!("{}/tools:{}", world.root.display(), world.env["PATH"]));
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
    wait_for_call(&world, "takeover").has("project: Claude has reached its 5-hour limit, which resets at").has("paid");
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
        fake_inhibitor(&mut world);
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
