//! No failure that will pass ends the night.

use testkit::{Expect, eventually, json};

use crate::{AUTO, ENGINES, HELPER, OWN_TOOLS, engine, fails, helper, prompt, running, task, threads, weekly, world};

const LOCAL: &str = "[[fallback]]\nprovider = \"local\"\nmodel = \"tiny\"\n";

#[test]
fn an_overload_is_retried_and_nothing_runs_twice() {
    for settings in [String::new(), engine(ENGINES[0]), engine(ENGINES[1])] {
        let world = weekly(&settings);
        let overloaded = fails("server_is_overloaded");
        world.codex.script(json!([{"shell": "echo once >> log"}, overloaded, overloaded, {"text": "Through."}]));
        let mut chat = world.chat();
        assert!(!chat.say("Work").has("Through.").is_error);
        chat.wait_for("at capacity");
        assert!(threads(&world).windows(2).all(|pair| pair[0] == pair[1]));
        assert_eq!(world.read("log"), "once\n");
        chat.say("/nightshift report").has("1 request").has("“Work” answered").lacks("capacity");
    }
}

#[test]
fn the_strip_says_what_is_waited_for_and_esc_or_claudes_reset_ends_the_wait() {
    let world = weekly("");
    world.codex.answer_with(|_| fails("server_is_overloaded"));
    let terminal = world.terminal(180, AUTO);
    terminal.type_line("Work");
    terminal.wait_for_all(&["Waiting to try again; Esc ends it.", "at capacity"]);
    terminal.wait_for("Waiting for Codex · next try");
    terminal.keys(&["Escape"]);
    terminal.wait_until_gone("Waiting");

    // Esc before Codex's first word, in the step that Claude has refused.
    world.codex.script(json!([{"wait": 600}]));
    let asked = world.codex.requests().len();
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    eventually("the request", 60, || world.codex.requests().len() > asked);
    terminal.keys(&["Escape"]);
    terminal.wait_until_gone("esc to interrupt");
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.screen().lacks("hit your").lacks("What do you want to do?");

    world.claude.exhaust(12, "five_hour");
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    terminal.wait_for("Waiting to try again");
    terminal.wait_for("Claude here.");
}

#[test]
fn a_script_gives_up_in_the_stated_time() {
    let world = weekly("retry_timeout = 2");
    world.codex.answer_with(|_| fails("server_is_overloaded"));
    assert!(world.chat().say("Work").has("at capacity").is_error);
    assert_eq!(world.codex.requests().len(), 2);
}

#[test]
fn a_fallback_answers_during_an_outage_and_the_plan_again_after_it() {
    let world = weekly(&format!("fallback_after = 1\n{LOCAL}"));
    let local = world.add_provider("local");
    world.codex.script(json!([fails("server_is_overloaded"), {"text": "The plan again."}]));
    local.script(json!([{"shell": "sleep 3; echo once >> log"}]));
    world.chat().say("Work").has("The plan again.");
    world.codex.saw().has("echo once >> log");
    assert_eq!(world.read("log"), "once\n");
}

#[test]
fn a_fallback_answers_for_a_codex_that_is_signed_out_and_writes_its_summary() {
    let world = weekly(LOCAL);
    let local = world.add_provider("local");
    world.sign_out();
    local.script(json!([{"text": "Done locally."}, {"text": "A local summary."}, {"text": "Going on."}]));
    let mut chat = world.chat();
    chat.say("Work").has("Done locally.");
    chat.wait_for("codex login");
    chat.say("/compact");
    chat.say("More").has("Going on.");
    local.saw().has("A local summary.");
}

#[test]
fn a_subagent_whose_codex_dies_is_told_what_it_had_done() {
    for settings in ["", OWN_TOOLS] {
        let world = world();
        world.settings(settings);
        world.claude.script(json!([{"tool": ["Agent", task("Part")]}]));
        world.claude.script_for("Part", json!([{"limit": 3_600, "claim": "five_hour"}]));
        world
            .codex
            .script_for("Part", json!([{"shell": "echo once >> log"}, {"wait": 600}, {"text": "Part is done."}]));
        let mut chat = world.chat_with(&["--allowedTools", "Agent"]);
        chat.send("Work");
        eventually("the second request", 60, || world.codex.requests().len() == 2);
        let is_server = |command: &str| command.contains(" app-server ") && !command.contains(" supervise ");
        for it in world.processes().iter().filter(|it| is_server(&it.command)) {
            world.kill(it.pid);
        }
        chat.answer();
        world.codex.requests()[2].to_string().has("echo once >> log");
        world.codex.saw().has("Part is done.");
    }
}

#[test]
fn a_frozen_exec_is_replaced_also_while_its_command_runs() {
    let world = weekly(&format!("silence_timeout = 3\n{}", engine("exec")));
    world.codex.script(json!([{"shell": "touch begun; sleep 987"}, {"text": "Through."}]));
    let mut chat = world.chat();
    chat.send("Work");
    eventually("the command", 60, || world.exists("begun"));
    let is_codex = |command: &str| command.contains(" exec --json ") && !command.contains(" supervise ");
    for it in world.processes().iter().filter(|it| is_codex(&it.command)) {
        world.freeze(it.pid);
    }
    chat.answer().has("Through.");
    assert!(running(&world, "sleep 987").is_empty());
}

#[test]
fn a_full_context_is_reseeded_and_an_empty_reply_is_prompted() {
    for settings in [String::new(), engine("exec")] {
        let world = weekly(&settings);
        let steps = json!([{"shell": "echo OTTER"}, fails("context_length_exceeded"), {"shell": "true"}, {}, {"text": "Through."}]);
        world.codex.script(steps);
        let mut chat = world.chat();
        chat.say("Work").has("Through.");
        let threads = threads(&world);
        assert!(threads[1] != threads[2] && threads[2] == threads[4]);
        world.codex.saw().has("echo OTTER");
        prompt(&world).has("your last reply was empty");

        world.codex.script(json!([{"text": "I will look.", "shell": "true"}, {}, {}]));
        chat.say("More").has("Codex here.");
        chat.wait_for("twice with an empty reply");
    }
}

#[test]
fn a_loop_is_stopped_and_reported() {
    let world = weekly("");
    world.codex.answer_with(|_| json!({"shell": "node absent.js"}));
    let mut chat = world.chat_with(AUTO);
    assert_eq!(chat.say("Work").has("stopped in a loop").calls().iter().filter(|call| call.0 == "Bash").count(), 24);
    world.codex.requests()[8].to_string().has("Take another way");
    world.codex.requests()[3].to_string().has("Do not repeat it");
    chat.say("/nightshift report").has("stopped in a loop");
}

#[test]
fn work_resumes_at_codexs_reset_under_a_weekly_limit_also_after_a_sigterm() {
    let world = weekly("");
    world.codex.script(json!([{"limit": 12}, {"text": "Taken up."}]));
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    terminal.wait_for("so Codex takes it up");
    world.sh(&format!("kill -TERM {}", helper(&world)));
    terminal.wait_for("Taken up.");
}

#[test]
fn a_closed_terminal_is_named_at_the_next_start_and_the_work_taken_up() {
    let world = weekly("");
    world
        .codex
        .script(json!([{"text": "Starting.", "shell": "echo once >> log"}, {"wait": 600}, {"text": "Taken up."}]));
    let terminal = world.terminal(160, AUTO);
    terminal.type_line("Paint the fence");
    eventually("the second request", 60, || world.codex.requests().len() == 2);
    terminal.close();
    eventually("the end", 30, || world.processes().is_empty());

    let terminal = world.terminal(160, &["--continue"]);
    terminal.wait_for("Work was cut off when this chat was closed: “Paint the fence”");
    terminal.type_line("/nightshift resume now");
    terminal.wait_for("Taken up.");
    world.codex.saw().has("echo once >> log");
    terminal.wait_until_gone("esc to interrupt");
    eventually("the mark to go", 10, || world.sh("find ~/.local/state -name unfinished").is_empty());
    world.sh(&format!("{HELPER} report")).has("Paint the fence");
}

#[test]
fn in_a_terminal_the_helper_comes_back_from_a_kill_and_outlasts_a_sleep() {
    let world = weekly("");
    let slow = |last: &str| json!({"text": format!("Streaming {}{last}", "word ".repeat(30)), "delay": 0.1});
    world.codex.script(json!([slow("never"), {"text": "Back again."}, slow("awake.")]));
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    eventually("the request", 60, || world.codex.requests().len() == 1);
    std::thread::sleep(std::time::Duration::from_secs(1));
    world.kill(helper(&world));
    terminal.wait_for("Back again.");
    terminal.wait_until_gone("esc to interrupt");

    let before = helper(&world);
    terminal.type_line("More");
    eventually("the request", 60, || world.codex.requests().len() == 3);
    world.suspend(13);
    terminal.wait_for("awake.").lacks("cannot find");
    assert_eq!((helper(&world), world.codex.requests().len()), (before, 3));
}

#[test]
fn a_turn_goes_on_after_ctrl_z() {
    let world = weekly("");
    world.codex.script(json!([{"text": format!("Streaming {}awake.", "word ".repeat(40)), "delay": 0.1}]));
    let terminal = world.shell(120, "exec bash --norc -i");
    terminal.type_line(&format!("claude --permission-mode acceptEdits --plugin-dir {}", world.plugin.display()));
    terminal.wait_for("Talk");
    terminal.type_line("Work");
    eventually("the request", 60, || world.codex.requests().len() == 1);
    terminal.keys(&["C-z"]);
    terminal.wait_for("Stopped");
    std::thread::sleep(std::time::Duration::from_secs(13));
    terminal.type_line("fg");
    terminal.wait_for("awake.");
    terminal.type_line("More");
    terminal.wait_for("Codex here.").lacks("helper");
}
