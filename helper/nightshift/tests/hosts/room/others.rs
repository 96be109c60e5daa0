//! Real Gemini CLI, OpenCode and Copilot CLI in a room. Cursor does not run offline, so it is given as documented.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use testkit::{Expect, Gemini, Value, World, hosts, json};

use super::{Caller, hostless, project, refused};

/// An installed agent whose model is scripted.
struct Agent<'a> {
    title: &'a str,
    /// Runs one turn, given the prompt.
    command: &'a str,
    /// The steps that replace a text in `src/user.ts`.
    edit: &'a dyn Fn(&str, &str) -> Vec<Value>,
    write: Value,
    shell: &'a str,
    /// What the names of the room's tools start with.
    tools: &'a str,
    script: &'a dyn Fn(Value),
    saw: &'a dyn Fn() -> String,
}

/// A world with `program` on its PATH. All that is not for loopback goes to one of its servers, which refuses it.
fn installed(name: &str, package: &str, program: &str, variables: &[(&str, &str)]) -> World {
    let mut world = project();
    let os = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    let platform = format!("{os}-{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" });
    let program = hosts::npm(name, &[package]).join("node_modules").join(program.replace("PLATFORM", &platform));
    symlink(program, world.root.join("tools").join(name)).unwrap();
    let proxy = world.claude.url();
    for (name, value) in [("https_proxy", &*proxy), ("http_proxy", &proxy), ("no_proxy", "127.0.0.1,localhost")] {
        world.env.extend([name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned())));
    }
    world.env.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
    world
}

/// Returns what the user saw of the turn in which the agent met another's edit.
fn takes_part(world: &World, agent: Agent) -> String {
    let run = |steps: Vec<Value>, prompt: &str| {
        (agent.script)(steps.into());
        (world.sh(&format!("{} '{prompt}' 2>&1", agent.command)), (agent.saw)().replace("\\\"", "\""))
    };
    world.sh("nightshift room join --name ana").has(format!("{}: takes part", agent.title));
    world.sh("nightshift room status").has(format!("{}: the hooks are in place", agent.title));
    let bo = Caller::new(world, "bo");
    bo.prompt("Make save return twenty");
    bo.edit("src/user.ts", "return 2", "return 20");

    let claim = json!({"tool": [format!("{}claim_work", agent.tools), {"task": "Rework saving", "paths": ["src"]}]});
    let shell = json!({"tool": [agent.shell, {"command": "echo two >> README.md; false", "description": "Adds"}]});
    let steps = [vec![claim], (agent.edit)("return 20", "return 21"), vec![agent.write, shell]].concat();
    let (shown, saw) = run(steps, "Add one to it");
    saw.has("HEADS-UP").has("It overlaps no other claim").lacks("CLAIMED").lacks("OVERLAP");
    saw.has("[Nightshift room: ACTIVE COLLISION] \"bo\" with Claude edited").has("the same names: \"save\"");
    assert_eq!(saw.matches("ACTIVE COLLISION").count(), 1);

    let by = format!("STALE READ] \"ana\" with {}", agent.title.trim_end_matches(" CLI"));
    testkit::eventually("the chat's end", 10, || world.sh("nightshift room status").contains("ended"));
    bo.check("src/user.ts", "return 1").has(&by).has("touching save\". Task: \"Add one to it\".").lacks("CLAIMED");
    bo.check("made.py", "").has("created, +1/-0 lines, touching made");
    bo.check("README.md", "one").has(&by).has("by a shell command");

    world.sh("nightshift room join --strict");
    run((agent.edit)("return 21", "return 22"), "Again").1.has("stopped once, and was not made");
    world.read("src/user.ts").has("return 21");

    world.sh("nightshift room leave");
    run((agent.edit)("return 21", "return 22"), "Alone").1.lacks("Nightshift room");
    world.read("src/user.ts").has("return 22");
    shown
}

#[test]
#[ignore = "slow: installs Gemini CLI"]
fn gemini_cli() {
    let model = Gemini::start();
    let variables = [
        ("GEMINI_API_KEY", "made-up"),
        ("GOOGLE_GEMINI_BASE_URL", &model.url()),
        ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
    ];
    let world = installed("gemini", "@google/gemini-cli@0.72.0", "@google/gemini-cli/bundle/gemini.js", &variables);
    let settings =
        json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}});
    world.write(world.home.join(".gemini/settings.json"), settings.to_string());
    let edit = |old: &str, new: &str| {
        let input = json!({"file_path": "src/user.ts", "old_string": old, "new_string": new, "instruction": "Count"});
        vec![json!({"tool": ["replace", input]})]
    };
    let agent = Agent {
        title: "Gemini CLI",
        command: "gemini --model gemini-2.5-pro --yolo --prompt",
        edit: &edit,
        write: json!({"tool": ["write_file", {"file_path": "made.py", "content": "def made(): pass\n"}]}),
        shell: "run_shell_command",
        tools: "mcp_nightshift-room_",
        script: &|steps| model.script(steps),
        saw: &|| model.saw(),
    };
    takes_part(&world, agent).has("[Nightshift room: OVERLAP]");
}

#[test]
#[ignore = "slow: installs OpenCode"]
fn opencode() {
    let off = ["MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]
        .map(|name| format!("OPENCODE_DISABLE_{name}"));
    let variables: Vec<_> = off.iter().map(|name| (&**name, "1")).chain([("npm_config_offline", "true")]).collect();
    let world = installed("opencode", "opencode-ai@1.19.5", "opencode-PLATFORM/bin/opencode", &variables);
    let options = json!({"baseURL": format!("{}/v1", world.claude.url()), "apiKey": "made-up"});
    let config = json!({"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": {"options": options}}});
    world.write(world.home.join(".config/opencode/opencode.json"), config.to_string());
    let file = world.project.join("src/user.ts");
    let edit = |old: &str, new: &str| {
        let edit = json!({"tool": ["edit", {"filePath": file, "oldString": old, "newString": new}]});
        vec![json!({"tool": ["read", {"filePath": file}]}), edit]
    };
    let agent = Agent {
        title: "OpenCode",
        // `run` would put a prompt with spaces in quotation marks.
        command: "words() { opencode run $1; }; words",
        edit: &edit,
        write: json!({"tool": ["write", {"filePath": world.project.join("made.py"), "content": "def made(): pass\n"}]}),
        shell: "bash",
        tools: "nightshift-room_",
        script: &|steps| world.claude.script(steps),
        saw: &|| world.claude.saw(),
    };
    takes_part(&world, agent);

    // Only its terminal shows a notice.
    world.sh("nightshift room join --name ana");
    Caller::new(&world, "bo").edit("src/user.ts", "return 1", "return 10");
    let reply = json!({"tool": ["nightshift-room_reply_to_teammate", {"message_id": "msg_1", "text": "Hi"}]});
    world.claude.script([edit("return 22", "return 23"), vec![reply]].concat().into());
    let terminal = world.shell(160, "opencode --prompt Edit");
    testkit::eventually("the question", 120, || terminal.screen().contains("Permission required"));
    terminal.keys(&["Enter"]);
    terminal.wait_for("Nightshift room: OVERLAP");
}

#[test]
#[ignore = "slow: installs Copilot CLI"]
fn copilot_cli() {
    let variables = [
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_PROVIDER_TYPE", "anthropic"),
        ("COPILOT_PROVIDER_API_KEY", "made-up"),
        ("COPILOT_MODEL", "claude-sonnet-4.5"),
    ];
    let mut world = installed("copilot", "@github/copilot@1.0.102", "@github/copilot-PLATFORM/copilot", &variables);
    world.env.insert("COPILOT_PROVIDER_BASE_URL".into(), world.claude.url());
    let file = world.project.join("src/user.ts");
    let agent = Agent {
        title: "Copilot CLI",
        command: "copilot --allow-all-tools --prompt",
        edit: &|old, new| vec![json!({"tool": ["edit", {"path": file, "old_str": old, "new_str": new}]})],
        write: json!({"tool": ["create", {"path": world.project.join("made.py"), "file_text": "def made(): pass\n"}]}),
        shell: "bash",
        tools: "nightshift-room-",
        script: &|steps| world.claude.script(steps),
        saw: &|| world.claude.saw(),
    };
    takes_part(&world, agent).has("[Nightshift room: OVERLAP]");
}

/// What the command that Cursor's settings have for `event` prints.
fn cursor(world: &World, event: &str, mut payload: Value) -> Value {
    let settings: Value = serde_json::from_str(&world.read(world.home.join(".cursor/hooks.json"))).unwrap();
    assert_eq!(settings["version"], 1);
    payload["hook_event_name"] = event.into();
    payload["conversation_id"] = "talk".into();
    payload["workspace_roots"] = json!([world.project]);
    payload["cwd"] = "".into();
    let mut sh = world.command("/bin/sh");
    sh.args(["-c", settings["hooks"][event][0]["command"].as_str().unwrap()]).current_dir(world.home.join(".cursor"));
    let mut hook = sh.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _ = hook.stdin.take().unwrap().write_all(payload.to_string().as_bytes());
    serde_json::from_slice(&hook.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn cursors_documented_payloads_are_answered_in_its_words() {
    let world = hostless();
    world.sh("mkdir ~/.cursor && nightshift room join --name ana").has("Cursor: takes part").lacks("Gemini");
    let bo = Caller::new(&world, "bo");
    bo.edit("src/user.ts", "return 2", "return 20");
    assert_eq!(cursor(&world, "beforeSubmitPrompt", json!({"prompt": "Add one"})), json!({}));
    let content = world.read("src/user.ts").replace("20", "21");
    let call = json!({"tool_name": "Write", "tool_use_id": "a\nb", "tool_input": {"file_path": "src/user.ts", "content": content}});
    assert_eq!(cursor(&world, "preToolUse", call.clone()), json!({}));
    world.write("src/user.ts", content);
    cursor(&world, "postToolUse", call)["additional_context"].to_string().has("HEADS-UP").has("the same names");
    cursor(&world, "sessionEnd", json!({"reason": "completed"}));
    bo.check("src/user.ts", "return 1").has("STALE READ] \"ana\" with Cursor").has("touching save").has("Add one");

    world.sh("nightshift room join --strict");
    bo.edit("README.md", "one", "two");
    let call = json!({"tool_name": "Shell", "tool_use_id": "c", "tool_input": {"command": "rm README.md"}});
    let refusal = cursor(&world, "preToolUse", call.clone());
    assert_eq!(refusal["permission"], "deny");
    refusal["agent_message"].to_string().has("stopped once");

    let folder = world.project.to_str().unwrap();
    let elsewhere = ["/bin/sh", "-c", "cd / && exec nightshift room mcp \"$0\"", folder];
    assert_eq!(testkit::McpClient::start(&world, &elsewhere).tools().len(), 10);
    world.sh("rm ~/.local/share/nightshift/room-hook");
    assert_eq!(cursor(&world, "preToolUse", call), json!({}));
}

#[test]
fn leaving_gives_the_others_back_every_byte() {
    let world = hostless();
    for name in &["gemini", "opencode", "copilot", "cursor-agent"] {
        testkit::tool(&world, name, "exit 1");
    }
    let files = || {
        world.sh("cd ~ && find .gemini .copilot .cursor .config/opencode -type f 2>/dev/null | sort | xargs tail -n +1")
    };
    let servers = "{\r\n\t// Mine.\r\n\t\"mcpServers\": {\r\n\t\t\"own\": {\"command\": \"true\"}\r\n\t}\r\n}\r\n";
    let own = [
        (".gemini/settings.json", servers),
        (".copilot/mcp-config.json", "{\"mcpServers\": {\"nightshift-room\": {\"command\": \"my-own\"}}}"),
        (".cursor/mcp.json", servers),
        (
            ".cursor/hooks.json",
            "{\n  \"version\": 1,\n  \"hooks\": {\n    \"preToolUse\": [\n      {\"command\": \"mine\"}\n    ]\n  }\n}\n",
        ),
    ];
    for own in [&[][..], &own] {
        for (file, text) in own {
            world.write(world.home.join(file), text);
        }
        let before = files();
        world.sh("nightshift room join");
        let joined = files();
        joined.has("room hook gemini").has("room hook copilot").has("room hook cursor").has("nightshift/room-hook\"\n");
        world.sh("nightshift room join");
        assert_eq!(files(), joined);
        world.sh("nightshift room leave");
        assert_eq!(files(), before);
    }
    world.write(world.home.join(".cursor/mcp.json"), "{");
    let before = files();
    refused(&world, "nightshift room join").has("mcp.json").has("Nothing was changed");
    assert_eq!(files(), before);
}
