//! The main job: Codex takes over at Claude's limit, and hands back.

use testkit::{Expect, World, eventually, json};

use crate::{ENGINES, NOTE, add, engine, limited, note, oldest, running, threads, world};

fn takes_over_in_mid_turn_and_hands_back(world: World, engine_name: &str) {
    world.settings(&engine(engine_name));
    world.write("mine.txt", "the user's own edit\n");
    let config = world.codex_config();
    let mut chat = world.chat();
    chat.say("The release is called HERON-7.");
    world.claude.script(json!([{"tool": ["Bash", {"command": "echo $((6000 + 42))"}]}, {"limit": 15}]));
    world.codex.script(
        json!([add("patched.txt", "hi"), {"shell": "pwd > $(echo by)-shell.txt"}, {"text": "All three done."}]),
    );

    let answer = chat.say("Find the port, then write it down.");
    assert!(!answer.has("**Codex**").has("All three done.").lacks("limit").is_error);
    assert_eq!(answer.deltas.iter().any(|(_, text)| text == "three "), engine_name == "app-server");
    world.codex.saw().has("HERON-7").has("6042").has("Find the port");
    world.read("by-shell.txt").has(world.project.to_str().unwrap());

    chat.wait_for("Claude is back");
    chat.say("Where are we?").has("Claude here.");
    note(&world)
        .has("answered 1 message")
        .has("\"patched.txt\" (added)")
        .has("\"by-shell.txt\" (added)")
        .has("exit 0")
        .lacks("mine.txt");
    chat.say("And now?");
    assert_eq!(world.claude.saw().matches(NOTE).count(), 1);
    assert_eq!(world.claude.saw().matches("Find the port").count(), 1);

    chat.close();
    eventually("every process to end", 5, || world.processes().is_empty());
    assert_eq!(world.codex_config(), config);
}

#[test]
fn the_app_server_covers() {
    takes_over_in_mid_turn_and_hands_back(world(), "app-server");
}

#[test]
fn exec_covers() {
    takes_over_in_mid_turn_and_hands_back(world(), "exec");
}

#[test]
fn the_oldest_hosts_cover_on_both_engines() {
    for engine in &ENGINES {
        takes_over_in_mid_turn_and_hands_back(oldest(), engine);
    }
}

#[test]
fn each_kind_of_limit_is_covered_from_the_first_message_and_claude_is_not_asked_again() {
    for (claim, engine_name) in [("seven_day", "app-server"), ("seven_day_sonnet", "exec")] {
        let world = world();
        world.settings(&engine(engine_name));
        world.claude.exhaust(3_600, claim);
        let mut chat = world.chat_with(&["--model", "sonnet"]);
        assert!(!chat.say("First").has("Codex here.").is_error);
        chat.say("Second").has("Codex here.");
        assert_eq!(world.claude.requests().len(), 1);
        assert_eq!(threads(&world)[0], threads(&world)[1]);
    }
}

#[test]
fn another_model_is_asked_despite_a_per_model_limit() {
    let world = world();
    world.claude.exhaust(3_600, "seven_day_sonnet");
    let mut chat = world.chat_with(&["--model", "sonnet"]);
    chat.say("First").has("Codex here.");
    chat.say("/model opus");
    chat.say("Second").has("Claude here.");
    note(&world).has("answered 1 message");
}

#[test]
fn the_oldest_host_shows_a_per_model_limit_and_the_message_is_sent_again() {
    let world = oldest();
    world.claude.exhaust(3_600, "seven_day_sonnet");
    let mut chat = world.chat_with(&["--model", "sonnet"]);
    assert!(chat.say("Rename the parser").is_error);
    chat.answer().has("Codex here.");
    world.codex.saw().has("Rename the parser");
}

#[test]
fn a_limit_that_another_request_met_first_is_not_taken_for_credits() {
    let world = oldest();
    let agent = json!({"description": "Look", "prompt": "Look around", "run_in_background": false});
    world.claude.script(json!([{"tool": ["Agent", agent]}, {"limit": 3_600, "wait": 2}]));
    assert!(!world.chat().say("Send a scout").has("Codex here.").is_error);
}

#[test]
fn a_throttle_an_overload_and_credits_are_not_limits() {
    for mut world in [world(), oldest()] {
        world.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
        let mut chat = world.chat();
        world.claude.set_on_credits(true);
        chat.say("On credits").has("Claude here.");
        for status in [429, 529, 400] {
            world.claude.script(json!([{"status": status}]));
            chat.say("Try").lacks("Codex");
        }
        assert!(world.codex.requests().is_empty());
    }
}

#[test]
fn exec_does_not_step_in_by_itself_when_the_app_server_cannot_start() {
    let world = limited("");
    let codex = testkit::Hosts::pinned().codex();
    let script =
        format!("#!/bin/sh\ncase \"$*\" in *app-server*) echo 'error: no' >&2; exit 2;; esac\nexec {codex:?} \"$@\"\n");
    world.write("../codex", script);
    world.sh("chmod +x ../codex");
    let settings = format!("retry_timeout = 0\ncodex = {:?}\n", world.root.join("codex"));
    world.settings(&settings);
    let mut chat = world.chat();
    chat.say("Hello").lacks("Codex here.");
    assert!(world.codex.requests().is_empty());
    world.settings(&format!("{settings}engine = \"exec\""));
    chat.say("Hello").has("Codex here.");
}

#[test]
fn the_app_server_listens_in_a_private_folder_under_tmpdir() {
    let world = limited("");
    let mut chat = world.chat();
    chat.say("Hello");
    let sockets = world.sockets();
    assert_eq!(sockets.len(), 2, "{sockets:?}");
    let mode = std::os::unix::fs::MetadataExt::mode(&sockets[0].parent().unwrap().metadata().unwrap());
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn the_note_survives_a_crash_and_is_delivered_once() {
    let world = limited("");
    let mut chat = world.chat();
    world.codex.script(json!([add("a.txt", "a"), {"text": "Added."}]));
    chat.say("Add a file");
    chat.say("/nightshift notes").has("with its next prompt").has("a.txt");
    let session = chat.session();
    eventually("the chat to be saved", 10, || !world.sh("grep -rl Added. ~/.claude/projects || true").is_empty());
    world.kill(chat.pid());

    world.claude.restore();
    for _ in 0..2 {
        let mut chat = world.chat_with(&["--resume", &session]);
        chat.say("Where are we?").has("Claude here.");
        assert_eq!(world.claude.saw().matches(NOTE).count(), 1);
        note(&world).has("a.txt");
        chat.say("/nightshift notes").has("has been told");
        chat.close();
    }
}

#[test]
fn in_the_terminal_there_is_no_error_row_and_esc_stops_codex_and_its_command() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let terminal = world.terminal(80, &[]);
        world.codex.script(json!([{"text": "Starting.", "shell": "touch begun; sleep 987"}]));
        terminal.type_line("Run the long job");
        terminal.wait_for_all(&["Codex is running touch begun", "Starting."]).lacks("hit your");
        eventually("the command", 20, || !running(&world, "sleep 987").is_empty());
        terminal.keys(&["Escape"]);
        eventually("the command to stop", 5, || running(&world, "sleep 987").is_empty());

        terminal.wait_for("interrupted");
        world.claude.restore();
        terminal.type_line("/nightshift claude");
        terminal.wait_for("Claude answers from now on");
        terminal.type_line("What happened?");
        terminal.wait_for("Claude here.");
        note(&world).has("\"begun\" (added)").has("the user interrupted it");
    }
}
