//! What lets the user trust the night: the report, the project's check, and Claude's review.

use std::path::Path;

use anyhow::{anyhow, ensure};
use handoff::limit::Mode;
use handoff::report::Report;
use handoff::text::line;
use jiff::tz::TimeZone;
use record::{Night, Record};

use super::settings::with_saving;
use crate::night_review;
use crate::owner::Owner;
use crate::request::Exchange;
use crate::services::Services;

const MAX_CHECK: usize = 2_000;

pub(super) async fn report(services: &Services, record: &Record, project: &Path) -> String {
    let mut night = Night::of(&services.environment, project, Some(record)).await;
    let jobs = super::jobs::report_lines(&services.jobs, project).await;
    night.missing.extend(services.jobs.missing());
    Report::new(night.turns.iter()).text(&TimeZone::system(), night.missing) + &jobs
}

pub(super) fn set_check(exchange: &Exchange, typed: &str) -> anyhow::Result<String> {
    let services = &exchange.services;
    let mut settings = services.settings.get().map_err(|error| anyhow!("{error}. Correct that first."))?;
    let is_wrapped = |mark: &char| {
        typed.len() > 1 && typed.starts_with(*mark) && typed.matches(*mark).count() == 2 && typed.ends_with(*mark)
    };
    let typed = ['`', '"', '\''].into_iter().find(is_wrapped).map_or(typed, |mark| typed.trim_matches(mark)).trim();
    if typed.is_empty() {
        return Ok(match exchange.check(&settings) {
            Some(check) => format!("This project's check is `{check}`. /nightshift verify off removes it."),
            None => "This project has no check. Name one, such as: /nightshift verify npm test".into(),
        });
    }
    ensure!(typed.len() <= MAX_CHECK, "A check has at most {MAX_CHECK} characters. Put it in a script, and name that.");
    let project = sandbox::resolved(&exchange.scene.project);
    let check = Some(typed).filter(|it| !it.eq_ignore_ascii_case("off"));
    settings.verify.retain(|(folder, _)| *folder != project);
    settings.verify.extend(check.map(|check| (project.clone(), check.to_owned())));
    let outcome = match (check, exchange.check(&settings)) {
        (Some(check), _) => {
            format!("`{}` now runs whenever a stand-in has changed files in this project.", line(check, 200))
        }
        (None, Some(outer)) => format!("`{outer}` still holds here. Remove it under [verify] in your settings."),
        (None, None) => "This project now has no check.".into(),
    };
    services.settings.set(settings);
    Ok(with_saving(
        &exchange.services.environment,
        outcome,
        config::settings::save_check(&services.environment.settings, &project, check),
    ))
}

pub(super) async fn review_night(services: &Services, record: &Record, owner: &Owner) -> anyhow::Result<String> {
    let is_codex_mode = services.settings.get()?.mode == Mode::Codex;
    ensure!(!is_codex_mode, "Codex answers every message, so Claude cannot review. Type /nightshift auto first.");
    if owner.status().limit.is_some() {
        record.update(|stored| stored.is_review_due = true);
        return Ok("Claude is at its limit. It reviews the night once that has reset.".into());
    }
    owner.send(night_review::turn(record).await?).await;
    Ok("Claude reviews what was done in its place.".into())
}
