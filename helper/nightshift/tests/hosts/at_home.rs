//! A day's work on Codex: rows, typing ahead, briefs, compaction, the reserve and `open`.

use testkit::{Expect, eventually, json};

use crate::{ENGINES, NOTE, OWN_TOOLS, add, engine, limited, note, threads, world};

const TOOL: &str = "mcp__nightshift__codex";

#[test]
fn work_with_its_own_tools_shows_as_it_happens_and_again_after_a_resume() {
    let world = limited(OWN_TOOLS);
    world.codex.script(json!([
        {"shell": "seq 5000; until [ -e go ]; do sleep 0.1; done; exit 3"},
        {"patch": "*** Begin Patch\n*** Update File: README.md\n@@\n-one\n+two\n*** End Patch"},
        {"text": "All done."},
    ]));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    terminal.wait_for("● Codex is running seq 5000").lacks("⎿");
    world.write("go", "");
    let shows_the_work = |screen: String| {
        screen
            .has("● Codex\n")
            .has("⎿  exit 3")
            .has("5000")
            .has("● Codex edited README.md")
            .has("1 -one")
            .has("1 +two");
    };
    shows_the_work(terminal.wait_for_all(&["⎿  exit 3", "1 +two", "All done."]));
    terminal.wait_until_gone("esc to interrupt");
    terminal.type_line("/exit");
    eventually("the exit", 10, || crate::running(&world, "nightshift serve").is_empty());

    world.claude.restore();
    let terminal = world.terminal(160, &["--continue"]);
    // Each row fetches its details by itself.
    shows_the_work(terminal.wait_for_all(&["⎿  exit 3", "1 +two"]));
    terminal.type_line("Back");
    terminal.wait_for("Claude here.");
    let rows = world.claude.requests().pop().unwrap()["messages"].as_array().unwrap().clone();
    let blocks = rows.iter().filter_map(|row| row["content"].as_array()).flatten();
    let size: usize =
        blocks.filter(|block| block.to_string().contains("toolu_codex_")).map(|block| block.to_string().len()).sum();
    assert!((1..1_200).contains(&size), "two rows take {size} bytes of Claude's history");
}

#[test]
fn reasoning_shows_while_codex_thinks() {
    let world = limited("");
    world.codex.script(json!([{"reasoning": "**Weighing** the options", "thinks": 3, "text": "Codex here."}]));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Think");
    terminal.wait_for("Codex is thinking: Weighing the options");
    terminal.wait_for("Codex here.");
    terminal.wait_until_gone("Codex is thinking");
}

#[test]
fn typing_ahead_reaches_codex_once_and_in_order() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        world
            .codex
            .script(json!([{"shell": "until [ -e go ]; do sleep 0.1; done"}, {"wait": 1, "text": "First done."}]));
        let terminal = world.terminal(80, &[]);
        terminal.type_line("Work");
        terminal.wait_for("Codex is running until");
        terminal.type_line("Also OTTER");
        terminal.type_line("Then BADGER");
        world.write("go", "");
        terminal.wait_for("Codex here.");
        terminal.wait_until_gone("esc to interrupt");
        terminal.type_line("Last STOAT");
        eventually("the last message", 30, || world.codex.saw().contains("STOAT"));

        let saw = world.codex.saw();
        assert_eq!((saw.matches("OTTER").count(), saw.matches("BADGER").count()), (1, 1));
        assert!(saw.find("OTTER") < saw.find("BADGER"));
        assert!(threads(&world).iter().all(|thread| *thread == threads(&world)[0]));
    }
}

#[test]
fn a_prompt_typed_ahead_of_the_reset_carries_the_note() {
    let world = world();
    world.claude.script(json!([{"limit": 12}]));
    world
        .codex
        .script(json!([add("a.txt", "a"), {"text": "Slowly now, one word at a time.", "delay": 0.8, "wait": 10}]));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    terminal.wait_for("Write(a.txt)");
    terminal.wait_for("⎿");
    terminal.type_line("And then?");
    terminal.wait_for("Claude here.");
    note(&world).has("a.txt");
    assert_eq!(world.claude.saw().matches(NOTE).count(), 1);
}

#[test]
fn claude_hands_codex_a_brief_and_needs_no_note() {
    let world = world();
    let mut chat = world.chat();
    chat.say("About OTTER");
    world.claude.script(json!([{"tool": [TOOL, {"brief": "Write b.txt"}]}, {"tool": [TOOL, {}]}]));
    world.codex.script(json!([{"shell": "echo b > b.txt"}, {"text": "It is written."}]));
    chat.say("Ask Codex");
    world.codex.saw().has("Write b.txt").lacks("OTTER");
    chat.say("Thanks");
    world.claude.saw().has("It is written.").has("b.txt (added)").has("`brief` is missing").lacks(NOTE);
    chat.say("/nightshift undo").has("b.txt");
}

#[test]
fn the_plugin_adds_under_300_tokens_to_a_request() {
    let world = world();
    let size = |mut chat: testkit::Chat| {
        chat.say("Hello");
        world.claude.requests().pop().unwrap().to_string().len()
    };
    let added = size(world.chat()) - size(world.bare_chat(&[]));
    // Three bytes a token is less than English or JSON ever takes.
    assert!((100..900).contains(&added), "{added} bytes");
}

#[test]
fn codex_writes_the_summary_during_a_limit() {
    for is_known in [true, false] {
        let world = world();
        let mut chat = world.chat();
        chat.say("About OTTER");
        chat.ask_codex("About BADGER");
        world.claude.exhaust(3_600, "five_hour");
        if is_known {
            chat.say("About STOAT");
        }
        world.codex.script(json!([{"text": "Animals, mostly."}]));
        chat.say("/compact keep the names");
        world.codex.saw().has("OTTER").has("keep the names");

        world.claude.restore();
        chat.say("/nightshift claude");
        chat.say("Go on");
        world.claude.saw().has("Animals, mostly.").lacks("OTTER").has(NOTE);
    }
}

#[test]
fn an_automatic_compaction_during_a_limit_keeps_the_pending_prompt() {
    let world = world();
    let mut chat = world.chat();
    chat.say("About OTTER");
    world.claude.script(json!([{"input_tokens": 990_000}]));
    chat.say("About BADGER");
    world.claude.exhaust(3_600, "five_hour");
    world.codex.script(json!([{"text": "Animals, mostly."}, {"text": "Stoats it is."}]));
    assert!(!chat.say("About STOAT").has("Stoats it is.").is_error);
    world.codex.saw().has("Animals, mostly.").has("About STOAT").lacks("BADGER");
}

#[test]
fn the_reserve_stops_takeovers_but_not_a_request_for_codex() {
    let world = limited("reserve = 40");
    let mut chat = world.chat();
    world.codex.set_windows(&[(1, 300, i64::from(i32::MAX)), (39, 10_080, i64::from(i32::MAX))]);
    chat.say("/nightshift").has("Reserve");
    world.codex.set_windows(&[(1, 300, i64::from(i32::MAX)), (41, 10_080, i64::from(i32::MAX))]);
    chat.say("One").has("Codex here.");
    assert!(chat.say("Two").has("41% of its week").is_error);
    chat.ask_codex("Three").has("Codex here.");
}

#[test]
fn open_continues_the_thread_in_codexs_own_terminal_with_the_same_permissions() {
    let world = limited(OWN_TOOLS);
    world.write(".mcp.json", "{}");
    let mut chat = world.chat();
    chat.say("About OTTER");
    let output = chat.say("/nightshift open").text;
    let terminal = world.shell(100, output.lines().last().unwrap());
    eventually("the thread", 30, || {
        let screen = terminal.screen();
        // Codex's own question, for a folder that it has not been told to trust.
        if screen.contains("Trust and continue") {
            terminal.keys(&["Enter"]);
        }
        screen.contains("Codex here.")
    });
    // The steps go with the message, since this Codex also asks its model for a title.
    terminal.type_line(r#"MOCK:[{"shell": "echo x > .mcp.json; touch ../outside inside"}]"#);
    eventually("the command's result", 30, || {
        world.codex.saw().contains("Read-only file system") || world.codex.saw().contains("not permitted")
    });
    assert_eq!(threads(&world).first(), threads(&world).last());
    assert!(world.exists("inside") && !world.exists("../outside") && world.read(".mcp.json") == "{}");

    // That Codex now holds the thread, so the chat goes on in a new one.
    chat.say("Go on").has("Codex here.");
    world.codex.saw().has("OTTER");
}

#[test]
fn open_gives_codexs_own_terminal_a_copy_of_a_chat_that_used_the_hosts_tools() {
    let world = limited("");
    let mut chat = world.chat();
    chat.say("About OTTER");
    let output = chat.say("/nightshift open").text;
    let thread = output.split_once("codex resume ").unwrap().1.split('`').next().unwrap();
    world.sh(&format!("codex exec -s read-only resume {thread} Hello"));
    world.codex.saw().has("OTTER").lacks("claude_code");
}
