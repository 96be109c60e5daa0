//! A task that is played by Claude alone, and again with a limit. Both must leave the same files and commits.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Chat, MessagesServer, World};

use super::idleness::Idleness;
use super::models::{LAST_WORDS, Models, TASK};
use super::plan::{Files, Night, Work};
use super::spelling;

/// Returns how long the night with the limit took, and for how much of that it was idle.
pub(super) fn compare(helper: &Path, night: &Night) -> Result<(Duration, Idleness)> {
    let expected = Played::new(helper, night, false)?.outcome();
    let mut played = Played::new(helper, night, true)?;
    let outcome = played.outcome();
    ensure!(outcome == expected, "With no limit:\n{expected}\nWith one:\n{outcome}\n{}", played.calls);
    // After a reset, Claude's own work lies on top of the stand-in's.
    if night.reset().is_none() {
        played.check_report_and_undo(helper, night).with_context(|| played.calls.clone())?;
    }
    let models = played.models.lock();
    ensure!(models.overstayed.is_none(), "After Claude's reset, a stand-in had step {:?}.", models.overstayed);
    models.idleness.check()?;
    Ok((played.took.saturating_sub(models.held_back), models.idleness))
}

struct Played {
    chat: Chat,
    world: World,
    models: std::sync::Arc<Mutex<Models>>,
    _server: MessagesServer,
    took: Duration,
    /// Each call's result, for whoever must find a fault.
    calls: String,
}

impl Played {
    fn new(helper: &Path, night: &Night, has_limit: bool) -> Result<Self> {
        let world = World::new(helper);
        let server = MessagesServer::start(None);
        world.settings(&format!("commits = true\n{}first = {}", server.entry("local"), night.is_server_first));
        let allowed = [spelling::ALLOWED, spelling::ALLOWED_IN_GIT].concat();
        world.claude_settings(json!({"permissions": {"allow": allowed}}));
        spelling::furnish(&world);
        let models = Models::serve(&world, &server, night, has_limit);
        let mut chat = world.chat_with(&["--permission-mode", night.mode]);
        let began = Instant::now();
        let answer = chat.say(TASK);
        let calls =
            answer.calls().iter().map(|call| format!("{}\n", handoff::text::line(&format!("{call:?}"), 400))).collect();
        ensure!(answer.text.contains(LAST_WORDS), "The task was not finished: {}\n{calls}", answer.text);
        Ok(Self { took: began.elapsed(), chat, world, models, _server: server, calls })
    }

    /// All files, and the commits of each branch with their trees.
    fn outcome(&self) -> String {
        self.world.sh("find . -name .git -prune -o -type f -exec cksum {} + | sort -k3
            for branch in $(git branch --format='%(refname:short)'); do echo $branch; git log --format='%s %T' $branch; done")
    }

    fn check_report_and_undo(&mut self, helper: &Path, night: &Night) -> Result<()> {
        let steps = night.steps();
        let limit = night.limit();
        let states = night.states();
        let changed = |from: &Files, to: &Files| -> BTreeSet<String> {
            from.keys().chain(to.keys()).filter(|path| from.get(*path) != to.get(*path)).cloned().collect()
        };
        let touched: BTreeSet<_> = states[limit..].windows(2).flat_map(|pair| changed(&pair[0], &pair[1])).collect();
        let differing = changed(&states[limit], &states[steps.len()]);

        let report: Value = serde_json::from_str(&self.world.sh(&format!("{} report --json", helper.display())))?;
        let listed = |key: &str| {
            report["turns"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|turn| turn[key].as_array().cloned().unwrap_or_default())
                .collect::<Vec<_>>()
        };
        let paths = |key: &str| {
            listed(key).iter().filter_map(|file| Some(file["path"].as_str()?.to_owned())).collect::<BTreeSet<_>>()
        };
        // Whose a change is that a command makes in the background, the record cannot know.
        let in_background = |from: usize| {
            steps[from..]
                .iter()
                .filter_map(|step| match &step.work {
                    Work::GenerateInBackground(path) => Some(path.clone()),
                    _ => None,
                })
                .collect::<BTreeSet<_>>()
        };
        let files = paths("files");
        let doubted = paths("doubted");
        let claudes = &in_background(0) - &in_background(limit);
        let named = &(&files | &doubted) - &claudes;
        ensure!(
            named.is_subset(&touched) && (&differing - &claudes).is_subset(&named),
            "The report names {named:?}, for {differing:?}."
        );
        ensure!(doubted.is_subset(&in_background(0)), "The report is in doubt of {doubted:?}.");
        let commits = steps[limit..].iter().filter(|step| step.work == Work::Commit).count();
        ensure!(listed("commits").len() == commits, "The report names {:?}, for {commits} commits.", listed("commits"));

        let said =
            self.command(if doubted.is_empty() { "/nightshift undo all" } else { "/nightshift undo all . confirm" });
        let entered = steps.iter().position(|step| step.work == Work::EnterWorktree).unwrap_or(steps.len());
        let worktree = (entered < steps.len()).then(|| (self.models.lock().folder_at(steps.len()), limit.max(entered)));
        // Claude's own command may still have been running at the limit.
        let is_unsettled =
            |path: &String| limit > 0 && steps[limit - 1].work == Work::GenerateInBackground(path.clone());
        for (folder, state) in [(self.world.project.clone(), limit.min(entered))].into_iter().chain(worktree) {
            for path in states.iter().flat_map(Files::keys).filter(|path| !is_unsettled(path)) {
                let found = std::fs::read_to_string(folder.join(path)).ok();
                ensure!(
                    found.as_ref() == states[state].get(path),
                    "After the undo, {path} in {} is {found:?}: {said}",
                    folder.display()
                );
            }
        }
        Ok(())
    }

    /// The end of a command in the background can start a turn, whose answer comes first.
    fn command(&mut self, typed: &str) -> String {
        let mut answer = self.chat.say(typed);
        while !answer.text.starts_with("nightshift:") {
            answer = self.chat.answer();
        }
        answer.text
    }
}
