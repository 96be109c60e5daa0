//! What the hooks report and advise, given the hosts' payloads.

use std::net::TcpListener;

use testkit::{Expect, World, json};

use super::{Caller, Server, hostless, refused};

fn joined(flags: &str) -> World {
    let world = hostless();
    world.sh(&format!("nightshift room join {flags}"));
    world
}

#[test]
fn nothing_happens_before_joining_or_when_switched_off() {
    let mut world = hostless();
    let quiet = |world: &World| {
        Caller::new(world, "ana").edit("src/user.ts", "1", "11");
        assert_eq!(Caller::new(world, "bo").check("src/user.ts", "2"), "");
    };
    quiet(&world);
    assert!(!world.home.join(".local/state").exists());
    world.sh("nightshift room join");
    world.env.insert("AGENTMASH_DISABLE".into(), "1".into());
    quiet(&world);
    world.sh("nightshift room status").has("switched off").has("Nobody has worked here");
}

#[test]
fn an_advisory_is_repeated_only_with_news() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&world, "bo");
    assert_eq!(ana.edit("src/user.ts", "return 2", "return 20") + &ana.edit("src/user.ts", "20", "21"), "");
    bo.check("src/user.ts", "return 1").has("ACTIVE COLLISION").lacks("same names").has("data from others");
    assert_eq!(bo.check("src/user.ts", "return 1"), "");
    let write = json!({"tool_name": "Write", "tool_input": {"file_path": "src/user.ts"}, "agent_id": "helper"});
    bo.hook("PreToolUse", write).has("ACTIVE COLLISION");
    bo.check("src/user.ts", "return 21").has("the same names: \"save\"");
    ana.edit("src/user.ts", "21", "22");
    bo.check("src/user.ts", "return 1").has("ACTIVE COLLISION");
    Caller::new(&world, "cy").edit("src/user.ts", "22", "23");
    bo.check("src/user.ts", "return 1").has("] \"cy\"").has("Also: \"ana\"");

    world.sh("find ~/.local/state -path '*/memory/*' -exec touch -t 202001010000 {} +");
    bo.check("src/user.ts", "return 1").has("ACTIVE COLLISION");
}

#[test]
fn a_changed_import_and_a_neighbour_are_told() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&world, "bo");
    world.write("app/main.ts", "import { save } from '../src/user'\nsave()\n");
    ana.edit("src/user.ts", "return 1", "return 10");
    assert_eq!(bo.check("app/main.ts", "save()") + &bo.check("src/new.ts", ""), "");
    ana.edit("src/user.ts", "function save", "function store");
    bo.check("app/main.ts", "save()")
        .has("ACTIVE COLLISION")
        .has("\"app/main.ts\" imports what they changed: \"save\"");

    world.sh("nightshift room join --nearby --strict");
    bo.check("src/new.ts", "").has("NEARBY EDIT").lacks("stopped");
    assert_eq!(bo.check("src/newer.ts", ""), "");
}

#[test]
fn a_changed_import_does_not_crowd_out_the_same_line() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&world, "bo");
    world.write("app/main.ts", "import { save } from '../src/user'\nfunction run() { save(1) }\n");
    ana.edit("app/main.ts", "save(1)", "save(2)");
    ana.edit("src/user.ts", "return 2", "return 20");
    let advice = bo.check("app/main.ts", "save(2)");
    let (own, imported) = advice.split_once('\n').unwrap();
    own.has("edited \"app/main.ts\"").has("touching run").has("Your edit touches the same names: \"run\"");
    imported.has("edited \"src/user.ts\"").has("imports what they changed: \"save\"");
}

#[test]
fn hidden_characters_reach_neither_a_model_nor_a_person() {
    let world = joined("");
    let sly = "a\u{200d}\u{fe0f}\u{3164}＜b＞";
    world.sh(&format!("git switch -qc {sly} && echo one > {sly}.md"));
    let ana = Caller::new(&world, sly);
    let bo = Caller::new(&world, "bo");
    ana.prompt(sly);
    ana.edit(&format!("{sly}.md"), "one", "two");
    let ask = format!("NIGHTSHIFT_ROOM_DEV={sly} nightshift room ask @tester {sly} && nightshift room inbox");
    let said = [bo.prompt("Go"), bo.edit(&format!("{sly}.md"), "two", "three"), bo.hook("Stop", json!({}))];
    for text in said.into_iter().chain([world.sh("nightshift room status"), world.sh(&ask)]) {
        assert!(text.contains("ab") && text.is_ascii(), "{text}");
    }
}

#[test]
fn worktrees_share_the_room_and_other_repositories_stay_out() {
    let world = joined("");
    world.sh("git worktree add -q .claude/side && git clone -q . vendor && ln -s src link");
    let ana = Caller::new(&world, "ana");
    ana.edit("vendor/src/user.ts", "1", "11");
    ana.edit("../home/.codex/config.toml", "", "");
    world.sh("nightshift room status").has("Nobody has worked here");
    ana.edit(".claude/side/src/user.ts", "1", "11");
    let second = Caller { chat: "second", folder: "src", ..ana };
    second.check("../link/user.ts", "2").has("PARALLEL EDIT").has("(another chat of this user)").has("branch \"side\"");
}

#[test]
fn a_hint_is_masked_cut_and_optional() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    ana.prompt(&format!("Use\nsk-ant-api03-0123456789abcdefghij {} tail", "é".repeat(600)));
    ana.prompt("<task-notification>finished</task-notification>");
    ana.edit("src/user.ts", "1", "11");
    Caller::new(&world, "bo").check("src/user.ts", "2").has("Task: \"Use [masked] ééé");
    world.sh("nightshift room join --hints off");
    ana.prompt("A private plan");
    ana.edit("src/user.ts", "11", "12");
    Caller::new(&world, "bo").check("src/user.ts", "2").has("ACTIVE").lacks("Task");
    world.sh("! grep -r -e 'private plan' -e 0123456789abcdefghij -e tail ~/.local/state");
}

#[test]
fn a_heads_up_comes_when_there_is_news() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&world, "bo");
    assert_eq!(bo.hook("SessionStart", json!({})) + &bo.prompt("Alone"), "");
    ana.prompt("Rework loading");
    bo.prompt("Go on")
        .has("HEADS-UP")
        .has("\"ana\" with Claude is active on branch \"main\". Task: \"Rework loading\"");
    let age = || {
        world.sh(
            "find ~/.local/state -path '*/memory/*' -type f -exec perl -e 'utime time - 660, time - 660, @ARGV' {} +",
        )
    };
    age();
    assert_eq!(bo.prompt("Nothing new"), "");
    ana.edit("src/user.ts", "1", "11");
    bo.prompt("And now").has("Edited: \"src/user.ts\"");
    ana.edit("README.md", "one", "two");
    assert_eq!(bo.prompt("Too soon"), "");
}

#[test]
fn a_command_is_credited_only_with_what_it_wrote() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    let bo = Caller::new(&world, "bo");
    world.write("dirty.txt", "the user's\n");
    let long = json!({"tool_name": "Bash", "tool_input": {"command": "make"}});
    ana.hook("PreToolUse", long.clone());
    bo.edit("src/user.ts", "1", "11");
    ana.hook("PostToolUse", long);
    ana.run("git add . && git commit -qm all && git reset -q --soft HEAD^ && git commit -qm again");
    world.sh("nightshift room status").lacks("\"ana\"");

    ana.run("echo two >> README.md && git commit -qam two");
    bo.run("rm README.md").has("ACTIVE COLLISION").has("changed, +1/-0 lines").lacks("after your edit");
    ana.run("f=README.md; git checkout -q $f").has("\"bo\"").has("deleted").has("after your edit");
}

#[test]
fn bad_input_is_passed_over_in_silence() {
    let world = joined("");
    let ana = Caller::new(&world, "ana");
    for input in [&b""[..], b"\xff{", b"[]", br#"{"cwd": 1}"#, &vec![b' '; 40 << 20]] {
        assert_eq!(ana.raw(input), "");
    }
    world.sh("mkfifo pipe.py");
    for input in [json!(null), json!({"file_path": "pipe.py", "content": 1}), json!({"file_path": "a\u{0}/../é"})] {
        assert_eq!(ana.hook("PreToolUse", json!({"tool_name": "Write", "tool_input": input})), "");
    }
}

#[test]
fn a_room_that_is_down_or_silent_stops_no_edit_and_is_not_called_empty() {
    let world = hostless();
    let mut server = Server::start(&world, &[]);
    world.sh(&format!("{} --strict", server.join()));
    server.process.kill().unwrap();
    server.process.wait().unwrap();
    let ana = Caller::new(&world, "ana");
    ana.check("src/user.ts", "1").has("NOT CHECKED").has("cannot be reached");
    assert_eq!(ana.edit("src/user.ts", "1", "11"), "");
    refused(&world, "nightshift room status").has("cannot be reached").lacks("Nobody");
    refused(&world, "nightshift room inbox").has("cannot be reached");

    let silent = TcpListener::bind(server.url.trim_start_matches("http://")).unwrap();
    Caller::new(&world, "bo").check("src/user.ts", "2").has("NOT CHECKED").has("too long");
    Caller::new(&world, "cy").check("src/user.ts", "2").has("NOT CHECKED").has("a moment ago");
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_damaged_room_is_not_called_empty() {
    let world = joined("");
    world.sh("for room in ~/.local/state/nightshift/rooms/*/room.sqlite3; do echo 'not a database' > $room; done");
    Caller::new(&world, "ana").check("src/user.ts", "1").has("NOT CHECKED");
    refused(&world, "nightshift room status").has("leave and join again");
    world.sh("nightshift room leave && nightshift room join && nightshift room status").has("Nobody has worked here");
}
