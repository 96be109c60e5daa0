//! Whoever can answer again is given the work: in the middle of a turn, and before a stated reset.

use testkit::{Expect, eventually, json};

use crate::{AUTO, OWN_TOOLS, limited, note, task, weekly, world};

/// A command that ends when the test lets it.
const HELD: &str = "sh -c 'touch begun; until test -e released; do sleep 0.1; done; echo once >> log'";

#[test]
fn claude_takes_the_turn_back_after_the_action_in_which_its_limit_resets() {
    for settings in ["", OWN_TOOLS] {
        let world = world();
        world.settings(settings);
        world.claude.script(json!([{"limit": 12}, {"text": "Claude finishes."}]));
        world.codex.script(json!([{"shell": HELD}, {"wait": 600}]));
        let mut chat = world.chat_with(AUTO);
        chat.say("/nightshift verify make test");
        chat.send("Work");
        eventually("the command", 60, || world.exists("begun"));
        world.claude.wait_for_reset();
        world.write("released", "");
        assert!(!chat.answer().has("Claude finishes.").is_error);
        assert_eq!(world.read("log"), "once\n");
        note(&world).has("answered 1 message").has("\"log\"").has("you take it over now").has("make test");
        chat.say("/nightshift report")
            .has("handed back to Claude")
            .has("Claude from")
            .has("took over before")
            .lacks("Stopped");
    }
}

#[test]
fn a_subagent_goes_back_to_claude_too() {
    let world = world();
    world.claude.script(json!([{"tool": ["Agent", task("Part")]}]));
    world.claude.script_for("Part", json!([{"limit": 12}, {"text": "Claude ends the part."}]));
    world.codex.script_for("Part", json!([{"shell": HELD}, {"wait": 600}]));
    let mut chat = world.chat_with(&["--permission-mode", "acceptEdits"]);
    chat.send("Work");
    eventually("the command", 60, || world.exists("begun"));
    world.claude.wait_for_reset();
    world.write("released", "");
    chat.answer().has("Claude here.");
    world.claude.saw().has("Claude ends the part.");
    assert_eq!(world.codex.requests().len(), 1);
}

#[test]
fn the_user_can_hand_the_turn_to_claude_in_the_middle() {
    let world = limited("");
    world.codex.script(json!([{"shell": HELD}, {"wait": 600}]));
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    eventually("the command", 60, || world.exists("begun"));
    world.claude.restore();
    terminal.type_line("/nightshift claude");
    eventually("the setting", 30, || world.read(world.home.join(".config/nightshift/config.toml")).contains("claude"));
    world.write("released", "");
    terminal.wait_for("Claude here.");
    note(&world).has("\"log\"");
}

#[test]
fn work_goes_on_once_codex_is_signed_in_again() {
    let world = weekly("");
    world.write("AGENTS.md", "The fence is green.");
    world.sign_out();
    let terminal = world.terminal(160, AUTO);
    terminal.type_line("Paint the fence");
    terminal.wait_for("as soon as a stand-in answers");
    world.sign_in("acct-mock");
    terminal.wait_for("Codex here.");
    world.codex.requests()[0].to_string().lacks("fence");
    world.codex.saw().has("Paint the fence");
}

#[test]
#[ignore = "slow: the first probe comes after a minute"]
fn a_reset_that_comes_early_is_used_whether_it_is_a_business_plans_or_claudes() {
    let reset = jiff::Timestamp::now().as_second() + 3 * 86_400;
    let error = json!({"type": "usage_limit_reached", "plan_type": "business", "resets_at": reset});
    let limit = json!({"status": 429, "body": {"error": error}, "headers": {"x-codex-active-limit": "premium"}});
    let [codexs, claudes] = [weekly(""), weekly("")];
    let terminals = [&codexs, &claudes].map(|world| {
        let limit = limit.clone();
        world.codex.answer_with(move |_| limit.clone());
        let terminal = world.terminal(160, AUTO);
        terminal.type_line("Work");
        terminal.wait_for("so Codex takes it up when its limit resets");
        terminal
    });
    codexs.codex.answer_with(|_| json!({"text": "Codex is early."}));
    claudes.claude.restore();
    eventually("Codex", 120, || terminals[0].screen().contains("Codex is early."));
    eventually("Claude", 120, || terminals[1].screen().contains("Claude here."));
    terminals[0].screen().lacks("What do you want to do?");
}
