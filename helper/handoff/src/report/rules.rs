//! What a report may and may not say.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Report;
use crate::ledger::{Check, Checked, Declined, Exit, FileChange, Outcome, Turn};
use crate::night::{Night, Stage, Stop};

fn hour(hour: i64) -> Timestamp {
    Timestamp::from_second(hour * 3_600).unwrap()
}

/// An hour's work on `file`.
fn turn(from: i64, file: &str) -> Turn {
    let mut turn = Turn { request: format!("Change {file}"), outcome: Outcome::Finished, ..Turn::default() };
    turn.times.started_at = Some(hour(from));
    turn.times.ended_at = Some(hour(from + 1));
    turn.changed(FileChange { path: file.into(), kind: "added".into() });
    turn
}

fn claudes(from: i64, file: &str) -> Turn {
    Turn { is_claudes: true, ..turn(from, file) }
}

fn checked(mut turn: Turn, result: Checked) -> Turn {
    turn.checks.check = Some(Check::new("make test", result, String::new()));
    turn
}

fn night(from: i64, to: i64, stage: Stage) -> Night {
    Night { opened_at: hour(from), stage, stage_since: hour(to), ..Night::default() }
}

fn text(turns: &[Turn], nights: &[Night]) -> String {
    let now = turns.iter().map(Turn::end).max().unwrap();
    let text = Report::new(turns.iter(), nights).text(&TimeZone::UTC, now, Vec::new());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn it_covers_the_night_however_long_and_nothing_from_before() {
    let turns = [turn(0, "before"), claudes(3, "first"), turn(40, "last")];
    let text = text(&turns, &[night(2, 41, Stage::Ended)]);
    assert!(text.starts_with("Work ended at 17:00. Claude changed 1 file. Codex took 1 request"), "{text}");
    assert!(text.contains("first (added, by Claude)") && text.contains("last (added, by Codex)"), "{text}");
    assert!(!text.contains("before"), "{text}");
}

#[test]
fn with_no_night_it_covers_the_last_stretch_of_work() {
    let turns = [claudes(0, "night"), turn(10, "yesterday"), turn(22, "evening"), turn(28, "dawn")];
    let text = text(&turns, &[night(0, 1, Stage::Ended)]);
    assert!(text.starts_with("Codex took 2 requests"), "{text}");
    assert!(!text.contains("yesterday") && !text.contains("night (added"), "{text}");
}

#[test]
fn a_prompt_in_the_morning_or_a_new_bedtime_does_not_hide_the_night() {
    let nights = [night(0, 2, Stage::Stopped(Stop::SignedOut)), night(8, 8, Stage::Open)];
    let text = text(&[claudes(0, "night"), turn(6, "morning")], &nights);
    assert!(text.starts_with("Work stopped at 02:00: Claude's login has expired"), "{text}");
    assert!(text.contains("night (added") && text.contains("Another night is open"), "{text}");
}

#[test]
fn of_nights_side_by_side_the_bad_news_comes_first() {
    let nights = [night(1, 5, Stage::Ended), night(0, 2, Stage::Stopped(Stop::GoalGivenUp))];
    let text = text(&[claudes(0, "one"), claudes(3, "two")], &nights);
    assert!(text.starts_with("Work stopped") && text.contains("In another chat: Work ended"), "{text}");
}

#[test]
fn a_check_that_later_work_has_overtaken_does_not_open_with_passed() {
    let turns = [checked(turn(0, "a"), Checked::Passed), claudes(1, "b")];
    let text = text(&turns, &[night(0, 2, Stage::Working)]);
    assert!(text.starts_with("The work is going on. The check “make test” is out of date."), "{text}");
}

#[test]
fn what_was_settled_is_gone() {
    let mut first = turn(0, "a");
    first.ran("make docs", Exit::Code(2));
    first.ran("pytest one.py", Exit::Code(1));
    first.decline(Declined { what: "git commit".into(), remedy: String::new(), is_unanswered: true });
    let alone = text(&[first.clone()], &[]);
    assert!(alone.contains("Left: 2 failed commands, 1 declined action."), "{alone}");
    assert!(alone.contains("pytest one.py (exit 1 when it last ran)"), "{alone}");

    let mut second = checked(claudes(1, "b"), Checked::Passed);
    second.ran("make docs", Exit::Code(0));
    second.ran("git commit", Exit::Code(0));
    let both = text(&[first.clone(), second], &[night(0, 2, Stage::Ended)]);
    assert!(both.contains("pytest one.py (exit 1, before the check passed)"), "{both}");
    assert!(["Left:", "make docs", "git commit"].iter().all(|gone| !both.contains(gone)), "{both}");

    first.undo.undone = true;
    assert!(!text(&[first], &[]).contains("Left:"));
}
