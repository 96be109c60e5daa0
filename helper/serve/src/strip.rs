//! The strip: who answers, Codex's pickers, and its limits.

use codex::Window;
use config::Settings;
use config::fallback::Fallback;
use config::settings::Tools;
use handoff::limit::Mode;
use jiff::Timestamp;
use machines::chat::Status;
use protocol::{Picker, Strip, Week};
use strum::VariantNames;

use crate::policy::grants;
use crate::services::Services;
use crate::wording::when;

const DAY: i64 = 24 * 60 * 60;

pub(crate) fn strip(services: &Services, status: &Status, settings: &Settings) -> Strip {
    let now = Timestamp::now();
    let account = services.account.known();
    let is_off = services.settings.is_off();
    // Claude is asked again every ten minutes, but until it answers the chat is Codex's.
    let is_codex =
        !is_off && ((settings.mode == Mode::Auto && status.limit.is_some()) || status.is_working || status.is_covering);
    let fallback = settings.fallback_at(status.source);
    let (status, short_status) = who_answers(status, settings, is_off, is_codex, account.problem.is_some());
    let suggests = services.suggests_bedtime.lock().is_some_and(|until| std::time::Instant::now() < until);
    let hint = (suggests && !is_codex).then(|| "Near the limit: /nightshift bedtime".into());
    let used = fallback.filter(|_| is_codex).and_then(|fallback| used_today(services, fallback));
    let (status, short_status) = if is_codex && fallback.is_none() && services.account.is_on_credits() {
        (format!("{status} · on credits"), "Codex on credits".into())
    } else {
        (status, short_status)
    };

    let (name, effort) = account.resolve(settings);
    let models = account.models.iter().filter(|model| !model.hidden).map(|model| model.id.clone()).collect();
    let efforts = account.model(name.as_deref()).map(|model| model.efforts.clone()).unwrap_or_default();
    let tools = picker(
        "tools",
        Some(settings.tools.to_string()),
        Tools::VARIANTS.iter().map(|word| word.to_string()).collect(),
    );
    // A switch that has been moved stays in sight, so that it can be moved back.
    let needs_browser = settings.tools == Tools::Claude;
    let tools = tools.map(|picker| Picker { label: Some("Tools".into()), needs_browser, ..picker });
    // Codex's pickers and limits would be taken for those of the fallback.
    let shows_codex = if is_codex {
        fallback.is_none_or(|fallback| fallback.server.is_none())
    } else {
        account.problem.is_none() || !settings.has_own_server()
    };
    let pickers =
        [picker("model", name, models), picker("effort", effort, efforts), tools].map(|it| it.filter(|_| shows_codex));
    let usage = account.usage.clone().filter(|_| shows_codex).unwrap_or_default();
    let mut grants = services.record().map(|record| grants::of(&record, settings).label()).unwrap_or_default();
    if services.open_night().is_some() {
        grants = format!("· night {grants}");
    }
    Strip {
        is_codex,
        shows_codex,
        used,
        hint,
        grants,
        status,
        short_status,
        pickers: pickers.into_iter().flatten().collect(),
        week: usage.week(now.as_second()).map(|window| week(window, now)),
        short_window: usage
            .short(now.as_second())
            .map(|window| format!("{} {}% left", length(window), percent_left(window))),
    }
}

/// In full, and for a narrow screen. `has_problem` if Codex is not ready.
fn who_answers(
    status: &Status,
    settings: &Settings,
    is_off: bool,
    is_codex: bool,
    has_problem: bool,
) -> (String, String) {
    let fallback = settings.fallback_at(status.source);
    let (who, short_who) = fallback.map_or(("Codex".into(), "Codex".into()), |it| {
        (format!("Fallback {it}"), handoff::text::line(it.model_name(), 14))
    });
    let retry =
        status.retry_at.unwrap_or_default().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S");
    match (settings.mode, status.limit.as_ref().and_then(|limit| limit.resets_at)) {
        _ if is_off => ("Claude · Codex is off here".into(), "Codex is off".into()),
        _ if status.retry_at.is_some() => {
            (format!("Waiting for {short_who} · next try {retry}"), format!("Retry {retry}"))
        }
        (Mode::Codex, _) => (format!("{who}, always"), short_who),
        (Mode::Auto, Some(reset)) => (
            format!("{who} until {}", when(reset)),
            format!("{short_who}→{}", when(reset).split(' ').next().unwrap_or_default()),
        ),
        _ if is_codex => (format!("{who}, for now"), short_who),
        _ if status.subagents > 0 => (
            format!("Claude · {who} runs {}", handoff::text::count(status.subagents, "subagent")),
            "Claude+Codex".into(),
        ),
        (Mode::Claude, _) => ("Claude, always · Codex on request".into(), "Codex on request".into()),
        _ if fallback.is_some() => (format!("Claude · {short_who} on standby"), format!("{short_who} standby")),
        _ if has_problem && settings.has_own_server() => {
            ("Claude · your fallback on standby".into(), "Fallback standby".into())
        }
        _ if has_problem => ("Claude · Codex is not ready".into(), "Codex not ready".into()),
        (Mode::Auto, None) => ("Claude · Codex on standby".into(), "Codex standby".into()),
    }
}

/// Such as "1.2M tokens + 8M cached, 40% of its cap".
pub(crate) fn used_today(services: &Services, fallback: &Fallback) -> Option<String> {
    let used = services.spending.today(fallback).ok()?;
    let share = fallback.daily_tokens.map(|cap| format!(", {}% of its cap", used.counted().saturating_mul(100) / cap));
    Some(format!("{used}{}", share.unwrap_or_default()))
}

pub(crate) fn percent_left(window: &Window) -> u8 {
    (100.0 - window.used_percent).clamp(0.0, 100.0).round() as u8
}

/// Such as "5h" or "7d".
pub(crate) fn length(window: &Window) -> String {
    match window.minutes {
        minutes if minutes % (24 * 60) == 0 => format!("{}d", minutes / (24 * 60)),
        minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
        minutes => format!("{minutes}m"),
    }
}

fn picker(key: &str, value: Option<String>, mut options: Vec<String>) -> Option<Picker> {
    let value = handoff::text::line(&value?, 40);
    if !options.contains(&value) {
        options.insert(0, value.clone());
    }
    Some(Picker { key: key.into(), label: None, value, options, needs_browser: false })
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
