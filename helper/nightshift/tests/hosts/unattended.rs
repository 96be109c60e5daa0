//! What keeps work going with nobody there: goals, loops, the wrap-up, and resuming at a reset.

use testkit::{Expect, Value, World, eventually, json};

use crate::{call, limited, note, prompt, world};

pub(crate) fn verdict(ok: bool, reason: &str) -> Value {
    json!({"text": json!({"ok": ok, "reason": reason}).to_string()})
}

/// Switches on features that Anthropic rolls out by account.
fn with_features(world: &mut World, features: Value) {
    let file = world.home.join(".claude.json");
    let mut state: Value = serde_json::from_str(&world.read(&file)).unwrap();
    state["cachedGrowthBookFeatures"] = features;
    world.write(file, state.to_string());
    // Claude Code ignores its features while it may send nothing else. That traffic goes to a proxy that refuses it.
    world.env.remove("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC");
    world.refuse_outside_traffic();
}

#[test]
fn codex_judges_a_goal_and_a_prompt_hook_and_the_chat_says_so() {
    for (settings, request) in [
        (json!({}), "/goal The OTTER test passes"),
        (json!({"hooks": {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Does the OTTER test pass?"}]}]}}), "Work"),
    ] {
        let world = limited("");
        world.claude_settings(settings);
        world.codex.script(json!([{"text": "First try."}, verdict(false, "It still fails."), {"text": "Second try."}, verdict(true, "It passes.")]));
        let mut chat = world.chat();
        chat.say(request).has("First try.").has("Second try.");
        chat.wait_for("judges your goal");
        let requests = world.codex.requests();
        requests[1].to_string().has("OTTER").has("First try.").has("json_schema");
        // A model writes its fields in this order, and for a goal Claude Code asks for the evidence first.
        let fields = requests[1]["text"]["format"]["schema"]["properties"].as_object().unwrap();
        assert!(request == "Work" || !fields.keys().is_sorted(), "{fields:?}");
        requests[2].to_string().has("It still fails.");
        assert_eq!(requests.len(), 4);
    }
}

#[test]
#[ignore = "slow: the shortest wake-up takes a minute"]
fn a_self_paced_loop_keeps_ticking() {
    let mut world = limited("");
    with_features(&mut world, json!({"tengu_kairos_loop_dynamic": true}));
    let wake =
        json!({"delaySeconds": 60, "reason": "To look again", "prompt": "/loop Look at the OTTER", "noop": false});
    world.codex.script(json!([call("ScheduleWakeup", wake), {"text": "First tick."}, {"text": "Second tick."}]));
    let terminal = world.terminal(100, crate::AUTO);
    terminal.type_line("/loop Look at the OTTER");
    eventually("the next tick", 200, || {
        world.codex.requests().iter().any(|body| body.to_string().matches("/loop Look at the OTTER\\n").count() > 1)
    });
    terminal.wait_for(" tick.");
}

#[test]
fn the_wrap_up_is_a_limit_and_its_note_is_not_codexs_orders() {
    let mut world = world();
    with_features(&mut world, json!({"tengu_lantern_wick_mode": "next-steps", "tengu_vellum_anchor": true}));
    world.claude.script(
        json!([{"tool": ["Bash", {"command": "echo hi"}], "grace": true}, {"text": "Left to do: the PUFFIN."}]),
    );
    let mut chat = world.chat();
    assert!(!chat.say("Port the parser").has("Left to do").has("Codex here.").is_error);
    world.claude.saw().has("[Usage limit reached");
    assert!(prompt(&world).has("the PUFFIN").starts_with("Port the parser"));
    world.codex.saw().lacks("[Usage limit");
    chat.say("Next").has("Codex here.");
}

#[test]
fn open_todos_wake_claude_at_its_reset_and_finished_work_wakes_nobody() {
    for is_finished in [false, true] {
        let mut world = world();
        world.env.insert("CLAUDE_CODE_ENABLE_TODO_TOOLS".into(), "1".into());
        world.claude.script(
            json!([{"tool": ["TaskCreate", {"subject": "Port the lexer", "description": "All of it"}]}, {"limit": 12}]),
        );
        let status = if is_finished { "completed" } else { "in_progress" };
        world
            .codex
            .script(json!([call("TaskUpdate", json!({"taskId": "1", "status": status})), {"text": "That is all."}]));
        let mut chat = world.chat();
        chat.say("Work");
        chat.wait_for("Claude is back");
        if is_finished {
            std::thread::sleep(std::time::Duration::from_secs(7));
            assert_eq!(world.claude.requests().len(), 2);
        } else {
            chat.answer().has("Claude here.");
            chat.notices().concat().has("Claude takes it up");
            world.claude.saw().has("left unfinished");
            note(&world).has("That is all.");
        }
    }
}

#[test]
fn with_both_limits_spent_work_resumes_at_codexs_reset_and_the_user_is_notified() {
    let world = limited("");
    world.claude_settings(json!({"hooks": crate::hook("Notification", "", "cat >> ../notified")}));
    world.codex.script(json!([{"limit": 10}, {"text": "Taken up again."}]));
    let terminal = world.terminal(160, &[]);
    terminal.type_line("Port the parser");
    terminal.wait_for("Codex takes it up when its limit resets").lacks("your message again");
    terminal.wait_for("Taken up again.");
    world.codex.saw().has("Port the parser");
    eventually("the notification", 20, || {
        world.exists("../notified") && world.read("../notified").contains("Work has stopped. Codex took")
    });
}
