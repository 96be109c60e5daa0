//! Undo takes back the stand-in's work, all of it and only that.

use testkit::{Expect, World, eventually, json};

use crate::{add, limited, running, world};

/// It waits for the file `go` beside the project, and its words do not show what it writes.
#[cfg(target_os = "linux")]
const SLOW: &str = "import os, time
open('early', 'w').write('codex')
while not os.path.exists('../go'): time.sleep(0.2)
open('list', 'a').write('codex\\n')";

fn while_running(world: &World, command: &str, act: impl FnOnce()) {
    eventually("the command", 60, || !running(world, command).is_empty());
    std::thread::sleep(std::time::Duration::from_secs(1));
    act();
    std::thread::sleep(std::time::Duration::from_secs(2));
    world.write("../go", "");
}

#[test]
#[cfg(target_os = "linux")]
fn what_the_user_saves_while_a_command_runs_is_not_undone_unasked() {
    let world = limited("");
    world.write("slow.py", SLOW);
    world.sh("seq 20 > list; git add .; git commit -qm list");
    world.codex.script(json!([{"shell": "python3 slow.py"}]));
    let mut chat = world.chat_with(crate::AUTO);
    chat.send("Work");
    while_running(&world, "python3 slow.py", || {
        world.write("mine", "x");
        world.write("list", world.read("list").replacen('1', "mine", 1));
    });
    chat.answer();
    chat.say("/nightshift undo").has("Nothing was undone").has("unless you name them: list, mine");
    chat.say("/nightshift undo confirm").has("Undid");
    world.read("list").has("mine").lacks("codex");
    assert!(world.exists("mine") && !world.exists("early"));
    chat.say("/nightshift undo mine confirm").has("Undid");
    assert!(!world.exists("mine"));
}

#[test]
#[cfg(target_os = "linux")]
fn beside_a_command_that_names_its_files_the_users_need_no_question_and_are_never_set_aside() {
    let world = limited("");
    world.codex.script(json!([{"shell": "while [ ! -f started ]; do touch started; done; sleep 5; touch by-codex"}]));
    let mut chat = world.chat_with(crate::AUTO);
    chat.send("Work");
    while_running(&world, "sleep 5", || {
        world.write(".envrc", "mine");
        std::fs::remove_file(world.project.join("README.md")).unwrap();
    });
    chat.answer();
    chat.say("/nightshift undo").has("Undid").has("by-codex, started.");
    assert_eq!(world.sh("git status --porcelain"), " D README.md\n?? .envrc\n");
}

#[test]
fn what_another_chats_claude_writes_beside_a_busy_command_is_not_undone_unasked() {
    let world = world();
    world.write("busy.sh", "touch by-codex; while [ ! -f ../go ]; do date > $TMPDIR/log; sleep 0.02; done");
    world.codex.script(json!([{"shell": "sh busy.sh"}]));
    let mut chat = world.chat();
    chat.send("/codex Work");
    while_running(&world, "sh busy.sh", || {
        world
            .claude
            .script(json!([{"tool": ["Write", {"file_path": world.project.join("by-claude"), "content": "x"}]}]));
        world.bare_chat(&[]).say("Write it");
    });
    eventually("the end", 30, || world.sh(&format!("{} report", crate::HELPER)).contains("answered"));
    world.sh(&format!("{} report", crate::HELPER)).has("changed 1 file").has("by-claude (perhaps by someone else)");
}

#[test]
#[ignore = "slow"]
#[cfg(target_os = "linux")]
fn while_a_person_types_in_the_project_a_busy_commands_files_are_asked_about() {
    let world = limited("");
    world.write("busy.sh", "while [ ! -f ../go ]; do date > $TMPDIR/log; sleep 0.02; done");
    world.codex.script(json!([{"shell": "sh busy.sh; echo x > named"}]));
    let editor = world.terminal(80, &[]);
    let mut chat = world.chat();
    chat.send("Work");
    while_running(&world, "sh busy.sh", || {
        for _ in 0..12 {
            editor.keys(&["x"]);
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        world.write("mine", "x");
    });
    chat.answer();
    chat.say("/nightshift undo").has("would remove named.").has("unless you name them: mine");
}

#[test]
fn on_another_branch_or_after_a_stash_the_undo_waits() {
    let world = limited("");
    world.codex.script(json!([{"shell": "echo codex >> README.md"}, add("new.txt", "x")]));
    let mut chat = world.chat();
    chat.say("Work");
    world.sh("git stash -q");
    chat.say("/nightshift undo").has("Nothing was undone").has("changes now: README.md").has("git stash pop");
    world.sh("git stash pop; git branch other; git add .; git commit -qm night; git switch -q other");
    chat.say("/nightshift undo").has("Nothing was undone").has("on the branch main");
    world.sh("git switch -q main");
    chat.say("/nightshift undo").has("Undid").has("README.md, new.txt");
    assert_eq!(world.sh("ls; cat README.md"), "README.md\none\n");
}

#[test]
fn a_checks_result_goes_stale_with_its_files_and_names_the_tests_that_were_taken_out() {
    let world = limited("");
    world.write("test_app.py", "def test_a():\n    pass\n\ndef test_b():\n    pass\n");
    world
        .sh("echo 'grep -q 2 .env' > check.sh; echo .env > .gitignore; git add .; git commit -qm tests; echo 1 > .env");
    let mut chat = world.chat();
    chat.say("/nightshift verify sh check.sh");
    let report =
        |chat: &mut testkit::Chat| chat.say("/nightshift report").text.split_whitespace().collect::<Vec<_>>().join(" ");
    world.codex.script(json!([{"shell": "echo 2 > .env"}]));
    chat.say("Work").has("and it passed");
    report(&mut chat).has("passed.").lacks("since").lacks("But");
    world.write(".env", "3");
    report(&mut chat).has("is out of date. Files have changed since it last ran: “.env”.");

    world.codex.script(json!([{"shell": "echo true > check.sh; head -2 test_app.py > t; mv t test_app.py"}]));
    chat.say("Make it pass");
    report(&mut chat)
        .has("passed. But the stand-in changed “check.sh”, which decides what the check runs; removed or renamed 1 test in “test_app.py”.")
        .lacks("since");
}
