//! Recognising Claude's plan limit, and deciding who answers.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Speaker;

/// The user may buy credits at any time, so a refusal is trusted for this long and no longer.
const ASK_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// An outage is trusted for less.
const ASK_AGAIN_AFTER_OUTAGE: SignedDuration = SignedDuration::from_mins(1);
/// The host's name for Claude's short window.
pub const FIVE_HOURS: &str = "five_hour";
/// In percent: how full that window may be when the user is back.
const FULL_BY_MORNING: f64 = 80.0;
const QUOTA: &str = "anthropic-ratelimit-unified-";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mode {
    /// Claude, until it refuses with a plan limit.
    #[default]
    Auto,
    Codex,
    Claude,
}

/// One of Claude's usage windows, as the host reports it.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub kind: String,
    pub percent_used: f64,
    pub resets_at: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Response {
    /// Zero if no response came.
    pub status: u16,
    pub headers: BTreeMap<String, String>,
}

/// Shows only the quota's headers, since it goes to the log.
impl std::fmt::Debug for Response {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let quota = self.headers.iter().filter_map(|(name, value)| Some((name.strip_prefix(QUOTA)?, value)));
        f.debug_map().entry(&"http", &self.status).entries(quota).finish()
    }
}

/// What the mod could see when a request to Claude ended without an answer.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    /// The last failed response, on hosts that show it.
    pub response: Option<Response>,
    pub windows: Vec<Window>,
    /// When Claude last answered.
    pub windows_before: Vec<Window>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// Such as "5-hour limit" or "weekly Opus limit".
    pub name: String,
    pub resets_at: Option<Timestamp>,
    model: String,
    refused_at: Timestamp,
    /// Claude is overloaded or down, and its plan is not at fault.
    #[serde(default)]
    pub is_outage: bool,
}

impl Limit {
    fn new(name: String, resets_at: Option<Timestamp>, model: &str, now: Timestamp) -> Self {
        Self { name, resets_at, model: model.to_owned(), refused_at: now, is_outage: false }
    }

    /// The outage behind a refusal, if it is one.
    pub fn from_outage(refusal: &Refusal, model: &str, now: Timestamp) -> Option<Self> {
        matches!(refusal.response.as_ref()?.status, 0 | 500..).then(|| Self::outage(model, now))
    }

    fn outage(model: &str, now: Timestamp) -> Self {
        Self { is_outage: true, ..Self::new("outage".into(), None, model, now) }
    }

    /// The plan limit behind a refusal; nothing for a throttle, an overload or any other error.
    pub fn from_refusal(refusal: &Refusal, known: Option<&Limit>, model: &str, now: Timestamp) -> Option<Self> {
        let limit = |claim: &str, resets_at| Self::new(name(claim), resets_at, model, now);
        if let Some(response) = &refusal.response {
            let header = |name: &str| response.headers.get(&format!("{QUOTA}{name}")).map(String::as_str);
            let on_credits = header("overage-status").is_some_and(|status| status.starts_with("allowed"));
            let resets_at = header("reset").and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
            return (response.status == 429 && header("status") == Some("rejected") && !on_credits)
                .then(|| limit(header("representative-claim").unwrap_or_default(), resets_at));
        }
        // A window that was already full while Claude still answered means credits, and explains no failure.
        let on_credits = known.is_none() && spent(&refusal.windows_before, now).is_some();
        let (window, resets_at) = spent(&refusal.windows, now).filter(|_| !on_credits)?;
        Some(limit(&window.kind, Some(resets_at)))
    }

    /// The plan limit named by an error row. The last resort: the row gives no exact reset time.
    pub fn from_error_text(text: &str, model: &str, now: Timestamp) -> Option<Self> {
        let (_, rest) = text.split_once("hit your ").or_else(|| text.split_once("reached your "))?;
        let (kind, _) = rest.split_once("limit")?;
        Some(Self::new(format!("{kind}limit"), None, model, now))
    }

    /// The limit behind Claude Code's order to wrap up. Claude has not refused yet, so the fullest window stands for it.
    pub fn from_wrap_up(windows: &[Window], model: &str, now: Timestamp) -> Self {
        let fullest = windows.iter().max_by(|a, b| a.percent_used.total_cmp(&b.percent_used));
        let resets_at = fullest.and_then(|window| window.resets_at.as_ref()?.parse().ok());
        Self::new(name(fullest.map_or("", |window| &window.kind)), resets_at, model, now)
    }

    pub fn has_reset(&self, now: Timestamp) -> bool {
        self.resets_at.is_some_and(|reset| now >= reset)
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    /// Whether it was `model` that refused. Another may have a limit of its own, or none.
    pub fn is_on(&self, model: &str) -> bool {
        self.model == model
    }

    /// When Claude is asked again, although the limit has not reset.
    pub fn trusted_until(&self) -> Timestamp {
        let trusted_for = if self.is_outage { ASK_AGAIN_AFTER_OUTAGE } else { ASK_AGAIN_AFTER };
        self.refused_at.checked_add(trusted_for).unwrap_or(self.refused_at)
    }

    fn holds(&self, model: &str, now: Timestamp) -> bool {
        self.is_on(model) && !self.has_reset(now) && (self.refused_at..self.trusted_until()).contains(&now)
    }
}

/// Who is asked first in a new turn.
pub fn who_answers(mode: Mode, limit: Option<&Limit>, model: &str, now: Timestamp) -> Speaker {
    match mode {
        Mode::Codex => Speaker::Codex,
        Mode::Auto if limit.is_some_and(|limit| limit.holds(model, now)) => Speaker::Codex,
        Mode::Auto | Mode::Claude => Speaker::Claude,
    }
}

/// Whether a limit is close enough that Codex should be started ahead of it.
pub fn is_near(windows: &[Window]) -> bool {
    windows.iter().any(|window| window.percent_used >= 90.0)
}

/// Whether work that takes `cost` percent of the five-hour window would leave too little of it for a user who is `back` then.
pub fn would_spend_morning(windows: &[Window], cost: f64, back: Timestamp) -> bool {
    let reset = |window: &Window| window.resets_at.as_ref()?.parse::<Timestamp>().ok();
    let mut lasting = windows.iter().filter(|it| it.kind == FIVE_HOURS && reset(it).is_some_and(|reset| reset > back));
    lasting.any(|window| window.percent_used + cost > FULL_BY_MORNING)
}

/// The full window that resets last.
fn spent(windows: &[Window], now: Timestamp) -> Option<(&Window, Timestamp)> {
    let full = windows.iter().filter(|window| window.percent_used >= 100.0);
    let resets = full.filter_map(|window| Some((window, window.resets_at.as_ref()?.parse().ok()?)));
    resets.filter(|(_, reset)| *reset > now).max_by_key(|(_, reset)| *reset)
}

fn name(claim: &str) -> String {
    match (claim, claim.strip_prefix("seven_day_")) {
        ("five_hour", _) => "5-hour limit".into(),
        ("seven_day", _) => "weekly limit".into(),
        (_, Some(family)) => format!("weekly {} limit", crate::text::line(family, 20)),
        _ => "usage limit".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn refused(status: u16, quota: &[(&str, &str)]) -> Refusal {
        let headers = quota.iter().map(|(name, value)| (format!("{QUOTA}{name}"), value.to_string())).collect();
        Refusal { response: Some(Response { status, headers }), windows: full_window(), ..Refusal::default() }
    }

    fn full_window() -> Vec<Window> {
        vec![Window { kind: "five_hour".into(), percent_used: 100.0, resets_at: Some(at(5000).to_string()) }]
    }

    fn read(refusal: &Refusal) -> Option<Limit> {
        Limit::from_refusal(refusal, None, "opus", at(0))
    }

    #[test]
    fn quota_headers_name_the_limit_and_its_reset() {
        let quota = [("status", "rejected"), ("reset", "900"), ("representative-claim", "seven_day_opus")];
        let limit = read(&refused(429, &quota)).unwrap();
        assert_eq!((limit.name.as_str(), limit.resets_at), ("weekly opus limit", Some(at(900))));
    }

    #[test]
    fn a_throttle_an_overload_and_credits_are_not_limits_even_with_a_full_window() {
        assert_eq!(read(&refused(429, &[])), None);
        assert_eq!(read(&refused(529, &[("status", "rejected")])), None);
        assert_eq!(read(&refused(429, &[("status", "rejected"), ("overage-status", "allowed")])), None);
    }

    #[test]
    fn without_headers_only_a_window_that_has_just_filled_is_a_limit() {
        let filled = Refusal { windows: full_window(), ..Refusal::default() };
        let limit = read(&filled).unwrap();
        assert_eq!(limit.resets_at, Some(at(5000)));

        let still_full = Refusal { windows_before: full_window(), ..filled };
        assert_eq!(read(&still_full), None);
        assert!(Limit::from_refusal(&still_full, Some(&limit), "opus", at(700)).is_some());
    }

    #[test]
    fn an_error_row_counts_only_if_it_names_a_limit() {
        let read = |text| Limit::from_error_text(text, "opus", at(0)).map(|limit| limit.name);
        assert_eq!(read("You've hit your Sonnet limit · resets 6pm").unwrap(), "Sonnet limit");
        assert_eq!(read("API Error: Server is temporarily limiting requests (not your usage limit)"), None);
    }

    #[test]
    fn claude_is_asked_again_at_the_reset_on_another_model_and_after_ten_minutes() {
        let limit = |reset| read(&refused(429, &[("status", "rejected"), ("reset", reset)]));
        let who = |reset, model, now| who_answers(Mode::Auto, limit(reset).as_ref(), model, at(now));
        assert_eq!(who("5000", "opus", 599), Speaker::Codex);
        assert_eq!(who("5000", "opus", 600), Speaker::Claude);
        assert_eq!(who("5000", "sonnet", 1), Speaker::Claude);
        assert_eq!(who("30", "opus", 30), Speaker::Claude);
        assert_eq!(who_answers(Mode::Claude, limit("5000").as_ref(), "opus", at(1)), Speaker::Claude);
    }
}
