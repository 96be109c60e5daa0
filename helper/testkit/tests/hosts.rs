//! The kit against the real hosts, without the plugin.

use std::path::Path;

use testkit::{Expect, Login, Options, World, json};

fn world(login: Login) -> World {
    World::with(Path::new("no-helper"), Options { login, ..Options::default() })
}

#[test]
fn claude_follows_its_script_up_to_the_limit() {
    let world = world(Login::None);
    let write = json!(["Write", {"file_path": world.project.join("new.txt"), "content": "written"}]);
    world.claude.script(json!([{"tool": write}, {"text": "Done."}, {"limit": 3600}]));
    let mut chat = world.bare_chat(&[]);
    assert_eq!(chat.say("Write it.").text, "Done.");
    assert_eq!(world.read("new.txt"), "written");
    assert!(chat.say("More.").has("limit").is_error);
    world.claude.restore();
    chat.say("Again.").has("Claude here.");
    world.claude.saw().has("Write it.");
    chat.close();
}

#[test]
fn the_terminal_takes_a_prompt_and_ends_with_its_world() {
    let world = world(Login::None);
    let terminal = world.bare_terminal(100, &[]);
    terminal.type_line("Hello; there;");
    terminal.wait_for("Claude here.").has("Hello; there;");
    let root = world.root.clone();
    let processes = world.processes();
    assert!(processes.iter().any(|process| process.command.starts_with("claude")), "{processes:?}");
    drop(world);
    assert!(!root.exists());
}

#[test]
fn codex_follows_its_script_with_each_login() {
    for login in [Login::ChatGpt, Login::ApiKey, Login::Provider] {
        let world = world(login);
        let script = r#"MOCK:[{"reasoning": "Hm.", "shell": "echo $((6 * 7))th"}]"#;
        world.sh(&format!("codex exec --sandbox danger-full-access '{script}'")).has("Codex here.");
        world.codex.saw().has("42th");
        assert_eq!(world.codex.requests().len(), 2);
    }
}
