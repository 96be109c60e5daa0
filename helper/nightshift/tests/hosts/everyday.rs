//! What agents really type, in the sandbox: temporary files, the user's shell, a workdir, and Codex's habits.

use testkit::{Expect, MessagesServer, json};

use crate::{AUTO, call, limited, oldest, outside, results, run_all, run_well, world};

fn failures(results: &[(String, bool)]) -> Vec<bool> {
    results.iter().map(|(_, failed)| *failed).collect()
}

#[test]
fn every_command_of_a_chat_has_the_same_temporary_folder() {
    for world in [world(), oldest()] {
        world.settings("mode = \"codex\"");
        world.write("show.sh", "cat \"$TMPDIR/log\"");
        world.sh("git add -A && git commit -qm show");
        world.claude_settings(json!({"permissions": {"allow": ["Bash(sh show.sh)"]}}));
        let mut chat = world.chat();
        run_well(&world, &mut chat, &["node -p '\"OTTER\"' > $TMPDIR/log", "sh show.sh"]).has("OTTER");
        world.codex.script(json!([call("EnterWorktree", json!({"name": "night"}))]));
        chat.say("Move");
        run_well(&world, &mut chat, &["node -e 1; cat \"$TMPDIR/log\""]).has("OTTER");
        // The host's own files stay where no stand-in writes.
        assert_eq!(world.sh("find ~/.cache/nightshift/tmp -name 'claude-*' -o -name 'nightshift-*'"), "");
    }
}

#[test]
fn shared_folders_take_new_files_and_keep_the_users() {
    let world = limited("");
    let tmp = format!("/tmp/shared-{}", world.root.file_name().unwrap().display());
    world.sh(&format!(
        "echo mine > {tmp}-mine; mkdir -p ~/.cache/browser ~/.cache/golangci-lint; echo mine > ~/.cache/browser/run"
    ));
    world.write(
        "cache.sh",
        "for tool in new golangci-lint; do mkdir -p ~/.cache/$tool && date > ~/.cache/$tool/a || exit; done",
    );
    let commands = [
        &format!("node -p 1 > {tmp}-log"),
        &format!("node -p 2 >> {tmp}-log"),
        "sh cache.sh",
        &format!("node -p 3 > {tmp}-mine"),
        &format!("node -e 1; mv {tmp}-mine {tmp}-moved"),
        "node -p 3 > ~/.cache/browser/run",
        "sh -c 'git init -q ~/.cache'",
    ];
    let first = run_all(&world, &mut world.chat_with(AUTO), &commands);
    let next_night = run_all(&world, &mut world.chat_with(AUTO), &commands[1..3]);
    world.sh(&format!("echo mine >> {tmp}-log"));
    let once_changed = run_all(&world, &mut world.chat_with(AUTO), &commands[1..2]);
    let left = world.sh(&format!("cat {tmp}-log {tmp}-mine ~/.cache/browser/run; rm {tmp}-*"));
    assert_eq!(failures(&first), [false, false, false, true, true, true, false], "{first:?}");
    assert_eq!((failures(&next_night), failures(&once_changed)), (vec![false, false], vec![true]));
    assert_eq!(left, "1\n2\n2\nmine\nmine\nmine\n");
    assert!(!world.exists(world.home.join(".cache/.git")));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow: needs bubblewrap"]
fn a_socket_that_vanishes_from_a_shared_folder_stops_no_command() {
    let world = limited("network = true");
    let socket = world.tmp.join("agent/socket");
    world.sh("mkdir $TMPDIR/agent");
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let remove = format!("case \"$*\" in *tally*) rm -f {};; esac", socket.display());
    crate::before_bubblewrap(&world, &remove);
    let printed = run_well(&world, &mut world.chat_with(AUTO), &["node -p 1 >> tally; echo out; echo err >&2"]);
    assert_eq!(printed, "out\nerr\n");
    assert!(world.read("tally") == "1\n" && !socket.exists());
}

#[test]
fn a_job_has_the_shared_folders_on_the_same_terms() {
    let world = world();
    world.sh("mkdir -p ~/.cache/browser");
    world.codex.script(json!([{"shell": "mkdir ~/.cache/new; touch ~/.cache/browser/run; touch a; git clean -fdq && echo 'all' clean"}]));
    let mut chat = world.chat();
    chat.say("/codex --background Work");
    testkit::eventually("the job's command", 60, || world.codex.saw().contains("all clean"));
    assert!(world.exists(world.home.join(".cache/new")) && !world.exists(world.home.join(".cache/browser/run")));
}

#[test]
fn a_log_that_claude_has_begun_is_the_stand_ins_to_write() {
    let world = world();
    let log = format!("/tmp/claudes-{}.log", world.root.file_name().unwrap().display());
    world.claude_settings(json!({"permissions": {"allow": ["Bash(touch:*)", "Edit(//tmp/claudes-*)"]}}));
    world.claude.script(json!([{"tool": ["Bash", {"command": format!("echo 1 > {log}")}]}, {"limit": 3_600}]));
    world.codex.script(json!([{"shell": format!("sh -c 'node -p 2 >> {log}'")}]));
    world.chat().say("Work").has("Codex here.");
    assert_eq!(world.sh(&format!("cat {log}; rm {log}")), "1\n2\n");
}

#[test]
fn the_users_functions_and_aliases_work_in_the_sandbox() {
    for shell in ["bash", "zsh"] {
        let mut world = limited("");
        world.env.insert("SHELL".into(), world.sh(&format!("command -v {shell}")).trim().into());
        let padding: String =
            (0..3_000).map(|n| format!("filler{n}() {{ echo 'as long as a version manager is'; }}\n")).collect();
        let profile = format!("{padding}nvm() {{ echo \"now using $2\"; }}\nalias greet='echo hello'\n");
        world.write(world.home.join(format!(".{shell}rc")), profile);
        let printed =
            run_well(&world, &mut world.chat_with(AUTO), &["nvm use 20 && node -p 1", "greet there; node -e 1; cat"]);
        assert_eq!(printed, "now using 20\n1\nhello there\n", "{shell}");
    }
}

#[test]
fn a_workdir_defeats_no_allow_rule_no_grant_and_no_deny_rule() {
    for mode in ["auto", "default"] {
        let world = limited("commits = true");
        world.sh("mkdir sub; echo 'touch ../../outside' > sub/run.sh; echo WALRUS > sub/closed; touch sub/a");
        let allow = ["Bash(sh run.sh)", "Bash(git tag:*)", "Bash(cat:*)"];
        world.claude_settings(json!({"permissions": {"allow": allow, "deny": ["Read(./sub/closed)"]}}));
        let there = |command: &str| call("Bash", json!({"command": command, "workdir": "sub"}));
        let commands = ["sh run.sh", "git add a && git commit -qm There", "git tag -f v1", "cat closed"];
        world.codex.script(commands.map(there).into());
        world.codex.script(json!([{"shell": "pwd"}]));
        let calls = world.chat_with(&["--permission-mode", mode]).say("Work").calls();
        assert!(world.exists("../outside") && calls[4].1.ends_with("project"), "{mode}: {calls:?}");
        assert_eq!(world.sh("git log -1 --format=%s v1"), "There\n");
        world.codex.saw().lacks("WALRUS");
    }
}

#[test]
fn an_unanswered_request_to_leave_the_sandbox_is_tried_inside_it() {
    let world = limited("approval_timeout = 1");
    let script = || world.codex.script(json!([outside("sh -c 'echo ran >> inside; touch ../outside'")]));
    script();
    world.chat_with(AUTO).say("Work").has("Codex here.");
    script();
    let terminal = world.terminal(100, AUTO);
    terminal.type_line("Work");
    terminal.wait_for("Codex here.");
    assert!(world.read("inside") == "ran\nran\n" && !world.exists("../outside"));
    results(&world.codex).pop().unwrap().has("so this was run inside it").has("Read-only file system");
}

#[test]
fn only_a_failure_that_the_sandbox_has_caused_gets_a_hint() {
    let world = limited("");
    let commands = [
        "node -e 'assert.equal(1, 2)'",
        "node -e 1; npm install --offline absent 2> /dev/null",
        "git commit -m x 2>&1 | cat",
    ];
    run_all(&world, &mut world.chat_with(AUTO), &commands);
    let read = results(&world.codex);
    read[0].has("AssertionError").lacks("sandbox");
    read[1].has("/nightshift allow network registries");
    read[2].has("/nightshift allow commits");
}

#[test]
fn a_call_of_one_of_codexs_usual_tools_is_translated_or_pointed_on() {
    let server = MessagesServer::start(None);
    let world = limited(&format!("{}first = true", server.entry("local")));
    server.script(
        json!([{"tool": ["exec_command", {"cmd": "touch made"}]}, {"tool": ["write_stdin", {"session_id": 1}]}]),
    );
    world.chat().say("Work");
    assert!(world.exists("made"));
    server.saw().has("set run_in_background");

    let world = limited("");
    world.codex.script(json!([call("exec_command", json!({"cmd": "touch made"}))]));
    world.chat().say("Work").has("Codex here.");
    world.codex.saw().has("There is no exec_command");
}

/// Gives the world a bubblewrap that leaves the whole disk writable.
#[cfg(target_os = "linux")]
fn break_sandbox(world: &testkit::World) {
    let loosen = "for word; do shift; [ \"$word\" = --ro-bind ] && word=--bind; set -- \"$@\" \"$word\"; done";
    crate::before_bubblewrap(world, loosen);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow: needs bubblewrap"]
fn a_sandbox_that_breaks_a_promise_is_not_used_and_doctor_names_it() {
    let world = limited("");
    let doctor = || world.sh(&format!("{} doctor; true", crate::HELPER));
    doctor().has("ok    Its promises");
    break_sandbox(&world);
    doctor().has("FAIL  Its promises").has("can write outside the project");
    let mut chat = world.chat_with(AUTO);
    assert!(run_all(&world, &mut chat, &["sh -c 'touch ../outside'"])[0].1 && !world.exists("../outside"));
    chat.wait_for("so that sandbox is not used");
}
