//! A server of the Messages API stands in, with or without Codex.

use testkit::{Expect, MessagesServer, World, json};

use crate::{AUTO, HELPER, limited, note, task, world};

/// It has no known shape, so only its source can tell that it is a secret.
pub(crate) const KEY: &str = "plum-otter-quartz";

/// Claude is at its limit, Codex is signed out, and the server wants [`KEY`].
fn keyed(settings: &str) -> (World, MessagesServer) {
    let server = MessagesServer::start(Some(KEY));
    let mut world = limited(&format!("{settings}\n{}key_env = \"NIGHT\"\n", server.entry("sonnet")));
    world.env.insert("NIGHT".into(), KEY.into());
    world.sign_out();
    (world, server)
}

fn remove_codex(world: &mut World) {
    let claude = world.sh("command -v claude");
    testkit::tool(world, "claude", &format!("exec {} \"$@\"", claude.trim()));
    world.env.insert("PATH".into(), format!("{}/tools:/usr/bin:/bin", world.root.display()));
    assert_eq!(world.sh("command -v codex; true"), "");
}

#[test]
fn a_key_covers_in_the_turn_and_claude_is_told() {
    let (world, server) = keyed("");
    world.claude.restore();
    world.write(".env", "STRIPE_KEY=sk_live_0123456789abcdefghij\n");
    world.claude.script(json!([{"tool": ["Read", {"file_path": world.project.join(".env")}]}, {"limit": 25}]));
    server.script(json!([
        {"thinking": "Two things.", "tools": [
            ["Bash", {"command": "sh -c 'echo x > made; echo x > ~/outside'"}],
            ["Agent", task("Count the files")],
        ]},
        {"text": "All done.", "cached_tokens": 7_000},
    ]));
    server.script_for(
        "Count the files",
        json!([{"shell": "ls"}, {"tool": ["SubagentHandback", {"message": "Two files."}]}]),
    );
    let mut chat = world.chat_with(AUTO);
    chat.say("Work").has("All done.").has("sonnet at 127.0.0.1").lacks("Codex");
    server.saw().has("STRIPE_KEY").lacks("sk_live_0123").has("Two files.");
    assert!(world.exists("made") && !world.exists(world.home.join("outside")));
    assert!(world.codex.requests().is_empty());
    server.headers().lacks("sk-ant-oat").lacks("oauth");
    chat.say("/nightshift report").has("sonnet at 127.0.0.1").has("made").has("7k cached");

    world.claude.wait_for_reset();
    chat.say("Back").has("Claude here.");
    note(&world).has("sonnet at 127.0.0.1").has("made");
    chat.say("/nightshift undo confirm");
    assert!(!world.exists("made"));
}

#[test]
#[ignore = "slow"]
fn the_key_is_in_no_file_message_or_child() {
    let (world, server) = keyed("retry_timeout = 1");
    world.claude_settings(json!({"permissions": {"allow": ["Bash(printenv NIGHT)"]}}));
    server.script(json!([{"shell": "sh -c 'env > seen'"}, {"shell": "printenv NIGHT"}]));
    let mut chat = world.chat_with(AUTO);
    chat.say("Work").has("sonnet here.");
    world.read("seen").has("PATH=").lacks(KEY);
    json!(server.requests()).to_string().lacks(KEY);
    let children: Vec<_> = world.processes().into_iter().filter(|it| it.command.contains(" supervise ")).collect();
    for child in children.iter().filter(|_| cfg!(target_os = "linux")) {
        world.sh(&format!("tr '\\0' '\\n' < /proc/{}/environ; true", child.pid)).lacks(KEY);
    }
    server.set_key("another");
    chat.say("More").has("refuses the key").lacks(KEY);
    chat.close();
    assert_eq!(world.sh(&format!("grep -rl {KEY} ~/.local ~/.config ~/.codex; true")), "");
}

#[test]
#[ignore = "slow"]
fn a_key_command_is_run_once_and_again_when_its_key_is_refused() {
    let server = MessagesServer::start(Some(KEY));
    let command = r#"key_command = ["sh", "-c", "echo >> asked; cat vault"]"#;
    let world = limited(&format!("use_plan = false\n{}{command}", server.entry("sonnet")));
    let mut chat = world.chat();
    chat.say("Work").has("`key_command` has failed").has("vault");
    world.write(world.home.join("vault"), format!("\u{feff}{KEY}\r\nlogin: me\r\n"));
    chat.say("Work").has("sonnet here.");
    chat.say("More").has("sonnet here.");
    assert_eq!(world.read(world.home.join("asked")), "\n\n");
    server.set_key("rotated");
    world.write(world.home.join("vault"), "rotated");
    chat.say("Again").has("sonnet here.");
}

#[test]
#[ignore = "slow"]
fn with_no_codex_at_all_it_covers_and_commands_are_asked_about() {
    let (mut world, server) = keyed("");
    remove_codex(&mut world);
    world.sh(&format!("{HELPER} install --no-voice"));
    world.sh(&format!("{HELPER} doctor")).has("has its key").has("5M").has("note  Codex").lacks("FAIL");
    world.sh(&format!("{HELPER} uninstall"));
    let write = json!(["Write", {"file_path": world.project.join("written"), "content": "x"}]);
    server.script(json!([{"tool": write}, {"shell": "sh -c 'touch made'"}]));
    world.chat_with(&["--permission-mode", "acceptEdits"]).say("Work").has("sonnet here.");
    assert!(world.exists("written") && !world.exists("made"));

    server.script(json!([{"shell": "sh -c 'touch made'"}]));
    let terminal = world.terminal(120, AUTO);
    terminal.type_line("Work");
    crate::approve(&terminal, "Do you want").has("touch made");
    terminal.wait_for("sonnet here.");
    assert!(world.exists("made"));
}

#[test]
#[ignore = "slow"]
fn the_trial_asks_each_server() {
    let (mut world, server) = keyed("");
    world.sh(&format!("{HELPER} install --no-voice"));
    server.script(json!([{"shell": "cat notes.txt"}]));
    server.answer_with(|request| json!({"text": request["messages"].as_array().unwrap().last().unwrap().to_string()}));
    let said = world.sh(&format!("{HELPER} doctor --live; true"));
    said.has("note  Login").has("1 source").has("The fallback sonnet at").has("ok    Read").has("FAIL  Patch");
    world.env.remove("NIGHT");
    world.sh(&format!("{HELPER} doctor; true")).has("Set NIGHT where you start").has("FAIL  Login");
}

#[test]
#[ignore = "slow"]
fn it_judges_and_compacts_and_waits_as_long_as_it_is_told() {
    let (world, server) = keyed("");
    server
        .script(json!([{"status": 429, "headers": {"retry-after": "6"}}, {"text": "Waited."}, {"text": "The gist."}]));
    let mut chat = world.chat();
    let began = std::time::Instant::now();
    chat.say("Work").has("Waited.");
    assert!(began.elapsed().as_secs() >= 6 && server.requests().len() == 2);
    chat.say("/compact");
    chat.say("More").has("sonnet here.");
    server.saw().has("The gist.");

    server.script(json!([{"text": "Reached."}, {"text": r#"{"ok": true, "reason": "It is said so."}"#}]));
    chat.say("/goal say that it is reached").has("Reached.");
    assert_eq!(server.requests().len(), 6);
}

#[test]
#[ignore = "slow"]
fn a_project_cannot_name_a_source_and_a_bad_entry_leaves_claude_working() {
    let (world, server) = keyed("");
    let other = MessagesServer::start(None);
    world.write(".nightshift.toml", format!("{}first = true", other.entry("planted")));
    world.chat().say("Work");
    world.write(".nightshift.toml", "enabled = false");
    world.chat().say("Work");
    assert!(other.requests().is_empty() && server.requests().is_empty());

    world.claude.restore();
    world.write(".nightshift.toml", "");
    world.settings("\n[[fallback]]\nurl = \"http://example.com\"\nkey_env = \"NIGHT\"\nmodel = \"m\"");
    let mut chat = world.chat();
    chat.say("Work").has("Claude here.");
    chat.say("/nightshift status").has("line 2").has("https");
}

#[test]
#[ignore = "slow"]
fn an_outage_is_covered_only_on_request_and_claude_is_asked_again() {
    let mut world = world();
    world.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "1".into());
    world.claude.answer_with(|_| json!({"status": 529}));
    world.chat().say("Work").lacks("Codex here.");
    world.settings("outages = true");
    let mut chat = world.chat();
    chat.say("Work").has("Codex here.");

    world.claude.answer_with(|_| json!({}));
    testkit::eventually("Claude's return", 150, || {
        std::thread::sleep(std::time::Duration::from_secs(5));
        chat.say("More").text.contains("Claude here.")
    });
    note(&world).lacks("usage limit");
    world.claude.set_reachable(false);
    chat.say("Work").has("Codex here.");
}
