//! What earlier releases stored opens whole.
//!
//! Each folder of `fixtures` was written by its release. Only the world's folder was replaced in it, by `WORLD`, and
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

/// Puts the chat and the job of the fixture `name` in place, with their checkpoints. Returns its folder and the job's id.
fn install_with_checkpoints(world: &World, name: &str) -> (String, String) {
    let fixture = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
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
    (fixture, id.to_owned())
}

#[test]
fn checkpoints_of_version_2_are_shown_and_undone_and_their_job_is_applied() {
    let world = world();
    let (_, id) = install_with_checkpoints(&world, "version-2-checkpoints");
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

/// The fixture is of commit 9428a4b.
#[test]
fn settings_chats_checkpoints_jobs_spending_and_an_undo_all_outlast_an_upgrade() {
    let world = world();
    let (fixture, id) = install_with_checkpoints(&world, "with-spending");
    let root = world.root.to_str().unwrap();
    let settings = world.read(format!("{fixture}/config.toml")).replace("WORLD", root);
    world.settings(&settings);
    // In `done`, a path follows its length.
    world.sh(&format!(
        r#"files="files$PWD"; cd ~/.local/state/nightshift; mkdir spending; cp -R '{fixture}/spending' spending/$(date +%F)
        mkdir -p saved/undo-18f67c0e1e809609; cd saved/*; mkdir -p "$files"; cp '{fixture}/undo/second.txt' "$files"
        perl -0777 -pe 's|(.)WORLD|chr(ord($1) + {})."{root}"|gse' '{fixture}/undo/done' > done"#,
        root.len() - "WORLD".len()
    ));
    world.sh("seq 20 | sed 's/^10$/codex/' > list; echo 1 > first.txt");

    let mut chat = world.chat_with(&["--session-id", SESSION]);
    let status = chat.say("/nightshift");
    status.has("effort high").has("90% of Codex's week").has("today 13 tokens").has("network localhost, commits");
    chat.say("/nightshift verify").has("test -f list");
    let report = chat.say("/nightshift report");
    report.has("“Write it down” answered").has("“Write more” answered, then undone").has("“Say something”");
    report.has("old.txt (deleted").lacks("Missing");
    chat.say("/nightshift redo").has("second.txt");
    assert_eq!(world.read("second.txt"), "two\n");
    chat.say("Hello");
    note(&world).has("\"first.txt\" (added)").has("The fallback here.");
    chat.say("/nightshift undo all").has("Undid");
    assert_eq!(world.sh("ls; cat old.txt; sed -n 10p list"), "README.md\nlist\nold.txt\ngone\n10\n");
    chat.say(&format!("/nightshift result {id}")).has("The job is done.");
    chat.say(&format!("/nightshift apply {id}"));
    assert_eq!(world.read("by-job.txt"), "job\n");
    assert_eq!(world.read(world.home.join(".config/nightshift/config.toml")), settings);
}
