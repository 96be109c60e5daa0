//! A list of tasks with a failing one, a looping one, a limit, a reset and a kill. Keeping all that have passed must give
//! the same tree as doing those by hand.

mod models;
mod plan;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{Chat, Terminal, World, eventually};

use self::models::{Models, title};
use self::plan::{FLAW, Fate, List, Victim};

const SETTINGS: &str = "notify = [\"sh\", \"-c\", \"cat >> calls\"]\ncommits = true\n";
const ALLOWED: &[&str] = &["Bash(sh do.sh:*)", "Bash(git add:*)", "Bash(git commit -q:*)", "Bash(printf:*)"];
/// A commit that is not pushed, work that is not committed, and an ignored file that the check needs.
const FURNISH: &str =
    "seq 20 > list; seq 5 > old; printf '.env\\n*.log\\n' > .gitignore; git add -A; git commit -qm more
    echo TOKEN=1 > .env; echo unsaved >> README.md; seq 7 > draft";
const FILES: &str = "git ls-files -co --exclude-standard | sort -u | while read -r name; do
    [ ! -f \"$name\" ] || { [ ! -x \"$name\" ] || printf 'runs '; cksum \"$name\"; }; done";
const IN_GIT: &str = "git ls-files -s; git symbolic-ref HEAD; git rev-parse HEAD; git stash list";
const USERS_EDIT: &str = "perl -pi -e 's/^1$/mine/ if $. == 1' list";

/// The user's Claude Code.
enum Front {
    Headless(Chat),
    InTerminal(Terminal),
}

impl Front {
    fn start(world: &World, list: &List) -> Self {
        let flags = ["--permission-mode", list.mode];
        if list.is_in_terminal {
            Self::InTerminal(world.terminal(100, &flags))
        } else {
            Self::Headless(world.chat_with(&flags))
        }
    }

    fn say(&mut self, line: &str) {
        match self {
            Self::Headless(chat) => chat.send(line),
            Self::InTerminal(terminal) => terminal.type_line(line),
        }
    }

    fn screen(&self) -> String {
        match self {
            Self::Headless(_) => String::new(),
            Self::InTerminal(terminal) => terminal.screen(),
        }
    }

    fn pid(&self) -> u32 {
        match self {
            Self::Headless(chat) => chat.pid(),
            Self::InTerminal(terminal) => terminal.pid(),
        }
    }
}

pub(super) fn play(helper: &Path, seed: u64) -> Result<()> {
    let list = List::new(seed);
    let world = World::new(helper);
    let played = Played { world: &world, helper, list: &list }.judge();
    played.with_context(|| format!("{list:#?}\n{}\n{}", world.sh(&format!("{} report", helper.display())), world.log()))
}

struct Played<'a> {
    world: &'a World,
    helper: &'a Path,
    list: &'a List,
}

impl Played<'_> {
    fn judge(&self) -> Result<()> {
        let Self { world, list, .. } = *self;
        self.furnish();
        let expected = self.by_hand();
        let evening = world.sh(&format!("{FILES}\n{IN_GIT}"));
        let models = Models::serve(world, list);
        let mut front = Front::start(world, list);
        front.say("/nightshift bedtime --tasks ../todo.md");
        if let Front::InTerminal(terminal) = &front {
            terminal.wait_for("1 Accept");
            terminal.keys(&["2"]);
        }
        let (task, delay, victim) = list.kill;
        let is_reached = testkit::comes_true(90, || models.lock().reached >= Some(task));
        ensure!(is_reached, "The list is stuck.\n{}", front.screen());
        std::thread::sleep(delay);
        self.kill(victim, &mut front);
        let has_ended =
            || self.calls().lines().any(|call| call.contains("Work stopped") || call.contains("Work ended"));
        ensure!(testkit::comes_true(90, has_ended), "The night did not end.\n{}", front.screen());

        ensure!(world.sh(&format!("{FILES}\n{IN_GIT}")) == evening, "The night has touched the user's checkout.");
        let results: Vec<_> = self.tasks().iter().map(|task| task["result"] == "failed").collect();
        let failures: Vec<_> = list.tasks.iter().map(|task| task.fate != Fate::Passes).collect();
        ensure!(results == failures, "These have failed: {results:?}");
        let models = models.lock();
        ensure!(models.repeated.is_none() && !models.was_stale, "A task came twice, or with an old context.");
        ensure!(models.has_stand_in_answered || victim == Victim::Host, "No stand-in took over at the limit.");
        ensure!(models.is_claude_back, "Claude did not come back at its reset.");
        drop(models);

        world.sh(USERS_EDIT);
        self.decide(&mut front)?;
        let found = world.sh(FILES);
        ensure!(found == expected, "By hand:\n{expected}\nKept:\n{found}");
        let left =
            || world.sh("git worktree list | sed 1d; git branch | grep -v ' main$'; ls .claude/worktrees 2>&-; :");
        ensure!(testkit::comes_true(10, || left().is_empty()), "Left behind: {}", left());
        Ok(())
    }

    fn furnish(&self) {
        let world = self.world;
        world.settings(&format!("{SETTINGS}[verify]\n{} = \"sh test.sh\"", json!(world.project)));
        world.claude_settings(json!({"permissions": {"allow": ALLOWED}}));
        world.write("test.sh", format!("grep -q TOKEN .env && [ ! -e {FLAW} ]\n"));
        world.write("do.sh", "eval \"$1\"\n");
        world.sh(FURNISH);
        world.write(
            "../todo.md",
            (0..self.list.tasks.len()).map(|number| format!("- {}\n", title(number))).collect::<String>(),
        );
    }

    fn by_hand(&self) -> String {
        let passing = self.list.tasks.iter().filter(|task| task.fate == Fate::Passes);
        let steps: Vec<_> = passing.flat_map(|task| task.steps.clone()).collect();
        self.world.sh(&format!("cp -R . ../by-hand; cd ../by-hand\n{}\n{USERS_EDIT}\n{FILES}", steps.join("\n")))
    }

    fn kill(&self, victim: Victim, front: &mut Front) {
        let world = self.world;
        let helpers = || {
            let is_helper = |process: &testkit::Process| process.command.ends_with("nightshift serve");
            world.processes().into_iter().filter(is_helper).collect::<Vec<_>>()
        };
        if victim == Victim::Helper {
            for helper in helpers() {
                world.kill(helper.pid);
            }
            return;
        }
        world.kill(front.pid());
        eventually("the helper's end", 30, || helpers().is_empty());
        *front = Front::start(world, self.list);
        front.say("/nightshift resume now");
    }

    fn decide(&self, front: &mut Front) -> Result<()> {
        let is_open = |task: &Value| task["decision"].is_null() && task["files"] != json!([]);
        front.say("/nightshift keep all");
        let is_settled = || self.tasks().iter().all(|task| task["result"] == "failed" || !is_open(task));
        ensure!(testkit::comes_true(60, is_settled), "Not all that passed could be kept: {:#?}", self.tasks());
        for task in self.tasks().iter().filter(|task| is_open(task)) {
            front.say(&format!("/nightshift drop {}", task["id"].as_str().unwrap_or_default()));
        }
        ensure!(testkit::comes_true(60, || !self.tasks().iter().any(is_open)), "A failed task could not be dropped.");
        Ok(())
    }

    fn calls(&self) -> String {
        std::fs::read_to_string(self.world.home.join("calls")).unwrap_or_default()
    }

    fn tasks(&self) -> Vec<Value> {
        // Each look starts a process, on a machine that is busy.
        std::thread::sleep(std::time::Duration::from_millis(200));
        let report = self.world.sh(&format!("{} report --json", self.helper.display()));
        let report: Value = serde_json::from_str(&report).unwrap_or_default();
        report["tasks"].as_array().cloned().unwrap_or_default()
    }
}
