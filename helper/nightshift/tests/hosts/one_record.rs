//! Reviews, jobs and a project's own limits, where they meet a cover.

use testkit::{Expect, eventually, json};

use crate::{AUTO, HELPER, add, limited, world};

#[test]
#[ignore = "slow"]
fn a_job_runs_the_tests_and_its_apply_is_seen_reported_and_undone() {
    let world = limited("");
    world.write(".gitignore", "node_modules/\n*.local\n");
    world.write(".worktreeinclude", "wanted.local\n");
    for name in &["wanted.local", "other.local"] {
        world.write(name, name);
    }
    world.write("node_modules/@acme/lib/index.js", "module.exports = 42");
    let mut chat = world.chat_with(AUTO);
    world.codex.script(json!([add("earlier.txt", "x"), {"text": "One."}]));
    chat.say("First");

    let work = "node -p 'require(\"@acme/lib\")' > result; cat *.local >> result; mkdir node_modules/.cache && echo ok >> result
        echo broken > node_modules/@acme/lib/index.js";
    world.codex.script(json!([{"shell": work}, {"text": "The tests have run."}]));
    chat.say("/codex --background Run the tests");
    chat.wait_for("See /nightshift result");
    world.sh(&format!("{HELPER} report")).has("Run the tests").has("its patch waits");
    chat.say("/nightshift result");
    chat.say("/nightshift apply");
    assert_eq!(world.read("result"), "42\nwanted.localok\n");
    assert_eq!(world.read("node_modules/@acme/lib/index.js"), "module.exports = 42");
    chat.say("Go on");
    world.codex.saw().has("The tests have run.").has("Applied job");
    chat.say("/nightshift report").has("took 2 requests").has("result (added").has("applied");
    chat.say("/nightshift undo").has("Run the tests");
    assert!(!world.exists("result") && world.exists("earlier.txt"));
}

#[test]
#[ignore = "slow"]
fn the_gate_reviews_claudes_part_of_a_split_turn_and_the_stand_in_gets_findings() {
    let world = world();
    world.settings("gate = true");
    let write = json!(["Write", {"file_path": world.project.join("by-claude"), "content": "first half\n"}]);
    world.claude.script(json!([{"tool": write}, {"limit": 3_600}]));
    world.codex.script(
        json!([add("by-codex", "second half"), {"text": "Done."}, {"text": "It is fine."}, {"text": "A stray heron."}]),
    );
    let mut chat = world.chat();
    chat.say("Work").has("Done.");
    eventually("the review", 60, || world.codex.requests().len() >= 3);
    world.codex.requests()[2].to_string().has("+first half").lacks("+second half");
    chat.say("/nightshift gate off");
    chat.say("/nightshift review").has("A stray heron.");
    chat.say("Fix those findings");
    crate::prompt(&world).has("A stray heron.");
}

#[test]
#[ignore = "slow"]
fn a_projects_file_takes_grants_away() {
    let world = limited("commits = true\nnetwork = true\nmcp = [\"notes\"]");
    world.write(".nightshift.toml", "commits = false\nnetwork = false\nmcp = []");
    let server = crate::parity::with_mcp_server(&world);
    let mut chat = world.chat_with(&[AUTO, &[&server[0], &server[1]]].concat());
    chat.say("/nightshift allow commits").has("rules that out");
    chat.say("/nightshift status").lacks("Allowed");
    world.codex.script(json!([{"shell": "git commit -q --allow-empty -m night"}]));
    chat.say("Work");
    world.sh("git log --format=%s").lacks("night");
    world.codex.tools().join(" ").lacks("notes__add");
    world.settings("mcp = true");
    world.chat().say("/nightshift status").has("name each server");
}
