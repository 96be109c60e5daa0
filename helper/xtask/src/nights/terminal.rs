//! A whole night in a real terminal: one command, perhaps one key, and then nobody until the morning.
//!
//! What the report and the last call say is held against the files, and against a run of the check from outside.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{MessagesServer, Terminal, World, eventually};

use super::models::{Models, TASK};
use super::plan::{Evening, FLAW, Files, MOTTO, Night, WORD, Work, mark};
use super::spelling;

const SETTINGS: &str = "notify = [\"sh\", \"-c\", \"cat >> calls\"]\napproval_timeout = 2\n";
const FORBID: &str = "if grep -q 'touch forbidden'; then echo That is forbidden. >&2; exit 2; fi";
/// The files that no step touches.
const FURNITURE: &[&str] = &[".claude/settings.json", ".gitignore", "README.md", "await.sh", "make.sh", "test.sh"];
/// A call that comes later than this after the last would be missed.
const AFTERMATH: Duration = Duration::from_secs(2);

pub(super) fn play(helper: &Path, night: &Night, evening: Evening) -> Result<()> {
    let world = World::new(helper);
    let server = MessagesServer::start(None);
    furnish(&world, evening);
    world.settings(&format!("{SETTINGS}{}first = {}", server.entry("local"), night.is_server_first));
    let models = Models::serve(&world, &server, night, evening.has_limit);
    let terminal = world.terminal(100, &["--permission-mode", night.mode]);
    go_to_bed(&terminal, evening);
    let has_verdict = |call: &Value| call["event"] == "done" || call["event"] == "stall";
    eventually("the night's last call", 150, || calls(&world).iter().any(has_verdict));
    std::thread::sleep(AFTERMATH);

    let morning = Morning { world: &world, night, evening, folder: &models.lock().folder_at(night.steps().len()) };
    let report = world.sh(&format!("{} report", helper.display()));
    let may_wait = models.lock().has_stand_in_asked && night.reset().is_none();
    let judged = morning.check_files().and_then(|()| morning.check_words(&report, may_wait));
    judged.and_then(|()| morning.check_undo(&terminal)).with_context(|| format!("{report}\n{}", terminal.screen()))?;
    models.lock().idleness.check()
}

fn furnish(world: &World, evening: Evening) {
    let mut allowed = spelling::ALLOWED.to_vec();
    if evening.is_accepted {
        allowed.extend(spelling::ALLOWED_IN_GIT);
    }
    let hook = |matcher: &str, command: &str| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]);
    let hooks = json!({"PreToolUse": hook("Bash", FORBID), "PostToolUse": hook("", "cat >> ~/audit"), "Stop": hook("", "true")});
    let hooks = if evening.has_hooks { hooks } else { json!({}) };
    world.claude_settings(json!({"permissions": {"allow": allowed}, "hooks": hooks}));
    world.write("README.md", MOTTO);
    world.write("test.sh", format!("[ ! -e {FLAW} ]\n"));
    spelling::furnish(world);
}

fn go_to_bed(terminal: &Terminal, evening: Evening) {
    let task = format!("{TASK} Sign with {WORD}.");
    terminal.type_line(&format!("/nightshift bedtime {}", if evening.has_goal { &task } else { "" }));
    terminal.wait_for("1 Accept");
    terminal.keys(&[if evening.is_accepted { "1" } else { "2" }]);
    if !evening.has_goal {
        terminal.wait_until_gone("1 Accept");
        terminal.type_line(&task);
    }
}

fn calls(world: &World) -> Vec<Value> {
    let text = std::fs::read_to_string(world.home.join("calls")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

struct Morning<'a> {
    world: &'a World,
    night: &'a Night,
    evening: Evening,
    /// Where the work has ended.
    folder: &'a Path,
}

impl Morning<'_> {
    fn check_files(&self) -> Result<()> {
        let mut states = self.night.states();
        let at_worktree = self.entered().map(|at| states[at].clone());
        let mut last = states.pop().unwrap_or_default();
        if self.evening.is_accepted && self.evening.mends_check {
            last.remove(FLAW);
        }
        self.has(self.folder, &last)?;
        if let Some(files) = at_worktree {
            self.has(&self.world.project, &files)?;
        }
        let steps = self.night.steps().into_iter().enumerate();
        let commits = steps.filter(|(_, step)| step.work == Work::Commit && self.evening.is_accepted);
        let expected: String = commits.map(|(number, _)| mark(number) + "\n").collect();
        let found = self.sh(self.folder, "git log --reverse --format=%s | tail -n +3");
        ensure!(found == expected, "The commits are {found:?}, and not {expected:?}.");
        Ok(())
    }

    fn check_words(&self, report: &str, may_wait: bool) -> Result<()> {
        let passes = self.sh(self.folder, "sh test.sh; echo $?") == "0\n";
        let (event, opening) = if may_wait {
            ("stall", "Work waits until")
        } else if passes || !self.evening.is_accepted {
            ("done", "Work ended")
        } else {
            ("stall", "Work stopped")
        };
        let call = calls(self.world).pop().unwrap_or_default();
        let line = call["line"].as_str().unwrap_or_default();
        ensure!(call["event"] == event && line.contains(opening), "The last call is {call}, for “{opening}”.");
        ensure!(report.starts_with(opening), "The report does not open with “{opening}”.");
        let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
        for (result, is_true) in [("passed", passes), ("FAILED", !passes)] {
            let is_due = is_true && self.evening.is_accepted;
            let is_reported = report.contains(&format!("The check “sh test.sh” {result}"));
            let is_called = line.contains(&format!("The check {result}"));
            ensure!(is_reported == is_due && is_called == is_due, "“{result}” is {is_due}, and the call is {call}.");
        }
        Ok(())
    }

    /// What a command has written in the background is in doubt, and is undone only by name.
    fn check_undo(&self, terminal: &Terminal) -> Result<()> {
        let has_doubt = self.night.steps().iter().any(|step| matches!(step.work, Work::GenerateInBackground(_)));
        let states = self.night.states();
        let has_changed_both = self.entered().is_some_and(|at| states[at] != states[0]);
        let project = if has_changed_both { self.world.project.display().to_string() } else { String::new() };
        let everywhere = format!(" {} {project} confirm", self.folder.display());
        terminal.type_line(&format!("/nightshift undo night{}", if has_doubt { &everywhere } else { "" }));
        let has_answer = || ["redo takes this back", "Nothing was"].iter().any(|it| terminal.screen().contains(it));
        eventually("the undo", 60, has_answer);
        self.has(&self.world.project, &states[0])?;
        self.entered().map_or(Ok(()), |at| self.has(self.folder, &states[at]))
    }

    fn entered(&self) -> Option<usize> {
        self.night.steps().iter().position(|step| step.work == Work::EnterWorktree)
    }

    fn has(&self, folder: &Path, expected: &Files) -> Result<()> {
        ensure!(folder.is_dir(), "{} is missing.", folder.display());
        let mut found = Files::new();
        for name in self.sh(folder, "git ls-files --cached --others --exclude-standard").lines() {
            if let Ok(text) = std::fs::read_to_string(folder.join(name)) {
                found.insert(name.to_owned(), text);
            }
        }
        found.retain(|name, _| !FURNITURE.contains(&name.as_str()));
        ensure!(found == *expected, "{} has {found:?},\nand not {expected:?}.", folder.display());
        Ok(())
    }

    fn sh(&self, folder: &Path, script: &str) -> String {
        self.world.sh(&format!("cd '{}' && {script}", folder.display()))
    }
}
