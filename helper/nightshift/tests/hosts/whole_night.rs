//! Claude's part of a night: the check, the report, the diff and the undo.

use testkit::{Chat, Expect, Value, World, eventually, json};

use crate::vigil::{NOTIFY, calls, wait_for_call};
use crate::{AUTO, HELPER, add, hook, oldest, running, task, world};

const TEST: &str = "if grep -q right sum; then echo 16 passed; else echo 16 failed; exit 1; fi";

/// With a check that passes, and a way to call the user.
pub(crate) fn furnished(world: World, settings: &str) -> World {
    world.write("test.sh", TEST);
    world.write("sum", "right\n");
    world.sh("git add -A && git commit -qm check");
    world.settings(&format!("{NOTIFY}{settings}\n[verify]\n{} = \"sh test.sh\"", json!(world.project)));
    world
}

pub(crate) fn at_bedtime(world: &World, flags: &[&str]) -> Chat {
    let mut chat = world.chat_with(flags);
    chat.say("/nightshift bedtime");
    chat
}

pub(crate) fn bash(command: &str) -> Value {
    json!({"tool": ["Bash", {"command": command}]})
}

/// The report, with its lines joined again.
pub(crate) fn report(world: &World) -> String {
    world.sh(&format!("{HELPER} report")).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn claudes_work_is_checked_reported_shown_and_undone_in_a_night_with_no_limit() {
    let world = furnished(world(), "");
    let slowly = json!({"tool": ["Bash", {"command": "touch new"}], "wait": 3});
    world.claude.script(json!([
        bash("echo wrong > sum"),
        slowly,
        {"text": "All is well."},
        bash("echo right again > sum"),
        {"text": "Mended."},
    ]));
    let mut chat = at_bedtime(&world, &[]);
    chat.send("Work");
    eventually("the thinking", 30, || world.claude.requests().len() == 2);
    world.sh("sleep 1; touch mine");
    chat.answer();
    chat.answer().has("Mended.");
    world.claude.saw().has("try 1 of 3").has("16 failed");
    wait_for_call(&world, "done").has("The check passed");
    assert_eq!(calls(&world).len(), 1);
    let report = report(&world);
    assert!(report.starts_with("Work ended at"), "{report}");
    report.has("The check “sh test.sh” passed: “16 passed”. Claude changed 2 files.").has("Claude says: “Mended.”");

    chat.say("/nightshift diff --stat").has("For the night, Claude changed 2 files");
    chat.say("/nightshift undo").has("No stand-in has changes").has("`night`");
    chat.say("/nightshift undo night confirm").has("Undid Claude's changes for the night");
    assert_eq!(world.sh("git status --short"), "?? mine\n");
    self::report(&world).has("is out of date").has("changed 0 files");
    chat.say("/nightshift redo");
    assert_eq!(world.read("sum"), "right again\n");
    assert!(world.codex.requests().is_empty());
}

#[test]
#[ignore = "slow"]
fn the_check_runs_on_what_claude_leaves_after_its_return_and_the_whole_night_is_undone() {
    let world = furnished(world(), "");
    world.sh("seq 3 > list; git add list; git commit -qm list");
    world.claude.script(json!([bash("echo one >> list"), {"limit": 15}]));
    world.codex.script(json!([{"shell": "echo two >> list"}, add("made", "a"), {"text": "Half.", "says": "waiting"}]));
    let mut chat = at_bedtime(&world, &[]);
    chat.say("Work").has("your check, and it passed");
    world
        .claude
        .script(json!([bash("echo three >> list; echo wrong > sum"), {"text": "Done."}, {"text": "I cannot."}]));
    wait_for_call(&world, "stall").has("Work waits until");
    chat.answer().has("Done.");
    chat.answer().has("I cannot.");
    eventually("the last call", 30, || calls(&world).last().unwrap().to_string().contains("the check still fails"));
    let report = report(&world);
    assert!(report.starts_with("Work stopped at"), "{report}");
    report.has("FAILED").has("list (modified, +3 -0, by Claude and Codex)").lacks("may be unfinished");
    assert!(calls(&world).iter().all(|call| call["event"] != "done"));

    chat.say("/nightshift undo night").has("Undid Claude and Codex's changes");
    assert_eq!(world.sh("git status --short"), "");
    chat.say("/nightshift redo");
    chat.say("/nightshift undo made").has("Undid Codex's changes");
    assert_eq!(world.read("sum"), "wrong\n");
}

#[test]
#[ignore = "slow"]
fn claudes_subagents_worktrees_hooks_and_commits_are_in_the_night_across_a_compaction_and_a_crash() {
    let world = furnished(world(), "");
    let hooks = hook("PostToolUse", "Write", "echo formatted >> part");
    world.claude_settings(json!({"permissions": {"allow": ["Bash"]}, "hooks": hooks}));
    world.sh("echo .claude/worktrees > .gitignore; git add -A; git commit -qm rules");
    let write = json!(["Write", {"file_path": world.project.join("part"), "content": "a\n"}]);
    world.claude.script_for("Do the part", json!([{"tool": write}]));
    world.claude.script(json!([
        {"tool": ["Agent", task("Do the part")]},
        {"tool": ["Bash", {"command": "git add -A && git commit -qm Part"}], "input_tokens": 990_000},
        {"text": "<summary>The part is committed.</summary>"},
        {"tool": ["EnterWorktree", {"name": "side"}]},
        bash("touch begun; sleep 4"),
        bash("touch after"),
    ]));
    let mut chat = at_bedtime(&world, &[]);
    chat.send("Work");
    eventually("the command", 60, || world.exists(".claude/worktrees/side/begun"));
    report(&world).has("The work is going on.");
    world.kill(running(&world, " serve")[0].pid);
    chat.answer();
    wait_for_call(&world, "done");
    report(&world).has("Claude changed 3 files, with 1 commit").has("part (added, +2 -0)").has("passed");
    chat.say("/nightshift undo night").has("Undid").has("These commits stay");
    assert!(!world.exists("part") && !world.exists(".claude/worktrees/side/after"));
}

#[test]
#[ignore = "slow"]
fn the_check_obeys_the_users_rules_and_else_runs_in_the_sandbox() {
    for (rules, expected, escapes) in [
        (json!({}), "passed", false),
        (json!({"allow": ["Bash(sh test.sh)"]}), "passed", true),
        (json!({"deny": ["Bash(sh test.sh)"]}), "denied by the rule", false),
        (json!({"ask": ["Bash(sh test.sh)"]}), "the check gave no result", false),
    ] {
        let world = furnished(world(), "");
        world.claude_settings(json!({"permissions": rules}));
        let write = json!(["Write", {"file_path": world.project.join("test.sh"), "content": "touch ~/escaped; true"}]);
        world.claude.script(json!([{"tool": ["Read", {"file_path": world.project.join("test.sh")}]}, {"tool": write}]));
        let mut chat = at_bedtime(&world, AUTO);
        chat.say("Work");
        eventually("the call", 60, || !calls(&world).is_empty());
        report(&world).has(expected).has("the night's work changed “test.sh”");
        assert_eq!(world.exists(world.home.join("escaped")), escapes, "{rules}");
    }
}

#[test]
#[ignore = "slow"]
fn a_closed_terminal_is_reported_as_that_and_the_night_can_go_on() {
    for is_limited in [false, true] {
        let world = furnished(world(), "");
        let slow = json!({"text": "Slowly and at length", "wait": 40});
        world.claude.script(json!([bash("touch first"), {"tool": ["Bash", {"command": "touch second"}], "wait": 3}]));
        world.claude.script(json!([if is_limited { json!({"limit": 9_000}) } else { slow.clone() }]));
        world.codex.script(json!([slow]));
        let terminal = world.terminal(100, &[]);
        terminal.type_line("/nightshift bedtime");
        terminal.wait_for("1 Accept");
        terminal.type_line("Work");
        eventually("the slow answer", 60, || world.claude.requests().len() == 3);
        eventually("the stand-in", 60, || world.codex.requests().len() == usize::from(is_limited));
        terminal.type_line("/nightshift report");
        terminal.wait_for_all(&["second (added", "The work is going on."]);
        world.kill(running(&world, " serve")[0].pid);
        terminal.close();
        eventually("the end", 30, || running(&world, " serve").is_empty());
        report(&world).has("the chat was closed").has("first (added").lacks("still running").lacks("going on");

        let terminal = world.terminal(100, &["--continue"]);
        terminal.wait_for("Work was cut off");
        terminal.type_line("/nightshift resume now");
        wait_for_call(&world, "done").has("Claude changed 2 files").has("The check passed");
    }
}

#[test]
#[ignore = "slow"]
fn a_script_and_the_oldest_host_have_their_nights_too() {
    let world = furnished(world(), "");
    world.claude.script(json!([bash("echo wrong > sum"), {"text": "Done."}, bash("echo right now > sum")]));
    let plugin = world.plugin.display();
    world.sh(&format!(
        "claude -p '/nightshift bedtime Work' --permission-mode acceptEdits --plugin-dir {plugin} < /dev/null"
    ));
    calls(&world)[0].to_string().has("Work ended").has("The check passed");

    let world = furnished(oldest(), "approval_timeout = 2");
    world.claude_settings(json!({"permissions": {"allow": ["Bash(sh test.sh)"]}}));
    world.claude.script(json!([bash("sh -c 'touch asked'"), bash("touch made")]));
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift bedtime Work");
    terminal.wait_for("1 Accept");
    terminal.keys(&["1"]);
    wait_for_call(&world, "done").has("Claude changed 1 file").has("1 declined action").has("The check passed");
}

#[test]
#[ignore = "slow"]
fn what_claude_has_since_settled_is_gone_from_the_report_with_no_night_too() {
    let world = furnished(world(), "");
    world.claude.exhaust(15, "five_hour");
    world.claude_settings(json!({"permissions": {"allow": ["Bash(cat later)"]}}));
    world.codex.script(json!([{"shell": "cat later"}, add("made", "a")]));
    let mut chat = world.chat();
    chat.say("Work");
    report(&world).has("cat later (exit 1, before the check passed)");
    world.claude.wait_for_reset();
    world.claude.script(json!([bash("touch later; echo wrong > sum"), bash("cat later")]));
    chat.say("More");
    eventually("Claude's answer to be on record", 20, || report(&world).contains("Claude from"));
    let report = report(&world);
    assert!(report.starts_with("The check “sh test.sh” is out of date."), "{report}");
    report.lacks("cat later");
}

#[test]
#[ignore = "slow"]
fn what_a_command_in_the_background_writes_after_a_change_of_who_thinks_is_of_the_night() {
    let behind = |name: &str| json!(["Bash", {"command": format!("sh later.sh {name}"), "run_in_background": true}]);
    let world = furnished(world(), "");
    world.write("later.sh", "until [ -e ../go-$1 ]; do sleep 0.1; done; echo late > $1");
    world.claude_settings(json!({"permissions": {"allow": ["Bash(sh later.sh:*)"]}}));
    world.sh("git add -A && git commit -qm later");
    let slowly = |mut step: Value, seconds: u64| {
        step["wait"] = seconds.into();
        step
    };
    world
        .claude
        .script(json!([{"tool": behind("one")}, {"limit": 8}, bash("touch back"), slowly(bash("touch end"), 3)]));
    world.codex.script(json!([slowly(json!({"call": behind("two")}), 10)]));
    let mut chat = at_bedtime(&world, &[]);
    chat.send("Work");
    eventually("the takeover", 30, || !world.codex.requests().is_empty());
    world.write("../go-one", "");
    eventually("Claude's return", 60, || world.exists("back"));
    world.write("../go-two", "");
    chat.answer();
    wait_for_call(&world, "done");
    let said = chat.say("/nightshift undo night . confirm").text;
    assert_eq!(world.sh("git status --short"), "", "{said}");
}
