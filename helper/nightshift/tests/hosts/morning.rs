//! The check, the report, keeping part of the work, and whose change is whose.

use testkit::{Expect, Value, World, eventually, json};

use crate::{AUTO, HELPER, OWN_TOOLS, add, approve, limited, note, outside, prompt, running};

const TEST: &str = "if grep -q right sum; then echo 16 passed; else echo 16 failed; exit 1; fi";

fn shell(command: &str) -> Value {
    json!({"shell": command})
}

/// The report, with its lines joined again.
fn report(world: &World) -> String {
    world.sh(&format!("{HELPER} report")).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_failing_check_goes_back_to_the_stand_in_and_its_last_result_comes_first() {
    for settings in ["", OWN_TOOLS] {
        let world = limited(settings);
        world.claude.restore();
        world.write("test.sh", TEST);
        world.write("sum", "right");
        world.claude_settings(json!({"permissions": {"allow": ["Bash(sh test.sh)"]}}));
        world.chat().say("/nightshift verify `sh test.sh`").has("now runs");
        world.claude.script(json!([{"tool": ["Bash", {"command": "sh test.sh"}]}, {"limit": 30}]));
        world.codex.script(json!([
            shell("echo wrong > sum; mkdir sub; cd sub"),
            {"text": "All is well."},
            shell(&format!("echo right now > {}/sum", world.project.display())),
            {"text": "Mended."},
        ]));
        let mut chat = world.chat_with(AUTO);
        chat.say("Work").has("Mended.").has("your check, and it passed");
        prompt(&world).has("16 failed").has("try 1 of 3");
        let report = report(&world);
        assert!(
            report.starts_with("The check “sh test.sh” passed: “16 passed”. Before the night it passed."),
            "{report}"
        );
        chat.say("Only talk").lacks("check");

        world.claude.wait_for_reset();
        chat.say("Back");
        note(&world).has("passed: \"16 passed\"");
    }
}

#[test]
#[ignore = "slow"]
fn a_check_that_keeps_failing_is_given_up_and_the_bad_news_is_whole() {
    let world = limited("commits = true");
    world.write("test.sh", TEST);
    let mut chat = world.chat_with(AUTO);
    chat.say("/nightshift verify sh test.sh | tail -1");
    let admission = format!("{}\n\nBut 16 tests still fail.", "I have done a good deal. ".repeat(40));
    let tries = (0..4).flat_map(|n| [shell(&format!("echo {n} > sum")), json!({"text": admission})]);
    let looks = ["sh test.sh | tail", "grep -q absent README.md", "sh -c 'diff README.md test.sh'"].map(shell);
    world.codex.script(looks.into_iter().chain(tries).collect());
    chat.say("Work").has("it FAILED");
    assert_eq!(world.codex.requests().len(), 11);
    world.sh(&format!("{HELPER} report --json")).has("of its last part only").has("nothing found").has("no match");

    for n in 0..8 {
        drop(chat.say(&format!("Request {n}")));
    }
    world.codex.script(json!([{"text": admission}]));
    chat.say("The newest");
    chat.say("/nightshift allow network");
    let session = chat.session();
    chat.say("/clear");
    let shown = chat.say("/nightshift report").text;
    assert!(shown.lines().all(|line| line.chars().count() <= 75), "{shown}");
    shown.has("The newest").has("But 16 tests still fail.").lacks(&session).has(" on ma").lacks("grep").lacks("diff");
    assert!(shown.starts_with("nightshift: The check “sh test.sh | tail -1” FAILED"), "{shown}");
    chat.wait_for("does not hold in this one: network");
    chat.say("/nightshift undo").has("\"Work\", pick that chat under /resume");
}

#[test]
#[ignore = "slow"]
fn a_crash_is_recorded_as_one() {
    let world = limited("");
    let mut chat = world.chat_with(AUTO);
    world.codex.script(json!([shell("sh -c 'touch begun; sleep 3'")]));
    chat.send("Work");
    eventually("the command", 30, || world.exists("begun"));
    world.kill(running(&world, " serve")[0].pid);
    chat.answer().has("Codex here.");
    report(&world).has("took 1 request").has("touch begun; sleep 3' (under way at a crash");

    world.codex.script(json!([{"text": "Slowly and at length", "delay": 20}]));
    chat.send("More");
    chat.wait_for("Slowly");
    world.kill(chat.pid());
    eventually("the helper's end", 30, || running(&world, " serve").is_empty());
    report(&world).has("stopped in the middle").lacks("interrupted");
}

#[test]
fn part_of_the_work_is_shown_undone_and_redone_and_the_commits_are_named() {
    let world = limited("commits = true");
    let mut chat = world.chat_with(AUTO);
    let commit = [shell("git add -A"), shell("git commit -qm Bad")];
    world
        .codex
        .script(json!([add("src/my file.txt", "1"), add("keep.txt", "1"), commit[0], commit[1], {"text": "One."}]));
    chat.say("First");
    world.codex.script(json!([shell("echo 2 >> keep.txt; echo 2 > later.txt")]));
    chat.say("Second");
    chat.say("/nightshift diff all --stat").has("3 files").has("+2      -0  keep.txt");
    chat.say("/nightshift diff src --stat").has("\"First\"").has("my file.txt").lacks("keep");
    chat.say("/nightshift undo later.txt absent").has("Nothing was done").has("`absent`");

    let said = chat.say("/nightshift undo 'src/my file.txt'").has("These commits stay").has("Bad").text.clone();
    assert!(!world.exists("src") && world.exists("later.txt"));
    report(&world).has("changed 2 files").lacks("my file");
    world.sh(said.lines().find_map(|line| line.strip_prefix("To commit this undo: ")).unwrap());
    assert_eq!(world.sh("git ls-files; git reset -q HEAD^"), "README.md\nkeep.txt\n");
    chat.say("/nightshift redo");
    assert_eq!(world.read("src/my file.txt"), "1\n");

    chat.say("/nightshift undo all keep.txt");
    assert!(!world.exists("keep.txt") && world.exists("later.txt"));
    let said = chat.say("/nightshift undo all").text;
    world.sh(said.lines().find_map(|line| line.strip_prefix("To take them back too: ")).unwrap());
    assert_eq!(world.sh("git status --porcelain; git log --format=%s"), "start\n");
}

#[test]
#[ignore = "slow"]
fn what_the_user_changes_between_actions_stays() {
    let world = limited("");
    world.sh("seq 40 > list; touch old; git add -A; git commit -qm more");
    let mut chat = world.chat_with(AUTO);
    let edit = json!({"shell": "sed -i.bak s/^30$/thirty/ list; rm list.bak; touch new", "wait": 3});
    world.codex.script(json!([shell("touch first"), edit]));
    chat.send("Work");
    eventually("the thinking", 30, || world.codex.requests().len() == 2);
    world.sh("sleep 1; sed -i.bak s/^2$/two/ list; rm list.bak old; touch mine");
    chat.answer();
    report(&world).has("changed 3 files").lacks("mine").lacks("old");
    chat.say("/nightshift undo").has("Undid");
    world.read("list").has("two").lacks("thirty");
    assert_eq!(world.sh("ls"), "README.md\nlist\nmine\n");
}

#[test]
#[ignore = "slow"]
fn what_the_user_changes_while_a_dialog_is_open_stays() {
    let world = limited("");
    world.codex.script(json!([outside("sh -c 'touch approved'"), {"text": "One."}, outside("sh -c 'touch declined'")]));
    let terminal = world.terminal(120, &[]);
    terminal.type_line("Work");
    terminal.wait_for("Do you want");
    world.sh("touch mine; sleep 2");
    approve(&terminal, "Do you want");
    terminal.wait_for("One.");
    terminal.type_line("More");
    terminal.wait_for("Do you want");
    world.sh("touch mine-too; sleep 1");
    terminal.keys(&["Escape"]);
    terminal.wait_for("Interrupted");
    terminal.type_line("/nightshift undo all confirm");
    terminal.wait_for("Undid");
    assert_eq!(world.sh("ls"), "README.md\nmine\nmine-too\n");
}

#[test]
#[ignore = "slow"]
fn another_chats_file_is_asked_about_and_all_that_was_moved_or_deleted_comes_back() {
    let world = limited("");
    world.sh("mkdir data; echo 42 > data/survey.csv; echo data/ > .gitignore");
    world.sh("mkdir b; for n in $(seq 50); do head -c 1000000 /dev/urandom > b/blob$n; done; cksum b/* > ../sums");
    let mut chat = world.chat_with(AUTO);
    let mut other = world.chat_with(AUTO);
    let long = "find . -name 'blob*' -delete; mv data/survey.csv .; until [ -e theirs ]; do sleep 0.2; done; sleep 1";
    world.write("../long.sh", long);
    world.codex.script(json!([shell("sh ../long.sh"), add("theirs", "x")]));
    chat.send("Work");
    eventually("the long command", 60, || world.exists("survey.csv"));
    other.say("Other work");
    chat.answer();
    chat.say("/nightshift undo").has("Nothing was undone").has("name them: theirs");
    chat.say("/nightshift undo confirm").lacks("cannot be restored");
    assert!(world.exists("theirs") && world.exists("data/survey.csv"));
    world.sh("cksum b/* | cmp - ../sums");
}

#[test]
#[ignore = "slow"]
fn claude_reviews_the_night_at_its_reset() {
    for (settings, is_asked) in [("", true), ("review_night = true", false)] {
        let world = limited(settings);
        world.claude.exhaust(15, "five_hour");
        world.codex.script(json!([add("made.txt", "a doubtful line")]));
        let mut chat = world.chat_with(AUTO);
        chat.say("Make it");
        if is_asked {
            chat.say("/nightshift review night").has("once that has reset");
        }
        chat.answer().has("Claude here.");
        world.claude.saw().has("Review the work").has("Make it").has("+a doubtful line").has("No check was run");
    }
}
