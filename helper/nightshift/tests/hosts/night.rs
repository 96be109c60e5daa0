//! A whole night in the terminal, with nobody typing.

use testkit::{Expect, eventually, json};

use crate::unattended::verdict;
use crate::{HELPER, call, note, task, world};

#[test]
#[ignore = "slow: it waits for two resets"]
fn a_goal_survives_both_limits_and_the_report_matches_what_happened() {
    let mut world = world();
    world.env.insert("CLAUDE_CODE_ENABLE_TODO_TOOLS".into(), "1".into());
    world.settings("commits = true\n[[fallback]]\nprovider = \"local\"\nmodel = \"tiny\"");
    let local = world.add_provider("local");
    let parts = ["lexer", "parser", "printer"];
    let todo = |subject: &str| json!(["TaskCreate", {"subject": subject, "description": subject}]);
    world.claude.script(json!([
        {"tools": [todo("Port the parts"), todo("Write the release notes")]},
        {"tools": parts.map(|part| json!(["Agent", task(&format!("Port the {part}"))]))},
    ]));
    for part in parts {
        let write = call("Write", json!({"file_path": world.project.join(part), "content": "a\nb\n"}));
        world.claude.script_for(&format!("Port the {part}"), json!([{"limit": 120}]));
        world.codex.script_for(&format!("Port the {part}"), json!([write, {"text": format!("The {part} is ported.")}]));
    }
    world
        .codex
        .script_for("You are evaluating", json!([verdict(false, "Nothing is committed."), verdict(true, "It is.")]));
    let check = "sh -c 'cat fixed'";
    world.codex.script(json!([
        {"shell": check},
        {"limit": 20},
        {"shell": check},
        {"text": "The check passes."},
        {"shell": "git add -A && git commit -qm 'Port all three'"},
        call("TaskUpdate", json!({"taskId": "1", "status": "completed"})),
        {"text": "The notes are left for Claude."},
    ]));
    local.script(json!([{"shell": "touch fixed"}, {"status": 400}]));

    // In `auto`, Claude's own Agent calls would need the classifier, which is not scripted.
    let terminal = world.terminal(160, &[]);
    terminal.type_line("/goal All three parts are ported and committed");
    eventually("the commit", 120, || world.sh("git log --format=%s").contains("Port all three"));
    terminal.wait_for("Claude takes it up");
    world.claude.wait_for_reset();
    terminal.wait_for_all(&["Claude here.", "Claude is back. Codex and "]);
    world.claude.saw().has("ran 3 subagents").has("printer\\\" (added)");
    note(&world).has("Port all three");

    let report = || world.sh(&format!("{HELPER} report"));
    eventually("Claude's answer to be on record", 20, || report().contains("Claude from"));
    let report = report();
    for part in &parts {
        _ = report.has(format!("subagent “Port the {part}” answered")).has(format!("{part} (added, +2 -0, by Codex)"));
    }
    report.has("changed 4 files").has("with 1 commit").has("tiny at local").has("Port all three");
    report.has("Chats     “/goal All").lacks("“”").lacks("plugin sent").lacks("Not done").lacks("cat fixed");
    report.has("To do     Write the release notes").has("Codex's week").has("says: “The notes are left for Claude.”");
    assert!(report.lines().count() <= 32, "{report}");
}
