//! The report's bad news. What has since been settled is left out.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Report;
use super::layout::foremost;
use super::work::subject;
use crate::ledger::{Completion, Declined, Exit, Goal, Outcome, Ran, SetAside, Turn};
use crate::night::Stage;
use crate::text::{count, line};

const UNCHECKED: &str = "Nothing was checked. /nightshift verify <command> names your check.";

/// A command whose last run has failed.
struct Failure<'a> {
    ran: &'a Ran,
    has_check_passed_since: bool,
}

impl<'a> Report<'a> {
    /// Such as "Left: 1 failed command, 2 open to-dos."
    pub(super) fn what_is_left(&self) -> Option<String> {
        let open = [
            (self.failures().iter().filter(|it| !it.has_check_passed_since).count(), "failed command"),
            (self.still_declined().len(), "declined action"),
            (self.todos().len(), "open to-do"),
        ];
        let open: Vec<_> = open.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
        (!open.is_empty()).then(|| format!("Left: {}.", open.join(", ")))
    }

    pub(super) fn why_unchecked(&self) -> Option<String> {
        if self.standing().is_some() || self.nights.iter().any(|night| night.stage.is_under_way()) {
            return None;
        }
        let last = self.standing_turns().filter(|turn| turn.has_edits()).last()?;
        let Some(check) = &last.checks.check_command else { return Some(UNCHECKED.to_owned()) };
        let check = line(check, 200);
        Some(if last.completion == Some(Completion::HandedBack) {
            format!("Claude took over before “{check}” could run, and was asked to run it.")
        } else {
            format!("“{check}” has not run on this work.")
        })
    }

    /// Where the last word was a stand-in's, and it did not finish.
    pub(super) fn stops(&self) -> Vec<String> {
        let stands = |turn: &&Turn| turn.times.handed_back_at.is_none() && !turn.undo.undone;
        self.last_of_each_chat().into_iter().filter(stands).filter_map(why_stopped).collect()
    }

    pub(super) fn goals(&self) -> Vec<String> {
        let describe = |goal: &Goal, judge: &str| {
            format!("{}{judge}: {}", if goal.is_met { "Met" } else { "Not met" }, goal.reason)
        };
        let by_stand_in = ", as the stand-in judges";
        let judged = self.turns.iter().filter_map(|turn| Some((&turn.chat, (*turn, turn.goal.as_ref()?))));
        let judged = judged.collect::<BTreeMap<_, _>>().into_values();
        let of_nights: Vec<_> = self.nights.iter().filter_map(|night| night.goal.as_ref()).collect();
        if of_nights.is_empty() {
            // Once Claude is back it judges again, and that verdict is on record only in a night.
            let stands = judged.filter(|(turn, goal)| goal.is_met || !self.has_claude_answered_after(turn));
            return stands.map(|(_, goal)| describe(goal, by_stand_in)).collect();
        }
        let judged: Vec<_> = judged.map(|(_, goal)| goal).collect();
        of_nights.iter().map(|goal| describe(goal, if judged.contains(goal) { by_stand_in } else { "" })).collect()
    }

    fn has_claude_answered_after(&self, turn: &Turn) -> bool {
        let mut later = self.turns.iter().filter(|it| it.chat == turn.chat && it.end() >= turn.end());
        later.any(|it| it.times.handed_back_at.is_some())
    }

    /// Those that did not end a chat's night, and were not finished later.
    pub(super) fn failed_requests(&self, time: impl Fn(Timestamp) -> String) -> Vec<String> {
        let last = self.last_of_each_chat();
        let is_last = |turn: &Turn| last.iter().any(|last| std::ptr::eq(*last, turn));
        let is_made_up_for = |turn: &Turn| {
            let mut later = self.turns.iter().filter(|it| it.start() > turn.start() && it.outcome == Outcome::Finished);
            let is_goal_met = self.nights.iter().any(|night| {
                night.stage == Stage::Ended && night.has(turn) && night.goal.as_ref().is_some_and(|goal| goal.is_met)
            });
            is_goal_met
                || later.any(|it| (&it.chat, &it.agent, &it.request) == (&turn.chat, &turn.agent, &turn.request))
        };
        let failed = self.stand_ins().filter(|turn| turn.outcome.cause().is_some() && !turn.undo.undone);
        let failed = failed.filter(|turn| !is_last(turn) && !is_made_up_for(turn));
        failed.filter_map(|turn| Some(format!("{} {}", time(turn.start()), why_stopped(turn)?))).collect()
    }

    pub(super) fn declined(&self, is_unanswered: bool) -> Vec<String> {
        let meant = self.still_declined().into_iter().filter(|it| it.is_unanswered == is_unanswered);
        meant.map(|it| format!("{}. {}", it.what, it.remedy)).collect()
    }

    fn still_declined(&self) -> Vec<&'a Declined> {
        let mut seen = BTreeSet::new();
        let mut declined = Vec::new();
        for turn in self.standing_turns() {
            let open = turn.declined.iter().filter(|it| !self.has_passed_after(turn, &it.what));
            declined.extend(open.filter(|it| seen.insert(&it.what)));
        }
        declined
    }

    /// Claude's stretches and the stand-ins' turns are on separate records, and each settles only its own.
    fn has_passed_after(&self, turn: &Turn, command: &str) -> bool {
        let later = self.turns.iter().filter(|later| later.start() >= turn.end() && !std::ptr::eq(**later, turn));
        later.flat_map(|later| &later.commands).any(|ran| ran.command == command && ran.result == Exit::Code(0))
    }

    pub(super) fn set_aside(&self) -> Vec<String> {
        let describe = |it: &SetAside| {
            format!(
                "{} was made by a sandboxed command, and could run a program. If you want it: {}",
                it.path, it.way_back
            )
        };
        self.turns.iter().flat_map(|turn| &turn.changes.set_aside).map(describe).collect()
    }

    /// Another command may have run the same test since, so nothing is said but how this one last ended.
    pub(super) fn failed_commands(&self) -> Vec<String> {
        let mut open = Vec::new();
        let mut overtaken = Vec::new();
        for Failure { ran, has_check_passed_since } in self.failures() {
            if ran.result == Exit::CutOff {
                open.push(format!("{} ({})", ran.command, ran.result));
            } else if has_check_passed_since {
                overtaken.push(format!("{} ({}, before the check passed)", ran.command, ran.result));
            } else {
                open.push(format!("{} ({} when it last ran)", ran.command, ran.result));
            }
        }
        open.extend(foremost(overtaken));
        open
    }

    fn failures(&self) -> Vec<Failure<'a>> {
        let standing = self.standing();
        let mut last = BTreeMap::new();
        for turn in self.standing_turns() {
            for ran in turn.commands.iter().filter(|ran| ran.result.is_failure() || ran.result == Exit::CutOff) {
                last.insert(&ran.command, (turn, ran));
            }
        }
        let mut failures = Vec::new();
        for (turn, ran) in last.into_values() {
            let has_check_passed_since = standing.as_ref().is_some_and(|check| check.has_passed_after(turn));
            let is_the_check = turn.checks.check_command.as_ref() == Some(&ran.command);
            let is_settled = ran.passed_later || self.has_passed_after(turn, &ran.command);
            if !(is_settled || (is_the_check && has_check_passed_since)) {
                failures.push(Failure { ran, has_check_passed_since });
            }
        }
        failures
    }

    pub(super) fn todos(&self) -> &[String] {
        self.last_of_each_chat().last().filter(|turn| !turn.undo.undone).map_or(&[], |turn| &turn.todos)
    }

    fn standing_turns(&self) -> impl Iterator<Item = &'a Turn> {
        self.turns.iter().copied().filter(|turn| !turn.undo.undone)
    }
}

fn why_stopped(turn: &Turn) -> Option<String> {
    match &turn.outcome {
        Outcome::Failed { .. } | Outcome::CutOff => {
            Some(format!("{} failed: {}", subject(turn), turn.outcome.cause()?))
        }
        Outcome::Interrupted => Some(format!("{} was interrupted", subject(turn))),
        Outcome::Finished => Some(format!("{} may be unfinished: {}", subject(turn), turn.doubt()?)),
        Outcome::Continued | Outcome::Running => None,
    }
}
