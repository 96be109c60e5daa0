//! The log, and the faults that it must explain.

use std::os::unix::fs::PermissionsExt;

use testkit::{Expect, eventually, json};

use crate::{HELPER, limited, running, world};

#[test]
fn the_log_is_private_and_holds_each_decision_but_nothing_of_the_chat() {
    let world = limited("retry_timeout = 0");
    let failure = json!({"status": 400, "body": {"error": {"message": "OTTER is refused"}}});
    world
        .codex
        .script(json!([{"text": "OTTER said.", "shell": "echo OTTER; false"}, {"js": "throw 'OTTER'"}, failure]));
    world.chat().say("OTTER asked");
    let log = world.sh(&format!("{HELPER} logs"));
    log.has("Nightshift 0.").has("\"rejected\"").has("Start {").has("GiveUp").has("Codex has failed");
    log.lacks("OTTER").lacks("made-up").lacks(world.home.to_str().unwrap());
    let file = world.home.join(".local/state/nightshift/nightshift.log");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_killed_supervisor_leaves_no_codex_and_a_frozen_codex_is_replaced() {
    let world = limited("");
    let mut chat = world.chat();
    let servers = |is_supervisor: bool| {
        let all = world.processes().into_iter().filter(|process| process.command.contains(" app-server "));
        all.filter(|process| process.command.contains(" supervise ") == is_supervisor)
            .map(|process| process.pid)
            .collect::<Vec<_>>()
    };
    chat.say("One").has("Codex here.");
    world.kill(servers(true)[0]);
    eventually("Codex to end", 10, || servers(false).is_empty());
    chat.say("Two").has("Codex here.");

    let frozen = servers(false)[0];
    world.freeze(frozen);
    chat.say("Three").has("Codex here.");
    assert!(!servers(false).contains(&frozen));
}

#[test]
fn a_helper_that_dies_before_codexs_first_word_changes_nothing() {
    for (world, prompt) in [(world(), "/codex Hello"), (limited(""), "Hello")] {
        world.codex.script(json!([{"wait": 100}]));
        // In a terminal, since a headless turn opens with the mark.
        let terminal = world.terminal(100, &[]);
        terminal.type_line(prompt);
        eventually("the request", 60, || !world.codex.requests().is_empty());
        world.kill(running(&world, "nightshift serve")[0].pid);
        terminal.wait_for("Codex here.").lacks("Claude here.").lacks("hit your");
    }
}

#[test]
fn history_of_an_unknown_shape_is_left_out_and_the_user_is_told() {
    let world = limited("");
    let odd = "on('session.messages', async ($, e, next) => { const { value } = await next(e);
        return { value: e.as === 'api' ? [{ role: 'user', content: [{ type: 'text', text: 7 }] }, ...value] : value } })";
    let mut chat = world.chat_with(&["--plugin-dir", &crate::other_mod(&world, odd)]);
    chat.say("Hello").has("Codex here.");
    chat.wait_for("a shape that Nightshift does not know");
}
