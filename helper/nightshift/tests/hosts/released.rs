//! What earlier releases stored opens whole.
//!
//! Each `fixtures/version-n` was written by its release. Only the world's folder was replaced in it, by `WORLD`, and
//! the digest of the project's path by `PROJECT`.

use sha2::{Digest, Sha256};
use testkit::{Expect, Value, World};

use crate::{note, world};

const SESSION: &str = "11111111-1111-4111-8111-111111111111";

/// Returns the job's id.
fn install(world: &World) -> String {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1");
    let job: Value = serde_json::from_str(&world.read(format!("{fixture}/job/job.json"))).unwrap();
    let id = job["data"]["id"].as_str().unwrap();
    let digest = Sha256::digest(world.project.to_str().unwrap());
    world.sh(&format!(
        "mkdir -p ~/.local/state/nightshift; cd ~/.local/state/nightshift; mkdir chats jobs
        cp -R '{fixture}/chat' chats/{SESSION}; cp -R '{fixture}/job' jobs/{id}
        mv chats/*/checkpoints/PROJECT chats/{SESSION}/checkpoints/{digest:.24x}
        grep -rl WORLD . | xargs perl -pi -e 's#WORLD#{}#g'",
        world.root.display()
    ));
    // What Codex did came after the first checkpoint.
    world.sh("sleep 0.1; echo codex >> README.md; echo new > new.txt");
    id.to_owned()
}

#[test]
fn its_turns_are_told_shown_and_undone_and_its_job_is_applied() {
    let world = world();
    let job = install(&world);
    let mut chat = world.chat_with(&["--session-id", SESSION]);
    chat.say("Hello");
    note(&world).has("\"new.txt\" (added)").has("Written.");
    chat.say("/nightshift report").has("“Write it down” answered");
    let shown = chat.say("/nightshift diff").text;
    world.read(shown.rsplit_once("is in ").unwrap().1.trim()).has("+codex").has("+new");
    chat.say("/nightshift undo").has("README.md, new.txt");
    assert_eq!(world.sh("git status --porcelain"), "");

    chat.say(&format!("/nightshift result {job}")).has("The job is done.");
    chat.say(&format!("/nightshift apply {job}"));
    assert_eq!(world.read("by-job.txt"), "job\n");
}

#[test]
fn a_user_who_upgrades_is_told_once_what_codex_can_now_reach() {
    let world = world();
    install(&world);
    world.terminal(100, &[]).wait_for("Nightshift has changed");
    world.terminal(100, &[]).wait_for("5h 88%").lacks("Nightshift has changed");
}

#[test]
fn a_record_of_version_2_opens_whole_and_its_user_is_told_once_of_the_ladder() {
    let world = world();
    let record = include_str!("../fixtures/version-2/chat.json").replace("WORLD", world.root.to_str().unwrap());
    world.write(world.home.join(format!(".local/state/nightshift/chats/{SESSION}/chat.json")), record);
    world.terminal(200, &[]).wait_for("Codex is now stopped by Claude Code's safety checks").lacks("own tools");
    world.terminal(200, &[]).wait_for("5h 88%").lacks("Nightshift has changed");

    let mut chat = world.chat_with(&["--session-id", SESSION]);
    chat.say("/nightshift report").has("“Write it down” answered").has("“Write more”").has("first.txt");
    chat.say("Hello");
    note(&world).has("\"first.txt\" (added)").has("echo two > second.txt");
    chat.ask_codex("Go on").has("Codex here.");
}

#[test]
fn checkpoints_of_version_2_are_shown_and_undone_and_their_job_is_applied() {
    let world = world();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-2-checkpoints");
    let job: Value = serde_json::from_str(&world.read(format!("{fixture}/job/job.json"))).unwrap();
    let id = job["data"]["id"].as_str().unwrap();
    let digest = |folder: std::path::PathBuf| format!("{:.24x}", Sha256::digest(folder.to_str().unwrap()));
    world.sh(&format!(
        "mkdir -p ~/.local/state/nightshift; cd ~/.local/state/nightshift; mkdir chats jobs
        cp -R '{fixture}/chat' chats/{SESSION}; cp -R '{fixture}/job' jobs/{id}
        mv chats/*/checkpoints/PROJECT chats/{SESSION}/checkpoints/{}; mv jobs/*/checkpoints/PROJECT jobs/{id}/checkpoints/{}
        perl -pi -e 's#WORLD#{}#g' */*/*.json",
        digest(world.project.clone()),
        digest(world.home.join(".cache/nightshift/worktrees").join(id)),
        world.root.display()
    ));
    // Of its three requests, the last was undone then.
    world.sh("seq 20 | sed 's/^10$/codex/' > list; echo 1 > first.txt; echo two > second.txt; echo KEY=1 > .env");

    let mut chat = world.chat_with(&["--session-id", SESSION]);
    chat.say("/nightshift report").has("“Third” answered, then undone").has("test -f list").lacks("Missing");
    world.codex.script(testkit::json!([{"shell": "rm .env"}]));
    chat.ask_codex("Fourth");
    chat.say("/nightshift undo").has("Undid").has(".env");
    let shown = chat.say("/nightshift diff 2").text;
    world.read(shown.rsplit_once("is in ").unwrap().1.trim()).has("+codex").has("-draft");
    chat.say("/nightshift undo").has("second.txt");
    chat.say("/nightshift undo").has("first.txt, list, notes, old.txt");
    assert_eq!(
        world.sh("ls; cat notes old.txt .env; sed -n 10p list"),
        "README.md\nlist\nnotes\nold.txt\ndraft\ngone\nKEY=1\n10\n"
    );
    world.sh("rm ~/.local/state/nightshift/jobs/*/changes.patch");
    chat.say(&format!("/nightshift apply {id}"));
    assert_eq!(world.read("by-job.txt"), "job\n");
}
