//! What `join` and `leave` do to the hosts' settings.

use testkit::{Expect, World, json};

use super::{Caller, hostless, project, refused};

const FILES: [&str; 3] = [".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"];
const OWN_HOOK: &str = r#"{"hooks": [{"type": "command", "command": "echo mine"}]}"#;

fn settings(world: &World) -> [Option<String>; 3] {
    FILES.map(|file| std::fs::read_to_string(world.home.join(file)).ok())
}

#[test]
fn leaving_gives_back_every_byte() {
    let world = project();
    let tidy = format!(
        "{{\n\t\"zebra\": 1.50,\n\t\"hooks\": {{\n\t\t\"PreToolUse\": [\n\t\t\t{OWN_HOOK}\n\t\t],\n\t\t\"SessionEnd\": []\n\t}}\n}}\n"
    );
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let config = format!("# mine\n{}\n[mcp_servers.own] # kept\ncommand = 'true'\n", world.codex_config());
    for files in [
        [None, None, Some(world.codex_config())],
        [Some(windows(&tidy)), Some(tidy.replace("zebra", "description")), Some(windows(&config))],
    ] {
        for (file, text) in FILES.iter().zip(&files).filter_map(|(file, text)| Some((file, text.as_ref()?))) {
            world.write(world.home.join(file), text);
        }
        world.sh("nightshift room join");
        let joined = settings(&world);
        assert!(joined.iter().flatten().all(|text| text.contains("room-hook")), "{joined:?}");
        world.read(world.home.join(".claude.json")).has("nightshift-room");
        world.sh("nightshift room join --strict").has("strict is on");
        assert_eq!(settings(&world), joined);

        world.sh("nightshift room leave").has("removed");
        assert_eq!(settings(&world), files);
        world.read(world.home.join(".claude.json")).lacks("nightshift-room");
        assert_eq!(world.sh("git status --porcelain --ignored"), "");
    }
}

#[test]
fn a_mistake_in_one_file_changes_none() {
    let world = project();
    world.write(world.home.join(FILES[1]), "{\n\"hooks\": [}");
    let before = settings(&world);
    refused(&world, "nightshift room join").has("hooks.json").has("line 2").has("Nothing was changed");
    assert_eq!(settings(&world), before);
    refused(&world, "nightshift room status").has("nightshift room join");
}

#[test]
fn approvals_outlast_an_upgrade_and_leaving() {
    let world = project();
    world.sh("nightshift room join");
    world
        .sh("nightshift room status")
        .has("Claude Code: the hooks are in place")
        .has("Codex: the hooks are not approved");
    let hooks = world.home.join(FILES[1]);
    let mut own: testkit::Value = serde_json::from_str(&world.read(&hooks)).unwrap();
    own["hooks"]["UserPromptSubmit"]
        .as_array_mut()
        .unwrap()
        .push(serde_json::from_str(&OWN_HOOK.replace("mine", "mine still runs")).unwrap());
    world.write(&hooks, own.to_string());
    world.approve_codex_hooks();

    world.sh("nightshift install --no-voice && nightshift room join");
    world.sh("readlink ~/.local/share/nightshift/room-hook").has("plugin/libexec/nightshift");
    Caller::new(&world, "bo").edit("src/user.ts", "return 1", "return 10");
    world
        .sh("nightshift room status")
        .has("Codex: the hooks are approved")
        .has("\"bo\" with Claude is active")
        .has("src/user.ts");

    world.sh("nightshift uninstall");
    world.read(&hooks).lacks("room-hook");
    world.codex.script(json!([{"text": "Hello."}]));
    world.sh("codex exec Hello");
    world.codex.saw().has("mine still runs");
}

#[test]
fn the_hooks_stay_until_the_last_repository_leaves() {
    let world = hostless();
    refused(&world, "(cd .. && nightshift room join)").has("Git repository");
    world.sh("nightshift room join").has("as tester@example.com").has("Codex: left out");
    world.sh("git init -q ../other && cd ../other && nightshift room join --name ana");
    world.sh("nightshift room leave").has("other/.git");
    assert!(world.home.join(".local/share/nightshift/room-hook").exists());
    world.sh("nightshift room leave --all").has("removed");
    world.sh("nightshift room leave").has("no room");
}

#[test]
fn the_git_hook_reports_commits_and_spares_the_users_own() {
    let world = hostless();
    world.sh("nightshift room join --git-hook && git worktree add -q ../side").has("commits are reported");
    world.sh("sed -i.old 's/return 2/return 3/' src/user.ts && git commit -qam 'Save three'");
    let bo = Caller { folder: "../side", ..Caller::new(&world, "bo") };
    bo.check("src/user.ts", "return 1")
        .has("PARALLEL EDIT] \"tester@example.com\" in a commit")
        .has("touching save")
        .has("Save three");
    world.sh("git -C ../side merge -q main");
    assert_eq!(Caller { chat: "later", ..bo }.check("src/user.ts", "return 1"), "");

    world.sh("nightshift room leave && ! test -e .git/hooks/post-commit");
    world.write(".git/hooks/post-commit", "#!/bin/sh\necho mine\n");
    world.sh("nightshift room join --git-hook && nightshift room leave").has("add this line").has("room hook git");
    assert_eq!(world.read(".git/hooks/post-commit"), "#!/bin/sh\necho mine\n");
    world
        .sh("rm .git/hooks/post-commit && git config core.hooksPath .husky && nightshift room join --git-hook")
        .has("add this line");
}
