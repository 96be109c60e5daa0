//! Full disks, and what a power cut leaves.

use testkit::{Chat, Expect, World, eventually, json};

use crate::{AUTO, add, limited, results, run_all};

fn folder(world: &World, chat: &Chat) -> String {
    world.home.join(".local/state/nightshift/chats").join(chat.session()).display().to_string()
}

/// Modes do not stop root, and a test cannot fill a disk. A file in a folder's place fails every write for everyone.
fn block(folder: &str) -> String {
    format!("mv {folder} {folder}.away 2>&-; touch {folder}")
}

fn unblock(folder: &str) -> String {
    format!("rm {folder}; mv {folder}.away {folder} 2>&-; true")
}

#[test]
fn with_no_checkpoint_nothing_is_written_and_each_action_tries_again() {
    let world = limited("");
    let mut chat = world.chat_with(AUTO);
    chat.say("Hello");
    let checkpoints = format!("{}/checkpoints", folder(&world, &chat));
    world.sh(&block(&checkpoints));
    world.codex.script(json!([
        {"shell": "rm README.md"},
        add("new.txt", "x"),
        {"shell": "cat README.md"},
        {"text": "Trying again", "shell": "rm README.md", "delay": 1},
        {"text": "It is done now", "delay": 1},
    ]));
    chat.send("Work");
    chat.wait_for("\"Trying \"");
    assert!(world.exists("README.md") && !world.exists("new.txt"));
    world.sh(&unblock(&checkpoints));
    eventually("the removal", 30, || !world.exists("README.md"));
    world.sh(&block(&checkpoints));
    chat.answer();
    let said = results(&world.codex);
    said[0].has("Nothing is written without a checkpoint");
    said[1].has("Nothing is written without a checkpoint");
    said[2].has("one");

    chat.say("/nightshift undo").has("undone yet").has("Make room");
    world.sh(&unblock(&checkpoints));
    chat.say("/nightshift undo").has("Undid");
    assert_eq!(world.read("README.md"), "one\n");
}

#[test]
fn a_command_that_succeeded_is_not_failed_by_our_own_folder() {
    let world = limited("");
    let mut chat = world.chat_with(AUTO);
    chat.say("Hello");
    world.sh(&block(&format!("{}/shell", folder(&world, &chat))));
    let said = run_all(&world, &mut chat, &["node -p 6*7", "mkdir sub && cd sub && node -p 6*7"]);
    assert!(said.iter().all(|(text, failed)| text.contains("42") && !failed), "{said:?}");
    said[1].0.has("The shell stays in");
}

#[test]
fn what_is_whole_stays_usable_later_work_has_its_undo_and_the_report_says_what_is_missing() {
    let world = limited("");
    let mut chat = world.chat();
    world.codex.script(json!([{"shell": "touch first"}, {"text": "One."}, add("by-job", "x"), {"text": "Two."}]));
    chat.say("First");
    chat.say("/codex --background Write it");
    chat.wait_for("See /nightshift result");
    chat.close();
    eventually("the end", 10, || world.processes().is_empty());
    world.sh(&format!(
        "cd {}; printf '{{\"gener\\0\\0\\0' >> journal.jsonl
        for file in chat.json checkpoints/*/*.sqlite ../../jobs/*/job.json ../../jobs/*/checkpoints/*/*.sqlite; do
            head -c 50 $file > cut; mv cut $file
        done",
        folder(&world, &chat)
    ));

    let mut chat = world.chat_with(&["--resume", &chat.session()]);
    world.codex.script(json!([{"shell": "rm README.md"}]));
    chat.say("Second");
    let report = chat.say("/nightshift report").text.split_whitespace().collect::<Vec<_>>().join(" ");
    report
        .has("took 2 requests")
        .has("The checkpoints of “First” are damaged")
        .has("journal.damaged")
        .has("its patch waits");
    chat.say("/nightshift undo").has("Undid").has("README.md");
    chat.say("/nightshift apply").has("by-job");
}
