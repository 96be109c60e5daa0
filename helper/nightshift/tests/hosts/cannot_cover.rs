//! When Codex cannot cover, the turn says why, and Claude's own error follows.

use testkit::{Expect, World, json};

use crate::{ENGINES, add, engine, limited, note, world};

#[track_caller]
fn falls_through(world: &World, cause: &str) -> testkit::Chat {
    let mut chat = world.chat();
    assert!(chat.say("Rename the parser").has(cause).has("Claude's 5-hour limit resets at").has("hit your").is_error);
    chat
}

#[test]
fn codex_is_not_installed() {
    let mut world = limited("");
    world.sh("ln -s $(command -v claude) ../tools/claude");
    world.env.insert("PATH".into(), format!("{}/tools:/usr/bin:/bin", world.root.display()));
    let mut chat = falls_through(&world, "npm install -g @openai/codex");

    // The message is not lost, and a Codex that appears is found.
    world.sh(&format!("ln -s {:?} ../tools/codex", testkit::Hosts::pinned().codex()));
    chat.say("Go on").has("Codex here.");
    world.codex.saw().has("Rename the parser");
}

#[test]
#[ignore = "slow: downloads a third Codex"]
fn codex_is_too_old() {
    let world = limited("");
    let old = testkit::hosts::npm("old-codex", &["@openai/codex@0.150.0"]).join("node_modules/.bin/codex");
    world.settings(&format!("codex = {old:?}"));
    falls_through(&world, "Codex 0.150.0 is too old");
}

#[test]
fn codex_is_signed_out() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        world.sign_out();
        let mut chat = falls_through(&world, "Run `codex login`");
        assert!(world.codex.requests().is_empty());
        world.sign_in("acct-mock");
        chat.say("Go on").has("Codex here.");
    }
}

#[test]
fn with_both_limits_spent_both_resets_are_shown() {
    // With credits allowed, it is the server that refuses.
    let with_credits = ENGINES.map(|name| format!("credits = true\n{}", engine(name)));
    for settings in with_credits.into_iter().chain([String::new()]) {
        let world = limited(&settings);
        let reset = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(3);
        world.codex.set_windows(&[(100, 300, reset.as_second())]);
        world.codex.script(json!([{"limit": true}]));
        let mut world = world;
        world.env.insert("TZ".into(), "UTC".into());
        falls_through(&world, &format!("its own usage limit. It resets at {}", reset.strftime("%H:%M")));
    }
}

#[test]
fn after_a_failure_midway_claude_answers_in_the_same_turn_if_it_can_and_has_the_note() {
    let world = world();
    world.claude.script(json!([{"limit": 12}]));
    world.codex.script(json!([add("half.txt", "x"), {"wait": 13, "status": 400}]));
    world.chat().say("Do both halves").has("Claude here.");
    note(&world).has("half.txt").has("Left unfinished").has("Do both halves").has("scripted error");
}

#[test]
fn auto_continue_arms_when_codex_fails_midway() {
    let world = limited("");
    world.codex.script(json!([{"text": "Half done.", "shell": "true"}, {"limit": true}]));
    let terminal = world.terminal(120, &[]);
    terminal.type_line("Do both halves");
    terminal.wait_for_all(&["ontinuing automatically", "Half done.", "its own usage limit"]);
}

#[test]
#[ignore = "slow: Claude Code waits about 100 s after the reset"]
fn the_automatic_prompt_carries_the_work_on_with_the_note() {
    let world = world();
    world.claude.script(json!([{"limit": 15}]));
    world.codex.script(json!([add("half.txt", "x"), {"limit": true}]));
    let terminal = world.terminal(120, &[]);
    terminal.type_line("Do both halves");
    testkit::eventually("auto-continue", 240, || terminal.screen().contains("Claude here."));
    note(&world).has("half.txt");
    assert_eq!(world.claude.saw().matches(crate::NOTE).count(), 1);
}
