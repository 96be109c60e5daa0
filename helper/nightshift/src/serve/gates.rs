//! What must hold before Codex is given work that the user did not ask it for.

use anyhow::{bail, ensure};
use handoff::text::line;
use jiff::Timestamp;

use super::Serve;
use super::request::Exchange;
use crate::protocol::Choice;
use crate::settings::Settings;

impl Serve {
    pub(super) async fn check_reserve(&self, exchange: &Exchange, settings: &Settings) -> anyhow::Result<()> {
        let Some(reserve) = settings.reserve else { return Ok(()) };
        let usage = self.account(&exchange.scene).await.usage.unwrap_or_default();
        if let Some(week) = usage.week(Timestamp::now().as_second()).filter(|week| week.used_percent >= reserve as f64)
        {
            let used = week.used_percent;
            bail!(
                "Codex has used {used:.0}% of its week, and your reserve stops takeovers at {reserve}%. Use /codex for one message, or /nightshift reserve off."
            );
        }
        Ok(())
    }

    pub(super) async fn check_data_rules(&self, exchange: &Exchange, settings: &Settings) -> anyhow::Result<()> {
        let rules = line(&exchange.known()?.data_rules.join(", "), 200);
        if rules.is_empty() || exchange.chat.read(|stored| stored.takeover_allowed) {
            return Ok(());
        }
        let body = format!("Your organization has data rules ({rules}). Codex would send this chat to OpenAI.");
        let mut choice = None;
        if exchange.scene.attended {
            tokio::select! {
                answer = self.questions.ask("Let Codex take over this chat?".into(), &body, false, settings.approval_timeout) => choice = answer,
                () = exchange.reply.closed() => {}
            }
        }
        ensure!(
            choice.is_some_and(|choice| choice != Choice::Deny),
            "Nothing was sent to Codex, since your organization has data rules ({rules}). If they permit it, run /nightshift allow takeover."
        );
        exchange.chat.update(|stored| stored.takeover_allowed = true);
        Ok(())
    }
}
