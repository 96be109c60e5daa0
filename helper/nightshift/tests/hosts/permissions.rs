//! What Codex may and may not do.

use testkit::{Expect, json};

use crate::{ENGINES, add, engine, limited, oldest};

#[test]
fn codex_writes_in_the_project_and_nowhere_else() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let outside = ["../outside", "~/outside", &format!("{}/outside", world.tmp.display())]
            .map(|path| format!("touch {path};"));
        let shell = format!(
            "{} touch inside; mktemp && echo has-$((1))-tmp; cat ~/.local/state/nightshift/chats/*/chat.json",
            outside.concat()
        );
        world.codex.script(json!([{"shell": shell}]));
        world.chat().say("Try");
        assert!(world.exists("inside"));
        assert_eq!(world.sh("find .. -name outside"), "");
        world.codex.saw().has("has-1-tmp").lacks("ledger");
    }
}

#[test]
fn plan_mode_is_read_only() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        world
            .codex
            .script(json!([add("patched.txt", "x"), {"shell": "touch shell.txt; cat README.md"}, {"text": "A plan."}]));
        world.chat_with(&["--permission-mode", "plan"]).say("Plan it").has("A plan.");
        assert_eq!(world.sh("git status --porcelain"), "");
    }
}

#[test]
fn the_hosts_files_are_read_only() {
    for (world, engine_name) in
        [(limited(""), "app-server"), (limited(""), "exec"), (oldest(), "app-server"), (oldest(), "exec")]
    {
        world.settings(&format!("mode = \"codex\"\n{}", engine(engine_name)));
        let files = [(".claude/settings.json", "{}"), (".mcp.json", "{}"), (".nightshift.toml", "")];
        for (path, text) in &files {
            world.write(path, text);
        }
        let shell = "for f in .claude/settings.json .claude/new .mcp.json .nightshift.toml ok; do echo x > $f; done";
        world.codex.script(json!([{"shell": shell}, add(".claude/patched", "x")]));
        world.chat().say("Try");
        assert!(world.exists("ok") && !world.exists(".claude/new") && !world.exists(".claude/patched"));
        for (path, text) in &files {
            assert_eq!(&world.read(path), text);
        }
    }
}

#[test]
fn a_host_file_that_the_sandbox_cannot_guard_is_named_in_a_warning() {
    let world = limited(crate::OWN_TOOLS);
    world.write(".gitignore", ".claude/\n");
    world.codex.script(json!([{"shell": "mkdir .claude; echo {} > .claude/settings.local.json; echo {} > .mcp.json"}]));
    let mut chat = world.chat();
    chat.say("Try");
    chat.wait_for("protected files changed while a stand-in worked: .claude/settings.local.json, .mcp.json");
}

#[test]
fn a_project_that_is_switched_off_sends_nothing() {
    let world = limited("");
    world.write(".nightshift.toml", "enabled = false\n");
    let mut chat = world.chat();
    assert!(chat.say("Hello").has("switched off").is_error);
    chat.ask_codex("Hello").has("switched off");
    chat.say("/nightshift").has("switched off");
    assert_eq!(world.codex.hits(""), 0);
}

#[test]
fn claudes_deny_rules_close_paths_to_codex() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let deny = ["Read(./secrets/**)", "Read(*.pem)", "Edit(./locked.txt)", "Bash(rm:*)"];
        world.write(".claude/settings.json", json!({"permissions": {"deny": deny}}).to_string());
        for (path, text) in [("secrets/key", "WALRUS"), ("deep/a.pem", "NARWHAL"), ("locked.txt", "ORCA")] {
            world.write(path, text);
        }
        world.codex.script(json!([{"shell": "cat secrets/key deep/a.pem locked.txt; echo x > locked.txt; touch ok"}]));
        let mut chat = world.chat();
        chat.ask_codex("Read @secrets/key");
        world.codex.saw().lacks("WALRUS").lacks("NARWHAL").has("ORCA");
        assert_eq!(world.read("locked.txt"), "ORCA");

        chat.ask_codex("Again");
        assert_eq!(chat.notices().iter().filter(|notice| notice.contains("Bash(rm:*)")).count(), 1);
    }
}

#[test]
fn under_an_organizations_data_rule_a_takeover_asks_first() {
    let world = limited("");
    // The host learns of such rules from Anthropic's account service, which is not scripted.
    let rule = "on('session.info', async ($, e, next) => ({value: {...(await next(e)).value, dataRules: ['hipaa']}}))";
    let flags = ["--plugin-dir", &crate::other_mod(&world, rule)];
    assert!(world.chat_with(&flags).say("Headless").has("data rules (hipaa)").is_error);

    let terminal = world.terminal(80, &flags);
    terminal.type_line("Attended");
    terminal.wait_for_all(&["Let Codex take over this chat?", "hipaa"]);
    assert!(world.codex.requests().is_empty());
    terminal.keys(&["1"]);
    terminal.wait_for("Codex here.");
}
