//! The requests for approval of a Codex that acts with its own tools.

use testkit::{Expect, json};

use crate::{OWN_TOOLS, add, escalate, limited};

#[test]
fn a_request_is_allowed_denied_or_allowed_for_the_rest_of_the_turn() {
    let world = limited(OWN_TOOLS);
    let steps = ["one", "two", "three", "four"].map(|name| escalate(&format!("touch ../{name}")));
    world.codex.script(json!(steps));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    for (name, key) in [("one", "1"), ("two", "3"), ("three", "2")] {
        terminal.wait_for(&format!("│ touch ../{name}")).has("It is outside.").has("Allow all").has("Deny");
        assert!(!world.exists(format!("../{name}")));
        terminal.keys(&[key]);
    }
    terminal.wait_for_all(&["Codex here.", "declined"]);
    assert_eq!(
        ["one", "two", "three", "four"].map(|name| world.exists(format!("../{name}"))),
        [true, false, true, true]
    );

    world.codex.script(json!([escalate("touch ../five"), {"text": "Second turn done."}]));
    terminal.type_line("More");
    terminal.wait_for("│ touch ../five");
    terminal.type_line("/nightshift allow");
    terminal.wait_for("Second turn done.");
    assert!(world.exists("../five"));
}

#[test]
fn unanswered_or_headless_it_is_declined_and_the_turn_goes_on() {
    // The wait is longer than Codex may be silent: a pending approval is not silence.
    let world = limited(&format!("{OWN_TOOLS}approval_timeout = 5\nsilence_timeout = 4"));
    world.codex.script(json!([escalate("touch ../one")]));
    let mut chat = world.chat();
    chat.say("Work").has("Codex here.");
    chat.wait_for("Declined, since nobody answered");

    world.codex.script(json!([escalate("touch ../one")]));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    terminal.wait_for("│ touch ../one");
    terminal.wait_for_all(&["Codex here.", "nobody answered"]);
    assert!(!world.exists("../one"));
}

#[test]
fn where_claude_must_ask_codex_is_read_only_until_it_is_allowed_edits_once() {
    let world = limited(OWN_TOOLS);
    world
        .codex
        .script(json!([{"shell": "touch early"}, add("a.txt", "a"), add("b.txt", "b"), {"text": "Both added."}]));
    let terminal = world.terminal(80, &["--permission-mode", "default"]);
    terminal.type_line("Work");
    terminal.wait_for_all(&["Let Codex edit the project's files in this chat?", "add a.txt"]);
    assert_eq!(world.sh("git status --porcelain"), "");
    terminal.keys(&["1"]);
    terminal.wait_for("Both added.");

    world.codex.script(json!([{"shell": "touch late"}]));
    terminal.type_line("More");
    terminal.wait_for("Codex here.");
    assert_eq!(world.sh("git status --porcelain"), "?? a.txt\n?? b.txt\n?? late\n");
}
