//! `nightshift talkto` on the command line, in Codex's sandbox, and between the two real hosts.

use std::process::{Child, Stdio};

use testkit::{Expect, Value, World, eventually, json};

use crate::{HELPER, world};

const BY_HAND: &str = "## Codex -> Claude - 2030-01-31 14:05 UTC - Cache\n";

/// Starts a script in which `talkto` is the command.
fn start(world: &World, script: &str) -> Child {
    let script = format!("exec 2>&1; talkto() {{ '{HELPER}' talkto \"$@\"; }}; {script}");
    world.command("sh").args(["-c", &script]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn ends(child: Child, code: i32) -> String {
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    printed
}

#[track_caller]
fn exits(world: &World, code: i32, script: &str) -> String {
    ends(start(world, script), code)
}

/// The step in which Codex runs a command and polls it to its end.
fn codex_runs(command: &str) -> Value {
    let js = format!(
        "let run = await tools.exec_command({}); text(run.output);
         while (run.exit_code == null) {{
           run = await tools.write_stdin({{session_id: run.session_id, yield_time_ms: 60000}}); text(run.output);
         }}
         text(`exit code ${{run.exit_code}}.`)",
        json!({"cmd": command})
    );
    json!({"js": format!("// @exec: {{\"yield_time_ms\": 120000}}\n{js}")})
}

#[test]
fn init_keeps_what_is_there_and_points_to_the_file_on_request() {
    let world = world();
    exits(&world, 1, "talkto status").has("talkto init");
    exits(&world, 0, "talkto init; talkto status").has("Made").has("has 0 messages").lacks("Unsent");
    world.read("talkto.md").has("## Rules").has("## Status (edit in place)\n\n**Waiting on:** nobody yet\n\n---\n");
    assert_eq!(world.sh("git status --porcelain"), "?? talkto.md\n");

    world.write("talkto.md", "# Ours\n");
    world.write("CLAUDE.md", "Be brief.");
    exits(&world, 0, "talkto init --agents; talkto init --agents").lacks("Made");
    assert_eq!(world.read("talkto.md"), "# Ours\n");
    assert_eq!(world.read("AGENTS.md").matches("talkto.md").count(), 1);
    assert_eq!(world.read("CLAUDE.md"), format!("Be brief.\n\n{}", world.read("AGENTS.md")));
}

#[test]
fn every_worktree_and_subfolder_has_the_main_checkouts_file() {
    let world = world();
    world.sh("git worktree add -q ../linked && mkdir -p a/b ../linked/c ../plain && git clone -q . ../library
              git -c protocol.file.allow=always submodule -q add ../library && git -C library worktree add -q ../../of-it");
    let places =
        [("a/b", "project"), ("../linked/c", "project"), ("../of-it", "project/library"), ("../plain", "plain")];
    for (folder, home) in places {
        exits(&world, 0, &format!("cd {folder} && talkto init"))
            .has(format!("{}/{home}/talkto.md", world.root.display()));
    }
    world.sh("mv talkto.md a/b");
    exits(&world, 0, "cd a/b && talkto status").has("a/b/talkto.md");
}

#[test]
fn a_watch_prints_each_message_once_and_ends_when_the_discussion_does() {
    let world = world();
    exits(&world, 0, "echo OTTER | talkto post --as Codex --topic Cache --ask 'a number'");
    exits(&world, 0, "echo BADGER | talkto post --as claude").has("crossed with 1 message");
    exits(&world, 0, "talkto status --as Claude").has("Waiting on: Codex — your reply").has("Unread: Codex → Claude");
    exits(&world, 0, "talkto watch --as Claude")
        .has("· Cache\n\nOTTER\n\nWaiting on: Claude — a number")
        .lacks("BADGER");
    exits(&world, 4, "talkto watch --as Claude --timeout 0").has("Nothing new").lacks("OTTER");
    world.sh("cat $TMPDIR/nightshift-talkto-*/*/*").has("\"version\":1");

    exits(&world, 0, "echo Agreed | talkto post --as Claude --ask nothing --done");
    exits(&world, 3, "talkto watch --as Codex").has("BADGER").has("Agreed").has("closed");
    exits(&world, 3, "talkto watch --as Claude").lacks("Agreed");
    exits(&world, 4, "talkto watch --as Claude --next --timeout 0");
    exits(&world, 0, "echo STOAT | talkto post --as User; talkto watch --as Claude --next").has("User → Claude, Codex");
}

#[test]
fn a_watch_follows_a_hand_whose_editor_replaces_the_file() {
    let world = world();
    let watch = start(&world, "talkto watch --as Claude --timeout 60");
    let save = |text: &str| {
        world.write("swap", text.replace('\n', "\r\n"));
        world.sh("rm -f talkto.md; sleep 0.1; mv swap talkto.md; sleep 0.3");
    };
    let half = format!("{BY_HAND}OTTER \x1b]0;title\x07\u{9b}2J\n```\nWaiting on: Claude\n");
    save(&half);
    exits(&world, 0, "talkto status").has("Unsent, at line 1");
    save(&format!("{half}```\nBADGER\n**waiting on:** claude - your view"));
    ends(watch, 0).has("OTTER").has("BADGER").lacks("\x1b").lacks("\x07").lacks("\u{9b}").lacks("\r");

    // The same message, saved with other line ends, is not a new one.
    world.write("talkto.md", world.read("talkto.md").replace('\r', "") + "\n");
    exits(&world, 4, "talkto watch --as Claude --timeout 0");
}

#[test]
fn a_watch_prints_what_follows_waiting_on() {
    let world = world();
    world.write("talkto.md", format!("{BY_HAND}Hm.\nWaiting on: Claude — two things:\n1. OTTER\n2. BADGER"));
    exits(&world, 0, "talkto watch --as Claude").has("two things:\n1. OTTER\n2. BADGER\n");
    exits(&world, 4, "talkto watch --as Claude --timeout 0");
    world.sh(r"printf '\n3. STOAT\n' >> talkto.md");
    exits(&world, 0, "talkto watch --as Claude").has("(continued)\n3. STOAT").lacks("BADGER");
}

#[test]
fn a_post_that_an_editor_saves_over_is_reported_once() {
    let world = world();
    exits(&world, 0, "talkto init; cp talkto.md buffer; echo OTTER | talkto post --as Claude");
    exits(&world, 4, "talkto watch --as Claude --timeout 0").lacks("is gone");
    world.write("talkto.md", format!("{}{BY_HAND}BADGER\nWaiting on: Claude\n", world.read("buffer")));
    exits(&world, 0, "talkto watch --as Claude").has("BADGER").has("is gone from the file: Claude → Codex");
    exits(&world, 4, "talkto watch --as Claude --timeout 0").lacks("is gone");
}

#[test]
fn a_bad_post_says_what_to_change() {
    let world = world();
    exits(&world, 1, "talkto post --as Claude").has("on stdin");
    exits(&world, 1, "yes | talkto post --as Claude").has("64 KiB");
    exits(&world, 1, "echo x | talkto post --as Claude --to claude").has("--to");
    exits(&world, 2, "echo x | talkto post --as 'A → B'").has("one word");
    assert!(!world.exists("talkto.md"));
}

#[test]
fn codexs_sandbox_is_enough_or_the_error_says_what_to_allow() {
    let mut world = world();
    // The sandbox leaves /tmp open, and the whole world is in it.
    let config = world.codex_config() + "sandbox_workspace_write.exclude_slash_tmp = true\n";
    world.write(world.home.join(".codex/config.toml"), config);
    world.sh("git worktree add -q ../linked && mkdir sub");
    exits(&world, 0, "echo OTTER | talkto post --as Claude");
    let main = std::mem::replace(&mut world.project, world.root.join("linked"));
    let talkto = format!("{HELPER} talkto");
    let sandboxed = |flags: &str, command: String| {
        world.codex.script(json!([codex_runs(&command)]));
        world.sh(&format!("codex exec {flags} Go"));
        world.codex.saw()
    };

    let watch = format!("{talkto} watch --as Codex");
    let post = format!("echo BADGER | {talkto} post --as Codex");
    sandboxed("--sandbox read-only", watch.clone()).has("OTTER").has("printed again").has("exit code 0.");
    let allow = format!("--sandbox workspace-write --add-dir {}", main.display());
    sandboxed("--sandbox workspace-write", format!("{talkto} init && {watch} && {post}"))
        .has("OTTER")
        .lacks("printed again")
        .has(&allow)
        .has("exit code 1.");
    sandboxed("--sandbox workspace-write --cd ../project/sub", post.clone()).has(&allow);
    sandboxed(&allow, post).has("exit code 0.");
    world.read(main.join("talkto.md")).has("BADGER").has("Reply to: Claude").lacks("Crossed with");
}

#[test]
fn claude_and_codex_finish_three_rounds() {
    let mut world = world();
    world.enable_codex_plugins();
    world.sh(&format!("{HELPER} install --codex --no-voice"));
    world.env.remove("NIGHTSHIFT_BIN");
    let copy = world.home.join(".codex/plugins/cache/nightshift/nightshift").join(env!("CARGO_PKG_VERSION"));
    let plugin = world.home.join(".local/share/nightshift/plugin");
    let [claude, codex] = [plugin, copy].map(|root| format!("sh \"{}/libexec/launch\" talkto", root.display()));
    let post = |talkto: &str, flags: &str, body: String| {
        format!("{talkto} post {flags} --topic 'Cache' --ask 'your view' <<'MESSAGE'\n{body}\nMESSAGE")
    };
    let bash = |command: String| json!({"tool": ["Bash", {"command": command, "timeout": 600_000}]});

    world.claude.script(json!([bash(format!("{claude} init"))]));
    world.codex.script(json!([codex_runs(&format!("{codex} init; touch ~/outside"))]));
    for round in 1..=3 {
        let flags = if round == 3 { "--as Codex --done" } else { "--as Codex" };
        world.claude.script(json!([
            bash(post(&claude, "--as Claude", format!("OTTER {round} costs $5, see `a.rs:1`."))),
            bash(format!("{claude} watch --as Claude")),
        ]));
        world.codex.script(json!([
            codex_runs(&format!("{codex} watch --as Codex")),
            codex_runs(&post(&codex, flags, format!("BADGER {round}"))),
        ]));
    }
    world.claude.script(json!([{"text": "We agree."}]));

    // Nobody is there to approve, so each of Claude's commands must be one that the slash command allows.
    let mut chat = world.bare_chat(&["--permission-mode", "default"]);
    chat.send("/nightshift:discuss the cache's size");
    eventually("Claude's first post", 60, || world.claude.requests().len() >= 3);
    world.claude.saw().has("the cache's size").has(format!("{claude} init").replace('"', "\\\"")).has("Posted to");
    world.sh("codex exec --sandbox workspace-write -c sandbox_workspace_write.exclude_slash_tmp=true \
              'Answer Claude in talkto.md'");
    chat.answer().has("We agree.");

    let claude_saw = world.claude.saw();
    let codex_saw = world.codex.saw();
    let file = world.read("talkto.md");
    for round in 1..=3 {
        assert_eq!(claude_saw.matches(&format!("BADGER {round}")).count(), 1, "{claude_saw}");
        assert_eq!(codex_saw.matches(&format!("OTTER {round} costs $5, see `a.rs:1`.")).count(), 1, "{codex_saw}");
    }
    claude_saw.has("The discussion is closed.");
    codex_saw.has("nightshift:talkto");
    assert!(!world.home.join("outside").exists(), "Codex had no sandbox");
    let senders: Vec<_> =
        file.lines().filter_map(|line| Some(line.strip_prefix("## ")?.split_once(" → ")?.0)).collect();
    assert_eq!(senders, ["Claude", "Codex"].repeat(3));
    assert_eq!(file.matches("\nReply to: ").count(), 5);
    file.has("**Waiting on:** nobody — done").lacks("Crossed with");
}

#[test]
fn the_discuss_command_does_not_shadow_the_main_one() {
    let world = world();
    let terminal = world.terminal(120, &[]);
    terminal.type_line("/nightshift:discuss OTTER");
    terminal.wait_for("Claude here.");
    world.claude.saw().has("in another terminal: OTTER");
    // Afterwards, since Claude Code's menu favours what was used last.
    terminal.type_line("/nightshift");
    terminal.wait_for("Answering: Claude");
    assert_eq!(world.claude.requests().len(), 1);
}
