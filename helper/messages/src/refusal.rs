//! Why a server has given no answer, and what is to be done about that.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use standin::{Failure, Setback};

use crate::wire::ApiError;

/// A server that asks for a longer pause has a quota that is used up.
const LONGEST_THROTTLE: SignedDuration = SignedDuration::from_mins(10);
/// The API has no error type for the next three, so they are known by the words of Anthropic, gateways and local servers.
const NO_MONEY: &[&str] = &["credit balance", "usage limits", "insufficient", "billing", "budget"];
const TOO_LONG: &[&str] = &["too long", "context", "too many tokens", "too much media", "too many images"];
const NO_MEDIA: &[&str] = &["image", "document", "pdf", "multimodal", "vision"];

#[derive(Debug)]
pub(crate) enum Refusal {
    Unreachable(String),
    Status { status: u16, retry_after: Option<String>, error: ApiError },
    InStream(ApiError),
}

/// The error in a response's body, in whichever form a server gives it.
pub(crate) fn read_error(body: &str) -> ApiError {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let described = ApiError::deserialize(json.get("error").unwrap_or(&json)).ok();
    let plain = || ApiError { kind: None, message: json["error"].as_str().unwrap_or(body).to_owned() };
    described.filter(|error| !error.message.is_empty()).unwrap_or_else(plain)
}

impl Refusal {
    /// Whether the request might pass without its images and documents.
    pub(crate) fn is_about_media(&self) -> bool {
        matches!(self, Self::Status { status: 400 | 404 | 415 | 422 | 500, error, .. } if says(error, NO_MEDIA))
    }

    pub(crate) fn failure(&self, now: Timestamp) -> Failure {
        let (status, retry_after, error) = match self {
            Self::Unreachable(cause) => {
                return Setback::Passing.because(format!("Its server cannot be reached ({cause})."));
            }
            Self::Status { status, retry_after, error } => (*status, retry_after.as_deref(), error),
            Self::InStream(error) => (status_of(error), None, error),
        };
        let until = retry_after.and_then(|wait| retry_time(wait.trim(), now));
        let (kind, advice) = match (status, until) {
            (200..300, _) => (Setback::Unusable, "Its server does not answer as the Messages API. Check its `url`."),
            (300..400, _) => (Setback::Unusable, "Its server redirects, which is never followed. Correct its `url`."),
            (401 | 403, _) => (Setback::Unusable, "Its server refuses the key. Check `key_env` or `key_command`."),
            (400 | 402 | 429, None) if status == 402 || says(error, NO_MONEY) => {
                (Setback::Unusable, "Its balance or its spending limit is used up. Add credit, or raise that limit.")
            }
            (400 | 413 | 422, _) if status == 413 || says(error, TOO_LONG) => (Setback::Full, "Its context is full."),
            (404, _) => (Setback::Unusable, "Its server knows no such model or path. Check its `model` and `url`."),
            (408 | 409 | 429 | 500.., Some(time)) if time.duration_since(now) > LONGEST_THROTTLE => {
                (Setback::Spent { until }, "It is at its usage limit.")
            }
            (408 | 409 | 429 | 500.., _) => {
                (until.map_or(Setback::Passing, |until| Setback::Throttled { until }), "Its server is busy or down.")
            }
            _ => (Setback::Unusable, "Its server refuses the request."),
        };
        kind.because(format!("{advice} (HTTP {status}: {})", error.message.trim()))
    }
}

fn says(error: &ApiError, words: &[&str]) -> bool {
    let message = error.message.to_lowercase();
    words.iter().any(|words| message.contains(words))
}

/// The status that an error inside a stream would have had outside it.
fn status_of(error: &ApiError) -> u16 {
    match error.kind.as_deref().unwrap_or_default() {
        "invalid_request_error" | "exceed_context_size_error" => 400,
        "authentication_error" => 401,
        "billing_error" => 402,
        "permission_error" => 403,
        "not_found_error" => 404,
        "request_too_large" => 413,
        "rate_limit_error" => 429,
        "overloaded_error" => 529,
        _ => 500,
    }
}

/// `retry-after` holds seconds, or a date.
fn retry_time(wait: &str, now: Timestamp) -> Option<Timestamp> {
    match wait.parse() {
        Ok(seconds) => now.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?).ok(),
        Err(_) => jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(wait).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_is_sorted_by_what_helps() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let anthropic = |message: &str| format!(r#"{{"type":"error","error":{{"type":"x","message":"{message}"}}}}"#);
        for (status, wait, body, expected) in [
            (529, None, anthropic("Overloaded"), Setback::Passing),
            (502, None, "<html>Bad gateway</html>".into(), Setback::Passing),
            (429, Some("30"), anthropic("Slow down"), Setback::Throttled { until: at(30) }),
            (429, Some("Thu, 01 Jan 1970 00:01:00 GMT"), String::new(), Setback::Throttled { until: at(60) }),
            (429, Some("NaN"), String::new(), Setback::Passing),
            (429, Some("7200"), String::new(), Setback::Spent { until: Some(at(7_200)) }),
            (400, None, anthropic("Your credit balance is too low to access the API"), Setback::Unusable),
            (429, None, r#"{"error":{"code":"1113","message":"Insufficient balance"}}"#.into(), Setback::Unusable),
            (400, None, anthropic("prompt is too long: 250000 tokens > 200000 maximum"), Setback::Full),
            (400, None, r#"{"error":"request exceeds the available context size"}"#.into(), Setback::Full),
            (413, None, String::new(), Setback::Full),
            (307, None, String::new(), Setback::Unusable),
            (200, None, "<html>Welcome</html>".into(), Setback::Unusable),
        ] {
            let refusal = Refusal::Status { status, retry_after: wait.map(Into::into), error: read_error(&body) };
            assert_eq!(refusal.failure(at(0)).kind, expected, "{status} {body}");
        }
    }
}
