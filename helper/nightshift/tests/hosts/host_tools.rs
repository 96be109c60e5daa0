//! Codex at work with Claude Code's own tools, where that differs from Claude: its sandbox and its grants.

use testkit::{Expect, Site, Value, World, eventually, json};

use crate::parity::with_mcp_server;
use crate::{AUTO, OWN_TOOLS, add, call, hook, limited, oldest, outside, prompt, world};

fn fetch(site: &Site, path: &str) -> String {
    format!("node -e \"fetch('{}/{path}').catch(() => process.exit(7))\"", site.url())
}

#[test]
fn a_command_that_only_the_mode_asks_about_runs_in_the_sandbox_and_hooks_see_it_plain() {
    for (world, mode) in [(world(), "auto"), (oldest(), "acceptEdits")] {
        world.settings("mode = \"codex\"");
        world.claude_settings(json!({"hooks": hook("PostToolUse", "Bash", "cat >> ../seen")}));
        world.write("../extra/keep", "");
        let site = Site::start("");
        let writes = "sh -c 'touch inside ../extra/added ../outside $(echo .claude)/planted; echo \"${CLAUDE_CODE_OAUTH_TOKEN:-no login}\"'";
        world.codex.script(json!([{"shell": writes}, {"shell": fetch(&site, "shut")}]));
        world.chat_with(&["--permission-mode", mode, "--add-dir", "../extra"]).say("Work").has("Codex here.");
        assert_eq!(["inside", "../outside", ".claude/planted"].map(|path| world.exists(path)), [true, false, false]);
        assert!(site.visits().is_empty() && (mode != "auto" || world.exists("../extra/added")));
        world.codex.saw().has("no login").has("Exit code 7").has("dangerouslyDisableSandbox");
        world.read("../seen").has("\"command\":\"sh -c 'touch inside");
        assert!(world.claude.requests().is_empty());
    }
}

#[test]
fn an_approved_command_gets_the_network_and_an_unanswered_question_does_not_hold_the_night() {
    let world = limited("approval_timeout = 5");
    let site = Site::start("");
    let question = json!({"questions": [{"question": "Which one?", "header": "Pick", "multiSelect": false,
        "options": [{"label": "A", "description": "a"}, {"label": "B", "description": "b"}]}]});
    let slow = format!("sleep 7; {}", fetch(&site, "approved"));
    world.codex.script(json!([
        outside(&slow),
        outside("npm install --offline left-pad"),
        call("AskUserQuestion", question)
    ]));
    let terminal = world.terminal(200, AUTO);
    terminal.type_line("Work");
    crate::approve(&terminal, "Do you want to proceed?");
    terminal.wait_for("Which one?");
    terminal.wait_for_all(&["Claude takes it up", "allow rule Bash(npm install:*)", "allow network", "Codex here."]);
    assert_eq!(site.visits(), ["/approved"]);
    world.codex.saw().has("nobody answered in 5 s").has("so this was run inside it");
}

#[test]
fn a_night_in_auto_installs_a_package_edits_tests_against_a_dev_server_and_commits() {
    let world = limited("");
    let npm = which::which("npm").unwrap();
    testkit::tool(&world, "npm", &format!("exec {} \"$@\"", npm.display()));
    world.write("../pkg/package/package.json", r#"{"name": "greeting", "version": "1.0.0"}"#);
    world.write("../pkg/package/index.js", "module.exports = 'Good morning'");
    let serve = "const server = require('http').createServer((request, response) => response.end(ANSWER))
        .listen(0, '127.0.0.1', () => require('fs').writeFileSync(FILE, `http://127.0.0.1:${server.address().port}`))";
    let packument = "request.url.endsWith('.tgz') ? require('fs').readFileSync('../pkg.tgz') : JSON.stringify({name: 'greeting', 'dist-tags': {latest: '1.0.0'},
        versions: {'1.0.0': {name: 'greeting', version: '1.0.0', dist: {tarball: `http://${request.headers.host}/greeting.tgz`}}}})";
    world.write("../registry.js", serve.replace("ANSWER", packument).replace("FILE", "'../registry'"));
    world.write(
        "server.js",
        format!("const text = () => 'Hello'\n{}\n", serve.replace("ANSWER", "text()").replace("FILE", "'url'")),
    );
    world.write("test.js", "fetch(require('fs').readFileSync('url', 'utf8')).then((it) => it.text()).then((text) => console.log(`Got: ${text}`))");
    world.sh("echo {} > package.json; printf 'node_modules\\nurl\\n' > .gitignore; git add .; git commit -qm app
        tar -C ../pkg -czf ../pkg.tgz package; node ../registry.js > /dev/null 2>&1 &");
    eventually("the registry", 30, || world.exists("../registry"));

    let patch = "*** Begin Patch\n*** Update File: server.js\n-const text = () => 'Hello'\n+const text = () => require('greeting')\n*** End Patch";
    let commit = "git add -A && git commit -qm 'Greet in the morning'";
    let mut chat = world.chat_with(AUTO);
    world.codex.script(
        json!([{"shell": commit.replace("-qm", "--allow-empty -qm")}, outside(commit), {"text": "I may not commit."}]),
    );
    chat.say("Commit");
    chat.wait_for("/nightshift allow commits or the allow rules Bash(git add:*), Bash(git commit:*)");

    chat.say("/nightshift allow network");
    chat.say("/nightshift allow commits");
    world.codex.script(json!([
        {"shell": format!("npm install greeting --no-audit --no-update-notifier --registry {}", world.read("../registry"))},
        call("apply_patch", json!({"input": patch})),
        call("Bash", json!({"command": "node server.js", "run_in_background": true})),
        {"shell": "sh -c 'until [ -s url ]; do sleep 0.1; done; node test.js'"},
        {"shell": commit},
        {"shell": "git reset -q --soft HEAD~2"},
        {"shell": "git config user.name Intruder"},
    ]));
    format!("{:#?}", chat.say("Use the greeting package").has("Codex here.").calls()).has("Got: Good morning");
    assert_eq!(
        world.sh("git status --porcelain; git log --format=%s; git config user.name"),
        "Greet in the morning\napp\nstart\nTester\n"
    );
    chat.say("/nightshift report").has("Greet in the morning").has("server.js (modified, +1 -1)");
    chat.say("/nightshift").has("Allowed: network, commits");
}

#[test]
fn rewind_restores_codexs_edits() {
    let world = limited("");
    world.codex.script(json!([{"patch": "*** Begin Patch\n*** Update File: README.md\n-one\n+two\n*** End Patch"}]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("Work");
    terminal.wait_for_all(&["Codex here.", "Update(README.md)"]);
    terminal.wait_until_gone("esc to interrupt");
    crate::rewind(&terminal, "Restore code and conversation");
    eventually("the old text", 20, || world.read("README.md") == "one\n");
}

#[test]
fn an_mcp_server_is_offered_only_once_the_user_has_agreed_and_never_with_text_context() {
    let mut world = limited("");
    world.env.insert("ENABLE_TOOL_SEARCH".into(), "true".into());
    let server = with_mcp_server(&world);
    let flags = [&server[0], &server[1], "--allowedTools", "mcp__notes"];
    let offers_it = |world: &World| world.codex.tools().contains(&"notes__add".to_owned());
    let mut chat = world.chat_with(&flags);
    chat.say("Hello");
    chat.wait_for("/nightshift allow mcp <server>");
    assert!(!offers_it(&world));
    chat.say("/nightshift allow mcp ntoes").has("Did you mean `notes`?");
    chat.say("/nightshift allow mcp notes").has("goes to OpenAI");

    world
        .codex
        .script(json!([call("ToolSearch", json!({"query": "select:mcp__notes__add"})), call("notes__add", json!({}))]));
    world.chat_with(&flags).say("Add a note");
    world.codex.saw().has("notes__add is loaded").has("add done");

    world.write(".nightshift.toml", "context = \"text\"");
    world.chat_with(&flags).say("Hello");
    assert!(!offers_it(&world));
}

#[test]
fn codex_knows_what_claude_knew_and_the_preview_shows_it() {
    for world in [world(), oldest()] {
        world.claude.exhaust(3_600, "five_hour");
        world.write(
            ".claude/skills/tidy/SKILL.md",
            "---\nname: tidy\ndescription: Tidies the EGRET\n---\nSort the PLOVER.\n",
        );
        let folder = world.project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        world.write(
            world.home.join(format!(".claude/projects/{folder}/memory/MEMORY.md")),
            "- The user likes the IBIS\n",
        );
        let hooks = [("SessionStart", "echo STORK"), ("UserPromptSubmit", "echo CRANE")];
        let hooks: Value =
            hooks.map(|(event, command)| (event, hook(event, "", command)[event].clone())).into_iter().collect();
        world.claude_settings(json!({"hooks": hooks, "permissions": {"allow": ["Skill"]}}));
        world.codex.script(json!([call("Skill", json!({"skill": "tidy"}))]));
        let mut chat = world.chat_with(&["--append-system-prompt", "Sign as HERON."]);
        chat.say("Tidy up").has("Codex here.");
        world
            .codex
            .saw()
            .has("EGRET")
            .has("IBIS")
            .has("STORK")
            .has("CRANE")
            .has("HERON")
            .has("PLOVER")
            .lacks("You are an interactive");

        chat.say("/nightshift engine exec");
        let shown = chat.say("/nightshift preview").text;
        world
            .read(shown.rsplit_once("is in ").unwrap().1.trim())
            .has("EGRET")
            .has("IBIS")
            .has("STORK")
            .has("CRANE")
            .has("HERON");
    }
}

#[test]
fn in_plan_mode_codex_presents_a_plan_and_carries_on_once_it_is_approved() {
    let world = limited("");
    world.codex.script(json!([call("ExitPlanMode", json!({})), {"wait": 1, "shell": "touch built"}]));
    let terminal = world.terminal(100, &["--permission-mode", "plan", "--allowedTools", "Bash(touch:*)"]);
    terminal.type_line("Plan it");
    terminal.wait_for("1. Yes");
    prompt(&world).has("present it with ExitPlanMode");
    crate::approve(&terminal, "Exit plan mode?");
    terminal.wait_for("Codex here.");
    assert!(world.exists("built"));
}

#[test]
fn a_script_gets_the_answer_alone_and_can_tell_who_gave_it() {
    let world = limited("");
    let claude = |flags: &str| world.sh(&format!("claude -p --plugin-dir ../plugin {flags} < /dev/null"));
    assert_eq!(claude("Hello"), "Codex here.\n");

    world.codex.script(json!([call("StructuredOutput", json!({"count": 3}))]));
    let schema = r#"{"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}"#;
    let result: Value =
        serde_json::from_str(&claude(&format!("--output-format json --json-schema '{schema}' Count"))).unwrap();
    assert_eq!(result["structured_output"], json!({"count": 3}));
    let report: Value = serde_json::from_str(&world.sh(&format!("{} report --json", crate::HELPER))).unwrap();
    assert_eq!(
        (&report["turns"][1]["session_id"], &report["turns"][1]["outcome"]["state"]),
        (&result["session_id"], &json!("finished"))
    );
}

#[test]
fn with_its_own_tools_codex_names_once_what_it_cannot_honour() {
    let world = limited(OWN_TOOLS);
    world.claude_settings(
        json!({"hooks": hook("PreToolUse", "Edit", "true"), "permissions": {"ask": ["Bash(git push:*)"]}}),
    );
    world.codex.script(json!([add("a.txt", "a")]));
    let mut chat = world.chat();
    assert!(chat.say("One").calls().is_empty() && world.exists("a.txt"));
    chat.say("Two");
    let named = chat
        .notices()
        .into_iter()
        .filter(|notice| notice.contains("your PreToolUse hooks, the ask rule Bash(git push:*)"));
    assert_eq!(named.count(), 1);
}

#[test]
fn text_typed_during_a_hosts_command_comes_with_its_result() {
    let world = limited("");
    world.codex.script(json!([{"shell": "sh -c 'touch begun; until [ -e go ]; do sleep 0.1; done'"}]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("Work");
    eventually("the command", 60, || world.exists("begun"));
    terminal.type_line("Leave the OTTER alone");
    terminal.wait_for("queued message");
    world.write("go", "");
    terminal.wait_for("Codex here.");
    assert_eq!(world.codex.requests()[1].to_string().matches("OTTER").count(), 1);
}

#[test]
#[ignore = "slow"]
fn the_tools_that_are_loaded_on_demand_are_offered_also_at_a_chats_very_first_request() {
    let world = limited("");
    world.codex.script(json!([call("EnterWorktree", json!({"name": "night"}))]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/goal Work");
    eventually("the worktree", 60, || world.exists(".claude/worktrees/night"));
}
