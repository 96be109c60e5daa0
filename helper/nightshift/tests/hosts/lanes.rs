//! Briefs, reviews and jobs have the retries, the sources and the rules that a takeover has.

use testkit::{Expect, MessagesServer, Value, eventually, json};

use crate::{AUTO, add, call, hook, oldest, results, running, workspaces, world};

fn brief(text: &str) -> Value {
    json!([{"tool": [handoff::CODEX_TOOL, {"brief": text}]}])
}

fn at_capacity() -> Value {
    json!({"status": 503, "body": {"error": {"code": "server_is_overloaded", "message": "At capacity."}}})
}

#[test]
fn a_brief_obeys_hooks_and_ask_rules_and_claude_is_never_asked_to_do_it() {
    for world in [world(), oldest()] {
        let hooks = hook("PreToolUse", "Bash", "if grep -q forbidden; then echo BY THE HOOK >&2; exit 2; fi");
        world.claude_settings(json!({"hooks": hooks, "permissions": {"ask": ["Bash(touch asked)"]}}));
        world.claude.script(brief("Do three things"));
        world
            .codex
            .script(json!([{"shell": "touch forbidden"}, {"shell": "touch asked"}, {"shell": "sh -c 'touch free'"}]));
        let mut chat = world.chat();
        chat.say("Hand it over");
        assert_eq!(world.sh("ls"), "README.md\nfree\n");
        results(&world.codex)[0].has("BY THE HOOK");
        world.claude.saw().has("free (added)").has("Codex here.");
        chat.say("Thanks");
        assert_eq!(world.claude.requests().len(), 3);
    }
}

#[test]
fn a_brief_asks_in_the_hosts_own_dialog_and_esc_stops_its_command() {
    let world = world();
    world.claude_settings(json!({"permissions": {"ask": ["Bash(touch asked)"]}}));
    world.claude.script(brief("Work"));
    world.codex.script(json!([{"shell": "touch asked"}, {"shell": "sh -c 'sleep 987'"}]));
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Hand it over");
    crate::approve(&terminal, "Do you want to proceed?");
    eventually("the command", 60, || !running(&world, "sleep 987").is_empty());
    assert!(world.exists("asked"));
    terminal.keys(&["Escape"]);
    eventually("the command's end", 20, || running(&world, "sleep 987").is_empty());
    terminal.type_line("Back");
    terminal.wait_for("Claude here.");
    crate::note(&world).has("asked");
    assert_eq!(world.codex.requests().len(), 2);
}

#[test]
fn an_overload_fails_no_job_and_no_brief_and_nothing_runs_twice() {
    let world = world();
    let mut chat = world.chat();
    world.codex.script(json!([{"shell": "echo once >> log"}, at_capacity(), {"text": "Done after all."}]));
    chat.say("/codex --background Work");
    chat.wait_for("completed: Work");
    world.codex.saw().has("echo once >> log");
    chat.say("/nightshift result").has("Done after all.").has("log");

    world.claude.script(brief("Look"));
    world.codex.script(json!([at_capacity(), {"text": "Looked after all."}]));
    chat.say("Hand it over");
    world.claude.saw().has("Looked after all.");
}

#[test]
fn with_no_codex_a_messages_server_does_a_job_a_review_a_brief_and_a_task() {
    let world = world();
    let server = MessagesServer::start(None);
    world.settings(&format!("codex = \"/nowhere\"\n{}", server.entry("qwen")));
    let call = |tool: &str, input: Value| json!({"tool": [tool, input]});
    let mut chat = world.chat();
    let edit = json!({"file_path": "README.md", "old_string": "one", "new_string": "two"});
    let outside = json!({"file_path": world.project.join("beside"), "content": "x"});
    server.script(
        json!([call("Grep", json!({"pattern": "on."})), call("Edit", edit), call("Write", outside), {"shell": "true"}]),
    );
    chat.say("/codex --background Count on");
    chat.wait_for("completed: Count on");
    server.saw().has("README.md:1:one").has("Only the copy").has("No command can run");
    chat.say("/nightshift apply");
    assert_eq!(world.sh("cat README.md; ls"), "two\nREADME.md\n");

    let findings = json!({"findings": [{"file": "README.md", "line": 1, "severity": "low", "problem": "Too few."}]});
    server.script(json!([call("Read", json!({"file_path": "README.md"})), {"text": findings.to_string()}]));
    chat.say("/nightshift review").has("README.md:1 (low) Too few.");

    world.claude.script(brief("Add a file"));
    server.script(
        json!([call("Write", json!({"file_path": world.project.join("new"), "content": "x"})), {"text": "Added."}]),
    );
    chat.say("Hand it over");
    world.claude.saw().has("new (added)").has("Added.");

    server.script(json!([{"text": "Explained."}]));
    let mut client = workspaces::serve(&world);
    let task = workspaces::run(&mut client, "app");
    assert_eq!(workspaces::result(&mut client, &task)["output"], "Explained.");
}

#[test]
fn a_task_of_an_mcp_client_counts_against_the_cap() {
    let world = world();
    let server = MessagesServer::start(None);
    world.settings(&format!("use_plan = false\n{}daily_tokens = 1_000", server.entry("qwen")));
    server.script(json!([{"text": "Costly.", "input_tokens": 1_500}]));
    let mut client = workspaces::serve(&world);
    for expected in ["Costly.", "reached its cap"] {
        let task = workspaces::run(&mut client, "app");
        workspaces::result(&mut client, &task).to_string().has(expected);
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_job_has_codexs_own_tools_only_where_the_user_has_chosen_them() {
    for (settings, has_own) in
        [(String::new(), false), (crate::engine("app-server"), true), (crate::engine("exec"), true)]
    {
        let world = world();
        world.settings(&settings);
        world.codex.script(json!([add("a.txt", "a"), {"shell": "cp a.txt b.txt"}]));
        let mut chat = world.chat();
        chat.say("/codex --background Work");
        chat.wait_for("completed: Work");
        assert_eq!(world.codex.tools().contains(&"Bash".to_owned()), !has_own, "{settings}");
        chat.say("/nightshift apply").has("a.txt, b.txt");
    }
}

#[test]
fn a_codex_that_may_only_read_keeps_the_hosts_tools_and_writes_nothing_whatever_a_rule_allows() {
    let world = crate::limited("");
    world.configure_codex("sandbox_mode = \"read-only\"");
    let hooks = hook("PreToolUse", "Bash", "touch ../heard");
    world.claude_settings(json!({"hooks": hooks, "permissions": {"allow": ["Bash(touch:*)"]}}));
    world
        .codex
        .script(json!([{"shell": "touch allowed"}, call("Write", json!({"file_path": "written", "content": "x"}))]));
    world.chat().say("Work").has("Codex here.");
    assert!(world.exists("../heard") && !world.exists("allowed") && !world.exists("written"));
}
