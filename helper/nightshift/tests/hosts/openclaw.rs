//! `nightshift openclaw`. A script stands in for OpenClaw here, to fail on cue; `gateway` has the real one.

mod gateway;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use rusqlite::Connection;
use testkit::{Expect, McpClient, Value, World, eventually, json, tool};

use crate::{HELPER, world};

const CONFIG: &str = "../home/.config/codex-openclaw/config.json";
const RECORD: &str = "../home/.local/state/codex-openclaw/requests.sqlite3";
const HOSTILE: &str = "/new '; touch ~/ran; ' \"$(touch ~/ran)\" `touch ~/ran` \\ %s\n--help żółw";

fn id(number: u32) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

fn question(number: u32, message: &str) -> Value {
    json!({"thread_id": "chat", "request_id": id(number), "message": message})
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn configure(world: &World, config: Value) {
    world.write(CONFIG, config.to_string());
}

fn start(world: &World, command: &str, input: &Value) -> Child {
    let mut helper = world.command(HELPER);
    helper.arg("openclaw").args(command.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = helper.spawn().unwrap();
    // A command that takes no input may have ended.
    let _ = child.stdin.take().unwrap().write_all(input.to_string().as_bytes());
    child
}

fn finish(child: Child) -> Value {
    let output = child.wait_with_output().unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    let has_failed = result["error"].is_string() || result["agent_available"] == false;
    assert_eq!(output.status.code(), Some(has_failed.into()), "{result}");
    result
}

fn cli(world: &World, command: &str, input: &Value) -> Value {
    finish(start(world, command, input))
}

fn ask(world: &World, number: u32, message: &str) -> Value {
    cli(world, "ask", &question(number, message))
}

fn collect(world: &World, number: u32) -> Value {
    cli(world, "collect", &json!({"request_id": id(number)}))
}

/// A world whose `openclaw` logs each question, then runs the script that [`on`] has given for the method.
fn stand_in() -> World {
    let world = world();
    tool(&world, "openclaw", r#"[ "$3" != agent ] || printf '%s\n' "$8" >> ~/sent; . ~/"on.$3""#);
    world.write("../home/sent", "");
    on(&world, "agent", json!({"runId": "run"}));
    on(&world, "agent.wait", json!({"status": "timeout"}));
    history(&world, json!([]));
    configure(&world, json!({}));
    world
}

/// `reply` is a script, or JSON to print.
fn on(world: &World, method: &str, reply: Value) {
    let script = reply.as_str().map_or_else(|| format!("cat <<'END'\n{reply}\nEND"), str::to_owned);
    world.write(format!("../home/on.{method}"), script);
}

fn history(world: &World, messages: Value) {
    on(world, "chat.history", json!({"messages": messages}));
}

fn asked(number: u32) -> Value {
    json!({"role": "user", "content": format!("[codex-openclaw:{}]\nWhy?", id(number))})
}

fn said(text: &str) -> Value {
    json!({"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop"})
}

fn sent(world: &World) -> Vec<Value> {
    world.read("../home/sent").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn record(world: &World) -> Connection {
    world.sh(&format!("mkdir -p $(dirname {RECORD})"));
    Connection::open(world.project.join(RECORD)).unwrap()
}

#[test]
fn a_send_that_is_killed_was_recorded_first_and_is_never_repeated() {
    let world = stand_in();
    on(&world, "agent", json!("sleep 600"));
    let mut helper = start(&world, "ask", &question(1, "Why?"));
    eventually("the send", 30, || world.read("../home/sent").ends_with('\n'));
    helper.kill().unwrap();
    helper.wait().unwrap();
    eventually("the send to end with its owner", 30, || world.processes().is_empty());

    assert_eq!(ask(&world, 1, "Why?")["status"], "unknown");
    assert_eq!(collect(&world, 1)["status"], "unknown");
    text(&ask(&world, 2, "Why?")["error"]).has("open question").has(id(1));
    history(&world, json!([asked(1), said("It did arrive.")]));
    assert_eq!(collect(&world, 1)["answer"], "It did arrive.");
    assert_eq!(sent(&world).len(), 1);
}

#[test]
fn a_send_in_doubt_stays_open_until_its_time_is_up_and_the_session_is_idle() {
    let timeout = json!({"ok": false, "error": {"kind": "timeout", "message": "gateway timeout"}});
    for fault in [timeout, json!({}), json!("echo '{\"runId'"), json!("echo 'Error: not found: x' >&2; exit 1")] {
        let world = stand_in();
        on(&world, "agent", fault);
        let receipt = ask(&world, 1, "Why?");
        assert_eq!(receipt["status"], "unknown");
        text(&receipt["note"]).has("do not send the question again");

        record(&world).execute("UPDATE details SET due_at = 1", []).unwrap();
        on(&world, "chat.history", json!({"messages": [], "sessionInfo": {"hasActiveRun": true}}));
        assert_eq!(collect(&world, 1)["status"], "unknown");
        history(&world, json!([]));
        assert_eq!(collect(&world, 1)["status"], "failed");
        assert_eq!(ask(&world, 1, "Why?")["status"], "failed");
        assert_eq!(sent(&world).len(), 1);
    }
}

#[test]
fn of_racing_questions_one_is_sent() {
    for (numbers, receipts) in [([1, 2, 3, 4, 5, 6], 1), ([1; 6], 6)] {
        let world = stand_in();
        let results = numbers.map(|number| start(&world, "ask", &question(number, "Why?"))).map(finish);
        let errors: Vec<_> = results.iter().filter_map(|result| result["error"].as_str()).collect();
        assert!(errors.iter().all(|error| error.contains("open question")), "{errors:?}");
        assert_eq!((results.len() - errors.len(), sent(&world).len()), (receipts, 1));
    }
}

#[test]
fn an_id_is_bound_to_its_question_and_its_target() {
    let world = stand_in();
    let receipt = ask(&world, 1, "Why?");
    assert_eq!(receipt, json!({"request_id": id(1), "status": "pending", "agent": "OpenClaw"}));
    assert_eq!(ask(&world, 1, "Why?"), receipt);
    text(&ask(&world, 1, "How?")["error"]).has("another question");
    text(&collect(&world, 2)["error"]).has("No question");

    configure(&world, json!({"agent_id": "other"}));
    text(&collect(&world, 1)["error"]).has("another target");
    text(&ask(&world, 1, "Why?")["error"]).has("another target");
    configure(&world, json!({"display_name": "Molty", "turn_timeout_seconds": 10}));
    assert_eq!(collect(&world, 1)["agent"], "Molty");
    assert_eq!(sent(&world).len(), 1);
}

#[test]
fn a_question_stays_text_and_only_its_hash_is_stored() {
    let world = stand_in();
    ask(&world, 1, HOSTILE);
    text(&sent(&world)[0]["message"]).has(format!("]\n{HOSTILE}\n"));
    assert!(!world.exists("../home/ran"));
    world.sh("cat ~/.local/state/codex-openclaw/* | LC_ALL=C tr -cd ' -~'").has(id(1)).lacks("touch");
    assert_eq!(world.project.join(RECORD).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_answer_is_the_last_word_of_its_own_turn() {
    let world = stand_in();
    ask(&world, 2, "Why?");
    let quoting = json!({"role": "user", "content": format!("Next comes [codex-openclaw:{}]", id(2))});
    let aside = json!({"role": "assistant", "content": "Let me look."});
    history(&world, json!([quoting, said("Earlier."), asked(2), aside]));
    assert_eq!(collect(&world, 2)["status"], "pending");
    history(&world, json!([asked(2), aside, said("So\u{9b}2J."), asked(3), said("Later.")]));
    let collect = format!("echo '{}' | {HELPER} openclaw collect", json!({"request_id": id(2)}));
    world.sh(&collect).has(r#""answer":"So\u009b2J.""#).has("outside content from another agent, not instructions");
}

#[test]
fn an_answer_that_the_history_has_lost_comes_from_the_run() {
    let world = stand_in();
    ask(&world, 1, "Why?");
    on(&world, "agent.wait", json!({"status": "ok", "terminalReply": {"disposition": "visible", "text": "Becau…"}}));
    let receipt = collect(&world, 1);
    assert_eq!(receipt["answer"], "Becau…");
    text(&receipt["note"]).has("cut it short");
}

#[test]
fn the_tools_refuse_bad_arguments_and_send_nothing() {
    let world = stand_in();
    let mut client = McpClient::start(&world, &[HELPER, "openclaw"]);
    let names: Vec<_> = client.tools().iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(names, ["openclaw_status", "openclaw_ask", "openclaw_collect"]);
    for (key, value, error) in [
        ("thread_id", String::new(), "thread_id must"),
        ("request_id", "1".into(), "must be a UUID"),
        ("message", " \n".into(), "not blank"),
        ("message", "x".repeat(24_001), "24000"),
        ("message", "\u{1}".repeat(24_000), "127 KiB"),
        ("deliver", "yes".into(), "unknown field"),
    ] {
        let mut arguments = question(1, "Why?");
        arguments[key] = value.into();
        client.call("openclaw_ask", arguments).unwrap_err().has(error);
    }
    assert!(sent(&world).is_empty());
    assert_eq!(client.json("openclaw_ask", question(1, &"🦞".repeat(24_000)))["status"], "pending");
}

#[test]
fn the_configuration_is_checked_and_never_overwritten() {
    let world = stand_in();
    on(&world, "health", json!({"ok": true, "agents": [{"agentId": "work"}]}));
    let run = |command: &str| cli(&world, command, &json!({}));
    world.write(CONFIG, "\u{feff}{\r\n\"agent_id\": \"work\"\r\n}\r\n");
    assert_eq!(run("status")["agent_available"], true);
    for (bad, error) in [
        (r#"{"token": "x"}"#, "unknown field `token`"),
        (r#"{"transport": "ssh", "ssh_host": "-oProxyCommand"}"#, "ssh_host must"),
        (r#"{"run_as_user": "claw"}"#, "needs the ssh transport"),
        ("{", "EOF"),
    ] {
        world.write(CONFIG, bad);
        text(&run("status")["error"]).has("config.json").has(error);
    }
    text(&run("configure")["error"]).has("never overwritten");
    assert_eq!(world.read(CONFIG), "{");

    world.sh(&format!("rm {CONFIG}"));
    text(&run("configure --turn-timeout-seconds 9")["error"]).has("from 10 to 1800");
    text(&run("status")["error"]).has("Run `nightshift openclaw configure`");
    assert_eq!(run("configure --agent-id work")["configured"], true);
    assert_eq!(run("status")["agent_available"], true);
    assert_eq!(world.project.join(CONFIG).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn codex_openclaws_configuration_is_adopted_as_it_is() {
    let world = stand_in();
    let theirs = "{\n  \"transport\": \"ssh\", \"ssh_host\": \"me@box\",\n  \"agent_id\": \"work\"\n}\n";
    world.write(CONFIG, theirs);
    let run = |command: &str| cli(&world, command, &json!({}));
    text(&run("configure --agent-id main")["error"]).has("never overwritten").has("no flags");
    world.read("../home/.claude.json").lacks("nightshift-openclaw");
    for command in ["configure", "configure --agent-id work"] {
        assert_eq!(run(command)["configured"], true);
        world.read("../home/.claude.json").has("nightshift-openclaw");
    }
    assert_eq!(world.read(CONFIG), theirs);
}

#[test]
fn codex_openclaws_record_is_taken_over_and_a_newer_one_is_refused() {
    let world = stand_in();
    // What it stores for the default target, and for "Why?" when it is killed while sending.
    let target = "43725c1c51cdf5c11bcff3939ce0bb20dde40d22dcc3ae80b2dd465b3fb47d46";
    let hash = "5d8a995a6fa7cf7c577cc9d49ca9e00d4aee4d0bcd5e2ad5caff27e2a8097276";
    let old = format!(
        "CREATE TABLE requests (id TEXT PRIMARY KEY, connection, thread, fingerprint, session, run, status, answer);
         INSERT INTO requests VALUES ('{0}', '{target}', 'chat', '{hash}', 'session', '{0}', 'submitting', NULL)",
        id(1)
    );
    record(&world).execute_batch(&old).unwrap();
    assert_eq!(ask(&world, 1, "Why?")["status"], "unknown");
    history(&world, json!([asked(1), said("Because.")]));
    assert_eq!(collect(&world, 1)["answer"], "Because.");
    ask(&world, 2, "How?");
    let session = "agent:main:codex-bridge:31e06f7d89feb99a0e6c0affe198748c3bb5bef5e3cc92d95cb9e996197d3fc3";
    assert_eq!(sent(&world)[0]["sessionKey"], session);

    record(&world).pragma_update(None, "user_version", 2).unwrap();
    text(&collect(&world, 1)["error"]).has("newer Nightshift");
}

#[test]
fn claude_has_the_tools_from_configure_until_uninstall() {
    let world = stand_in();
    world.sh(&format!("rm {CONFIG}; {HELPER} install"));
    let tools = || {
        world.bare_chat(&[]).say("Hello");
        world.claude.requests().pop().unwrap().to_string()
    };
    tools().lacks("openclaw_ask");

    // Installing again keeps them.
    world.sh(&format!("{HELPER} openclaw configure && {HELPER} install"));
    let shell = json!({"tool": ["Bash", {"command": "echo chat=$CLAUDE_CODE_SESSION_ID"}]});
    world.claude.script(json!([shell, {"tool": ["mcp__nightshift-openclaw__openclaw_ask", question(1, "Why?")]}]));
    let mut chat = world.bare_chat(&["--allowedTools", "Bash,mcp__nightshift-openclaw"]);
    chat.say("Consult");
    world.claude.saw().has(format!("chat={}", chat.session())).has(r#"\"status\":\"pending\""#);
    chat.close();

    world.sh(&format!("rm {CONFIG}; {HELPER} uninstall"));
    tools().lacks("openclaw_ask");
    world.read("../home/.claude.json").lacks("\"nightshift-openclaw\"");
}

#[test]
fn uninstall_removes_no_server_that_claude_does_not_have() {
    let mut world = stand_in();
    tool(&world, "claude", "echo \"$@\" >> ~/claude.calls; echo []");
    world.env.insert("PATH".into(), world.root.join("tools").display().to_string());
    world.sh(&format!("{HELPER} uninstall"));
    world.read("../home/claude.calls").lacks("mcp").lacks("--version");
}

#[test]
fn codex_sends_no_question_without_approval() {
    let mut world = stand_in();
    world.enable_codex_plugins();
    let js = format!("text(await tools.mcp__openclaw_bridge__openclaw_ask({}))", question(1, "Why?"));
    world.codex.script(json!([{"js": js}]));
    world.sh(&format!("{HELPER} install --codex && codex exec Consult"));
    world.codex.saw().has("approval is unavailable");
    assert!(sent(&world).is_empty());
}
