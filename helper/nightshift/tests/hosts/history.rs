//! What Codex is told, also after the chat's history has changed.

use testkit::{Expect, json};

use crate::{ENGINES, engine, limited, threads, world};

#[test]
fn the_replay_has_the_last_messages_and_what_must_never_be_lost_and_is_what_the_preview_shows() {
    for engine_name in ENGINES {
        let world = world();
        world.settings(&engine(engine_name));
        world.write("CLAUDE.md", "Always use tabs.\n");
        let key = format!("sk-ant-api03-{}", "x1".repeat(20));
        let mut chat = world.chat();
        chat.say("Build a parser for MARMOT files.");
        for n in 1..=11 {
            drop(chat.say(&format!("Message <{n}>")));
        }
        world.claude.script(json!([{"tool": ["Bash", {"command": format!("echo start {key}; seq 3000; echo end")}]}]));
        chat.say("Show the key");

        let output = chat.say("/nightshift preview Carry on").has("a new thread").lacks("MARMOT").text.clone();
        let preview = world.read(output.rsplit_once("is in ").unwrap().1.trim());
        assert!(world.codex.requests().is_empty());
        world.claude.exhaust(3_600, "five_hour");
        chat.say("Carry on");
        let saw = world.codex.saw();
        saw.has("MARMOT")
            .has("Always use tabs.")
            .has("Message <3>")
            .lacks("Message <2>")
            .has("earlier messages left out");
        saw.has("start")
            .has("3000\\nend")
            .has("characters cut")
            .lacks(&key)
            .lacks("</system-reminder>")
            .lacks("/nightshift preview");
        for part in preview.split("── ").skip(1) {
            let text = json!(part.split_once(" ──\n").unwrap().1.trim_end()).to_string();
            saw.has(text.trim_matches('"'));
        }

        chat.say("One more");
        assert_eq!(world.codex.saw().matches("Message <11>").count(), 1);
        assert_eq!(world.codex.saw().matches("Codex here.").count(), 1);
    }
}

#[test]
fn a_project_can_keep_tool_text_from_codex() {
    let world = world();
    world.write(".nightshift.toml", "context = \"text\"\n");
    world.claude.script(json!([{"tool": ["Bash", {"command": "echo $((6000 + 42))"}]}, {"limit": 600}]));
    world.chat().say("Find the port").has("Codex here.");
    world.codex.saw().has("[tool Bash]").lacks("6042").lacks("6000 + 42");
}

#[test]
fn the_thread_is_kept_across_a_resume_and_hears_what_claude_did_meanwhile() {
    for engine_name in ENGINES {
        let world = world();
        world.settings(&engine(engine_name));
        let mut chat = world.chat();
        chat.say("About OTTER");
        chat.ask_codex("First for Codex");
        chat.say("About BADGER");
        let session = chat.session();
        chat.close();
        testkit::eventually("Codex to end", 5, || world.processes().is_empty());

        world.chat_with(&["--resume", &session]).ask_codex("Second for Codex");
        assert_eq!(threads(&world)[0], threads(&world)[1]);
        for told in ["OTTER", "BADGER", "First for Codex"] {
            assert_eq!(world.codex.saw().matches(told).count(), 1, "{told}");
        }
    }
}

#[test]
fn after_a_compaction_codex_has_the_summary_and_the_first_request() {
    let world = world();
    let mut chat = world.chat();
    chat.say("About OTTER");
    chat.ask_codex("About BADGER");
    world.claude.script(json!([{"text": "<summary>We spoke of animals.</summary>"}]));
    chat.say("/compact");
    chat.ask_codex("Go on");
    world.codex.saw().has("We spoke of animals.").has("OTTER");
    assert_ne!(threads(&world)[0], threads(&world)[1]);
}

#[test]
fn rewind_clear_and_resume_leave_codex_with_the_history_that_the_chat_has() {
    let world = limited("");
    let terminal = world.terminal(100, &[]);
    let say = |text: &str, reply: &str| {
        world.codex.script(json!([{"text": reply}]));
        terminal.type_line(text);
        terminal.wait_for(reply);
        terminal.wait_until_gone("esc to interrupt");
        world.codex.saw()
    };
    say("About OTTER", "Reply one.");
    say("About BADGER", "Reply two.");

    terminal.type_line("/rewind");
    terminal.wait_for("Rewind");
    terminal.keys(&["Up", "Enter"]);
    terminal.wait_for("Restore conversation");
    terminal.keys(&["Enter"]);
    terminal.wait_until_gone("Reply two.");
    terminal.keys(&["C-u"]);
    say("About STOAT", "Reply three.").has("OTTER").lacks("BADGER");
    let session = world.sh("ls ~/.local/state/nightshift/chats");

    terminal.type_line("/clear");
    terminal.wait_until_gone("Reply three.");
    say("About HERON", "Reply four.").lacks("OTTER").lacks("STOAT");

    terminal.type_line(&format!("/resume {}", session.trim()));
    terminal.wait_for_all(&["Reply three.", "● Codex"]);
    say("About EGRET", "Reply five.").has("OTTER").has("STOAT").lacks("HERON").lacks("BADGER");
}
