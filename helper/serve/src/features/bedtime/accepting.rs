//! The user's answer to what `bedtime` has proposed. Only this grants anything.

use anyhow::Context;
use config::settings;
use machines::night::Input;

use crate::features::settings::with_saving;
use crate::features::{grants, morning};
use crate::night::NightWatch;
use crate::request::Situation;

const NO_OFFER: &str = "Nothing is proposed. /nightshift bedtime opens a night, and says what it needs.";

pub(crate) fn accept(situation: &Situation, night: &NightWatch) -> anyhow::Result<String> {
    let services = &situation.services;
    services.settings.get().map_err(|error| anyhow::anyhow!("{error}. Correct that first."))?;
    let offer = night.take_offer().context(NO_OFFER)?;
    let mut saved = grants::remember(situation, &offer.grants);
    if let Some(check) = &offer.check {
        saved = morning::remember_check(situation, Some(check)).and(saved);
    }
    if let Some(notify) = &offer.notify {
        services.settings.set(config::Settings { notify: notify.clone(), ..services.settings.get()? });
        saved = settings::save_list(&services.environment.settings, "notify", notify).and(saved);
    }
    night.send(Input::Decided);
    let outcome = format!("Accepted for this repository: {}.", offer.summary());
    Ok(with_saving(&services.environment, outcome, saved))
}

pub(crate) fn decline(night: &NightWatch) -> anyhow::Result<String> {
    night.take_offer().context(NO_OFFER)?;
    night.send(Input::Decided);
    Ok("Nothing was granted. The night stays open, until /nightshift bedtime off.".to_owned())
}
