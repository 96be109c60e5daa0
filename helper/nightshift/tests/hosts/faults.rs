//! A backend, a thread, a state file or a settings file that goes wrong.

use testkit::{Chat, Expect, World, eventually, json};

use crate::{ENGINES, add, engine, limited, note, threads, world};

fn hands_back(world: &World, chat: &mut Chat) -> String {
    chat.say("Next").has("Codex here.");
    world.claude.restore();
    chat.say("/nightshift claude");
    chat.say("Back").has("Claude here.");
    world.claude.saw()
}

#[test]
fn a_dropped_stream_is_retried_and_shown_once() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        world.codex.script(json!([{"text": "The one answer.", "drop": true}, {"text": "The one answer."}]));
        assert_eq!(world.chat().say("Hello").text, "**Codex**\n\nThe one answer.");
    }
}

#[test]
fn a_silent_backend_is_asked_again_but_a_quiet_command_is_not() {
    for engine_name in ENGINES {
        let world = limited(&format!("silence_timeout = 4\n{}", engine(engine_name)));
        world.codex.script(json!([{"text": "Kept.", "shell": "sleep 6; touch made.txt"}, {"wait": 600}]));
        let mut chat = world.chat();
        chat.say("Work").has("Kept.").has("Codex here.");
        chat.wait_for("no answer in 4 s");
        hands_back(&world, &mut chat).has("made.txt");
    }
}

#[test]
fn silence_is_named_within_30_seconds() {
    let world = limited("");
    world.codex.script(json!([{"wait": 600}]));
    let mut chat = world.chat();
    chat.send("Work");
    eventually("the request", 30, || world.codex.requests().len() == 1);
    eventually("the notice", 30, || chat.notices().iter().any(|notice| notice.contains("silent for 20 s")));
    chat.interrupt();
    chat.answer();
    chat.say("Next").has("Codex here.");
}

fn an_unreachable_backend_ends_the_turn(settings: &str) {
    for engine_name in ENGINES {
        let world = limited(&format!("retry_timeout = 0\n{settings}\n{}", engine(engine_name)));
        world.codex.script(json!([{"text": "Kept.", "shell": "touch made.txt; until [ -e go ]; do sleep 0.1; done"}]));
        let mut chat = world.chat();
        chat.send("Work");
        eventually("the command", 30, || world.exists("made.txt"));
        world.codex.set_reachable(false);
        world.write("go", "");
        chat.answer().has("Kept.").has("cannot reach OpenAI");
        chat.say("Still down").has("cannot reach OpenAI");
        world.codex.set_reachable(true);
        hands_back(&world, &mut chat).has("made.txt");
    }
}

#[test]
fn an_unreachable_backend_is_given_up_on_at_the_set_limit() {
    an_unreachable_backend_ends_the_turn("silence_timeout = 4");
}

#[test]
#[ignore = "slow: Codex retries for about 25 s, four times over"]
fn an_unreachable_backend_ends_the_turn_by_itself() {
    an_unreachable_backend_ends_the_turn("");
}

#[test]
fn a_thread_that_is_deleted_archived_or_held_is_replaced() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let mut chat = world.chat();
        chat.say("About OTTER");
        let hold = "echo 'MOCK:[{\"wait\": 600}]' | codex exec -s read-only resume THREAD - >/dev/null 2>&1 &";
        for damage in ["rm ~/.codex/sessions/*/*/*/*THREAD*", "codex archive THREAD", hold] {
            // This lets go of the thread, as an idle app-server does in time.
            chat.say("/nightshift open");
            let thread = threads(&world).pop().unwrap();
            let requests = world.codex.requests().len();
            world.sh(&damage.replace("THREAD", &thread));
            eventually("the other Codex", 30, || damage != hold || world.codex.requests().len() > requests);
            chat.say("Go on").has("Codex here.").lacks("thread");
            world.codex.saw().has("OTTER");
            assert_ne!(threads(&world).pop().unwrap(), thread);
        }
    }
}

#[test]
fn a_new_login_is_used_at_once() {
    let world = limited("");
    let mut chat = world.chat();
    chat.say("About OTTER");
    world.sign_in("acct-other");
    // What OpenAI answers when a thread's reasoning was encrypted for another account.
    let error = json!({"message": "The encrypted content could not be verified.", "code": "invalid_encrypted_content"});
    world.codex.script(json!([{"status": 400, "body": {"error": error}}]));
    chat.say("Go on").has("Codex here.").lacks("thread");
    world.codex.saw().has("OTTER");
    assert_eq!(world.codex.last_account(), "acct-other");
}

#[test]
fn state_that_is_cut_short_or_newer_is_named_and_kept() {
    for (content, problem, kept_as) in
        [("{\"version\":1,\"da", "is damaged", "damaged"), ("{\"version\":9}", "newer Nightshift", "json")]
    {
        let world = limited("");
        let mut chat = world.chat();
        chat.say("About OTTER");
        chat.close();
        eventually("the end", 5, || world.processes().is_empty());
        let file = world.home.join(".local/state/nightshift/chats").join(chat.session()).join("chat.json");
        world.write(&file, content);
        world.sh("for f in ~/.cache/nightshift/*.json; do echo '{' > $f; done");

        let mut chat = world.chat_with(&["--resume", &chat.session()]);
        world.codex.script(json!([add("made.txt", "x")]));
        chat.say("Work");
        chat.wait_for(problem);
        world.codex.saw().has("OTTER");
        hands_back(&world, &mut chat).has("made.txt\\\" (added)");
        assert_eq!(world.read(file.with_extension(kept_as)), content);
    }
}

#[test]
fn with_unwritable_state_the_chat_goes_on_from_memory() {
    let world = limited("");
    // Permissions do not stop root. A file in the folder's place stops everyone.
    world.write(world.home.join(".local/state/nightshift"), "");
    world.codex.script(json!([{"shell": "touch made.txt"}]));
    let mut chat = world.chat();
    chat.say("Work").has("Codex here.");
    chat.wait_for("cannot save to");
    hands_back(&world, &mut chat);
    note(&world).has("\"made.txt\" (added)");
}

#[test]
fn a_mistake_in_the_settings_is_named_and_claude_keeps_working() {
    let world = world();
    world.settings("\u{feff}Mode = \"CODEX\"\r\nengin = \"exec\"\r\n");
    let mut chat = world.chat();
    chat.say("Hello").has("Claude here.");
    chat.wait_for("line 2: `engin`: this file has no such setting. Did you mean `engine`?");
    world.settings("\u{feff}Mode = \"CODEX\"\r\nengine = \"Exec\"\r\n");
    chat.say("/nightshift").has("engine exec");
    chat.say("Hello").has("Codex here.");
}

#[test]
fn a_prompt_past_the_limit_is_refused_before_codex_starts() {
    let world = world();
    world.settings("mode = \"codex\"");
    let mut chat = world.chat();
    chat.say(&format!("/codex {}", "é".repeat(1_048_577))).has("1048577 characters").has("at most 1048576");
    assert_eq!(world.codex.hits(""), 0);
    chat.say(&"x ".repeat(530_000)).has("at most 1048576");
    assert!(world.codex.requests().iter().all(|request| request.to_string().len() < 500_000));
}

#[test]
fn chat_text_reaches_no_command_line_and_output_cannot_drive_the_terminal() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let escapes = "\u{1b}]0;OWNED\u{7}\u{1b}[2J\u{9b}31m";
        world.codex.script(json!([
            {"text": format!("Before{escapes}after"), "shell": format!("printf '{escapes}'; touch begun; until [ -e go ]; do sleep 0.1; done; false")},
        ]));
        let mut chat = world.chat();
        let prompt = "--help $(touch OTTER) `touch OTTER`; ' \" -c x=1";
        chat.send(prompt);
        eventually("the command", 30, || world.exists("begun"));
        assert!(world.processes().iter().all(|process| !process.command.contains("OTTER")));
        world.write("go", "");
        json!(chat.answer().has("Before").events).to_string().lacks("\\u001b").lacks("\\u0007").lacks("\u{9b}");
        world.codex.saw().has(json!(prompt).to_string().trim_matches('"'));
        assert!(!world.exists("OTTER"));
    }
}
