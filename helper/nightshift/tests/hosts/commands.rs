//! `/nightshift` and `/codex`.

use testkit::{Expect, json};

use crate::{add, limited, note, oldest, world};

#[test]
fn codex_answers_one_message_with_the_chats_context_in_any_mode() {
    for world in [world(), oldest()] {
        world.settings("mode = \"claude\"");
        let mut chat = world.chat();
        chat.say("The release is called HERON-7.");
        world.codex.script(json!([add("name.txt", "HERON-7"), {"text": "Written."}]));
        chat.ask_codex("Write its name down").has("**Codex**").has("Written.");
        world.codex.saw().has("HERON-7.");
        assert_eq!(world.claude.requests().len(), 1);

        chat.say("Write its name down").has("Claude here.");
        note(&world).has("name.txt");
        chat.say("/codex").has("/codex <prompt>");
        chat.ask_codex("/etc/hosts looks wrong").has("Codex here.");
    }
}

#[test]
fn commands_work_during_a_limit_and_a_wrong_word_gets_the_valid_ones() {
    let world = limited("");
    let mut chat = world.chat();
    chat.say("/nightshift").has("Codex on standby").has("engine app-server").has("7d 66% left");
    chat.say("/nightshift modle").has("Did you mean `model`?").has("preview");
    chat.say("/nightshift model gpt-9").has("no model `gpt-9`").has("gpt-5.5");
    chat.say("/nightshift effort huge").has("low, medium, high");
    chat.say("/nightshift engine steam").has("app-server, exec");
    chat.say("/nightshift Model GPT-5.5").has("gpt-5.5");
    chat.say("/nightshift effort high");
    chat.say("/nightshift engine exec");
    chat.say("/nightshift codex");
    chat.say("Hello").has("Codex here.");
    assert!(world.claude.requests().is_empty());
    let request = &world.codex.requests()[0];
    assert_eq!((&request["model"], &request["reasoning"]["effort"]), (&json!("gpt-5.5"), &json!("high")));

    chat.say("/nightshift claude");
    assert!(chat.say("Hello").has("limit").is_error);
    chat.say("/nightshift auto");
    chat.say("Hello").has("Codex here.");
    chat.say("/nightshift").has("Codex until").has("5-hour limit");
}

#[test]
fn the_engine_can_change_under_one_thread() {
    let world = limited(crate::OWN_TOOLS);
    let mut chat = world.chat();
    for engine in ["app-server", "exec", "app-server"] {
        chat.say(&format!("/nightshift engine {engine}"));
        chat.say("Hello").has("Codex here.");
    }
    let threads = crate::threads(&world);
    assert!(threads.iter().all(|thread| *thread == threads[0]), "{threads:?}");
}

#[test]
fn a_change_reaches_new_chats_but_not_running_ones() {
    let world = world();
    let mut first = world.chat();
    let mut second = world.chat();
    second.say("Hello");
    first.say("/nightshift codex");
    second.say("Hello").has("Claude here.");
    world.chat().say("Hello").has("Codex here.");
}

/// The host races its exit against the prompt, so one run would prove little.
#[test]
#[ignore = "slow"]
fn a_command_that_is_a_scripts_only_prompt_starts_its_turn_every_time() {
    for world in [crate::world(), crate::oldest()] {
        let run = |prompt: &str| {
            world.sh(&format!("claude -p '{prompt}' --plugin-dir {} < /dev/null", world.plugin.display()))
        };
        for _ in 0..4 {
            run("/codex Work").has("Codex here.");
            let before = world.claude.requests().len();
            run("/nightshift bedtime Work");
            assert!(world.claude.requests().len() > before);
        }
    }
}

#[test]
fn a_side_question_is_answered_during_a_limit_and_stays_out_of_the_chat() {
    let world = crate::limited("");
    let terminal = world.terminal(100, &[]);
    world.codex.script(json!([{"text": "The word is OTTER."}, {"text": "An otter swims."}, {"text": "Going on."}]));
    terminal.type_line("Pick a word");
    terminal.wait_for("The word is OTTER.");
    world.codex.forget();
    terminal.type_line("/btw what does that animal do?");
    terminal.wait_for("An otter swims.").has("its stand-in has answered");
    world.codex.saw().has("The word is OTTER.").has("what does that animal do?");
    terminal.keys(&["Escape"]);
    terminal.wait_until_gone("An otter swims.");
    world.codex.forget();
    terminal.type_line("Go on");
    terminal.wait_for("Going on.");
    world.codex.saw().lacks("that animal");
}

#[test]
fn the_front_door_says_what_waits_and_what_to_do_next() {
    let world = world();
    let mut chat = world.chat();
    chat.say("/nightshift").has("Waiting: nothing").has("Next: /nightshift bedtime <task>");
    chat.say("/nightshift allow").has("No question is waiting.").has("/nightshift allow commits");
    chat.say("/nightshift queue Tidy up");
    chat.say("/nightshift").has("Waiting: 1 task on the list").has("Next: /nightshift bedtime starts the list.");
    world.codex.script(json!([{"shell": "echo 1 > made"}, {"text": "Made."}]));
    chat.ask_codex("Make it");
    chat.say("/nightshift").has("1 result to keep or drop").has("Next: /nightshift morning");
}
