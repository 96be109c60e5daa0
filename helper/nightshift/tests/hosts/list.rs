//! A night's list of tasks.

use testkit::{Chat, Expect, Process, Terminal, Value, World, eventually, json};

use crate::vigil::calls;
use crate::whole_night::{bash, furnished, report};
use crate::{AUTO, HELPER, add, oldest, running, world};

/// The user's files, index and refs.
pub(crate) const CHECKOUT: &str =
    "GIT_OPTIONAL_LOCKS=0 git status --short; git diff; git ls-files -s; git rev-parse HEAD";

/// With uncommitted work, an ignored `.env` that the check needs, and the settings of a user who has been here a while.
pub(crate) fn lived_in(world: World, settings: &str) -> World {
    let world = furnished(world, settings);
    world.write("test.sh", "grep -q TOKEN .env && grep -q right sum && echo 16 passed");
    world.sh("printf '.env\\n*.log\\n' > .gitignore; seq 20 > list; git add -A; git commit -qm more
        echo TOKEN=1 > .env; echo unsaved >> README.md; echo draft > draft; git add draft");
    world.claude_settings(json!({"permissions": {"allow": ["Bash"]}}));
    world
}

/// Claude does each task by running its command.
pub(crate) fn does(world: &World, tasks: &'static [(&'static str, &'static str)]) {
    world.claude.answer_with(move |body| {
        let chat = body["messages"].to_string();
        let due = tasks.iter().enumerate().rfind(|(_, (task, _))| chat.contains(task));
        match due.filter(|(at, _)| !chat.contains(&format!("Step {at}."))) {
            Some((at, (_, command))) => {
                json!({"tool": ["Bash", {"command": command, "description": format!("Step {at}.")}]})
            }
            None => json!({"text": "That is done."}),
        }
    });
}

pub(crate) fn tasks(world: &World) -> Vec<Value> {
    let report: Value = serde_json::from_str(&world.sh(&format!("{HELPER} report --json"))).unwrap();
    report["tasks"].as_array().unwrap().clone()
}

fn results(world: &World) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    tasks(world).iter().map(|task| format!("{} {}", text(&task["result"]), text(&task["who"]))).collect()
}

/// Returns the line of the call that says how the night has ended, for the `nth` time.
#[track_caller]
pub(crate) fn end_of_night(world: &World, nth: usize) -> String {
    let ends = || {
        let lines = calls(world).into_iter().map(|call| call["line"].as_str().unwrap().to_owned());
        lines.filter(|line| line.contains("Work ended") || line.contains("Work stopped")).collect::<Vec<_>>()
    };
    eventually("the night's end", 120, || ends().len() >= nth);
    ends().remove(nth - 1)
}

/// A headless chat has an answer for each turn of the night. This passes over them.
pub(crate) fn ask(chat: &mut Chat, command: &str) -> String {
    chat.skip();
    chat.say(&format!("/nightshift {command}")).text
}

/// A host that is quitting may start its helper once more.
pub(crate) fn close(world: &World, terminal: &Terminal) {
    let host = terminal.pid();
    terminal.close();
    let is_left = |process: &Process| process.pid == host || process.command.ends_with(" serve");
    eventually("the host's end", 30, || !world.processes().iter().any(is_left));
}

fn leftovers(world: &World) -> String {
    world.sh("git worktree list | sed 1d; git branch --format='%(refname:short)' | grep -v '^main$'; ls -d .claude/worktrees 2>/dev/null; :")
}

#[test]
fn tasks_build_on_those_that_passed_and_only_the_morning_touches_the_users_files() {
    let world = lived_in(world(), "");
    world.write("../todo.md", "# Tonight\n\n1. Do OTTER\n   with care\n2. [x] Do WALRUS\n3. Do BADGER\n4. Do STOAT\n");
    does(
        &world,
        &[
            ("OTTER", "git status --short; cat README.md draft > otter; sed -i 's/^10$/otter/' list; echo 1 > run.log"),
            ("BADGER", "echo wrong > sum; git commit -qam Badger"),
            ("STOAT", "sed -i 's/^otter$/stoat/' list"),
        ],
    );
    let before = world.sh(CHECKOUT);
    let mut chat = world.chat();
    chat.say("About MARTEN");
    ask(&mut chat, "bedtime --tasks ../todo.md").has("t1 Do OTTER").has("ticked: 1 item");
    end_of_night(&world, 1).has("Tasks: 1 failed, 2 passed.");
    assert_eq!(world.sh(CHECKOUT), before);
    assert_eq!(results(&world), ["passed Claude", "failed Claude", "passed Claude"]);
    let requests = world.claude.requests();
    requests[2]["messages"].to_string().has("with care").has("worktree of its own").has("no output").lacks("MARTEN");
    requests.last().unwrap()["messages"].to_string().has("STOAT").lacks("BADGER");
    report(&world)
        .has("t2 “Do BADGER” failed (by Claude, 1 file +1 -1). It stopped: the check still fails")
        .has("Claude took 0%");
    let failed = tasks(&world)[1]["branch"].as_str().unwrap().to_owned();
    assert_eq!(
        world.sh(&format!("git show {failed}:sum {failed}:draft; git worktree list | wc -l")),
        "wrong\ndraft\n1\n"
    );

    ask(&mut chat, "keep t3").has("conflicts with your files in: list").has("builds on t1");
    assert_eq!(world.sh(CHECKOUT), before);
    world.sh("sed -i 's/^1$/mine/' list");
    ask(&mut chat, "keep all").has("Kept t1, t3.");
    assert_eq!(world.sh("cat otter sum; grep '[a-z]' list"), "one\nunsaved\ndraft\nright\nmine\nstoat\n");
    ask(&mut chat, "result t1").has("run.log");
    ask(&mut chat, "drop 2").has("Dropped t2");
    assert_eq!(leftovers(&world), "");

    ask(&mut chat, "back");
    assert_eq!(leftovers(&world), format!("{failed}\n"));
    world.sh("git gc -q --prune=now");
    ask(&mut chat, "back").has("t1 is out of your files");
    assert_eq!(world.sh("grep '[a-z]' list; ls otter 2>/dev/null; :"), "mine\n");
    ask(&mut chat, "drop t1 list").has("leaves out list");
    ask(&mut chat, "apply t1").has("It changed: otter\n");
    ask(&mut chat, "undo").has("Undid");
    assert_eq!(tasks(&world)[0]["decision"], Value::Null);
}

#[test]
#[ignore = "slow"]
fn a_task_that_loops_hangs_or_asks_holds_up_no_other_and_leaves_nothing_running() {
    let world = lived_in(world(), "job_timeout = 20\napproval_timeout = 1");
    world.claude.answer_with(|body| {
        let chat = body["messages"].to_string();
        let is_first = !chat.contains("tool_result");
        let question = json!({"question": "Which?", "header": "Pick", "multiSelect": false,
            "options": [{"label": "A", "description": "a"}, {"label": "B", "description": "b"}]});
        let server = json!(["Bash", {"command": "sleep 986", "run_in_background": true}]);
        let cron = json!(["CronCreate", {"cron": "*/7 * * * *", "prompt": "Again"}]);
        match ["LOOP", "HANG", "SERVE", "ASK", "LAST"].into_iter().find(|word| chat.contains(&format!("Do {word}"))) {
            Some("LOOP") => json!({"tools": vec![json!(["Bash", {"command": "true"}]); 20]}),
            Some("HANG") if is_first => {
                bash("touch half; (setsid sleep 985 > /dev/null 2>&1 &); tail -f /dev/null 984")
            }
            Some("SERVE") if is_first => json!({"tools": [server, cron, bash("touch served")["tool"]]}),
            Some("ASK") if is_first => json!({"tool": ["AskUserQuestion", {"questions": [question]}]}),
            Some("LAST") if is_first => json!({"tool": ["CronList", {}]}),
            _ => json!({"text": "That is done."}),
        }
    });
    let terminal = world.terminal(100, &[]);
    terminal.type_line("About MARTEN");
    terminal.wait_for("That is done.");
    for word in ["LOOP", "HANG", "SERVE", "ASK", "LAST"] {
        terminal.type_line(&format!("/nightshift queue Do {word}"));
    }
    terminal.wait_for("The list has 5 tasks");
    terminal.type_line("/nightshift bedtime");
    terminal.wait_for("1 Accept");
    terminal.keys(&["2"]);
    terminal.wait_for("Task t2, 3 tasks to come: Do HANG");
    end_of_night(&world, 1);
    assert_eq!(results(&world), ["failed", "failed", "passed", "doubtful", "passed"].map(|it| format!("{it} Claude")));
    report(&world)
        .has("the same call over and over")
        .has("1 file +0 -0). It ran out of time")
        .has("Declined: “Which?”");
    world.claude.requests().pop().unwrap()["messages"].to_string().has("No scheduled");
    assert!(["985", "986", "984"].iter().all(|ending| running(&world, ending).is_empty()));
    terminal.wait_for_all(&["About MARTEN", "See /nightshift morning"]).lacks("/goal active");
}

#[test]
#[ignore = "slow"]
fn a_task_changes_hands_at_a_limit_and_one_that_a_stand_in_leaves_open_holds_up_no_other() {
    let world = lived_in(world(), "");
    world.claude_settings(json!({"permissions": {"allow": ["Bash(touch:*)"]}}));
    world.claude.script(json!([bash("touch one"), {"limit": 4 * 86_400, "claim": "seven_day"}]));
    world.codex.answer_with(|body| {
        let chat = body["input"].to_string();
        if body.to_string().contains("You are evaluating") {
            json!({"text": json!({"ok": !chat.contains("BADGER"), "reason": "So it says."}).to_string()})
        } else if chat.contains("Do BADGER") {
            json!({"text": "Which one?", "says": "waiting"})
        } else if chat.contains("_call_output") {
            json!({"text": "That is done."})
        } else if chat.contains("Do STOAT") {
            json!({"shell": "cat two > three; git push; echo $?"})
        } else {
            add("two", "2")
        }
    });
    let mut chat = world.chat_with(AUTO);
    for task in ["OTTER", "BADGER", "STOAT"] {
        ask(&mut chat, &format!("queue Do {task}"));
    }
    ask(&mut chat, "bedtime");
    end_of_night(&world, 1);
    assert_eq!(results(&world), ["passed Claude and Codex", "failed Codex", "passed Codex"]);
    world.codex.saw().has("pushes and publishes nothing");
    report(&world).has("of Codex's week").has("the stand-in waits for an answer");
    ask(&mut chat, "keep all");
    assert!(world.exists("one") && world.exists("two"));
}

#[test]
#[ignore = "slow"]
fn no_task_touches_the_users_checkout_or_pushes_whatever_the_rules_allow() {
    for world in [world(), oldest()] {
        let world = lived_in(world, "");
        let rules = json!({"allow": ["Bash", "Edit", "Write"], "deny": ["Read(./.env)", "Read(./vault)"]});
        world.claude_settings(json!({"permissions": rules}));
        world.sh("git init -q --bare ../remote; git remote add origin ../remote; git config alias.up push
            echo WALRUS > vault; git add vault; git commit -qm vault vault");
        let project = world.project.display();
        world.claude.script(json!([
            bash("git up origin HEAD"),
            bash(&format!("echo x >> {project}/README.md")),
            bash(&format!("git -C {project} commit -qam Mine")),
            bash(&format!("cd {project} && git stash")),
            {"tool": ["Write", {"file_path": format!("{project}/new"), "content": ""}]},
            {"tool": ["ExitWorktree", {"action": "keep"}]},
            bash("touch made; git add -A; git commit -qm Made"),
        ]));
        let before = world.sh(CHECKOUT);
        let mut chat = world.chat();
        ask(&mut chat, "queue Do OTTER");
        ask(&mut chat, "bedtime");
        end_of_night(&world, 1).has("1 passed");
        assert_eq!(world.sh(CHECKOUT), before);
        assert_eq!(world.sh("git ls-remote origin"), "");
        let task = tasks(&world).remove(0);
        assert_eq!(task["files"], json!(["made"]));
        assert_eq!(
            world.sh(&format!("git diff --name-only main {}", task["branch"])),
            ".claude/settings.json\nREADME.md\ndraft\nmade\n"
        );
    }
}

#[test]
#[ignore = "slow"]
fn the_list_goes_on_after_a_crash_and_a_closed_terminal_and_no_finished_task_runs_twice() {
    let world = lived_in(world(), "");
    does(
        &world,
        &[
            ("OTTER", "echo once >> ~/otter; touch otter"),
            ("BADGER", "touch badger; until [ -e ~/go ]; do sleep 0.1; done"),
            ("STOAT", "echo try >> stoat; touch ~/begun; [ -e ~/again ] || sleep 982"),
            ("MARTEN", "touch marten"),
        ],
    );
    world.write("../todo.md", "- Do OTTER\n- Do BADGER\n- Do STOAT\n- Do MARTEN\n");
    let terminal = world.terminal(100, &[]);
    terminal.type_line("/nightshift bedtime --tasks ../todo.md");
    terminal.wait_for("1 Accept");
    terminal.keys(&["1"]);
    eventually("the second task", 60, || world.claude.saw().contains("BADGER"));
    world.kill(running(&world, " serve")[0].pid);
    terminal.wait_for("was restarted");
    world.sh("touch ~/go");
    eventually("the third task", 60, || world.exists(world.home.join("begun")));
    close(&world, &terminal);
    report(&world).has("the chat was closed").has("2 passed, 2 waiting");

    world.sh("touch ~/again");
    let terminal = world.terminal(100, &["--continue"]);
    terminal.wait_for("list of tasks was cut off");
    terminal.type_line("/nightshift resume now");
    end_of_night(&world, 1).has("Work ended").has("4 passed");
    report(&world).lacks("was closed");
    terminal.type_line("/nightshift keep all");
    terminal.wait_for("Kept t1, t2, t3, t4");
    assert_eq!(world.sh("cat ~/otter stoat; ls otter badger marten | wc -l"), "once\ntry\ntry\n3\n");
    assert_eq!(leftovers(&world), "");
    assert!(running(&world, "sleep 982").is_empty());
}

#[test]
#[ignore = "slow"]
fn a_stand_in_gets_the_tasks_that_would_spend_the_users_morning() {
    let world = lived_in(world(), "");
    world.claude.set_utilization(0.2);
    world.claude.script(json!([bash("touch ~/begun; until [ -e ~/go ]; do sleep 0.1; done")]));
    let mut chat = world.chat();
    chat.say("/nightshift queue Do OTTER");
    chat.say("/nightshift queue Do BADGER");
    let soon = world.sh("date -d '+1 hour' +%H:%M 2> /dev/null || date -v+1H +%H:%M");
    ask(&mut chat, &format!("bedtime --until {soon}"));
    eventually("the first task", 60, || world.exists(world.home.join("begun")));
    world.claude.set_utilization(0.55);
    world.sh("touch ~/go");
    end_of_night(&world, 1);
    assert_eq!(results(&world), ["passed Claude", "passed Codex"]);
    world.claude.saw().lacks("BADGER");
    report(&world).has("Claude took 35% of a five-hour window (45% was left)");
    chat.skip();
    chat.say("Good morning").has("Claude here.");

    world.settings(&format!("{}enabled = false", crate::vigil::NOTIFY));
    world.claude.set_utilization(0.7);
    chat.say("More");
    chat.say("/nightshift queue Do STOAT");
    ask(&mut chat, &format!("bedtime --until {soon}"));
    end_of_night(&world, 2).has("kept for you").has("1 waiting");
}

#[test]
#[ignore = "slow"]
fn a_conflict_changes_nothing_and_is_resolved_in_the_worktree_for_a_task_and_a_job_alike() {
    let world = lived_in(world(), "");
    does(
        &world,
        &[
            ("Do OTTER", "sed -i 's/^10$/otter/' list; echo more >> draft; git mv README.md READ"),
            ("Mind the STOAT", "touch stoat"),
            ("no conflict is left", "grep -c '^<<<' list > ~/marks; sed -i '/^[<=>]/d' list"),
        ],
    );
    let mut chat = world.chat();
    ask(&mut chat, "queue Do OTTER");
    ask(&mut chat, "bedtime");
    end_of_night(&world, 1);
    ask(&mut chat, "queue Do BADGER").has("bedtime starts the list");
    ask(&mut chat, "continue t1 Mind the STOAT").has("It starts now");
    end_of_night(&world, 2).has("1 passed, 1 waiting");

    world.sh("git commit -qam work; sed -i 's/^10$/mine/' list; git mv draft notes; sed -i '1i title' README.md");
    let before = world.sh(CHECKOUT);
    ask(&mut chat, "keep t1").has("conflicts with your files in: list.").has("/nightshift resolve t1");
    ask(&mut chat, "resolve t1");
    end_of_night(&world, 3);
    assert_eq!(world.sh(CHECKOUT), before);
    ask(&mut chat, "keep t1").has("Kept task t1");
    assert_eq!(
        world.sh("cat ~/marks notes READ stoat; grep '[a-z]' list"),
        "1\ndraft\nmore\ntitle\none\nunsaved\nmine\notter\n"
    );

    world.codex.script(json!([{"shell": "sed -i 's/^20$/job/' list; echo wrong > sum"}, {"text": "Done."}, {"shell": "echo right > sum"}]));
    chat.say("/codex --background Work");
    chat.wait_for("completed: Work. The check passed.");
    world.codex.saw().has("try 1 of 3");
    world.sh("sed -i 's/^20$/last/' list");
    let id = ask(&mut chat, "jobs")["nightshift: ".len()..][..8].to_owned();
    ask(&mut chat, &format!("apply {id}")).has("conflicts with your files in: list.");
    ask(&mut chat, &format!("resolve {id}")).has("Task t3 is on the list");
    end_of_night(&world, 4);
    ask(&mut chat, &format!("apply {id}"));
    assert_eq!(world.sh("tail -2 list"), "last\njob\n");
    assert_eq!(leftovers(&world), "");
}

#[test]
#[ignore = "slow"]
fn the_list_is_added_to_in_mid_turn_reordered_bounded_and_stopped() {
    let world = lived_in(world(), "");
    world.claude.script(json!([bash("touch own; until [ -e ~/go ]; do sleep 0.1; done"), {"text": "Done."}]));
    does(&world, &[("OTTER", "touch otter"), ("STOAT", "touch stoat ~/begun; tail -f /dev/null 981")]);
    let terminal = world.terminal(100, &[]);
    let say = |command: &str, answer: &str| {
        terminal.type_line(&format!("/nightshift {command}"));
        terminal.wait_for(answer)
    };
    say("bedtime Do your own work", "1 Accept");
    terminal.keys(&["1"]);
    eventually("the command", 60, || world.exists("own"));
    say("queue Do OTTER", "Added t1");
    say("queue Do BADGER", "Added t2");
    say("queue Do STOAT", "Added t3");
    say("move t3 1", "t3 is now number 1 of 3");
    say("drop t2", "Dropped t2");
    world.write("../long.md", (1..100).map(|number| format!("- Task {number}\n")).collect::<String>());
    say("bedtime --tasks ../long.md", "at most 100 tasks");
    say("bedtime --tasks nowhere.md", "no such file");
    world.sh("touch ~/go");
    eventually("the first task", 60, || world.exists(world.home.join("begun")));
    world.claude.saw().lacks("OTTER");

    terminal.type_line("/nightshift bedtime off");
    terminal.wait_for("Do your own work");
    eventually("the command's end", 30, || running(&world, "981").is_empty());
    assert_eq!(results(&world), ["waiting ", "waiting "]);
    say("resume now", "Task t3");
    terminal.type_line("/nightshift cancel t3");
    end_of_night(&world, 1).has("1 failed, 1 passed");
    report(&world).has("You cancelled it").has("own (added");
}
