//! Subagents during a limit.

use testkit::{Expect, Value, eventually, json};

use crate::{call, limited, note, oldest, running, task, world};

fn writes(name: &str) -> Value {
    json!([{"shell": format!("echo x > {name}")}, {"text": format!("Report on {name}.")}])
}

#[test]
fn parallel_subagents_go_on_under_codex_within_the_bound_and_their_edits_can_be_undone() {
    for world in [world(), oldest()] {
        world.settings("jobs = 2");
        let names = ["one", "two", "three"];
        world.claude.script(json!([{"tools": names.map(|name| json!(["Agent", task(&format!("Task {name}"))]))}]));
        world.claude.script_for("Task one", json!([{"limit": 3_600}]));
        for name in names {
            world.claude.script_for(&format!("Task {name}"), json!([{"limit": 3_600}]));
            let counts = format!("sh -c 'touch ../in-{name}; sleep 3; ls ../in-* | wc -l > {name}; rm ../in-{name}'");
            world.codex.script_for(
                &format!("Task {name}"),
                json!([{"shell": counts}, {"text": format!("Report on {name}.")}]),
            );
        }
        world.claude_settings(json!({"permissions": {"allow": ["Bash"]}}));
        let mut chat = world.chat();
        assert!(!chat.say("Split the work").has("Codex here.").is_error);
        crate::prompt(&world).has("Report on one.").has("Report on two.").has("Report on three.");
        assert_eq!(world.sh("cat one two three | sort | tail -1").trim(), "2");

        chat.say("/nightshift notes").has("ran 3 subagents").has("\"one\" (added)").has("\"three\" (added)");
        chat.say("/nightshift undo").has("one, three, two");
        assert_eq!(world.sh("git status --porcelain"), "?? .claude/\n");
    }
}

#[test]
fn a_subagent_whose_model_alone_is_limited_keeps_its_instructions_history_and_tools() {
    let world = world();
    world.write(
        ".claude/agents/scout.md",
        "---\nname: scout\ndescription: Scouts\ntools: Read, Write\nmodel: sonnet\n---\nSign as OSPREY.\n",
    );
    let mut scout = task("Scout ahead");
    scout["subagent_type"] = "scout".into();
    world.write("map", "The ford is at KESTREL.");
    world.claude.script(json!([{"tool": ["Agent", scout]}]));
    let read = json!({"tool": ["Read", {"file_path": world.project.join("map")}]});
    world.claude.script_for("Scout ahead", json!([read, {"limit": 3_600, "claim": "seven_day_sonnet"}]));
    world.codex.script(json!([call("Write", json!({"file_path": world.project.join("found"), "content": "x"})), {"text": "Found it."}]));
    let mut chat = world.chat_with(&["--model", "opus"]);
    chat.say("The WARBLER is for the main chat only").has("Claude here.");
    world.claude.saw().has("Found it.");
    world.codex.saw().has("OSPREY").has("KESTREL").lacks("WARBLER");
    assert!(world.codex.tools().contains(&"Write".into()) && !world.codex.tools().contains(&"Bash".into()));
    chat.say("Next").has("Claude here.");
    note(&world).has("\"found\" (added)");
}

#[test]
fn codex_starts_subagents_in_the_background_and_in_a_worktree() {
    let world = limited("");
    let mut behind = task("Task behind");
    let mut apart = task("Task apart");
    behind["run_in_background"] = true.into();
    apart["isolation"] = "worktree".into();
    world.codex.script(json!([{"calls": [["Agent", behind], ["Agent", apart]]}]));
    world.codex.script_for("Task behind", writes("behind"));
    world.codex.script_for("Task apart", json!([{"shell": "sh -c 'echo x > apart'"}, {"text": "Report on apart."}]));
    let mut chat = world.chat();
    chat.say("Split the work");
    let main_saw = || {
        world
            .codex
            .requests()
            .into_iter()
            .map(|body| body["input"].to_string())
            .filter(|input| input.contains("Split the work"))
            .collect::<String>()
    };
    eventually("both reports", 60, || {
        main_saw().contains("Report on behind.") && main_saw().contains("Report on apart.")
    });
    assert!(world.exists("behind") && !world.exists("apart"));
    world.sh("ls .claude/worktrees/*/apart");
    world
        .sh(&format!("{} report", crate::HELPER))
        .has("subagent “Task apart” answered")
        .has("apart (added")
        .has("behind (added");
}

#[test]
fn esc_stops_the_subagents() {
    let world = limited("");
    world.codex.script(json!([call("Agent", task("Task slow"))]));
    world.codex.script_for("Task slow", json!([{"shell": "sh -c 'touch begun; sleep 987'"}, {"shell": "touch late"}]));
    let mut chat = world.chat();
    chat.send("Split the work");
    eventually("the command", 60, || !running(&world, "sleep 987").is_empty());
    chat.interrupt();
    chat.answer();
    eventually("the command to end", 20, || running(&world, "sleep 987").is_empty());
    chat.say("/nightshift report").has("subagent “Task slow” interrupted").has("begun").lacks("late");
}

#[test]
fn in_auto_mode_a_subagent_starts_unasked_and_reports() {
    let world = limited("");
    world.codex.script(json!([call("Agent", task("Task apart"))]));
    world.codex.script_for(
        "Task apart",
        json!([{"shell": "echo x > made"}, call("SubagentHandback", json!({"message": "Report on made."}))]),
    );
    let terminal = world.terminal(120, &["--permission-mode", "auto"]);
    terminal.type_line("Split the work");
    let is_reported = |body: &Value| {
        ["Split the work", "Report on made."].iter().all(|text| body["input"].to_string().contains(text))
    };
    eventually("the report", 60, || world.codex.requests().iter().any(is_reported));
    assert!(world.exists("made"));
}
