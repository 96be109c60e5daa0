//! `/nightshift diff` and `/nightshift undo`.

use testkit::{Expect, Options, json};

use crate::{add, limited, world_with};

#[test]
fn undo_goes_turn_by_turn_and_keeps_what_is_the_users() {
    let world = limited("");
    world.sh(
        "seq 20 > list; echo build > .gitignore; git add .; git commit -qm list; echo s >> README.md; git stash -q",
    );
    world.sh("echo staged > staged; git add staged; sed -i.old 's/^1$/before/' list; rm list.old");
    let git = || world.sh("git ls-files -s; git stash list; git for-each-ref; git count-objects");
    let before = git();
    let mut chat = world.chat();
    chat.say("/nightshift undo").has("no changes");
    world.codex.script(json!([
        {"shell": "sed -i.old 's/^10$/codex/' list; rm list.old README.md; echo x > build"}, {"text": "One."},
        add("second.txt", "2"), {"text": "Two."},
    ]));
    chat.say("First");
    chat.say("Second");
    world.sh("echo since >> list");

    let shown = chat.say("/nightshift diff 2").has("2 files").lacks("+codex").text.clone();
    world
        .read(shown.rsplit_once("is in ").unwrap().1.trim())
        .has("+codex")
        .has("-one")
        .lacks("+before")
        .lacks("+since");
    chat.say("/nightshift undo").has("second.txt");
    assert!(!world.exists("second.txt"));
    chat.say("/nightshift undo").has("README.md, list");
    world.read("list").has("before").has("\n10\n").has("since");
    assert!(world.exists("build") && world.exists("README.md"));
    assert_eq!(git(), before);

    chat.say("Go on");
    world.codex.saw().has("Undid Codex's changes");
}

#[test]
fn an_overlap_is_refused_by_name_and_the_diff_shows_in_a_pane() {
    let world = limited("");
    world.codex.script(json!([{"shell": "echo codex > README.md; touch other"}]));
    let terminal = world.terminal(80, &[]);
    terminal.type_line("Work");
    terminal.wait_for("Codex here.");
    world.write("README.md", "mine\n");
    terminal.type_line("/nightshift undo");
    terminal.wait_for("Nothing was undone");
    assert!(world.exists("other") && world.read("README.md") == "mine\n");
    terminal.type_line("/nightshift diff");
    terminal.wait_for("1 +codex").has("1 -one");
}

#[test]
fn outside_git_it_says_what_cannot_be_tracked() {
    let world = world_with(Options { git: false, ..Options::default() });
    world.codex.script(json!([add("a.txt", "a")]));
    let mut chat = world.chat();
    chat.ask_codex("Work");
    chat.say("/nightshift undo").has("not in a Git repository").has("a.txt");
    chat.say("Back");
    crate::note(&world).has("a.txt").has("could not be tracked");
}
