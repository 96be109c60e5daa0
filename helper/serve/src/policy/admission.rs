//! What must hold before Codex is given work that the user did not ask it for.

use anyhow::ensure;
use config::Settings;
use config::fallback::Fallback;
use handoff::text::line;
use protocol::Choice;

use crate::request::Situation;
use crate::wording::{place, who};

pub(crate) async fn check_data_rules(
    situation: &Situation,
    settings: &Settings,
    fallback: Option<&Fallback>,
) -> anyhow::Result<()> {
    let rules = line(&situation.known()?.context.data_rules.join(", "), 200);
    if rules.is_empty() || situation.record.read(|stored| stored.takeover_allowed) {
        return Ok(());
    }
    let who = who(fallback);
    let place = place(fallback);
    let body = format!("Your organization has data rules ({rules}). A takeover would send this chat to {place}.");
    let mut choice = None;
    if situation.scene.attended {
        choice = situation
            .services
            .ask(&format!("Let {who} take over this chat?"), &body, false, settings.approval_timeout)
            .await;
    }
    ensure!(
        choice.is_some_and(|choice| choice != Choice::Deny),
        "Nothing was sent to {who}, since your organization has data rules ({rules}). If they permit it, run /nightshift allow takeover."
    );
    situation.record.update(|stored| stored.takeover_allowed = true);
    Ok(())
}
