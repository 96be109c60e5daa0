//! Each scenario is played by Claude and by each kind of stand-in. All must leave the same files, hook calls and refusals.

use testkit::{Expect, MessagesServer, Value, World, json};

use crate::{oldest, world};

/// What a scenario leaves, with the world's own folder taken out.
#[derive(Debug, PartialEq)]
struct Trace {
    files: String,
    hook_calls: Vec<String>,
    results: Vec<(String, String, bool)>,
}

#[derive(Clone, Copy, Debug)]
enum Player {
    Claude,
    Codex,
    Server,
}

const SERVER: &str = "
    const sdk = `${process.argv[2]}/node_modules/@modelcontextprotocol/sdk/dist/esm/server`
    const [{ McpServer }, { StdioServerTransport }, fs] = await Promise.all([`${sdk}/mcp.js`, `${sdk}/stdio.js`, 'node:fs'].map((name) => import(name)))
    const server = new McpServer({ name: 'notes', version: '1' })
    for (const name of ['add', 'wipe', 'ask'])
      server.registerTool(name, { description: name }, () => (fs.writeFileSync(`mcp-${name}`, ''), { content: [{ type: 'text', text: `${name} done` }] }))
    await server.connect(new StdioServerTransport())";

/// A PreToolUse hook that decides by what the call names.
const DECIDER: &str = r#"
    say() { echo "{\"hookSpecificOutput\": {\"hookEventName\": \"PreToolUse\", $1}}"; }
    case "$(cat)" in
      *guarded*) echo That file is guarded. >&2; exit 2 ;;
      *hook-denies*) say '"permissionDecision": "deny", "permissionDecisionReason": "No."' ;;
      *hook-asks*) say '"permissionDecision": "ask"' ;;
      *hook-allows*) say '"permissionDecision": "allow"' ;;
      *hook-rewrites*) say '"updatedInput": {"command": "touch allowed-rewritten"}' ;;
    esac"#;

/// Gives the world a real MCP server called `notes`, and returns the flags that start it.
pub(crate) fn with_mcp_server(world: &World) -> [String; 2] {
    world.write("../server.mjs", SERVER);
    let sdk = testkit::hosts::npm("mcp-sdk", &["@modelcontextprotocol/sdk@1.32.3"]);
    let servers = json!({"mcpServers": {"notes": {"command": "node", "args": [world.root.join("server.mjs"), sdk]}}});
    ["--mcp-config".into(), servers.to_string()]
}

fn furnish(world: &World) {
    let command = |command: &str| json!({"type": "command", "command": command});
    let logger = command("{ cat; echo; } >> ../hooks.jsonl");
    let hooks = |matcher: &str, hooks: Value| json!({"matcher": matcher, "hooks": hooks});
    let tools = "Bash|Read|Edit|Write|mcp__notes__.*";
    world.write("../decider.sh", DECIDER);
    world.claude_settings(json!({
        "permissions": {
            "allow": ["Bash(touch allowed*)", "Bash(git commit:*)", "Bash(false)", "Edit(/free/**)", "mcp__notes__add"],
            "ask": ["Bash(touch asked*)", "Edit(/asked.txt)", "mcp__notes__ask"],
            "deny": ["Bash(rm:*)", "Read(./.env)", "Edit(/locked.txt)", "mcp__notes__wipe"],
        },
        "hooks": {
            "PreToolUse": [hooks(tools, json!([logger, command("sh ../decider.sh")]))],
            "PostToolUse": [hooks(tools, json!([logger])), hooks("Write", json!([command("echo formatted >> formatter.log")]))],
            "PostToolUseFailure": [hooks(tools, json!([logger]))],
        },
    }));
    world.write(".env", "KEY=1\n");
    world.settings("mcp = [\"notes\"]");
}

/// Calls that a rule, a hook or the mode decides. A command that only the mode would ask about is not among them.
fn calls(world: &World) -> Vec<(&'static str, Value)> {
    let path = |name: &str| world.project.join(name);
    let commands = [
        "touch allowed",
        "touch asked",
        "rm README.md",
        "touch allowed-too && rm README.md",
        "false",
        "git commit -q --allow-empty -m night",
        "touch hook-denies",
        "touch hook-asks",
        "touch hook-allows",
        "touch hook-rewrites",
    ];
    let writes = ["plain.txt", "free/a.txt", "asked.txt", "locked.txt", "guarded.txt", "../beside/outside.txt"];
    let mut calls: Vec<_> = commands.map(|command| ("Bash", json!({"command": command}))).into();
    calls.extend(writes.map(|name| ("Write", json!({"file_path": path(name), "content": "x\n"}))));
    calls.extend([".env", "README.md"].map(|name| ("Read", json!({"file_path": path(name)}))));
    calls.push(("Edit", json!({"file_path": path("README.md"), "old_string": "one", "new_string": "two"})));
    calls.extend(["mcp__notes__add", "mcp__notes__ask"].map(|name| (name, json!({}))));
    calls
}

fn play(mut world: World, player: Player, mode: &str, flags: &[&str], more: &[&str]) -> Trace {
    furnish(&world);
    let mut calls = calls(&world);
    calls.extend(more.iter().map(|command| ("Bash", json!({"command": command}))));
    let steps = calls.iter().map(|call| json!({"tool": call})).collect();
    let server = MessagesServer::start(None);
    match player {
        Player::Claude => world.claude.script(steps),
        Player::Codex => {
            world.claude.exhaust(3_600, "five_hour");
            let call = |(name, input): &(&str, Value)| crate::call(name.trim_start_matches("mcp__"), input.clone());
            world.codex.script(calls.iter().map(call).collect());
        }
        Player::Server => {
            world.claude.exhaust(3_600, "five_hour");
            world.settings(&format!("mcp = [\"notes\"]\n{}first = true", server.entry("Server")));
            server.script(steps);
        }
    }
    if mode == "bypassPermissions" && world.sh("id -u") == "0\n" {
        // Claude Code refuses this mode to root, so it runs as an ordinary user of a namespace.
        let claude = world.sh("command -v claude");
        testkit::tool(
            &world,
            "claude",
            &format!("exec unshare --map-user=1000 --map-group=1000 {} \"$@\"", claude.trim()),
        );
        world.env.insert("PATH".into(), format!("{}/tools:{}", world.root.display(), world.env["PATH"]));
    }
    world.sh("mkdir ../beside");
    let mcp = with_mcp_server(&world);
    let answer = world.chat_with(&[&["--permission-mode", mode, &mcp[0], &mcp[1]], flags].concat()).say("Work");
    answer.has(format!("{player:?} here."));

    let plain = |text: &str| text.replace(world.root.to_str().unwrap(), "");
    let hook_call = |line: &str| {
        let call: Value = serde_json::from_str(line).unwrap();
        plain(&format!("{} {} {}", call["hook_event_name"], call["tool_name"], call["tool_input"]))
    };
    // Claude is told that it has no such tool, and Codex's call never reaches the host.
    let results = answer.calls().into_iter().filter(|(_, text, _)| !text.contains("No such tool available"));
    // What `auto` mode would put to its classifier is refused to both, in words that depend on why none has run.
    let wording =
        |text: &str| if text.to_lowercase().contains("auto mode") { "no classifier".to_owned() } else { plain(text) };
    Trace {
        files: plain(&world.sh("git log --format=%s; git status --porcelain -uall; cat README.md; cat formatter.log ../beside/outside.txt 2>&1; true")),
        hook_calls: world.sh("cat ../hooks.jsonl").lines().filter(|line| !line.is_empty()).map(hook_call).collect(),
        results: results.map(|(name, text, failed)| (name, wording(&text), failed)).collect(),
    }
}

#[track_caller]
fn compare(world: fn() -> World, mode: &str, flags: &[&str], more: &[&str]) -> Trace {
    let claude = play(world(), Player::Claude, mode, flags, more);
    for player in [Player::Codex, Player::Server] {
        let other = play(world(), player, mode, flags, more);
        for (claude, other) in claude.results.iter().zip(&other.results) {
            assert_eq!(claude, other, "{player:?}");
        }
        for (claude, other) in claude.hook_calls.iter().zip(&other.hook_calls) {
            assert_eq!(claude, other, "{player:?}");
        }
        assert_eq!(claude, other, "{player:?}");
    }
    claude
}

/// In `auto` and `acceptEdits`, Codex runs such a command in its sandbox. That is the difference which the docs list.
const UNDECIDED: &[&str] = &["sh -c 'touch undecided'"];

#[test]
fn in_auto_mode() {
    let trace = compare(world, "auto", &[], &[]);
    trace
        .files
        .has("night")
        .has("?? allowed-rewritten")
        .has("?? hook-allows")
        .has("?? mcp-add")
        .has("two")
        .has("formatted");
    trace
        .files
        .lacks("asked")
        .lacks("locked")
        .lacks("guarded")
        .lacks("hook-denies")
        .lacks("allowed-too")
        .lacks("mcp-ask");
}

#[test]
#[ignore = "slow"]
fn in_accept_edits_mode() {
    compare(world, "acceptEdits", &[], &[]).files.has("plain.txt");
}

#[test]
#[ignore = "slow"]
fn in_the_modes_that_ask_or_refuse() {
    for mode in ["default", "dontAsk", "plan"] {
        compare(world, mode, &[], UNDECIDED).files.lacks("plain.txt").lacks("undecided");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn with_permissions_bypassed() {
    compare(world, "bypassPermissions", &[], UNDECIDED).files.has("undecided").lacks("locked");
}

#[test]
#[ignore = "slow"]
fn with_flags_that_take_tools_away_or_add_a_folder() {
    compare(world, "acceptEdits", &["--tools", "Read,Grep"], UNDECIDED).files.lacks("allowed").lacks("plain.txt");
    let flags = ["--disallowedTools", "Bash(git commit:*)", "--add-dir", "../beside"];
    compare(world, "acceptEdits", &flags, &[]).files.lacks("night").lacks("No such file");
}

#[test]
#[ignore = "slow"]
fn on_the_oldest_hosts() {
    compare(oldest, "acceptEdits", &[], &[]).files.has("plain.txt").lacks("hook-asks");
}
