//! The morning's screen, in a real terminal.

use testkit::{Expect, Terminal, World, json};

use crate::list::{close, does, end_of_night, lived_in, tasks};
use crate::{add, oldest, world};

fn press(terminal: &Terminal, key: &str, texts: &[&str]) -> String {
    terminal.keys(&[key]);
    terminal.wait_for_all(texts)
}

/// A night of three tasks, of which the second fails and the third writes a lot.
fn after_a_night(world: &World, columns: u16) -> Terminal {
    does(
        world,
        &[
            ("OTTER", "sed -i 's/^10$/otter/' list; echo 'an otter' > otter"),
            ("BADGER", "echo wrong > sum"),
            ("STOAT", "seq -f 'line %g of a long file' 50000 > long; printf '\\0\\1' > blob"),
            ("Try harder", "echo right again > sum"),
        ],
    );
    world.write("../todo.md", "- Do OTTER\n- Do STOAT\n- Do BADGER\n");
    let terminal = world.terminal(columns, &[]);
    terminal.type_line("/nightshift bedtime --tasks ../todo.md");
    terminal.wait_for("1 Accept");
    terminal.keys(&["1"]);
    end_of_night(world, 1);
    terminal.wait_for("See /nightshift");
    terminal
}

#[test]
#[ignore = "slow"]
fn the_keys_show_keep_drop_undo_send_back_and_take_back_at_80_columns() {
    let world = lived_in(world(), "");
    let terminal = after_a_night(&world, 80);
    terminal.set_size(80, 24);
    terminal.type_line("/nightshift morning");
    let screen = terminal.wait_for_all(&["› t3 FAILED", "Claude · check passed · 2 files +2 -1", "q: close"]);
    screen.has("the check still fails").lacks("Codex standby");

    press(&terminal, "n", &["› t1 passed"]);
    press(&terminal, "d", &["file 1/2", "+otter"]);
    press(&terminal, "n", &["file 2/2", "+an otter"]);
    press(&terminal, "u", &["(undone): otter"]);
    press(&terminal, "k", &["Kept task t1", "t1 kept"]);
    assert!(world.read("list").contains("otter") && !world.exists("otter"));
    press(&terminal, "z", &["t1 passed"]);
    world.read("list").lacks("otter");

    press(&terminal, "n", &["› t2 passed"]);
    press(&terminal, "d", &["No lines to show"]);
    press(&terminal, "n", &["1 +line 1 of a long file"]);
    press(&terminal, "f", &["page 2/", "25 +line 25 of", "q: list"]);
    press(&terminal, "x", &["t2 dropped"]);
    press(&terminal, "z", &["t2 passed"]);

    terminal.keys(&["p", "p"]);
    press(&terminal, "s", &["Send back t3", "Comment"]);
    terminal.wait_for("⏎");
    terminal.type_line("Try harder");
    terminal.wait_for("t3 waiting");
    terminal.keys(&["Escape"]);
    end_of_night(&world, 2);
    terminal.type_line("/nightshift morning");
    terminal.wait_for("t3 passed");
    press(&terminal, "a", &["Kept t1, t2, t3."]);
    assert_eq!(world.sh("cat sum; wc -l < long; git branch | wc -l"), "right again\n50000\n1\n");
    terminal.keys(&["q"]);
    terminal.wait_until_gone("q: close");
}

#[test]
#[ignore = "slow"]
fn it_works_in_a_pane_on_the_oldest_host() {
    let world = lived_in(oldest(), "");
    let terminal = after_a_night(&world, 120);
    terminal.type_line("/nightshift morning");
    terminal.wait_for_all(&["› t3 FAILED", "q: close"]);
    press(&terminal, "d", &["+wrong"]);
    press(&terminal, "s", &["Send back t3", "Comment"]);
    terminal.wait_for("⏎");
    terminal.type_line("Try harder");
    terminal.wait_for("t3 waiting");
    terminal.keys(&["Escape"]);
    end_of_night(&world, 2);
    terminal.type_line("/nightshift morning");
    terminal.wait_for("t3 passed");
    press(&terminal, "a", &["Kept t1, t2, t3."]);
}

#[test]
#[ignore = "slow"]
fn a_covered_request_and_a_job_are_decided_alike_also_from_another_chat_and_the_list_is_reordered() {
    let world = lived_in(world(), "");
    world.claude.exhaust(3_600, "five_hour");
    world.codex.script(json!([add("one", "1"), add("two", "2"), {"text": "Done."}, add("by-job", "3")]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("Write two files");
    terminal.wait_for("it passed");
    terminal.type_line("/codex --background Write a third");
    terminal.wait_for("completed: Write a third");
    close(&world, &terminal);

    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift morning");
    terminal.wait_for_all(&["Write a third", "Codex · check passed · 2 files +2 -0"]);
    press(&terminal, "k", &["Applied job"]);
    terminal.keys(&["n"]);
    press(&terminal, "d", &["file 1/2", "1 +1"]);
    press(&terminal, "u", &["(undone): one"]);
    assert_eq!(world.sh("cat one two by-job 2> /dev/null; :"), "2\n3\n");
    press(&terminal, "x", &["dropped"]);
    press(&terminal, "z", &["back: two"]);
    press(&terminal, "z", &["back: one"]);
    terminal.keys(&["Escape"]);
    terminal.wait_until_gone("z: take back");

    for task in ["OTTER", "BADGER", "STOAT"] {
        terminal.type_line(&format!("/nightshift queue Do {task}"));
    }
    terminal.wait_for("Added t3");
    terminal.type_line("/nightshift queue");
    terminal.wait_for("u: move up");
    press(&terminal, "d", &["t1   2. Do OTTER"]);
    terminal.keys(&["p"]);
    press(&terminal, "x", &["t1   1. Do OTTER"]);
    assert_eq!(tasks(&world).iter().map(|task| task["id"].clone()).collect::<Vec<_>>(), ["t1", "t3"]);
}

#[test]
#[ignore = "slow"]
fn a_screen_that_is_left_open_holds_up_no_task() {
    let world = lived_in(world(), "");
    does(&world, &[("OTTER", "until [ -e ~/go ]; do sleep 0.1; done; touch otter"), ("STOAT", "touch stoat")]);
    world.write("../todo.md", "- Do OTTER\n- Do STOAT\n");
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift bedtime --tasks ../todo.md");
    terminal.wait_for("1 Accept");
    terminal.keys(&["1"]);
    testkit::eventually("the first task", 60, || !world.claude.requests().is_empty());
    terminal.type_line("/nightshift morning");
    terminal.wait_for("t1 running");
    world.sh("touch ~/go");
    end_of_night(&world, 1).has("2 passed");
    terminal.wait_for("t2 passed");
}
