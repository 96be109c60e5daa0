//! Whether a source may be sent another request: a fallback has its cap, and Codex's plan the user's reserve.

use config::Settings;
use config::settings::Fallback;
use handoff::text::amount;
use jiff::{Timestamp, ZonedDateTime};
use standin::{Failure, Setback};

use crate::request::Situation;
use crate::run::Task;
use crate::wording::when;

/// The reserve, if it holds for `task`. What the user has asked of Codex is never held back.
pub fn reserve(task: &Task, settings: &Settings) -> Option<u64> {
    settings.reserve.filter(|_| task.assignment.is_automatic && settings.fallback_at(task.assignment.source).is_none())
}

/// Goes by the plan's limits as they were last read.
pub fn check(task: &Task, settings: &Settings) -> Result<(), Failure> {
    match (settings.fallback_at(task.assignment.source), reserve(task, settings)) {
        (Some(fallback), _) => check_cap(&task.situation, fallback),
        (None, Some(reserve)) => check_reserve(&task.situation, reserve),
        (None, None) => Ok(()),
    }
}

pub fn check_cap(situation: &Situation, fallback: &Fallback) -> Result<(), Failure> {
    let Some(cap) = fallback.daily_tokens else { return Ok(()) };
    let used = situation.services.spending.ready_for_more(fallback).map_err(|error| {
        Setback::Unusable.because(format!(
            "The fallback {fallback} is held back, since its `daily_tokens` cannot be enforced: {error:#}. Repair or remove that."
        ))
    })?;
    if used.counted() < cap {
        return Ok(());
    }
    let midnight = ZonedDateTime::now().tomorrow().and_then(|day| day.start_of_day());
    Err(Setback::Spent { until: midnight.ok().map(|midnight| midnight.timestamp()) }.because(format!(
        "The fallback {fallback} has reached its cap of {} tokens a day. It answers again after midnight, or once you raise `daily_tokens` and restart Claude Code.",
        amount(cap)
    )))
}

pub fn check_reserve(situation: &Situation, reserve: u64) -> Result<(), Failure> {
    const ADVICE: &str = "Use /codex for one message, or /nightshift reserve off.";
    let (usage, now) = (situation.services.account.known().usage.unwrap_or_default(), Timestamp::now().as_second());
    let time = |reset: Option<i64>| Timestamp::from_second(reset?).ok();
    if let Some(week) = usage.week(now).filter(|week| week.used_percent >= reserve as f64) {
        return Err(Setback::Spent { until: time(week.resets_at) }.because(format!(
            "Codex has used {:.0}% of its week, and your reserve stops takeovers at {reserve}%. {ADVICE}",
            week.used_percent
        )));
    }
    match time(usage.spent_until(now)) {
        Some(reset) => Err(Setback::Spent { until: Some(reset) }.because(format!(
            "Codex is at its own usage limit until {}, and your reserve forbids it to spend credits. {ADVICE}",
            when(reset)
        ))),
        None => Ok(()),
    }
}
