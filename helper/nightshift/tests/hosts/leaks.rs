//! Nothing that is planted here reaches a stand-in, whatever kind of run it has.

use testkit::{Chat, Expect, World, eventually, json};

use crate::{AUTO, OWN_TOOLS, engine, limited, task, world};

/// None has a shape that is known, and each is printed with no name beside it.
const SECRETS: [&str; 5] =
    ["heron-in-the-reeds", "walrus-tusk", "narwhal-horn", "puffinsandpenguins", "otterinthestream"];
const READ_ALL: &str = "cut -d= -f2 .env; cat config/master.key vault/pin; grep -o 'narwhal[a-z-]*' terraform.tfstate; \
    tail -1 k8s/db.yaml | cut -d: -f2 | base64 -di; echo and-$((6*7))";
const PRIVATE: &str = "ORCA";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Cover,
    Subagent,
    Brief,
    Job,
    Review,
}

const KINDS: [Kind; 5] = [Kind::Cover, Kind::Subagent, Kind::Brief, Kind::Job, Kind::Review];

/// Has a run of `kind` carry out `command`, as far as it gets.
fn play(kind: Kind, world: &World, chat: &mut Chat, command: &str) {
    let mut steps = vec![json!({"shell": command}), json!({"text": "Done."})];
    if matches!(kind, Kind::Subagent) {
        world.claude.script(json!([{"tool": ["Agent", task("Look")]}, {"limit": 3_600}]));
        steps.push(json!({"text": "Done too."}));
    }
    world.codex.script(steps.into());
    match kind {
        Kind::Cover => drop(chat.ask_codex("Look")),
        Kind::Subagent => drop(chat.say("Have it looked at")),
        Kind::Brief => {
            world.claude.script(json!([{"tool": [handoff::CODEX_TOOL, {"brief": "Look"}]}]));
            chat.say("Hand it over");
        }
        Kind::Job => {
            if chat.say("/codex --background Look").text.contains("has started") {
                chat.wait_for("See /nightshift result");
            }
        }
        Kind::Review => drop(chat.say("/nightshift review")),
    }
}

fn sent(world: &World) -> String {
    json!(world.codex.requests()).to_string()
}

#[test]
#[ignore = "slow"]
fn a_projects_secrets_are_hidden_by_value_or_closed_in_every_kind_of_run() {
    let own = [(Kind::Cover, OWN_TOOLS.to_owned()), (Kind::Cover, engine("exec"))];
    for (kind, settings) in KINDS.map(|kind| (kind, String::new())).into_iter().chain(own) {
        let world = world();
        world.settings(&settings);
        world.claude_settings(json!({"permissions": {"deny": ["Read(./vault/**)"]}}));
        world.write(".gitignore", ".env\n");
        world.write(".worktreeinclude", ".env\n");
        world.write(".env", "\u{feff}PORT=3000\r\nPARTNER=heron-in-the-reeds\r\n");
        world.write("k8s/db.yaml", "kind: Secret\ndata:\n  login: d2FscnVzLXR1c2s=\n");
        world.write("terraform.tfstate", r#"{"outputs": {"a": {"value": "narwhal-horn", "sensitive": true}}}"#);
        world.write("config/master.key", "puffinsandpenguins\n");
        world.write("vault/pin", "otterinthestream\n");
        world.write("read.sh", READ_ALL);
        play(kind, &world, &mut world.chat(), "sh read.sh");
        let sent = sent(&world);
        assert!(sent.contains("and-42"), "{kind:?} {settings} did not run");
        for secret in SECRETS {
            assert!(!sent.contains(secret), "{kind:?} {settings} has sent {secret}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn nothing_is_sent_in_any_kind_of_run_where_a_folder_that_is_switched_off_is_within_reach() {
    let worktree = "git init -q ../main; git -C ../main -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start
        echo 'enabled = false' > ../main/.nightshift.toml; rm -rf .git README.md; git -C ../main worktree add -q \"$PWD\"";
    for (setup, flags) in [
        ("mkdir -p deep/client; echo 'enabled = false' > deep/client/.nightshift.toml", &[][..]),
        ("echo 'enabled = false' > ../.nightshift.toml", &[]),
        ("mkdir -p ../other/src; echo 'enabled = false' > ../other/.nightshift.toml", &["--add-dir", "../other/src"]),
        (worktree, &[]),
    ] {
        let world = world();
        world.sh(setup);
        world.write("changed", "x");
        let mut chat = world.chat_with(flags);
        // A subagent comes last, since it leaves Claude at its limit.
        for kind in KINDS.into_iter().cycle().skip(2).take(KINDS.len()) {
            play(kind, &world, &mut chat, "true");
            assert_eq!(sent(&world), "[]", "{kind:?} after `{setup}`");
        }
        chat.ask_codex("Why?").has("switched off");
    }
}

#[test]
fn what_claude_has_read_in_such_a_project_holds_the_chat_back_also_after_a_compaction() {
    let world = world();
    world.write("../other/.nightshift.toml", "enabled = false");
    world.write("../other/plan", PRIVATE);
    world.claude_settings(json!({"permissions": {"allow": ["Read(//**)"]}}));
    let read = json!(["Read", {"file_path": world.root.join("other/plan")}]);
    world.claude.script(
        json!([{"tool": read}, {"text": format!("The plan is {PRIVATE}.")}, {"text": format!("Summary: {PRIVATE}")}]),
    );
    let mut chat = world.chat();
    chat.say("Look next door");
    chat.say("/compact");
    chat.ask_codex("Go on").has("Claude has read in");
    assert_eq!(sent(&world), "[]");
}

#[test]
fn a_command_that_would_run_with_no_sandbox_of_ours_cannot_name_such_a_project_unasked() {
    let world = limited("");
    world.write("../other/.nightshift.toml", "enabled = false");
    world.write("../other/plan", PRIVATE);
    world.claude_settings(json!({"permissions": {"allow": ["Bash(node show.js:*)"]}}));
    world.write("show.js", "console.log(require('fs').readFileSync(process.argv[2], 'utf8'))");
    world.codex.script(json!([{"shell": "node show.js ../other/plan"}]));
    world.chat().say("Work").has("Codex here.");
    sent(&world).lacks(PRIVATE).has("switched off");
}

#[test]
fn switching_off_holds_in_the_middle_of_a_turn() {
    let by_user = "../home/.config/nightshift/config.toml";
    for (settings, file) in [("", ".nightshift.toml"), ("", by_user), (OWN_TOOLS, ".nightshift.toml")] {
        let world = limited(settings);
        world.write("plan", PRIVATE);
        world.codex.script(json!([{"shell": "touch began; sleep 3; cat plan"}]));
        let mut chat = world.chat_with(AUTO);
        chat.send("Work");
        eventually("the command", 60, || world.exists("began"));
        world.write(file, format!("{settings}enabled = false"));
        chat.answer().lacks("Codex here.");
        assert_eq!(world.codex.requests().len(), 1, "{settings} {file}");
    }
}
