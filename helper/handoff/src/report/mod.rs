//! The morning report: what was done, from the record alone, with the bad news first.

mod layout;
mod loose_ends;
#[cfg(test)]
mod rules;
mod span;
mod standing;
mod usage;
mod work;

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use layout::{foremost, newest};
pub use layout::{paragraph, section};
use span::Span;
pub use standing::Standing;

use crate::ledger::{Checked, Turn};
use crate::night::{Night, Stage};
use crate::text::{line, time_of_day};

pub struct Report<'a> {
    /// The stand-ins' and Claude's, oldest first.
    turns: Vec<&'a Turn>,
    /// None where the stand-ins have worked with no night open. The one with the worst news comes first.
    nights: Vec<&'a Night>,
    /// The check's last result before them.
    earlier: Option<Checked>,
    /// A later night is open, in which no work has begun.
    is_night_ahead: bool,
    /// Those in the worktrees of tasks. They count only for what they have used.
    of_tasks: Vec<&'a Turn>,
    tasks: Tasks,
}

/// What the report says of the list.
#[derive(Default)]
pub struct Tasks {
    /// A sentence with no name of a file or a command.
    pub sum: Option<String>,
    pub lines: Vec<String>,
}

impl<'a> Report<'a> {
    /// Of all the `turns` and `nights` on record, it keeps those of the last night.
    pub fn new(turns: impl Iterator<Item = &'a Turn>, nights: &'a [Night]) -> Self {
        let mut turns: Vec<_> = turns.collect();
        turns.sort_by_key(|turn| turn.start());
        let is_night_ahead = nights.iter().any(|night| night.is_open() && !night.has_begun());
        let Span { since, mut nights } = Span::of(&turns, nights);
        nights.sort_by_key(|night| night.stage == Stage::Ended);
        let mut of_tasks: Vec<_> = turns.extract_if(.., |turn| turn.is_of_a_task()).collect();
        of_tasks.retain(|turn| turn.lasts_beyond(since) && !turn.is_claudes);
        let is_earlier = |turn: &mut &Turn| !turn.lasts_beyond(since) || (turn.is_claudes && nights.is_empty());
        let earlier = turns.extract_if(.., is_earlier).filter_map(|turn| turn.checks.check.as_ref());
        let earlier = earlier.last().map(|check| check.result);
        Self { turns, nights, earlier, is_night_ahead, of_tasks, tasks: Tasks::default() }
    }

    pub fn with_tasks(self, tasks: Tasks) -> Self {
        Self { tasks, ..self }
    }

    /// The stand-ins' turns, those in tasks too.
    pub fn all_stand_ins(&self) -> Vec<&'a Turn> {
        let mut turns: Vec<_> = self.stand_ins().chain(self.of_tasks.iter().copied()).collect();
        turns.sort_by_key(|turn| turn.start());
        turns
    }

    pub fn turns(&self) -> &[&'a Turn] {
        &self.turns
    }

    pub fn night(&self) -> Option<&'a Night> {
        self.nights.first().copied()
    }

    /// A few sentences, with no name of a file or a command. Nothing if there is nothing to report.
    pub fn summary(&self) -> Option<String> {
        let mut sentences = self.sums();
        if sentences.is_empty() {
            return None;
        }
        sentences.extend(self.what_is_left());
        sentences.extend(self.standing().map(|check| check.in_short()));
        Some(sentences.join(" "))
    }

    /// `missing` says what was damaged of the records that it is built from.
    pub fn text(&self, zone: &TimeZone, now: Timestamp, mut missing: Vec<String>) -> String {
        let time = |at: Timestamp| time_of_day(at, now, zone);
        missing.extend(self.nights.iter().filter_map(|night| night.gap.clone()));
        let mut lines = self.opening(time, missing.is_empty());
        let ahead = (self.is_night_ahead && !self.turns.is_empty()).then_some("Another night is open.".to_owned());
        let sections = [
            ("Missing", missing),
            ("Stopped", self.nights.iter().filter_map(|night| night.obstacle.clone()).chain(self.stops()).collect()),
            ("Tasks", self.tasks.lines.clone()),
            ("Also", self.nights.iter().skip(1).map(|it| format!("In another chat: {}", it.headline(time))).collect()),
            ("Goal", self.goals()),
            ("Not done", self.failed_requests(time)),
            ("Waiting", self.declined(true)),
            ("Declined", self.declined(false)),
            ("Set aside", self.set_aside()),
            ("Failed", self.failed_commands()),
            ("To do", self.todos().to_vec()),
            ("Check", Vec::from_iter(self.why_unchecked())),
            ("Claim", self.last_words()),
            ("Task", self.nights.iter().filter_map(|night| night.task.clone()).collect()),
            ("Chats", self.chats()),
            ("Who", newest(self.shifts(time))),
            ("Requests", newest(self.request_lines(time))),
            ("Files", foremost(self.files())),
            ("Commits", newest(self.commits())),
            ("Plan", Vec::from_iter(self.claudes_plan())),
            ("Week", Vec::from_iter(self.week())),
            ("Used", self.used()),
            ("Next", Vec::from_iter(ahead)),
        ];
        lines.extend(sections.into_iter().flat_map(|(name, items)| section(name, items)));
        lines.join("\n")
    }

    fn opening(&self, time: impl Fn(Timestamp) -> String, is_whole: bool) -> Vec<String> {
        let mut sums = self.sums();
        if sums.is_empty() {
            let text = if !is_whole {
                "No work is on record.".to_owned()
            } else if self.is_night_ahead {
                Night::default().headline(time)
            } else {
                "No stand-in has worked in this project, and it has had no night.\n/nightshift bedtime <task> opens one.".to_owned()
            };
            return vec![paragraph(&text)];
        }
        sums.extend(self.what_is_left());
        let headline = self.night().map(|night| night.headline(time));
        let check = self.standing().map(|check| check.describe(|text| format!("“{}”", line(text, 200))));
        let verdict = headline.into_iter().chain(check).reduce(|first, second| format!("{first} {second}"));
        verdict.into_iter().chain([sums.join(" ")]).map(|text| paragraph(&text)).collect()
    }

    fn standing(&self) -> Option<Standing<'a>> {
        Standing::of(&self.turns, self.earlier)
    }

    fn stand_ins(&self) -> impl Iterator<Item = &'a Turn> {
        self.turns.iter().copied().filter(|turn| !turn.is_claudes)
    }

    /// A stand-in's newest turn in each chat's main lane.
    fn last_of_each_chat(&self) -> Vec<&'a Turn> {
        let own = self.stand_ins().filter(|turn| turn.agent.is_none() && !turn.is_apply);
        let mut last: Vec<_> = own.map(|turn| (&turn.chat, turn)).collect::<BTreeMap<_, _>>().into_values().collect();
        last.sort_by_key(|turn| turn.end());
        last
    }
}
