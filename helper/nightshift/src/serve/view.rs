//! What the mod draws.

use codex::Window;
use handoff::Speaker;
use handoff::limit::{self, Mode};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use strum::VariantNames;

use super::{Serve, State};
use crate::protocol::{Event, Handover, Picker, Strip, View, Week};
use crate::settings::{Settings, Tools};

const DAY: i64 = 24 * 60 * 60;

impl Serve {
    /// Pushes the view if it has changed, and returns it.
    pub(super) fn publish(&self) -> Event {
        let mut state = self.state.lock();
        let wants_steps = state.limit.is_some()
            || state.turns.wants_steps()
            || state.settings.as_ref().is_some_and(|settings| settings.mode == Mode::Codex || settings.gate);
        let mode = state.settings.as_ref().map_or(Mode::Auto, |settings| settings.mode);
        let model = state.scene.as_ref().map_or("", |scene| &scene.model);
        let speaker = limit::who_answers(mode, state.limit.as_ref(), model, Timestamp::now());
        let view = View {
            session: state.chat.as_ref().map(|chat| chat.session.clone()).unwrap_or_default(),
            wants_prompts: speaker == Speaker::Claude
                && state.chat.as_ref().is_some_and(|chat| chat.read(|stored| stored.ledger.is_open())),
            wants_steps,
            strip: state.settings.as_ref().filter(|settings| settings.strip).map(|settings| state.strip(settings)),
            call: state.talk.view(),
            activity: state.activity.clone(),
            question: self.questions.current(),
            handover: state
                .settings
                .as_ref()
                .filter(|settings| settings.tools != Tools::Claude && state.off.is_none())
                .map(|_| handover()),
        };
        if view != state.shown.1 {
            state.shown = (state.shown.0.wrapping_add(1), view.clone());
            self.push(Event::View { revision: state.shown.0, view: Box::new(view.clone()) });
        }
        Event::View { revision: state.shown.0, view: Box::new(view) }
    }

    pub(super) fn show_activity(&self, activity: Option<String>) {
        self.state.lock().activity = activity;
    }
}

impl State {
    pub(super) fn strip(&self, settings: &Settings) -> Strip {
        let now = Timestamp::now();
        let model = self.scene.as_ref().map_or("", |scene| &scene.model);
        // Claude is asked again every ten minutes, but until it answers the chat is Codex's.
        let limit = self.limit.as_ref().filter(|limit| limit.is_on(model));
        let is_covering = settings.mode == Mode::Auto && limit.is_some();
        let is_codex = self.off.is_none()
            && (is_covering
                || self.turns.run().is_some()
                || limit::who_answers(settings.mode, None, model, now) == Speaker::Codex);
        let (status, short_status) = match (settings.mode, limit.and_then(|limit| limit.resets_at)) {
            _ if self.off.is_some() => ("Claude · Codex is off here".into(), "Codex off".into()),
            (Mode::Codex, _) => ("Codex, always".into(), "Codex".into()),
            (Mode::Auto, Some(reset)) => (
                format!("Codex until {}", when(reset)),
                format!("Codex→{}", when(reset).split(' ').next().unwrap_or_default()),
            ),
            _ if is_codex => ("Codex, for now".into(), "Codex".into()),
            (Mode::Claude, _) => ("Claude, always".into(), "Claude only".into()),
            _ if self.account.problem.is_some() => ("Claude · Codex is not ready".into(), "No Codex".into()),
            (Mode::Auto, None) => ("Claude · Codex on standby".into(), "Claude".into()),
        };

        let (name, effort) = self.account.resolve(settings);
        let models = self.account.models.iter().filter(|model| !model.hidden).map(|model| model.id.clone()).collect();
        let efforts = self.account.model(name.as_deref()).map(|model| model.efforts.clone()).unwrap_or_default();
        let tools = picker(
            "tools",
            Some(settings.tools.to_string()),
            Tools::VARIANTS.iter().map(|word| word.to_string()).collect(),
        );
        let tools = tools.map(|picker| Picker { label: Some("Tools".into()), ..picker });
        let pickers = [picker("model", name, models), picker("effort", effort, efforts), tools];
        let usage = self.account.usage.clone().unwrap_or_default();
        Strip {
            is_codex,
            status,
            short_status,
            pickers: pickers.into_iter().flatten().collect(),
            week: usage.week(now.as_second()).map(|window| week(window, now)),
            short_window: usage
                .short(now.as_second())
                .map(|window| format!("{} {}%", length(window), percent_left(window))),
        }
    }
}

fn handover() -> Handover {
    Handover {
        refusal: "Off: the user has given browser and desktop work to Codex. Use the mcp__nightshift__codex tool.".into(),
        offer: " Codex also takes all browser work, desktop apps, images and documents. Code, files and the shell stay yours.".into(),
    }
}

fn picker(key: &str, value: Option<String>, mut options: Vec<String>) -> Option<Picker> {
    let value = handoff::text::line(&value?, 40);
    if !options.contains(&value) {
        options.insert(0, value.clone());
    }
    Some(Picker { key: key.into(), label: None, value, options })
}

fn week(window: &Window, now: Timestamp) -> Week {
    let percent_left = percent_left(window);
    let days_left = |reset: i64| (reset.saturating_sub(now.as_second()).clamp(0, 7 * DAY) + DAY / 2) / DAY;
    Week {
        percent_left,
        // The last tile stays lit while anything is left.
        lit: ((f64::from(percent_left) * 0.07).round() as u8).max(percent_left.min(1)),
        mark: window.resets_at.map(|reset| days_left(reset) as u8),
        resets: window.resets_at.and_then(|reset| Timestamp::from_second(reset).ok()).map(when),
    }
}

pub fn percent_left(window: &Window) -> u8 {
    (100.0 - window.used_percent).clamp(0.0, 100.0).round() as u8
}

/// Such as "5h" or "7d".
pub fn length(window: &Window) -> String {
    match window.minutes {
        minutes if minutes % (24 * 60) == 0 => format!("{}d", minutes / (24 * 60)),
        minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
        minutes => format!("{minutes}m"),
    }
}

/// A time in the user's zone, with its day unless it comes within a day.
pub fn when(time: Timestamp) -> String {
    let is_soon = time.duration_since(Timestamp::now()).as_hours() < 20;
    time.to_zoned_datetime(TimeZone::system()).strftime(if is_soon { "%H:%M" } else { "%a %H:%M" }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_show_what_is_left_and_the_mark_how_much_of_the_week() {
        let tiles = |used_percent, resets_at| {
            let Week { lit, mark, .. } =
                week(&Window { used_percent, minutes: 7 * 24 * 60, resets_at }, Timestamp::UNIX_EPOCH);
            (lit, mark)
        };
        assert_eq!(tiles(34.0, Some(4 * DAY)), (5, Some(4)));
        assert_eq!(tiles(99.0, None), (1, None));
        assert_eq!(tiles(140.0, Some(i64::MAX)), (0, Some(7)));
    }
}
