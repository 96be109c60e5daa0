//! Real Claude Code and real Codex in a room.

use std::path::Path;

use testkit::{Expect, Value, World, json};

use super::{Caller, Server, become_developer, furnished, project};
use crate::{ENGINES, engine};

fn joined(world: World, flags: &str) -> World {
    world.sh(&format!("nightshift room join {flags}"));
    world.approve_codex_hooks();
    world
}

fn claude_edits(folder: &Path, old: &str, new: &str) -> [Value; 2] {
    let file = folder.join("src/user.ts");
    [
        json!({"tool": ["Read", {"file_path": file}]}),
        json!({"tool": ["Edit", {"file_path": file, "old_string": old, "new_string": new}]}),
    ]
}

fn patch(old: &str, new: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n*** Update File: src/user.ts\n@@\n-  {old}\n+  {new}\n*** End Patch")})
}

/// A model's newest request, as it reads.
fn last(requests: Vec<Value>) -> String {
    requests.last().unwrap().to_string().replace("\\\"", "\"")
}

#[test]
fn two_developers_in_one_checkout() {
    one_checkout(project());
}

#[test]
#[ignore = "slow: installs the oldest hosts"]
fn two_developers_on_the_oldest_hosts() {
    one_checkout(furnished(crate::oldest()));
}

fn one_checkout(world: World) {
    let mut world = joined(world, "--name ana");
    let mut chat = world.bare_chat(&[]);
    world.claude.script(json!(claude_edits(&world.project, "return 2", "return 20")));
    chat.say("Make save return twenty");
    world.claude.saw().lacks("Nightshift room");

    become_developer(&mut world, "bo");
    world.codex.script(json!([patch("return 20", "return 21")]));
    world.sh("codex exec --sandbox workspace-write 'Add one to it'");
    world.codex.requests()[0].to_string().has("HEADS-UP").has("Make save return twenty").lacks("COLLISION");
    last(world.codex.requests())
        .has("[Nightshift room: ACTIVE COLLISION] \"ana\" with Claude edited \"src/user.ts\" just now in this checkout")
        .has("on branch \"main\": \"changed, +1/-1 lines, touching save\". Task: \"Make save return twenty\".")
        .has("the same names: \"save\". You read this after your edit.");

    world.claude.script(json!(claude_edits(&world.project, "return 1", "return 10")));
    chat.say("Now load");
    last(world.claude.requests())
        .has("[Nightshift room: STALE READ] \"bo\" with Codex edited \"src/user.ts\"")
        .has("touching save\". Task: \"Add one to it\".");
    world.read("src/user.ts").has("return 10").has("return 21");
    assert_eq!(world.sh("git status --porcelain --ignored"), " M src/user.ts\n");
}

#[test]
fn two_developers_in_two_checkouts_through_a_server() {
    let ana = project();
    let bo = project();
    let server = Server::start(&ana, &[]);
    ana.sh(&format!("{} --name ana", server.join()));
    bo.sh(&format!("git switch -qc retry && {} --name bo", server.join()));
    bo.approve_codex_hooks();

    let mut chat = ana.bare_chat(&[]);
    ana.claude.script(json!(claude_edits(&ana.project, "return 2", "return 'private words'")));
    chat.say("Change save");
    bo.codex.script(json!([patch("return 2", "return 21")]));
    bo.sh("codex exec --sandbox workspace-write 'Retry in save'");
    last(bo.codex.requests())
        .has("[Nightshift room: PARALLEL EDIT] \"ana\" with Claude edited \"src/user.ts\" just now in another checkout")
        .has("the same names: \"save\"");

    ana.claude.script(json!(claude_edits(&ana.project, "return 1", "return 10")));
    chat.say("Change load");
    last(ana.claude.requests())
        .has("[Nightshift room: PARALLEL EDIT] \"bo\" with Codex edited")
        .has("in another checkout on branch \"retry\"");
    let stored = ana.sh("cat ~/.local/state/nightshift/served/*");
    stored.has("Retry in save").lacks("private words").lacks(&server.token).lacks(ana.project.to_str().unwrap());
}

#[test]
fn both_show_the_user_an_open_collision_when_a_turn_ends() {
    let world = joined(project(), "--name ana");
    Caller::new(&world, "bo").edit("src/user.ts", "return 1", "return 10");
    world.claude.script(json!(claude_edits(&world.project, "return 2", "return 20")));
    let terminal = world.bare_terminal(160, &[]);
    terminal.type_line("Edit");
    terminal.wait_for("Nightshift room: OVERLAP");
    assert_eq!(world.claude.requests().len(), 3);

    world.configure_codex(&format!("[projects.{:?}]\ntrust_level = \"trusted\"", world.project));
    world.codex.script(json!([patch("return 20", "return 21")]));
    world.shell(160, "codex --sandbox workspace-write Edit").wait_for("Nightshift room: OVERLAP");
    world.codex.saw().lacks("OVERLAP");
}

#[test]
fn strict_mode_stops_each_agent_once() {
    let world = joined(project(), "--strict");
    let busy = Caller::new(&world, "bo");
    busy.edit("src/user.ts", "return 1", "return 10");

    world.codex.script(json!([patch("return 2", "return 20"), {"shell": "grep -c 'return 20' src/user.ts; echo counted"}, patch("return 2", "return 20")]));
    world.sh("codex exec --sandbox workspace-write Edit");
    let requests = world.codex.requests();
    requests[1].to_string().has("ACTIVE COLLISION").has("stopped once, and was not made");
    requests[2].to_string().has("0\\\\ncounted");
    world.read("src/user.ts").has("return 20");

    let [read, edit] = claude_edits(&world.project, "return 20", "return 30");
    world.claude.script(json!([read, edit]));
    let mut chat = world.bare_chat(&[]);
    chat.say("Edit");
    last(world.claude.requests()).has("(another chat of this user)").has("stopped once, and was not made");
    world.read("src/user.ts").lacks("return 30");
    busy.edit("src/user.ts", "return 10", "return 11");
    world.claude.script(json!([read, edit]));
    chat.say("Again");
    world.read("src/user.ts").has("return 30");
}

#[test]
fn codex_covering_for_claude_is_the_same_chat() {
    for name in ENGINES {
        let world = joined(project(), "--name ana");
        world.settings(&engine(name));
        let [read, edit] = claude_edits(&world.project, "return 2", "return 20");
        let claim = json!({"tool": ["mcp__nightshift-room__claim_work", {"task": "Rework saving", "paths": ["src"]}]});
        world.claude.script(json!([claim, read, edit, {"limit": 3_600}]));
        world.codex.script(json!([patch("return 20", "return 21"), {"mcp": ["nightshift_room", "list_claims", {}]}, {"text": "Covered."}]));
        let mut chat = world.chat();
        chat.say("Rework save").has("Covered.");
        world.codex.saw().has("Nobody else has a claim").lacks("Nightshift room:");
        world.read("src/user.ts").has("return 21");

        // The end of Codex's run is not the end of the chat.
        Caller::new(&world, "bo")
            .check("src/user.ts", "return 1")
            .has("ACTIVE COLLISION] \"ana\" with Codex")
            .has("Task: \"Rework save\"")
            .has("CLAIMED")
            .lacks("Also:");
        chat.close();
        Caller::new(&world, "cy").check("src/user.ts", "return 1").has("STALE READ").lacks("CLAIMED");
    }
}

#[test]
fn shell_commands_of_both_are_seen() {
    let world = joined(project(), "--name ana");
    world.claude.script(json!([{"tool": ["Bash", {"command": "rm README.md; exit 1"}]}]));
    world.bare_chat(&["--allowedTools", "Bash"]).say("Tidy");
    world
        .codex
        .script(json!([{"shell": "python() { echo x > README.md; echo 'def made(): pass' > \"é a.py\"; }; python"}]));
    world.sh("codex exec --sandbox workspace-write Write");
    last(world.codex.requests())
        .has("with Claude (another chat of this user) edited \"README.md\"")
        .has("by a shell command: \"deleted");
    Caller::new(&world, "bo").check("é a.py", "pass").has("with Codex").has("created, +1/-0 lines, touching made");
}

#[test]
fn both_have_the_tools_and_only_in_a_room() {
    let world = joined(project(), "--name ana");
    let claim = json!({"tool": ["mcp__nightshift-room__claim_work", {"task": "Rework saving", "paths": ["src/"]}]});
    let [read, edit] = claude_edits(&world.project, "return 2", "return 20");
    let reply = json!({"tool": ["mcp__nightshift-room__reply_to_teammate", {"message_id": "msg_1", "text": "Hi"}]});
    world.claude.script(json!([claim, read, edit, reply]));
    let mut chat = world.bare_chat(&[]);
    chat.say("Claim it");
    world.claude.saw().has("It overlaps no other claim").lacks("CLAIMED").lacks("no request with that id");

    let claim = json!({"mcp": ["nightshift_room", "claim_work", {"task": "Rename load", "paths": ["src/user.ts"]}]});
    let reply = json!({"mcp": ["nightshift_room", "reply_to_teammate", {"message_id": "msg_1", "text": "Hi"}]});
    world.codex.script(json!([claim, patch("return 1", "return 10"), reply]));
    world.sh("cd src && NIGHTSHIFT_ROOM_DEV=bo codex exec --sandbox workspace-write --cd .. Claim");
    let saw = last(world.codex.requests());
    saw.has("It overlaps these")
        .has("[Nightshift room: CLAIMED] \"ana\" has claimed \"src\"")
        .lacks("no request with that id");
    assert_eq!(saw.matches("CLAIMED").count(), 1);

    world.claude.forget();
    world.sh("git init -q ../other && cd ../other && claude -p Hello");
    world.claude.saw().has("Hello").lacks("claim_work").lacks("Nightshift room");
}
