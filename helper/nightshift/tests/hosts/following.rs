//! A run follows the host: into a workflow, a team and a worktree, and across a compaction.

use testkit::{Expect, eventually, json};

use crate::{call, limited, oldest, threads, world};

const WORKFLOW: &str =
    "export const meta = {name: 'count', description: 'Counts'}\nreturn await agent('Count the OTTERS')";

#[test]
fn a_workflows_agent_has_its_task_and_its_results() {
    let world = limited("");
    world
        .codex
        .script_for("[Workflow harness", json!([{"shell": "echo $((6000 + 42)) | tee -a log"}, {"text": "Counted."}]));
    world.codex.script(json!([call("Workflow", json!({"script": WORKFLOW}))]));
    let mut chat = world.chat_with(&["--allowedTools", "Workflow"]);
    chat.say("Use a workflow");
    let has_result = |request: &testkit::Value| request["input"].to_string().contains("\"output\":\"6042");
    eventually("the agent's second request", 60, || world.codex.requests().iter().any(has_result));
    eventually("its report", 60, || world.codex.saw().contains("Counted."));
    assert_eq!(world.read("log"), "6042\n");
}

#[test]
fn an_agent_whose_conversation_cannot_be_read_is_not_started() {
    let world = oldest();
    world.claude.exhaust(3_600, "five_hour");
    world.codex.script(json!([call("Workflow", json!({"script": WORKFLOW}))]));
    let mut chat = world.chat_with(&["--allowedTools", "Workflow"]);
    chat.say("Use a workflow");
    chat.wait_for("would not know its task");
    json!(world.codex.requests()).to_string().lacks("standing in for a subagent");
}

#[test]
fn a_teammate_is_covered_with_its_own_instructions() {
    let mut world = limited("");
    world.env.insert("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS".into(), "1".into());
    let mate = json!({"description": "Mate", "prompt": "Count the OTTERS", "name": "counter", "team_name": "night"});
    world.codex.script(json!([call("Agent", mate), {"text": "Started."}]));
    let terminal = world.terminal(160, &["--allowedTools", "Agent", "--teammate-mode", "in-process"]);
    terminal.type_line("Work");
    let is_mates = |request: &testkit::Value| request["input"].to_string().contains("standing in for a subagent");
    eventually("the teammate", 60, || world.codex.requests().iter().any(is_mates));
    let request = world.codex.requests().into_iter().find(is_mates).unwrap();
    request["input"].to_string().has("Count the OTTERS").has("system prompt held this");
    terminal.wait_for("Started.").lacks("Updating Claude Code");
}

#[test]
fn a_patch_the_report_and_undo_follow_a_worktree() {
    let world = limited("");
    let patch = |name| {
        call("apply_patch", json!({"input": format!("*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch")}))
    };
    world.codex.script(json!([patch("before"), call("EnterWorktree", json!({"name": "night"})), patch("after")]));
    let mut chat = world.chat();
    let answer = chat.say("Work");
    answer.has("Codex here.");
    assert!(world.exists(".claude/worktrees/night/after") && !world.exists("after"), "{:?}", answer.calls());
    chat.say("/nightshift report").has("1 request").has("changed 2 files").has("after");
    chat.say("/nightshift undo . --dry-run").has("before").has("after");
    chat.say("/nightshift undo").has("Undid");
    assert!(!world.exists("before") && !world.exists(".claude/worktrees/night/after"));
    assert!(world.exists(".claude/worktrees/night/README.md"));
}

#[test]
fn a_compaction_in_mid_turn_leaves_the_request_whole() {
    let mut world = world();
    world.env.insert("CLAUDE_CODE_AUTO_COMPACT_WINDOW".into(), "100000".into());
    let mut chat = world.chat();
    chat.say("About OTTER");
    world.claude.exhaust(3_600, "five_hour");
    let mut made = 0;
    let mut summaries = 0;
    world.codex.answer_with(move |request| {
        if request["input"].to_string().contains("Summarize this chat") {
            summaries += 1;
            return json!({"text": "A summary."});
        }
        made += 1;
        match summaries {
            0 => json!({"shell": format!("touch f-{made}; seq {made} 5000")}),
            1 => {
                summaries += 1;
                // A new thread has to find the request again.
                let failed =
                    json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}});
                json!({"events": [failed], "drop": true})
            }
            2 => {
                summaries += 1;
                json!({"shell": "touch last"})
            }
            _ => json!({"text": "Done."}),
        }
    });
    chat.say("Paint the fence").has("Done.");
    world.codex.saw().has("request in hand, which you are to finish:\\nPaint the fence").lacks("OTTER");
    chat.say("/nightshift report").has("1 request").has("“Paint the fence” answered").lacks("“”").lacks("interrupted");
    assert!(threads(&world).len() > 4 && world.exists("f-1") && world.exists("last"));
    chat.say("/nightshift undo").has("Undid");
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_long_cover_leaves_a_chat_that_fits_haikus_window() {
    let world = limited("");
    let mut made = 0;
    world.codex.answer_with(move |request| {
        made += 1;
        match request["input"].to_string().contains("Summarize this chat") {
            true => json!({"text": "A summary."}),
            false if made <= 40 => json!({"shell": format!("seq {made} 5500")}),
            false => json!({"text": "Done."}),
        }
    });
    let terminal = world.terminal(120, &["--model", "claude-haiku-4-5"]);
    terminal.type_line("Work");
    eventually("the summary", 60, || !world.sh("grep -rl 'A summary.' ~/.claude/projects || true").is_empty());
    world.claude.restore();
    terminal.type_line("/nightshift claude");
    terminal.wait_for("Codex on request");
    terminal.type_line("Back");
    terminal.wait_for("Claude here.");
    assert!(world.claude.saw().has("A summary.").len() < 400_000);
}

#[test]
fn codex_summarizes_a_chat_that_it_has_left_too_long_for_claude() {
    let world = world();
    let mut chat = world.chat();
    chat.ask_codex("Work");
    world.claude.answer_with(|_| json!({"status": 400}));
    world.codex.script(json!([{"text": "A summary."}]));
    chat.say("/compact");
    world.claude.answer_with(|_| json!({"text": "Claude here."}));
    chat.say("Back").has("Claude here.");
    world.claude.saw().has("A summary.");
}

#[test]
fn a_prompt_that_speaks_of_the_image_skill_is_covered_on_an_api_key() {
    let world = limited("");
    world.write(world.home.join(".codex/auth.json"), json!({"OPENAI_API_KEY": "made-up"}).to_string());
    let mut chat = world.chat();
    chat.say("Document what $imagegen does").has("Codex here.");
    chat.ask_codex("$imagegen a cat").has("only with a ChatGPT login");
}
