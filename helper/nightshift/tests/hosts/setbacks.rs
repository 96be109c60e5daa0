//! No failure is believed for long, no request is sent for ever, and an answer is not always the end.

use testkit::{Expect, MessagesServer, Value, eventually, json};

use crate::{AUTO, HELPER, call, engine, fails, helper, limited, note, results, running, threads, weekly, world};

#[test]
fn a_spell_of_refusals_under_a_weekly_limit_is_waited_out() {
    let world = weekly("");
    world.codex.script(json!([{"shell": "echo once >> log"}, {"status": 400}, {}, {}, {"text": "Through."}]));
    let mut chat = world.chat_with(AUTO);
    assert!(!chat.say("Work").has("Through.").is_error);
    assert_eq!(world.read("log"), "once\n");

    let server = MessagesServer::start(None);
    world.settings(&format!("use_plan = false\n{}", server.entry("local")));
    server.script(json!([{"status": 401}, {"status": 404}]));
    chat.say("More").has("local here.");
}

#[test]
fn a_refusal_for_content_gets_a_thread_without_it_then_the_next_source_and_then_the_user() {
    let server = MessagesServer::start(None);
    let world = weekly(&server.entry("local"));
    world.write("found.txt", "NETTLE");
    world.codex.script(json!([{"shell": "cat found.txt"}]));
    let is_flagged = |request: &Value| request.to_string().contains("NETTLE");
    world.codex.answer_with(move |it| if is_flagged(it) { fails("cyber_policy") } else { json!({"text": "Without."}) });
    let mut chat = world.chat_with(AUTO);
    chat.say("Work").has("Without.");
    assert!(threads(&world)[1] != threads(&world)[2] && server.requests().is_empty());

    world.codex.forget();
    server.answer_with(|_| json!({"text": "No.", "stop": "refusal"}));
    chat.say("Say NETTLE").has("declined to answer");
    assert_eq!((world.codex.requests().len(), server.requests().len()), (2, 2));
}

#[test]
fn a_context_that_is_full_in_unknown_words_is_found_out() {
    let server = MessagesServer::start(None);
    let world = weekly(&format!("use_plan = false\n{}", server.entry("local")));
    world.write("long.txt", "A line of some length.\n".repeat(1_000));
    server.script(json!([{"shell": "cat long.txt"}]));
    server.answer_with(|request| {
        let is_full = request["messages"].to_string().matches("some length").count() > 500;
        if is_full { json!({"status": 422, "message": "E1261"}) } else { json!({"text": "It fits."}) }
    });
    world.chat_with(AUTO).say("Work").has("It fits.");
}

#[test]
fn half_an_emoji_or_endless_nesting_in_the_chat_leaves_the_takeover_working() {
    let world = world();
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let input = format!(r#"{{"command": "echo OTTER", "description": "Half \ud83d", "more": {nested}}}"#);
    world.claude.script(json!([{"tool": ["Bash", input]}, {"limit": 3_600}]));
    world.chat().say("Work").has("Codex here.");
    world.codex.saw().has("echo OTTER");
}

#[test]
fn a_stream_that_only_pings_is_silent() {
    let server = MessagesServer::start(None);
    let world = weekly(&format!("use_plan = false\nsilence_timeout = 2\n{}", server.entry("local")));
    server.script(json!([{"pings": 6_000}, {"text": "Through."}]));
    world.chat().say("Work").has("Through.");
}

#[test]
fn an_upgrade_in_the_middle_of_the_night_stops_no_command() {
    let mut world = weekly("");
    let installed = world.home.join("versions/1/nightshift");
    world.sh(&format!("mkdir -p ~/versions/1 && cp {HELPER} {installed:?}"));
    world.env.insert("NIGHTSHIFT_BIN".into(), installed.to_str().unwrap().into());
    world.codex.script(json!([
        {"shell": "sh -c 'touch begun; until test -e upgraded; do sleep 0.1; done'"},
        {"shell": "sh -c 'touch after'"},
        {"wait": 600},
        {"shell": "sh -c 'touch after-a-crash'"},
    ]));
    let mut chat = world.chat_with(AUTO);
    chat.send("Work");
    eventually("the command", 60, || world.exists("begun"));
    world.sh("rm -r ~/versions/1 && touch upgraded");
    eventually("the third request", 60, || world.codex.requests().len() == 3);
    world.kill(helper(&world));
    chat.answer().has("Codex here.");
    assert!(world.exists("after") && world.exists("after-a-crash"));
}

#[test]
fn a_helper_that_is_killed_once_the_answer_is_whole_does_not_answer_again() {
    let world = weekly("");
    // Git holds up the record of the turn, and so the end of the step.
    let git = world.sh("readlink ../tools/git");
    let holds = "case \"$*\" in *symbolic-ref*) test -e ~/hold && rm ~/hold && exec sleep 987;; esac";
    testkit::tool(&world, "git", &format!("{holds}\nexec {} \"$@\"", git.trim()));
    world.write(world.home.join("hold"), "");
    let mut chat = world.chat();
    chat.send("Work");
    eventually("the record", 60, || !running(&world, "sleep 987").is_empty());
    let held = running(&world, "sleep 987")[0].pid;
    world.kill(helper(&world));
    world.kill(held);
    chat.answer().has("Codex here.").lacks("helper stopped");
    chat.say("/nightshift report").has("“Work” answered");
    assert_eq!(world.codex.requests().len(), 1);
}

#[test]
fn a_stand_in_that_stops_early_is_told_to_go_on_and_no_tag_is_shown() {
    for settings in [String::new(), engine("exec")] {
        let world = weekly(&settings);
        world.codex.script(json!([
            {"text": "I will begin with step 1.", "phase": "commentary", "says": "nothing"},
            {"shell": "touch one"},
            {"text": "Steps 2 and 3 remain. Shall I go on?", "says": "nothing"},
            {"text": "[tool Bash] {\"command\": \"touch two\"}", "says": "unfinished"},
            {"shell": "touch two"},
            {"text": "All done."},
        ]));
        let mut chat = world.chat();
        chat.say("Work").has("All done.").lacks("<nightshift>");
        assert!(world.exists("one") && world.exists("two"));
        chat.say("/nightshift report").has("“Work” answered").lacks("unfinished");
    }
}

#[test]
fn work_that_is_not_said_to_be_done_is_taken_up_by_claude_also_after_its_review() {
    let world = world();
    world.settings("review_night = true");
    world.claude.script(json!([{"limit": 15}, {"text": "Reviewed."}, {"text": "Taken up."}]));
    world.codex.script(json!([{"shell": "touch one"}]));
    world.codex.answer_with(|_| json!({"text": "Step 2 remains.", "says": "nothing"}));
    let mut chat = world.chat();
    assert_eq!(chat.say("Work").text.matches("Step 2 remains.").count(), 1);
    assert_eq!(world.codex.requests().len(), 4);
    world.sh(&format!("{HELPER} report")).has("may be unfinished").has("left open");
    chat.answer().has("Reviewed.");
    chat.answer().has("Taken up.");
    note(&world).has("stopped without saying that it is done");
}

#[test]
fn a_stand_in_cannot_enter_plan_mode() {
    let world = limited("");
    let load = call("ToolSearch", json!({"query": "select:EnterPlanMode"}));
    world.codex.script(json!([load, call("EnterPlanMode", json!({})), {"shell": "sh -c 'touch made'"}]));
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    terminal.wait_for("Codex here.").lacks("plan mode on");
    results(&world.codex)[0].has("EnterPlanMode is not offered to you");
    assert!(world.exists("made"));
}

#[test]
fn a_stand_in_is_not_told_its_own_answer_where_that_has_no_mark() {
    let world = limited("");
    let mut chat = world.chat_with(&["--max-turns", "9"]);
    chat.say("One").lacks("**Codex**");
    chat.say("Two");
    assert_eq!(world.codex.saw().matches("Codex here.").count(), 1);
}
