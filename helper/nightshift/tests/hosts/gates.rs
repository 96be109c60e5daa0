//! What the user has put in Claude's way stays in Codex's: hooks that need a model, plugins' hooks, and withheld tools.

use testkit::{Expect, Value, World, json};

use crate::parity::with_mcp_server;
use crate::unattended::verdict;
use crate::{call, hook, limited, oldest, run_all, world};

const KEY: &str = "sk-ant-api03-madeupmadeupmadeup";

fn model_hook(event: &str, hook: Value) -> Value {
    json!({"hooks": {event: [{"matcher": "Write|Bash", "hooks": [hook]}]}})
}

fn write(world: &World, content: &str) -> Value {
    call("Write", json!({"file_path": world.project.join("made"), "content": content}))
}

#[test]
fn a_hook_that_a_model_must_judge_lets_nothing_pass_without_its_verdict() {
    let asks =
        |kind: &str, timeout: u32| json!({"type": kind, "prompt": "Refuse any key. $ARGUMENTS", "timeout": timeout});
    let fenced = json!({"text": "```json\n{\"ok\": false, \"reason\": \"It has a key.\"}\n```"});
    let slow = json!({"wait": 5, "text": verdict(true, "Too late.")["text"]});
    for (world, hook, judgement, expected) in [
        (world(), asks("agent", 60), None, "gave no verdict"),
        (world(), asks("prompt", 60), Some(fenced), "It has a key."),
        (world(), asks("prompt", 60), Some(json!({"text": "Looks fine to me."})), "gave no verdict"),
        (world(), asks("prompt", 2), Some(slow), "gave no verdict"),
        (oldest(), asks("prompt", 60), None, "gave no verdict"),
        (world(), asks("prompt", 60), Some(verdict(true, "It is fine.")), "File created"),
    ] {
        world.claude.exhaust(3_600, "five_hour");
        world.claude_settings(model_hook("PreToolUse", hook));
        world.codex.script([write(&world, KEY)].into_iter().chain(judgement.clone()).collect());
        world.chat().say("Work").calls()[0].1.has(expected);
        assert_eq!(world.exists("made"), expected == "File created");
        if judgement.is_some() {
            world.codex.requests()[1].to_string().lacks(KEY).has("\\\"MASKED_SECRET_").has("stands for a real key");
        }
    }
}

#[test]
fn a_plugins_permission_hook_hears_the_plain_command_before_the_sandbox_gets_it() {
    let world = limited("");
    let deny = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "deny", "message": "Not that."}}});
    let decider = format!("if tee -a ../heard | grep -q refused; then echo '{deny}'; fi");
    world.write("../guard/.claude-plugin/plugin.json", r#"{"name": "guard"}"#);
    world.write("../guard/hooks/hooks.json", json!({"hooks": hook("PermissionRequest", "Bash", &decider)}).to_string());
    let mut chat = world.chat_with(&["--plugin-dir", "../guard"]);
    let results = run_all(&world, &mut chat, &["sh -c 'touch refused'", "sh -c 'touch passed ../outside'"]);
    results[0].0.has("Not that.");
    assert_eq!(["refused", "passed", "../outside"].map(|name| world.exists(name)), [false, true, false], "{results:?}");
    world.read("../heard").has("touch passed").lacks(" confine ");
}

#[test]
fn codex_searches_the_web_only_where_claude_could_unasked() {
    let allowed = json!({"allow": ["WebSearch"]});
    for (settings, searches) in [
        (json!({}), false),
        (json!({"permissions": allowed}), true),
        (json!({"permissions": allowed, "hooks": hook("PreToolUse", "Web.*", "exit 2")}), false),
    ] {
        let world = limited("");
        world.claude_settings(settings);
        world.chat().say("Look it up");
        let request = world.codex.requests()[0].to_string();
        assert_eq!(
            request.contains("web_search") || world.codex.tools().contains(&"run".into()),
            searches,
            "{:?}",
            world.codex.tools()
        );
    }
}

#[test]
fn what_a_withheld_server_returned_is_in_neither_the_replay_nor_the_history() {
    let world = world();
    let server = with_mcp_server(&world);
    world.claude.script(json!([{"tool": ["mcp__notes__add", {}]}, {"limit": 3_600}]));
    world.codex.script(json!([{"mcp": ["nightshift", "chat_history", {}]}]));
    world.chat_with(&[&server[0], &server[1], "--allowedTools", "mcp__notes"]).say("Add a note").has("Codex here.");
    world.claude.saw().has("add done");
    world.codex.saw().has("The chat has").has("has not let you use this MCP server").lacks("add done");
}

#[test]
fn with_text_context_the_judge_gets_no_tool_output() {
    let world = limited("context = \"text\"");
    world.write("notes", "The WALRUS sleeps.");
    world.claude_settings(model_hook("PostToolUse", json!({"type": "prompt", "prompt": "Is it tidy?"})));
    world.codex.script(json!([{"shell": "cat notes"}, verdict(true, "It is.")]));
    world.chat().say("Work").has("Codex here.");
    world.codex.requests()[1].to_string().has("Is it tidy?").has("cat notes").lacks("WALRUS");
}
