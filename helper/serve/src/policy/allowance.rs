//! Whether a source may be sent another request. Nothing is paid for unasked: what is billed has a cap, credits need
//! the user's word, and Codex's plan has the user's reserve.

use config::Settings;
use config::fallback::Fallback;
use handoff::text::amount;
use jiff::{Timestamp, ZonedDateTime};
use machines::chat::Assignment;
use standin::{Failure, Fault, Setback};

use crate::services::Services;
use crate::wording::when;

/// The reserve, if it holds for `assignment`. What the user has asked of Codex is never held back.
fn reserve(assignment: &Assignment, settings: &Settings) -> Option<u64> {
    settings.reserve.filter(|_| assignment.is_automatic && settings.fallback_at(assignment.source).is_none())
}

/// The entry under which the tokens of `assignment` are counted. Nothing for a plan.
pub(crate) fn paid_entry(services: &Services, assignment: &Assignment, settings: &Settings) -> Option<Fallback> {
    let has_key = || services.account.known().kind.as_deref() == Some("apiKey");
    settings.fallback_at(assignment.source).cloned().or_else(|| has_key().then(Fallback::for_key_login))
}

/// Goes by the plan's limits as they were last read.
pub(crate) fn check(services: &Services, assignment: &Assignment, settings: &Settings) -> Result<(), Failure> {
    check_source(services, assignment, settings).map_err(|failure| failure.of(Fault::Account))
}

fn check_source(services: &Services, assignment: &Assignment, settings: &Settings) -> Result<(), Failure> {
    if let Some(entry) = paid_entry(services, assignment, settings) {
        return check_cap(services, &entry);
    }
    if let Some(reserve) = reserve(assignment, settings) {
        check_reserve(services, reserve)?;
    }
    let spent_until = services.account.spent_until().and_then(|reset| Timestamp::from_second(reset).ok());
    match spent_until.filter(|_| !settings.credits) {
        Some(reset) => Err(Setback::Spent { until: Some(reset) }.because(format!(
            "Codex is at its own usage limit. It resets at {}. If you have credits, /nightshift allow credits lets it spend them.",
            when(reset)
        ))),
        None => Ok(()),
    }
}

pub(crate) fn check_cap(services: &Services, fallback: &Fallback) -> Result<(), Failure> {
    let Some(cap) = fallback.daily_tokens else { return Ok(()) };
    let used = services.spending.ready_for_more(fallback).map_err(|error| {
        Setback::Unusable.because(format!(
            "The fallback {fallback} is held back, since its `daily_tokens` cannot be enforced: {error:#}. Repair or remove that."
        ))
    })?;
    if used.counted() < cap {
        return Ok(());
    }
    let midnight = ZonedDateTime::now().tomorrow().and_then(|day| day.start_of_day());
    let spent = Setback::Spent { until: midnight.ok().map(|midnight| midnight.timestamp()) };
    let cap = amount(cap);
    if *fallback == Fallback::for_key_login() {
        return Err(spent.because(format!(
            "Codex is signed in with an API key, and has reached the cap of {cap} tokens a day. It answers again after midnight. \
             For another cap, add a [[fallback]] with its `model` and `daily_tokens`."
        )));
    }
    Err(spent.because(format!(
        "The fallback {fallback} has reached its cap of {cap} tokens a day. It answers again after midnight, or once you raise `daily_tokens`."
    )))
}

pub(crate) fn check_reserve(services: &Services, reserve: u64) -> Result<(), Failure> {
    const ADVICE: &str = "Use /codex for one message, or /nightshift reserve off.";
    let usage = services.account.known().usage.unwrap_or_default();
    let now = Timestamp::now().as_second();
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
