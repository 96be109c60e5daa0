//! The morning report: what Codex did, from the record alone, on one screen.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::ledger::{Outcome, Ran, Tokens, Turn, who_answered};
use crate::text::{count, line};

/// A report goes back this many milliseconds from the end of the newest turn.
const NIGHT: i64 = 24 * 60 * 60 * 1_000;
/// The most lines under the heading. Failed commands are never left out, and can add to them.
const LINES: usize = 22;
const WIDTH: usize = 100;

/// The turns of one night, oldest first.
pub struct Report<'a>(Vec<&'a Turn>);

impl<'a> Report<'a> {
    pub fn new(turns: impl Iterator<Item = &'a Turn>) -> Self {
        let mut turns: Vec<_> = turns.collect();
        let newest = turns.iter().map(|turn| end(turn)).max().unwrap_or(0);
        turns.retain(|turn| end(turn) > newest - NIGHT);
        turns.sort_by_key(|turn| start(turn));
        Self(turns)
    }

    pub fn turns(&self) -> &[&'a Turn] {
        &self.0
    }

    /// Such as "Codex took 3 requests, changed 5 files and made 1 commit. 1 command still fails."
    pub fn summary(&self) -> Option<String> {
        let requests = self.requests().filter(|turn| turn.agent.is_none()).count();
        let commits = self.0.iter().map(|turn| turn.commits.len()).sum();
        let made = if commits == 0 { String::new() } else { format!(", with {}", count(commits, "commit")) };
        let mut text = format!(
            "{} took {} and changed {}{made}.",
            who_answered(self.0.iter().copied()),
            count(requests, "request"),
            count(self.file_count(), "file")
        );
        let open = [
            (self.failures().iter().filter(|ran| !ran.passed_later).count(), "failing command"),
            (self.0.iter().flat_map(|turn| &turn.declined).count(), "declined action"),
            (self.todos().len(), "open to-do"),
        ];
        let open: Vec<_> = open.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
        text.extend((!open.is_empty()).then(|| format!(" Left: {}.", open.join(", "))));
        (!self.0.is_empty()).then_some(text)
    }

    pub fn text(&self, zone: &TimeZone) -> String {
        let Some(summary) = self.summary() else { return "Codex has done nothing here.".into() };
        let time = |at: i64| {
            Timestamp::from_millisecond(at)
                .map_or("?".into(), |at| at.to_zoned_datetime(zone.clone()).strftime("%H:%M").to_string())
        };
        let declined = |is_unanswered: bool| {
            let all = self
                .0
                .iter()
                .flat_map(|turn| &turn.declined)
                .filter(|declined| declined.is_unanswered == is_unanswered);
            all.map(|declined| format!("{}. {}", line(&declined.what, 40), declined.remedy)).collect()
        };
        let claim =
            self.0.iter().filter(|turn| turn.agent.is_none() && !turn.answer.is_empty()).max_by_key(|turn| end(turn));
        let failure = |ran: &&Ran| {
            format!(
                "{} ({}, {})",
                line(&ran.command, 60),
                ran.result,
                if ran.passed_later { "passed later" } else { "never passed" }
            )
        };
        let mut sections: Vec<(&str, Vec<String>)> = vec![
            ("Who", self.shifts(time)),
            ("Requests", self.requests().map(|turn| format!("{} {}", time(start(turn)), request(turn))).collect()),
            ("Files", self.files()),
            ("Commits", self.0.iter().flat_map(|turn| turn.commits.clone()).collect()),
            ("Failed", self.failures().iter().map(failure).collect()),
            ("Declined", declined(false)),
            ("Waiting", declined(true)),
            ("To do", self.todos().to_vec()),
            ("Week", self.week().into_iter().collect()),
            ("Used", self.used()),
            (
                "Claim",
                claim
                    .map(|turn| format!("{} says, unchecked: “{}”", turn.who(), line(&turn.answer, 70)))
                    .into_iter()
                    .collect(),
            ),
        ];
        sections.retain(|(_, items)| !items.is_empty());
        let shown = |name: &str, items: &[String], cap: usize| {
            if name == "Failed" { items.len() } else { items.len().min(cap) }
        };
        let fits = |cap: &usize| sections.iter().map(|(name, items)| shown(name, items, *cap)).sum::<usize>() <= LINES;
        let cap = (2..=LINES).rev().find(fits).unwrap_or(2);

        let mut lines = vec![summary];
        for (name, mut items) in sections {
            if shown(name, &items, cap) < items.len() {
                let more = items.split_off(cap - 1).len();
                items.push(format!("and {more} more"));
            }
            let labels = std::iter::once(name).chain(std::iter::repeat(""));
            lines.extend(labels.zip(items).map(|(label, item)| format!("{label:<9} {}", line(&item, 2 * WIDTH))));
        }
        lines.join("\n")
    }

    fn requests(&self) -> impl Iterator<Item = &&'a Turn> {
        self.0.iter().filter(|turn| turn.outcome != Outcome::Continued)
    }

    /// One line: each stretch of Codex's or of a fallback's, and Claude's return.
    fn shifts(&self, time: impl Fn(i64) -> String) -> Vec<String> {
        let mut parts = Vec::new();
        for stretch in self.0.chunk_by(|a, b| a.fallback == b.fallback && a.handed_back_at.is_none()) {
            let (from, to) = (start(stretch[0]), stretch.iter().map(|turn| end(turn)).max().unwrap_or(0));
            parts.push(format!("{} {}–{}", stretch[0].who(), time(from), time(to)));
            parts.extend(
                stretch.iter().find_map(|turn| turn.handed_back_at).map(|at| format!("Claude from {}", time(at))),
            );
        }
        parts.chunks(3).map(|parts| parts.join(", ")).collect()
    }

    fn file_count(&self) -> usize {
        let kept = || self.0.iter().filter(|turn| !turn.undone);
        let summed_up: usize = kept().map(|turn| turn.changed_files() - turn.files.len()).sum();
        summed_up
            + kept()
                .flat_map(|turn| &turn.files)
                .map(|change| &change.path)
                .collect::<std::collections::BTreeSet<_>>()
                .len()
    }

    /// The largest changes first.
    fn files(&self) -> Vec<String> {
        let mut files = BTreeMap::<&str, (&str, usize, usize)>::new();
        for turn in self.0.iter().filter(|turn| !turn.undone) {
            for change in &turn.files {
                let (added, removed) = turn.lines.get(&change.path).copied().unwrap_or_default();
                let (kind, all_added, all_removed) = files.entry(&change.path).or_insert((&change.kind, 0, 0));
                (*all_added, *all_removed) = (*all_added + added, *all_removed + removed);
                *kind = if change.kind == "modified" { kind } else { &change.kind };
            }
        }
        let mut files: Vec<_> = files.into_iter().collect();
        files.sort_by_key(|(_, (_, added, removed))| std::cmp::Reverse(added + removed));
        let describe = |(path, (kind, added, removed)): (&str, (&str, usize, usize))| match added + removed {
            0 => format!("{} ({kind})", line(path, 70)),
            _ => format!("{} ({kind}, +{added} -{removed})", line(path, 70)),
        };
        let untracked =
            self.0.iter().find_map(|turn| turn.untracked.as_ref()).map(|why| format!("Not all are known: {why}"));
        untracked.into_iter().chain(files.into_iter().map(describe)).collect()
    }

    /// Each command once, as it last failed. Those that never passed come first.
    fn failures(&self) -> Vec<&Ran> {
        let failed = self.0.iter().flat_map(|turn| &turn.commands).filter(|ran| ran.has_failed());
        let mut failed: Vec<_> =
            failed.map(|ran| (&ran.command, ran)).collect::<BTreeMap<_, _>>().into_values().collect();
        failed.sort_by_key(|ran| ran.passed_later);
        failed
    }

    fn todos(&self) -> &[String] {
        self.0.iter().filter(|turn| turn.agent.is_none()).max_by_key(|turn| end(turn)).map_or(&[], |turn| &turn.todos)
    }

    /// What each fallback has used, and whether Codex has spent credits.
    fn used(&self) -> Vec<String> {
        let mut sums = BTreeMap::<&str, Tokens>::new();
        for turn in self.0.iter().filter(|turn| turn.fallback.is_some() && turn.tokens != Tokens::default()) {
            *sums.entry(turn.who()).or_default() += turn.tokens;
        }
        let credits = self.0.iter().any(|turn| turn.spent_credits);
        let credits = credits.then(|| "Codex spent credits, past its plan. `reserve = 100` forbids that".to_owned());
        credits.into_iter().chain(sums.iter().map(|(who, tokens)| format!("{who}: {tokens}"))).collect()
    }

    fn week(&self) -> Option<String> {
        let readings = self.0.iter().flat_map(|turn| [(start(turn), turn.week_used.0), (end(turn), turn.week_used.1)]);
        let mut readings: Vec<_> = readings.filter_map(|(at, used)| Some((at, used?))).collect();
        readings.sort_by_key(|(at, _)| *at);
        // A fall is the week's reset.
        let taken: f64 =
            readings.windows(2).map(|pair| if pair[1].1 < pair[0].1 { pair[1].1 } else { pair[1].1 - pair[0].1 }).sum();
        let left = (100.0 - readings.last()?.1).max(0.0);
        // Credits do not show in the week's figure.
        Some(match self.0.iter().any(|turn| turn.spent_credits) {
            true => format!("{left:.0}% of Codex's week is left"),
            false => format!("It took {:.0}% of Codex's week, and {left:.0}% is left", taken.abs()),
        })
    }
}

fn request(turn: &Turn) -> String {
    let ending = match &turn.outcome {
        Outcome::Finished | Outcome::Continued => "answered".to_owned(),
        Outcome::Running => "still running".to_owned(),
        Outcome::Interrupted => "interrupted".to_owned(),
        Outcome::Failed { cause } => format!("failed: {}", line(cause, 50)),
    };
    let what = turn
        .agent
        .as_ref()
        .map_or_else(|| format!("“{}”", line(&turn.request, 44)), |agent| format!("subagent “{}”", line(agent, 36)));
    format!("{what} {ending}{}", if turn.undone { ", then undone" } else { "" })
}

fn start(turn: &Turn) -> i64 {
    turn.started_at.unwrap_or(turn.id.try_into().unwrap_or(i64::MAX))
}

fn end(turn: &Turn) -> i64 {
    turn.ended_at.unwrap_or(start(turn))
}
