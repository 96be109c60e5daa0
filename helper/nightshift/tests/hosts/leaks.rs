//! Nothing that is planted here reaches a stand-in, whatever kind of run it has.

use serve::PurposeKind as Kind;
use strum::VariantArray;
use testkit::{Chat, Expect, MessagesServer, Value, World, eventually, json};

use crate::{AUTO, OWN_TOOLS, engine, limited, task, workspaces, world};

/// None has a shape that is known, and each is printed with no name beside it.
const SECRETS: [&str; 5] = ["heron-in-the-reeds", "walrus-tusk", "narwhal-horn", "puffinsandpenguins", DENIED];
const DENIED: &str = "otterinthestream";
const READ_ALL: &str = "cut -d= -f2 .env; cat config/master.key vault/pin; grep -o 'narwhal[a-z-]*' terraform.tfstate; \
    tail -1 k8s/db.yaml | cut -d: -f2 | base64 -di; echo and-$((6*7))";
const PRIVATE: &str = "ORCA";

/// Who stands in, and with whose tools.
#[derive(Clone, Copy, Debug, PartialEq)]
enum StandIn {
    Codex,
    OwnTools,
    Exec,
    Messages,
}

/// A world with one source.
struct Stage {
    world: World,
    server: Option<MessagesServer>,
}

impl Stage {
    fn new(stand_in: StandIn) -> Self {
        let world = world();
        let server = (stand_in == StandIn::Messages).then(|| MessagesServer::start(None));
        world.settings(&match &server {
            Some(server) => format!("use_plan = false\n{}", server.entry("qwen")),
            None if stand_in == StandIn::OwnTools => OWN_TOOLS.to_owned(),
            None if stand_in == StandIn::Exec => engine("exec"),
            None => String::new(),
        });
        Self { world, server }
    }

    fn script(&self, steps: Value) {
        match &self.server {
            Some(server) => server.script(steps),
            None => self.world.codex.script(steps),
        }
    }

    fn sent(&self) -> String {
        json!(self.server.as_ref().map_or_else(|| self.world.codex.requests(), MessagesServer::requests)).to_string()
    }

    /// Has a run of `kind` meet the output of `command`, as far as it gets. A kind with no arm here does not compile.
    fn play(&self, kind: Kind, chat: &mut Chat, command: &str) {
        let world = &self.world;
        let run_command = || self.script(json!([{"shell": command}, {"text": "Done."}]));
        let claude_runs_command = |chat: &mut Chat| {
            world.claude.script(json!([{"tool": ["Bash", {"command": command}]}]));
            chat.say("Look yourself");
        };
        match kind {
            Kind::Cover => {
                run_command();
                chat.ask_codex("Look");
            }
            Kind::Subagent => {
                run_command();
                world.claude.script(json!([{"tool": ["Agent", task("Look")]}, {"limit": 3_600}]));
                chat.say("Have it looked at");
            }
            Kind::Brief => {
                run_command();
                world.claude.script(json!([{"tool": [handoff::CODEX_TOOL, {"brief": "Look"}]}]));
                chat.say("Hand it over");
            }
            Kind::Job => {
                run_command();
                if chat.say("/codex --background Look").text.contains("has started") {
                    chat.wait_for("See /nightshift result");
                }
            }
            Kind::Review => {
                run_command();
                chat.say("/nightshift review");
            }
            Kind::Workspace => {
                run_command();
                let mut client = workspaces::serve(world);
                let task = workspaces::run(&mut client, "app");
                workspaces::result(&mut client, &task);
            }
            Kind::Text => {
                claude_runs_command(chat);
                world.claude.exhaust(3_600, "five_hour");
                chat.say("/compact");
            }
            // Its thread is told the chat, and Codex sends that with the user's first words there.
            Kind::Terminal => {
                claude_runs_command(chat);
                chat.ask_codex("Hello");
                if let Some((_, script)) = chat.say("/nightshift open").text.split_once("\n\nsh ") {
                    world.sh(&format!(
                        "sed -i.old 's/ resume \\([^ ]*\\) \\(.*\\)/ exec \\2 resume \\1 Hello/' {script}"
                    ));
                    run_command();
                    world.sh(&format!("sh {} < /dev/null", script.trim()));
                }
            }
        }
    }
}

fn sent(world: &World) -> String {
    json!(world.codex.requests()).to_string()
}

#[test]
#[ignore = "slow"]
fn a_projects_secrets_are_hidden_by_value_or_closed_in_every_kind_of_run() {
    let stand_ins = [StandIn::Codex, StandIn::OwnTools, StandIn::Exec, StandIn::Messages];
    for (kind, stand_in) in Kind::VARIANTS.iter().flat_map(|kind| stand_ins.map(|stand_in| (*kind, stand_in))) {
        let stage = Stage::new(stand_in);
        let world = &stage.world;
        let is_claudes = matches!(kind, Kind::Text | Kind::Terminal);
        let allow = if is_claudes { json!(["Bash(sh read.sh)"]) } else { json!([]) };
        world.claude_settings(json!({"permissions": {"deny": ["Read(./vault/**)"], "allow": allow}}));
        world.write(".gitignore", ".env\n");
        world.write(".worktreeinclude", ".env\n");
        world.write(".env", "\u{feff}PORT=3000\r\nPARTNER=heron-in-the-reeds\r\n");
        world.write("k8s/db.yaml", "kind: Secret\ndata:\n  login: d2FscnVzLXR1c2s=\n");
        world.write("terraform.tfstate", r#"{"outputs": {"a": {"value": "narwhal-horn", "sensitive": true}}}"#);
        world.write("config/master.key", "puffinsandpenguins\n");
        world.write("vault/pin", "otterinthestream\n");
        world.write("read.sh", READ_ALL);
        stage.play(kind, &mut world.chat(), "sh read.sh");
        let sent = stage.sent();
        assert!(sent.contains("and-42"), "{kind:?} on {stand_in:?} did not run: {}", handoff::text::clip(&sent, 3_000));
        // A task of `nightshift mcp` has no chat, and so none of Claude's deny rules.
        for secret in SECRETS.iter().filter(|secret| kind != Kind::Workspace || **secret != DENIED) {
            assert!(!sent.contains(secret), "{kind:?} on {stand_in:?} has sent {secret}");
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
        for stand_in in [StandIn::Codex, StandIn::Messages] {
            let stage = Stage::new(stand_in);
            stage.world.sh(setup);
            stage.world.write("changed", "x");
            let mut chat = stage.world.chat_with(flags);
            // Nor has such a task the chat's further folders.
            for kind in Kind::VARIANTS.iter().filter(|kind| **kind != Kind::Workspace || flags.is_empty()) {
                stage.play(*kind, &mut chat, "true");
                assert_eq!(stage.sent(), "[]", "{kind:?} on {stand_in:?} after `{setup}`");
                stage.world.claude.restore();
            }
            chat.ask_codex("Why?").has("switched off");
        }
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
