//! Every way in which a night's work can stop has an owner.

use std::time::Duration;

use testkit::{Expect, eventually, json};

use crate::unattended::verdict;
use crate::vigil::{calls, fake_inhibitor, wait_for_call};
use crate::whole_night::{at_bedtime, bash, furnished, report};
use crate::{approve, hook, limited, outside, task, world};

fn question() -> testkit::Value {
    let options = json!([{"label": "SQLite", "description": "Small"}, {"label": "Postgres", "description": "Large"}]);
    let asked = json!({"question": "Which database?", "header": "Store", "multiSelect": false, "options": options});
    json!({"tool": ["AskUserQuestion", {"questions": [asked]}]})
}

#[test]
#[ignore = "slow"]
fn claudes_dialogs_call_the_user_and_are_declined_only_while_a_night_is_open() {
    let world = furnished(world(), "approval_timeout = 4");
    world.claude.script_for("Do the part", json!([bash("sh -c 'touch part'")]));
    world.claude.script(json!([
        bash("sh -c 'sleep 5; touch approved'"),
        bash("sh -c 'touch declined'"),
        question(),
        {"tool": ["Agent", task("Do the part")]},
        {"text": "Over."},
    ]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift bedtime");
    terminal.wait_for("1 Accept");
    terminal.type_line("Work");
    approve(&terminal, "Claude asks to run a command. With no answer, that is declined at");
    wait_for_call(&world, "question").has("Claude asks to run a command");
    wait_for_call(&world, "done").has("3 declined actions");
    world.claude.saw().has("this is not their answer").lacks("has answered your question");
    report(&world)
        .has("“Which database?”. Claude asked")
        .has("touch declined")
        .has("touch part")
        .lacks("touch approved");
    assert!(world.exists("approved") && !world.exists("declined") && !world.exists("part"));

    world.claude.script(json!([bash("sh -c 'touch morning'")]));
    terminal.type_line("Good morning");
    terminal.wait_for("touch morning");
    std::thread::sleep(Duration::from_secs(6));
    let screen = terminal.screen();
    screen.split_once("the night is over").unwrap().1.has("Do you want").lacks("that is declined at");
}

#[test]
#[ignore = "slow"]
fn a_stand_ins_dialog_says_who_asks_and_commands_answer_meanwhile() {
    let world = limited("");
    world.codex.script(json!([outside("sh -c 'sleep 30; echo *'")]));
    let terminal = world.terminal(140, &[]);
    terminal.type_line("Work");
    approve(&terminal, "Codex, standing in for Claude, asks to run a command. With no answer, that is declined at");
    terminal.wait_until_gone("Do you want");
    terminal.type_line("/nightshift verify ls __a__ *b*");
    terminal.wait_for_all(&["`ls __a__ *b*` now runs", "esc to interrupt"]);
    terminal.type_line("/nightshift");
    terminal.wait_for_all(&["Codex's limits:", "Answering: Codex", "esc to interrupt"]);
}

#[test]
#[ignore = "slow"]
fn the_cause_of_a_failure_is_drawn_as_text() {
    let world = limited("codex = \"/__none__/*codex*\"");
    let terminal = world.terminal(200, &[]);
    terminal.type_line("Work");
    terminal.wait_for_all(&["limit resets at", "/__none__/*codex*"]);
}

#[test]
#[ignore = "slow"]
fn each_stop_calls_the_user() {
    let impossible = json!({"text": json!({"ok": false, "impossible": true, "reason": "No parser."}).to_string()});
    for (step, judged, expected) in [
        (json!({"status": 401}), verdict(true, ""), "login has expired"),
        (json!({"status": 404}), verdict(true, ""), "turn failed"),
        (json!({"status": 529}), verdict(true, ""), "overloaded or failing"),
        (json!({"text": "No."}), impossible, "the goal was given up"),
        (json!({"text": "Soon."}), verdict(false, "Not yet."), "the goal is not met"),
    ] {
        let mut world = furnished(world(), "");
        world.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
        world.claude.answer_with(move |_| step.clone());
        world.claude.judge_with(move |_| judged.clone());
        let mut chat = world.chat();
        chat.say("/nightshift bedtime Port the parser");
        wait_for_call(&world, "stall").has(expected);
        report(&world).has(expected);
        assert_eq!(calls(&world).len(), 1);
    }
}

#[test]
#[ignore = "slow"]
fn accepted_cover_of_outages_finishes_the_night() {
    let mut world = furnished(world(), "");
    world.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
    world.claude.answer_with(|_| json!({"status": 529}));
    let mut chat = at_bedtime(&world, &[]);
    chat.say("/nightshift allow night");
    chat.say("Work").has("Codex here.");
    wait_for_call(&world, "takeover").has("Claude is overloaded or down. Codex takes over.");
    wait_for_call(&world, "done");
}

#[test]
#[ignore = "slow"]
fn the_work_ends_after_its_background_task_and_the_machine_stays_awake_until_then() {
    let mut world = furnished(world(), "");
    fake_inhibitor(&mut world);
    let is_held = || world.exists(world.home.join("held"));
    let command = "until [ -e ../go ]; do sleep 0.2; done; echo right later > sum";
    world.claude.script(json!([{"tool": ["Bash", {"command": command, "run_in_background": true}]}]));
    let mut chat = at_bedtime(&world, &["--allowedTools", "Bash"]);
    eventually("the hold", 20, is_held);
    world.write("sum", "wrong");
    chat.say("Work");
    std::thread::sleep(Duration::from_secs(4));
    assert!(is_held() && calls(&world).is_empty());
    world.write("../go", "");
    wait_for_call(&world, "done").has("The check passed");
    eventually("the release", 20, || !is_held());
}

#[test]
#[ignore = "slow"]
fn at_its_time_the_work_is_wound_up_and_nothing_is_left() {
    for is_limited in [false, true] {
        let mut world = furnished(world(), "");
        world.claude_settings(json!({"hooks": hook("Stop", "", "echo Go on. >&2; [ -e ../morning ] || exit 2")}));
        world.env.insert("TZ".into(), "UTC".into());
        let later = json!(["CronCreate", {"cron": "* * * * *", "prompt": "Again"}]);
        let server = json!(["Bash", {"command": "sleep 987", "run_in_background": true}]);
        world.claude.script(json!([{"tools": [later, server]}]));
        if is_limited {
            world.claude.script(json!([{"limit": 9_000}]));
        }
        let work = |request: &testkit::Value| {
            let request = request.to_string();
            if request.contains("You are evaluating") {
                verdict(false, "Not yet.")
            } else if request.contains("Start nothing new") {
                json!({"text": "Wound up."})
            } else {
                let call = json!(["Bash", {"command": "sleep 1"}]);
                json!({"tool": call, "call": call})
            }
        };
        world.claude.answer_with(work);
        world.codex.answer_with(work);
        world.claude.judge_with(work);
        let terminal = world.terminal(100, &[]);
        let until = (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(12)).to_string();
        terminal.type_line(&format!("/nightshift bedtime --until {} Port it", &until[11..19]));
        terminal.wait_for("1 Accept");
        terminal.keys(&["2"]);
        terminal.wait_for("Wound up.");
        wait_for_call(&world, "stall").has("the time that you set was up").has("The check passed");
        eventually("the server's end", 20, || crate::running(&world, "sleep 987").is_empty());
        terminal.wait_for("Goal cleared");
        world.write("../morning", "");
        world.claude.forget();
        world.claude.restore();
        terminal.type_line("/nightshift claude");
        world.claude.script(json!([{"tool": ["CronList", {}]}]));
        terminal.type_line("Good morning");
        eventually("the list", 30, || world.claude.saw().contains("No scheduled"));
    }
}

#[test]
#[ignore = "slow"]
fn a_chat_in_the_background_has_a_wake_up_for_as_long_as_a_resume_is_due() {
    let world = limited("");
    world.claude.exhaust(25, "five_hour");
    world.codex.script(json!([{"text": "Half.", "says": "waiting"}]));
    world.sh(&format!("claude --bg --plugin-dir {} Work < /dev/null", world.plugin.display()));
    let is_kept = || world.sh("cat ~/.claude/jobs/*/state.json").contains("session_cron");
    eventually("the wake-up", 30, is_kept);
    eventually("the resume", 60, || world.claude.saw().contains("A usage limit has reset"));
    eventually("the wake-up's end", 30, || !is_kept());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_dialog_of_the_hosts_sandbox_is_declined_too() {
    let world = furnished(world(), "approval_timeout = 2");
    world.claude_settings(json!({"sandbox": {"enabled": true}}));
    // The proxy asks before it resolves the name, and nobody allows that.
    world.claude.script(json!([bash("curl -s http://asked.invalid"), bash("touch made")]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift bedtime");
    terminal.wait_for("1 Accept");
    terminal.type_line("Work");
    wait_for_call(&world, "question");
    wait_for_call(&world, "done").has("1 declined action").has("The check passed");
    terminal.wait_for("Work ended");
}
