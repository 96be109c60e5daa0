//! What must hold before Codex is given work that the user did not ask it for.

use anyhow::ensure;
use config::Settings;
use handoff::text::line;
use jiff::Timestamp;
use protocol::Choice;

use standin::{Failure, Setback};

use crate::request::Situation;

pub async fn check_reserve(situation: &Situation, settings: &Settings) -> Result<(), Failure> {
    let Some(reserve) = settings.reserve else { return Ok(()) };
    let usage = situation.services.account.fresh(&situation.scene.project, settings).await.usage.unwrap_or_default();
    match usage.week(Timestamp::now().as_second()).filter(|week| week.used_percent >= reserve as f64) {
        Some(week) => {
            let until = week.resets_at.and_then(|reset| Timestamp::from_second(reset).ok());
            Err(Setback::Spent { until }.because(format!(
                "Codex has used {:.0}% of its week, and your reserve stops takeovers at {reserve}%. Use /codex for one message, or /nightshift reserve off.",
                week.used_percent
            )))
        }
        None => Ok(()),
    }
}

pub async fn check_data_rules(situation: &Situation, settings: &Settings) -> anyhow::Result<()> {
    let rules = line(&situation.known()?.context.data_rules.join(", "), 200);
    if rules.is_empty() || situation.record.read(|stored| stored.takeover_allowed) {
        return Ok(());
    }
    let body = format!("Your organization has data rules ({rules}). Codex would send this chat to OpenAI.");
    let mut choice = None;
    if situation.scene.attended {
        choice =
            situation.services.ask("Let Codex take over this chat?", &body, false, settings.approval_timeout).await;
    }
    ensure!(
        choice.is_some_and(|choice| choice != Choice::Deny),
        "Nothing was sent to Codex, since your organization has data rules ({rules}). If they permit it, run /nightshift allow takeover."
    );
    situation.record.update(|stored| stored.takeover_allowed = true);
    Ok(())
}
