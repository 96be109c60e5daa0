//! The report's account of what was done, and by whom.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Report;
use crate::ledger::{Completion, Outcome, Turn, who_answered};
use crate::text::{count, line};

/// All that was done to one file.
struct FileSum<'a> {
    kind: &'a str,
    added: usize,
    removed: usize,
    turns: Vec<&'a Turn>,
}

impl<'a> Report<'a> {
    /// Such as "Claude changed 1 file. Codex took 3 requests and changed 5 files, with 1 commit."
    pub(super) fn sums(&self) -> Vec<String> {
        let mut sentences = Vec::from_iter(self.tasks.sum.clone());
        let claudes: Vec<_> = self.turns.iter().copied().filter(|turn| turn.is_claudes).collect();
        let stand_ins: Vec<_> = self.stand_ins().collect();
        if claudes.iter().any(|turn| !turn.is_idle)
            || (stand_ins.is_empty() && sentences.is_empty() && !self.nights.is_empty())
        {
            sentences.push(format!("Claude {}.", changed(&claudes)));
        }
        if !stand_ins.is_empty() {
            let requests = self.requests().filter(|turn| turn.agent.is_none() && !turn.is_apply).count();
            let who = who_answered(stand_ins.iter().copied());
            sentences.push(format!("{who} took {} and {}.", count(requests, "request"), changed(&stand_ins)));
        }
        sentences
    }

    /// The last answer in each chat, line by line.
    pub(super) fn last_words(&self) -> Vec<String> {
        let mut said = Vec::new();
        for last in self.last_of_each_chat() {
            let is_overtaken = last.times.handed_back_at.is_some() && !self.nights.is_empty();
            if is_overtaken || last.completion == Some(Completion::HandedBack) {
                continue;
            }
            let has_spoken = |turn: &&Turn| turn.chat == last.chat && turn.agent.is_none() && !turn.answer.is_empty();
            said.extend(self.stand_ins().filter(has_spoken).last().map(|turn| (turn.who(), &turn.answer)));
        }
        said.extend(self.nights.iter().filter_map(|night| Some(("Claude", night.last_words.as_ref()?))));
        let mut lines = Vec::new();
        for (who, words) in said {
            let text = format!("{who} says: “{}”", words.trim());
            lines.extend(text.lines().filter(|it| !it.trim().is_empty()).map(str::to_owned));
        }
        lines
    }

    /// Each by its first request, as `/resume` lists it.
    pub(super) fn chats(&self) -> Vec<String> {
        let describe = |last: &Turn| {
            let turns = || self.turns.iter().filter(|turn| turn.chat == last.chat);
            let first = turns().find(|turn| turn.agent.is_none() && !turn.is_claudes).map(|turn| &*turn.request);
            let first = line(first.unwrap_or_default(), 50);
            let branches: BTreeSet<_> = turns().filter_map(|turn| turn.git.branch.as_deref()).collect();
            if branches.is_empty() {
                format!("“{first}”")
            } else {
                format!("“{first}” on {}", Vec::from_iter(branches).join(", "))
            }
        };
        self.last_of_each_chat().into_iter().filter(|turn| !turn.chat.is_empty()).map(describe).collect()
    }

    fn requests(&self) -> impl Iterator<Item = &'a Turn> {
        self.stand_ins().filter(|turn| turn.outcome != Outcome::Continued)
    }

    pub(super) fn request_lines(&self, time: impl Fn(Timestamp) -> String) -> Vec<String> {
        self.requests().map(|turn| format!("{} {}", time(turn.start()), request(turn))).collect()
    }

    /// Each stretch of one who has worked. Outside a night, only Claude's return is known.
    pub(super) fn shifts(&self, time: impl Fn(Timestamp) -> String) -> Vec<String> {
        let turns: Vec<_> = self.turns.iter().filter(|turn| !(turn.is_claudes && turn.is_idle)).collect();
        let mut parts = Vec::new();
        for stretch in turns.chunk_by(|a, b| a.who() == b.who() && claude_from(a).is_none()) {
            let from = stretch[0].start();
            let to = stretch.iter().map(|turn| turn.end()).max().unwrap_or_default();
            if stretch.iter().any(|turn| turn.outcome == Outcome::Running) {
                parts.push(format!("{} from {}", stretch[0].who(), time(from)));
            } else {
                parts.push(format!("{} {}–{}", stretch[0].who(), time(from), time(to)));
            }
            let has_claude_worked_since = turns.iter().any(|turn| turn.is_claudes && turn.start() > from);
            if let Some(at) = stretch.iter().find_map(|turn| claude_from(turn)).filter(|_| !has_claude_worked_since) {
                parts.push(format!("Claude from {}", time(at)));
            }
        }
        parts
    }

    fn has_several_authors(&self) -> bool {
        self.turns.iter().filter(|turn| turn.has_edits()).map(|turn| turn.who()).collect::<BTreeSet<_>>().len() > 1
    }

    /// The largest changes first.
    pub(super) fn files(&self) -> Vec<String> {
        let mut files = BTreeMap::<&str, FileSum>::new();
        for turn in &self.turns {
            for change in turn.changes.files.iter().filter(|change| !turn.is_undone(change)) {
                let blank = FileSum { kind: &change.kind, added: 0, removed: 0, turns: Vec::new() };
                let sum = files.entry(&change.path).or_insert(blank);
                let (added, removed) = turn.changes.lines.get(&change.path).copied().unwrap_or_default();
                sum.added += added;
                sum.removed += removed;
                sum.turns.push(turn);
                if sum.kind == "added" && change.kind == "deleted" {
                    sum.kind = "added and deleted again";
                } else if change.kind != "modified" {
                    sum.kind = &change.kind;
                }
            }
        }
        let doubted =
            self.turns.iter().flat_map(|turn| turn.changes.doubted.iter().filter(|change| !turn.is_undone(change)));
        let doubted: BTreeSet<_> = doubted.map(|change| format!("{} (perhaps by someone else)", change.path)).collect();
        let uncopied = self.turns.iter().flat_map(|turn| &turn.changes.rebuildable_edits);
        let uncopied: BTreeSet<_> =
            uncopied.map(|path| format!("{path} (edited until the next build or install)")).collect();
        let untracked = self.turns.iter().find_map(|turn| turn.changes.untracked.as_ref());

        let mut files: Vec<_> = files.into_iter().collect();
        files.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.added + sum.removed));
        let mut lines = Vec::from_iter(untracked.map(|why| format!("Not all are known: {why}")));
        lines.extend(uncopied);
        let names_authors = self.has_several_authors();
        lines.extend(files.iter().map(|(path, sum)| sum.describe(path, names_authors)));
        lines.extend(doubted);
        lines
    }

    pub(super) fn commits(&self) -> Vec<String> {
        let names_authors = self.has_several_authors();
        let mut lines = Vec::new();
        for turn in &self.turns {
            for commit in &turn.git.commits {
                lines.push(if names_authors { format!("{commit} (by {})", turn.who()) } else { commit.clone() });
            }
        }
        lines
    }
}

impl FileSum<'_> {
    fn describe(&self, path: &str, names_authors: bool) -> String {
        let mut facts = vec![self.kind.to_owned()];
        if self.added + self.removed > 0 {
            facts.push(format!("+{} -{}", self.added, self.removed));
        }
        if names_authors {
            facts.push(format!("by {}", who_answered(self.turns.iter().copied())));
        }
        format!("{} ({})", line(path, 70), facts.join(", "))
    }
}

/// Such as "changed 5 files, with 1 commit".
fn changed(turns: &[&Turn]) -> String {
    let kept = turns.iter().filter(|turn| !turn.undo.undone);
    let summed_up: usize = kept.map(|turn| turn.changed_files() - turn.changes.files.len()).sum();
    let standing = turns.iter().flat_map(|turn| turn.changes.files.iter().filter(|change| !turn.is_undone(change)));
    let files = count(summed_up + standing.map(|change| &change.path).collect::<BTreeSet<_>>().len(), "file");
    match turns.iter().map(|turn| turn.git.commits.len()).sum() {
        0 => format!("changed {files}"),
        commits => format!("changed {files}, with {}", count(commits, "commit")),
    }
}

pub(super) fn subject(turn: &Turn) -> String {
    turn.agent
        .as_ref()
        .map_or_else(|| format!("“{}”", line(&turn.request, 44)), |agent| format!("subagent “{}”", line(agent, 36)))
}

fn request(turn: &Turn) -> String {
    let ending = match &turn.outcome {
        _ if turn.is_apply => "applied",
        Outcome::Finished if turn.completion == Some(Completion::HandedBack) => "handed back to Claude",
        Outcome::Finished if turn.doubt().is_some() => "left open",
        Outcome::Finished | Outcome::Continued => "answered",
        Outcome::Running => "still running",
        Outcome::Interrupted => "interrupted",
        Outcome::Failed { .. } | Outcome::CutOff => "failed",
    };
    format!("{} {ending}{}", subject(turn), if turn.undo.undone { ", then undone" } else { "" })
}

fn claude_from(turn: &Turn) -> Option<Timestamp> {
    if turn.completion == Some(Completion::HandedBack) { turn.times.ended_at } else { turn.times.handed_back_at }
}
