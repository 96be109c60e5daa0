//! What the first release stored opens whole.
//!
//! `fixtures/version-1` was written by that release. Only the world's folder was replaced in it, by `WORLD`, and the
//! digest of the project's path by `PROJECT`.

use sha2::{Digest, Sha256};
use testkit::{Expect, Value, World};

use crate::{note, world};

const SESSION: &str = "11111111-1111-4111-8111-111111111111";

/// Returns the job's id.
fn install(world: &World) -> String {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1");
    let job: Value = serde_json::from_str(&world.read(format!("{fixture}/job/job.json"))).unwrap();
    let (id, digest) = (job["data"]["id"].as_str().unwrap(), Sha256::digest(world.project.to_str().unwrap()));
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
