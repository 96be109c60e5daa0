//! The morning report: what the stand-ins did, from the record alone, with the bad news first.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::ledger::{Check, Checked, Completion, Exit, Outcome, Ran, SetAside, Tokens, Turn, who_answered};
use crate::text::{count, line};
use crate::weakening::Weakening;

/// A report goes back this many milliseconds from the end of the newest turn.
pub const NIGHT: SignedDuration = SignedDuration::from_hours(24);
/// The most lines of a section that holds no bad news.
const LINES: usize = 6;
/// With the host's margin, this fits 80 columns.
const WIDTH: usize = 74;
const INDENT: &str = "          ";
const UNCHECKED: &str = "Nothing was checked. /nightshift verify <command> names your check.";

/// How the project's check stands after some turns.
pub struct Standing<'a> {
    last: &'a Check,
    before: Option<Checked>,
    /// Files have changed since it ran, or changes were undone.
    is_stale: bool,
    weakened: Vec<&'a Weakening>,
}

impl<'a> Standing<'a> {
    /// `earlier` is the last result that is on record from before `turns`.
    pub fn of(turns: &[&'a Turn], earlier: Option<Checked>) -> Option<Self> {
        let (checked, last) = turns
            .iter()
            .filter_map(|turn| Some((turn, turn.checks.check.as_ref()?)))
            .max_by_key(|(turn, _)| end(turn))?;
        let is_undone = |turn: &&Turn| turn.undo.undone || !turn.undo.undone_paths.is_empty();
        let may_be_stale = turns.iter().any(|turn| is_undone(turn) || (end(turn) > end(checked) && turn.has_edits()));
        let is_stale = !last.changed_since.is_empty() || (may_be_stale && !last.is_compared);
        let mut weakened = Vec::new();
        for weakening in turns.iter().filter(|turn| !turn.undo.undone).flat_map(|turn| &turn.changes.weakened) {
            if !weakened.contains(&weakening) {
                weakened.push(weakening);
            }
        }
        Some(Self {
            last,
            before: turns.iter().find_map(|turn| turn.checks.check_before).or(earlier),
            is_stale,
            weakened,
        })
    }

    /// `quote` sets off the text that comes from outside.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        let Check { command, result, detail, changed_since, .. } = self.last;
        let detail = if detail.is_empty() { String::new() } else { format!(": {}", quote(detail)) };
        let mut sentences = vec![format!("The check {} {result}{detail}.", quote(command))];
        if !self.weakened.is_empty() {
            let deeds = self.weakened.iter().map(|weakening| weakening.describe(&quote));
            sentences.push(format!("But the stand-in {}.", foremost(deeds.collect()).join("; ")));
        }
        if let Some(before) = self.before {
            sentences.push(format!("Before the night it {}.", before.to_string().to_lowercase()));
        }
        if !changed_since.is_empty() {
            let names = foremost(changed_since.iter().map(|name| quote(name)).collect());
            sentences.push(format!("Files have changed since: {}.", names.join(", ")));
        } else if self.is_stale {
            sentences.push("Files have changed since.".into());
        }
        sentences.join(" ")
    }

    /// With no name of a file or a command.
    fn in_short(&self) -> String {
        let mut sentence = format!("The check {}", self.last.result);
        if !self.weakened.is_empty() {
            sentence += ", but the stand-in changed what it tests";
        }
        if self.is_stale {
            sentence += ", and files have changed since";
        }
        sentence + "."
    }
}

/// The turns of one night, oldest first, and the check's last result before them.
pub struct Report<'a>(Vec<&'a Turn>, Option<Checked>);

impl<'a> Report<'a> {
    pub fn new(turns: impl Iterator<Item = &'a Turn>) -> Self {
        let mut turns: Vec<_> = turns.collect();
        let newest = turns.iter().map(|turn| end(turn)).max().unwrap_or_default();
        turns.sort_by_key(|turn| start(turn));
        let earlier = turns
            .extract_if(.., |turn| newest.duration_since(end(turn)) >= NIGHT)
            .filter_map(|turn| turn.checks.check.as_ref());
        let earlier = earlier.last().map(|check| check.result);
        Self(turns, earlier)
    }

    pub fn turns(&self) -> &[&'a Turn] {
        &self.0
    }

    /// Such as "Codex took 3 requests, changed 5 files and made 1 commit. 1 command still fails."
    pub fn summary(&self) -> Option<String> {
        let check = Standing::of(&self.0, None).map(|it| format!(" {}", it.in_short()));
        Some(self.sums()? + &check.unwrap_or_default())
    }

    fn sums(&self) -> Option<String> {
        let requests = self.requests().filter(|turn| turn.agent.is_none() && !turn.is_apply).count();
        let commits = self.0.iter().map(|turn| turn.git.commits.len()).sum();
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
        if !open.is_empty() {
            text.push_str(&format!(" Left: {}.", open.join(", ")));
        }

        (!self.0.is_empty()).then_some(text)
    }

    /// `missing` says what was damaged of the records that it is built from.
    pub fn text(&self, zone: &TimeZone, missing: Vec<String>) -> String {
        let Some(sums) = self.sums() else {
            let opening =
                if missing.is_empty() { "No stand-in has worked in this project." } else { "No work is on record." };
            return std::iter::once(opening.to_owned())
                .chain(section("Missing", missing))
                .collect::<Vec<_>>()
                .join("\n");
        };
        let time = |at: Timestamp| at.to_zoned_datetime(zone.clone()).strftime("%H:%M").to_string();
        let check = Standing::of(&self.0, self.1).map(|check| check.describe(|text| format!("“{}”", line(text, 200))));
        let unchecked = (check.is_none() && self.file_count() > 0).then(|| self.why_unchecked());
        let requests = self.requests().map(|turn| format!("{} {}", time(start(turn)), request(turn)));
        let commits = self.0.iter().flat_map(|turn| turn.git.commits.clone());
        let sections = [
            ("Missing", missing),
            ("Stopped", self.last_of_each_chat().filter_map(why_stopped).collect()),
            ("Goal", self.goals()),
            ("Not done", self.failed_requests(time)),
            ("Waiting", self.declined(true)),
            ("Declined", self.declined(false)),
            ("Set aside", self.set_aside()),
            ("Failed", self.failures().into_iter().filter(|ran| !ran.passed_later).map(failure).collect()),
            ("To do", self.todos().to_vec()),
            ("Check", unchecked.into_iter().collect()),
            ("Claim", self.last_of_each_chat().flat_map(|turn| self.last_words(turn)).collect()),
            ("Chats", self.chats()),
            ("Who", newest(self.shifts(time))),
            ("Requests", newest(requests.collect())),
            ("Files", foremost(self.files())),
            ("Commits", newest(commits.collect())),
            ("Mended", foremost(self.failures().into_iter().filter(|ran| ran.passed_later).map(failure).collect())),
            ("Week", self.week().into_iter().collect()),
            ("Used", self.used()),
        ];
        // The host puts the plugin's name before the first line.
        let mut lines: Vec<_> = check.into_iter().chain([sums]).map(|text| fill(&text, WIDTH - 12, "", "")).collect();
        lines.extend(sections.into_iter().flat_map(|(name, items)| section(name, items)));
        lines.join("\n")
    }

    fn why_unchecked(&self) -> String {
        let handed_back = self.0.iter().rfind(|turn| turn.completion == Some(Completion::HandedBack));
        match handed_back.and_then(|turn| turn.checks.check_command.as_ref()) {
            Some(check) => {
                format!("Claude took over before “{}” could run, and was asked to run it.", line(check, 200))
            }
            None => UNCHECKED.to_owned(),
        }
    }

    /// The newest turn of each chat's own.
    fn last_of_each_chat(&self) -> impl Iterator<Item = &'a Turn> {
        let own = self.0.iter().filter(|turn| turn.agent.is_none() && !turn.is_apply);
        let mut last: Vec<_> = own.map(|turn| (&turn.chat, *turn)).collect::<BTreeMap<_, _>>().into_values().collect();
        last.sort_by_key(|turn| end(turn));
        last.into_iter()
    }

    fn goals(&self) -> Vec<String> {
        let goals = self.0.iter().filter_map(|turn| Some((&turn.chat, turn.goal.as_ref()?)));
        let last = goals.collect::<BTreeMap<_, _>>().into_values();
        last.map(|goal| {
            format!("{}, as the stand-in judges: {}", if goal.is_met { "Met" } else { "Not met" }, goal.reason)
        })
        .collect()
    }

    /// Those that did not end a chat's night, and were not finished later.
    fn failed_requests(&self, time: impl Fn(Timestamp) -> String) -> Vec<String> {
        let is_last = |turn: &Turn| self.last_of_each_chat().any(|last| std::ptr::eq(last, turn));
        let is_made_up_for = |turn: &Turn| {
            let mut later = self.0.iter().filter(|it| start(it) > start(turn) && it.outcome == Outcome::Finished);
            later.any(|it| (&it.chat, &it.agent, &it.request) == (&turn.chat, &turn.agent, &turn.request))
        };
        let failed = self.0.iter().filter(|turn| turn.outcome.cause().is_some());
        let failed = failed.filter(|turn| !is_last(turn) && !is_made_up_for(turn));
        failed.filter_map(|turn| Some(format!("{} {}", time(start(turn)), why_stopped(turn)?))).collect()
    }

    fn declined(&self, is_unanswered: bool) -> Vec<String> {
        let all = self.0.iter().flat_map(|turn| &turn.declined).filter(|it| it.is_unanswered == is_unanswered);
        let mut seen = BTreeSet::new();
        all.map(|it| format!("{}. {}", it.what, it.remedy)).filter(|text| seen.insert(text.clone())).collect()
    }

    fn set_aside(&self) -> Vec<String> {
        let describe = |it: &SetAside| {
            format!(
                "{} was made by a sandboxed command, and could run a program. If you want it: {}",
                it.path, it.way_back
            )
        };
        self.0.iter().flat_map(|turn| &turn.changes.set_aside).map(describe).collect()
    }

    /// The last answer in the chat of `last`, line by line.
    fn last_words(&self, last: &Turn) -> Vec<String> {
        if last.completion == Some(Completion::HandedBack) {
            return Vec::new();
        }
        let has_spoken = |turn: &&&Turn| turn.chat == last.chat && turn.agent.is_none() && !turn.answer.is_empty();
        let said = self.0.iter().rfind(has_spoken).map(|turn| format!("{} says: “{}”", turn.who(), turn.answer.trim()));
        said.iter().flat_map(|said| said.lines()).filter(|it| !it.trim().is_empty()).map(str::to_owned).collect()
    }

    fn chats(&self) -> Vec<String> {
        let describe = |last: &Turn| {
            let turns = || self.0.iter().filter(|turn| turn.chat == last.chat);
            let branches: BTreeSet<_> = turns().filter_map(|turn| turn.git.branch.as_deref()).collect();
            let on = branches
                .into_iter()
                .map(str::to_owned)
                .reduce(|a, b| format!("{a}, {b}"))
                .map(|it| format!(" on {it}"));
            let first =
                turns().find(|turn| turn.agent.is_none()).map(|turn| line(&turn.request, 50)).unwrap_or_default();
            format!("{}{}, from “{first}”", last.chat, on.unwrap_or_default())
        };
        self.last_of_each_chat().filter(|turn| !turn.chat.is_empty()).map(describe).collect()
    }

    fn requests(&self) -> impl Iterator<Item = &&'a Turn> {
        self.0.iter().filter(|turn| turn.outcome != Outcome::Continued)
    }

    /// Each stretch of Codex's or of a fallback's, and Claude's return.
    fn shifts(&self, time: impl Fn(Timestamp) -> String) -> Vec<String> {
        let mut parts = Vec::new();
        for stretch in self.0.chunk_by(|a, b| a.fallback == b.fallback && claude_from(a).is_none()) {
            let from = start(stretch[0]);
            let to = stretch.iter().map(|turn| end(turn)).max().unwrap_or_default();
            parts.push(format!("{} {}–{}", stretch[0].who(), time(from), time(to)));
            parts.extend(
                stretch.iter().find_map(|turn| claude_from(turn)).map(|at| format!("Claude from {}", time(at))),
            );
        }
        parts
    }

    fn file_count(&self) -> usize {
        let kept = || self.0.iter().filter(|turn| !turn.undo.undone);
        let summed_up: usize = kept().map(|turn| turn.changed_files() - turn.changes.files.len()).sum();
        let standing =
            self.0.iter().flat_map(|turn| turn.changes.files.iter().filter(|change| !turn.is_undone(change)));
        summed_up + standing.map(|change| &change.path).collect::<BTreeSet<_>>().len()
    }

    /// The largest changes first.
    fn files(&self) -> Vec<String> {
        let mut files = BTreeMap::<&str, (&str, usize, usize)>::new();
        for turn in &self.0 {
            for change in turn.changes.files.iter().filter(|change| !turn.is_undone(change)) {
                let (added, removed) = turn.changes.lines.get(&change.path).copied().unwrap_or_default();
                let (kind, all_added, all_removed) = files.entry(&change.path).or_insert((&change.kind, 0, 0));
                *all_added += added;
                *all_removed += removed;
                *kind = if change.kind == "modified" { kind } else { &change.kind };
            }
        }
        let mut files: Vec<_> = files.into_iter().collect();
        files.sort_by_key(|(_, (_, added, removed))| std::cmp::Reverse(added + removed));
        let describe = |(path, (kind, added, removed)): (&str, (&str, usize, usize))| match added + removed {
            0 => format!("{} ({kind})", line(path, 70)),
            _ => format!("{} ({kind}, +{added} -{removed})", line(path, 70)),
        };
        let untracked = self
            .0
            .iter()
            .find_map(|turn| turn.changes.untracked.as_ref())
            .map(|why| format!("Not all are known: {why}"));
        let doubted =
            self.0.iter().flat_map(|turn| turn.changes.doubted.iter().filter(|change| !turn.is_undone(change)));
        let doubted: BTreeSet<_> = doubted.map(|change| format!("{} (perhaps by someone else)", change.path)).collect();
        let uncopied = self.0.iter().flat_map(|turn| &turn.changes.rebuildable_edits);
        let uncopied: BTreeSet<_> =
            uncopied.map(|path| format!("{path} (edited until the next build or install)")).collect();
        untracked.into_iter().chain(uncopied).chain(files.into_iter().map(describe)).chain(doubted).collect()
    }

    /// Each command once, as it last failed. Those that never passed come first.
    fn failures(&self) -> Vec<&Ran> {
        let failed = self
            .0
            .iter()
            .flat_map(|turn| &turn.commands)
            .filter(|ran| ran.result.is_failure() || ran.result == Exit::CutOff);
        let mut failed: Vec<_> =
            failed.map(|ran| (&ran.command, ran)).collect::<BTreeMap<_, _>>().into_values().collect();
        failed.sort_by_key(|ran| ran.passed_later);
        failed
    }

    fn todos(&self) -> &[String] {
        self.last_of_each_chat().last().map_or(&[], |turn| &turn.todos)
    }

    /// What each fallback has used, and whether Codex has spent credits.
    fn used(&self) -> Vec<String> {
        let mut sums = BTreeMap::<&str, Tokens>::new();
        for turn in self.0.iter().filter(|turn| turn.fallback.is_some() && turn.usage.tokens != Tokens::default()) {
            *sums.entry(turn.who()).or_default() += turn.usage.tokens;
        }
        let credits = self.0.iter().any(|turn| turn.usage.spent_credits);
        let credits =
            credits.then(|| "Codex spent credits, past its plan. /nightshift deny credits stops that".to_owned());
        credits.into_iter().chain(sums.iter().map(|(who, tokens)| format!("{who}: {tokens}"))).collect()
    }

    fn week(&self) -> Option<String> {
        let readings =
            self.0.iter().flat_map(|turn| [(start(turn), turn.usage.week_used.0), (end(turn), turn.usage.week_used.1)]);
        let mut readings: Vec<_> = readings.filter_map(|(at, used)| Some((at, used?))).collect();
        readings.sort_by_key(|(at, _)| *at);
        // A fall is the week's reset.
        let taken: f64 =
            readings.windows(2).map(|pair| if pair[1].1 < pair[0].1 { pair[1].1 } else { pair[1].1 - pair[0].1 }).sum();
        let left = (100.0 - readings.last()?.1).max(0.0);
        // Credits do not show in the week's figure.
        Some(if self.0.iter().any(|turn| turn.usage.spent_credits) {
            format!("{left:.0}% of Codex's week is left")
        } else {
            format!("It took {:.0}% of Codex's week, and {left:.0}% is left", taken.abs())
        })
    }
}

/// `items` under each other, with `name` beside the first.
pub fn section(name: &str, items: Vec<String>) -> impl Iterator<Item = String> {
    let labels = std::iter::once(name).chain(std::iter::repeat(""));
    labels.zip(items).map(|(label, item)| fill(&item, WIDTH, &format!("{label:<9} "), INDENT))
}

/// `text` in lines of at most `width` columns, which begin with `first` and then with `further`.
fn fill(text: &str, width: usize, first: &str, further: &str) -> String {
    let options = textwrap::Options::new(width).initial_indent(first).subsequent_indent(further);
    // A path or a command stays whole, so that it can be copied.
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&line(text, usize::MAX), options)
}

fn newest(mut items: Vec<String>) -> Vec<String> {
    if items.len() > LINES {
        let left_out = items.len() + 1 - LINES;
        items.splice(..left_out, [format!("{left_out} earlier, and then")]);
    }
    items
}

fn foremost(mut items: Vec<String>) -> Vec<String> {
    if items.len() > LINES {
        let left_out = items.split_off(LINES - 1).len();
        items.push(format!("and {left_out} more"));
    }
    items
}

fn failure(ran: &Ran) -> String {
    let later = if ran.passed_later { "passed later" } else { "never passed" };
    format!("{} ({}, {later})", ran.command, ran.result)
}

fn subject(turn: &Turn) -> String {
    turn.agent
        .as_ref()
        .map_or_else(|| format!("“{}”", line(&turn.request, 44)), |agent| format!("subagent “{}”", line(agent, 36)))
}

fn why_stopped(turn: &Turn) -> Option<String> {
    match &turn.outcome {
        Outcome::Failed { .. } | Outcome::CutOff => {
            Some(format!("{} failed: {}", subject(turn), turn.outcome.cause()?))
        }
        Outcome::Interrupted => Some(format!("{} was interrupted", subject(turn))),
        Outcome::Finished if turn.times.handed_back_at.is_none() => {
            Some(format!("{} may be unfinished: {}", subject(turn), turn.doubt()?))
        }
        Outcome::Finished | Outcome::Continued | Outcome::Running => None,
    }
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

fn start(turn: &Turn) -> Timestamp {
    turn.times.started_at.unwrap_or(turn.id.time())
}

fn end(turn: &Turn) -> Timestamp {
    turn.times.ended_at.unwrap_or(start(turn))
}
