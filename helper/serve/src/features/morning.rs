//! What lets the user trust the night: the report, the project's check, and Claude's review.

use std::path::Path;

use anyhow::{anyhow, ensure};
use handoff::limit::Mode;
use handoff::text::line;
use jiff::tz::TimeZone;
use record::{Morning, Record};

use super::settings::with_saving;
use crate::job_words::TaskReport;
use crate::night_review;
use crate::owner::Owner;
use crate::request::{Exchange, Situation};
use crate::services::Services;

const MAX_CHECK: usize = 2_000;

pub(super) async fn report(services: &Services, record: &Record, project: &Path) -> String {
    let morning = Morning::of(&services.environment, project, Some(record)).await;
    let report = morning.report().with_tasks(TaskReport::of(&services.jobs, project).await.words());
    let jobs = super::jobs::report_lines(&services.jobs, project, report.night()).await;
    let missing = [morning.missing.clone(), services.jobs.missing()].concat();
    report.text(&TimeZone::system(), jiff::Timestamp::now(), missing) + &jobs
}

pub(super) fn set_check(exchange: &Exchange, typed: &str) -> anyhow::Result<String> {
    let services = &exchange.services;
    let settings = services.settings.get().map_err(|error| anyhow!("{error}. Correct that first."))?;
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
    let check = Some(typed).filter(|it| !it.eq_ignore_ascii_case("off"));
    let saved = remember_check(exchange, check);
    let outcome = match (check, exchange.check(&services.settings.get()?)) {
        (Some(check), _) => format!(
            "`{}` now runs whenever a stand-in has changed files in this project, and at the end of a night.",
            line(check, 200)
        ),
        (None, Some(outer)) => format!("`{outer}` still holds here. Remove it under [verify] in your settings."),
        (None, None) => "This project now has no check.".into(),
    };
    Ok(with_saving(&services.environment, outcome, saved))
}

/// Sets or removes the check, for the chat's folder in all of its repository's worktrees.
pub(super) fn remember_check(situation: &Situation, check: Option<&str>) -> anyhow::Result<()> {
    let services = &situation.services;
    let file = &services.environment.settings;
    let mut settings = services.settings.get()?;
    let own = sandbox::resolved(&situation.scene.project);
    let shared = config::in_main_checkout(&own);
    let has_own = own != shared && settings.verify.iter().any(|(folder, _)| *folder == own);
    settings.verify.retain(|(folder, _)| *folder != own && *folder != shared);
    settings.verify.extend(check.map(|check| (shared.clone(), check.to_owned())));
    services.settings.set(settings);
    if has_own {
        config::settings::save_check(file, &own, None)?;
    }
    config::settings::save_check(file, &shared, check)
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
