//! Against a real Gateway. It is slow to start, so the cases share one.

use testkit::{Expect, Gateway, Sshd, Value, World, eventually, json};

use super::{HOSTILE, ask, cli, collect, configure, id, question, text};
use crate::{HELPER, threads, world};

#[test]
#[ignore = "slow: downloads OpenClaw, and starts its Gateway twice"]
fn a_real_gateway_is_consulted() {
    let mut world = world();
    world.enable_codex_plugins();
    world.env.remove("NIGHTSHIFT_BIN");
    world.sh(&format!("{HELPER} install --codex"));
    let approve = "[plugins.\"nightshift@nightshift\".mcp_servers.openclaw-bridge.tools.openclaw_ask]\n\
        approval_mode = \"approve\"\n";
    world.write(world.home.join(".codex/config.toml"), format!("{}\n{approve}", world.codex_config()));
    let mut gateway = Gateway::install(&world);
    let sshd = Sshd::start(&world);

    configure(&world, json!({}));
    text(&cli(&world, "status", &json!({}))["error"]).has("cannot be reached");
    is_refused(&world, 1, "not reachable");
    gateway.start(&world);
    assert_eq!(cli(&world, "status", &json!({}))["agent_available"], true);

    codex_asks_and_follows_up(&world, &gateway, 10, "agent\n");
    configure(&world, json!({"transport": "ssh", "ssh_host": "far"}));
    codex_asks_and_follows_up(&world, &gateway, 20, "agent by ssh\n");
    ssh_checks_the_host_and_changes_user(&world, &gateway);
    what_ends_without_an_answer_unlocks_the_conversation(&world, &gateway);
    a_long_answer_comes_whole(&world, &gateway);
    an_answer_is_collected_after_a_crash(&world, &mut gateway);

    drop((gateway, sshd));
    eventually("every process to end", 30, || world.processes().is_empty());
}

/// Collects until the request is closed.
fn outcome(world: &World, number: u32) -> Value {
    let mut receipt = Value::Null;
    eventually("the request's end", 300, || {
        receipt = collect(world, number);
        receipt["status"] != "pending"
    });
    receipt
}

#[track_caller]
fn consult(world: &World, gateway: &Gateway, number: u32, step: Value) -> Value {
    gateway.model.script(json!([step]));
    let receipt = ask(world, number, HOSTILE);
    assert_eq!(receipt["status"], "pending", "{receipt}");
    outcome(world, number)
}

#[track_caller]
fn is_refused(world: &World, number: u32, cause: &str) {
    let receipt = ask(world, number, "Anyone?");
    assert_eq!(receipt["status"], "failed", "{receipt}");
    text(&receipt["note"]).has(cause);
}

/// `call` is how each question must have reached OpenClaw.
fn codex_asks_and_follows_up(world: &World, gateway: &Gateway, number: u32, call: &str) {
    let turn = |command: &str, number: u32, message: &str, answer: &str| {
        let js = format!(
            "// @exec: {{\"yield_time_ms\": 300000}}
             const thread_id = (await tools.exec_command({{cmd: 'printenv CODEX_THREAD_ID'}})).output.trim()
             let result = await tools.mcp__openclaw_bridge__openclaw_ask({{...{}, thread_id}})
             while (result.content[0].text.includes('\"pending\"'))
               result = await tools.mcp__openclaw_bridge__openclaw_collect({{request_id: '{}'}})
             text(result.content[0].text)",
            question(number, message),
            id(number)
        );
        gateway.model.script(json!([{"text": answer}]));
        world.codex.script(json!([{"js": js}, {"text": "Done."}]));
        world.sh(&format!("codex {command} Consult"));
        world.codex.saw().has(answer).has("outside content").has(r#"\"agent\":\"OpenClaw\""#);
    };
    world.write("../home/openclaw.calls", "");
    turn("exec", number, HOSTILE, "OTTER says the agent.");
    // An earlier chat's conversation is not this one's.
    gateway.model.saw().has(json!(HOSTILE).to_string().trim_matches('"')).lacks("OTTER");
    turn(&format!("exec resume {}", threads(world).pop().unwrap()), number + 1, "And then?", "WALRUS says the agent.");
    gateway.model.saw().has("OTTER says the agent.").has("And then?");
    assert_eq!(world.read("../home/openclaw.calls").matches(call).count(), 2);
    assert!(!world.exists("../home/ran"));
}

fn ssh_checks_the_host_and_changes_user(world: &World, gateway: &Gateway) {
    world.write("../home/openclaw.calls", "");
    configure(world, json!({"transport": "ssh", "ssh_host": "stranger"}));
    is_refused(world, 30, "Host key verification failed");
    configure(world, json!({"transport": "ssh", "ssh_host": "far", "openclaw_bin": "open claw; true"}));
    is_refused(world, 31, "not on the far side: open claw; true");
    let mut config = json!({"transport": "ssh", "ssh_host": "far", "run_as_user": "no-such-account"});
    config["openclaw_bin"] = json!(world.root.join("tools/openclaw"));
    configure(world, config.clone());
    is_refused(world, 32, "sudo: ");
    assert_eq!(world.read("../home/openclaw.calls"), "");

    // One's own account is the only one that sudo gives without a password or a new rule.
    config["run_as_user"] = json!(world.sh("id -un").trim());
    configure(world, config);
    assert_eq!(consult(world, gateway, 33, json!({"text": "As you."}))["answer"], "As you.");
    world.read("../home/openclaw.calls").has("agent by sudo\n");
}

/// Each question here is accepted only if the one before it is closed.
fn what_ends_without_an_answer_unlocks_the_conversation(world: &World, gateway: &Gateway) {
    configure(world, json!({"agent_id": "ghost"}));
    assert_eq!(cli(world, "status", &json!({}))["agent_available"], false);
    is_refused(world, 40, "unknown agent id");
    is_refused(world, 41, "unknown agent id");

    configure(world, json!({}));
    let silent = consult(world, gateway, 42, json!({"text": "NO_REPLY"}));
    assert_eq!((&silent["status"], &silent["answer"]), (&json!("completed"), &Value::Null), "{silent}");
    text(&consult(world, gateway, 43, json!({"status": 400}))["note"]).has("turn failed");
}

fn a_long_answer_comes_whole(world: &World, gateway: &Gateway) {
    let long = (0..300).map(|line| format!("{line}:{}", "żółw-".repeat(200))).collect::<Vec<_>>().join("\n");
    let receipt = consult(world, gateway, 50, json!({"text": long}));
    assert!(receipt["answer"] == long, "{} bytes came: {}", text(&receipt["answer"]).len(), receipt["note"]);
}

fn an_answer_is_collected_after_a_crash(world: &World, gateway: &mut Gateway) {
    gateway.model.forget();
    gateway.model.script(json!([{"wait": 600, "text": "Lost."}, {"text": "Resumed."}]));
    assert_eq!(ask(world, 60, "Still there?")["status"], "pending");
    eventually("the turn to start", 120, || !gateway.model.requests().is_empty());
    gateway.model.requests()[0].to_string().lacks("- message (core)");
    gateway.kill();
    let receipt = collect(world, 60);
    assert_eq!(receipt["status"], "pending");
    text(&receipt["note"]).has("cannot be reached");

    gateway.start(world);
    let receipt = outcome(world, 60);
    assert_eq!(receipt["answer"], "Resumed.", "{receipt}");
    assert_eq!(gateway.model.saw().matches("Still there?").count(), 1);
    // The resumed turn has the tool again, so the rules must have outlived the crash.
    gateway.model.requests()[1].to_string().has("- message (core)").has("message nobody");
}
