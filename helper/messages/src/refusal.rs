//! Why a server has given no answer, and what is to be done about that.

use jiff::{SignedDuration, Timestamp};
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::Value;
use standin::{Failure, Flaw, Setback};

use crate::wire::ApiError;

/// A server that asks for a longer pause has a quota that is used up.
const LONGEST_THROTTLE: SignedDuration = SignedDuration::from_mins(10);
/// The API has no error type for these causes, and each vendor has its own words and statuses for them. Words only find
/// the cure sooner: a refusal that has none of them is followed by ever plainer requests.
const NO_MONEY: &str = r"credit balance|(usage|spend|spending|daily|weekly|monthly) limit|limit (is |has been )?exhausted|insufficient.(balance|credit|funds|quota)|exceeded your current quota|billing|budget (has been |is )?exceeded|余额不足";
const TOO_LONG: &str = r"too long|context.(size|length|window|limit)|exceeds? .*(context|token limit)|maximum number of tokens|input length|too many (input )?(tokens|images)|too much media";
const BAD_SIGNATURE: &str = r"signature.*thinking|thinking.*(signature|cannot be modified)|redacted_thinking";
const BAD_MEDIA: &str = r"\b(images?|image_url|documents?|pdf|multimodal|vision)\b";
const FLAGGED: &str = r"content.(filter|policy|management|moderation)|usage policy|sensitive|inappropriate|guardrail";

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
    pub(crate) fn unreachable(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Unreachable(root_cause(error))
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
        let (kind, advice) = sorted(status, until, error, now);
        kind.because(format!("{advice} (HTTP {status}: {})", error.message.trim()))
    }
}

/// What helps, and the words for it. `until` is the time that the server has asked to be left alone for.
fn sorted(status: u16, until: Option<Timestamp>, error: &ApiError, now: Timestamp) -> (Setback, &'static str) {
    let says = |words: &str| {
        let pattern = RegexBuilder::new(words).case_insensitive(true).build();
        pattern.is_ok_and(|pattern| pattern.is_match(&error.message))
    };
    let is_anthropics_own = error.kind.as_deref() == Some("api_error");
    match (status, until) {
        (300..=399, _) => (Setback::Denied, "Its server redirects, which is never followed. Correct its `url`."),
        (_, Some(time)) if time.duration_since(now) > LONGEST_THROTTLE => {
            (Setback::Spent { until }, "It is at its usage limit.")
        }
        (408 | 409 | 429 | 500.., Some(until)) => (Setback::Throttled { until }, "Its server is busy or down."),
        _ if says(BAD_SIGNATURE) => (Setback::Forgot, "Its server no longer takes its earlier thinking."),
        _ if status == 402 || says(NO_MONEY) => (
            Setback::Spent { until: None },
            "Its balance or its spending limit is used up. Add credit, or raise that limit.",
        ),
        // With this status, too many tokens are too many for one minute.
        (429, _) => (Setback::Passing, "Its server is busy or down."),
        _ if status == 413 || says(TOO_LONG) => (Setback::Full, "Its context is full."),
        _ if says(FLAGGED) => (Setback::Flawed(Flaw::Content), "Its provider has stopped the request for its content."),
        (401 | 403, _) => (Setback::Denied, "Its server refuses the key. Check `key_env` or `key_command`."),
        _ if status <= 500 && says(BAD_MEDIA) => {
            (Setback::Flawed(Flaw::Image), "Its server does not take an image or a PDF.")
        }
        (200..300, _) => (Setback::Denied, "Its server does not answer as the Messages API. Check its `url`."),
        (404, _) => (Setback::Denied, "Its server knows no such model or path. Check its `model` and `url`."),
        // Local servers and gateways give this status to a request that they cannot take, too.
        (500, _) if !is_anthropics_own => (Setback::Refused, "Its server has failed on the request."),
        (408 | 409 | 500.., _) => (Setback::Passing, "Its server is busy or down."),
        _ => (Setback::Refused, "Its server refuses the request."),
    }
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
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
        "timeout_error" => 504,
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

    const SPENT: Setback = Setback::Spent { until: None };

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
            (400, None, anthropic("Your credit balance is too low to access the API"), SPENT),
            (429, None, r#"{"error":{"code":"1113","message":"Insufficient balance"}}"#.into(), SPENT),
            (429, None, anthropic("You have reached your API usage limits: your organization has crossed"), SPENT),
            (403, None, anthropic("You've reached your weekly limit for this cycle"), SPENT),
            (200, None, r#"{"error":{"message":"Daily limit exhausted"}}"#.into(), SPENT),
            (429, None, anthropic("Too many tokens, please wait"), Setback::Passing),
            (500, None, anthropic("the input length exceeds the context length"), Setback::Full),
            (400, None, anthropic("Your request exceeded model token limit: 262144"), Setback::Refused),
            (400, None, anthropic("context_management: Extra inputs are not permitted"), Setback::Refused),
            (400, None, anthropic("Unknown field. See the documentation"), Setback::Refused),
            (400, None, anthropic("thinking.budget_tokens: too large"), Setback::Refused),
            (429, None, anthropic("messages.1.content.0: Invalid `signature` in `thinking` block"), Setback::Forgot),
            (400, None, anthropic("Output blocked by content filtering policy"), Setback::Flawed(Flaw::Content)),
            (400, None, anthropic("Could not process image"), Setback::Flawed(Flaw::Image)),
            (401, None, anthropic("invalid x-api-key"), Setback::Denied),
            (404, None, anthropic("model: absent"), Setback::Denied),
            (400, None, anthropic("prompt is too long: 250000 tokens > 200000 maximum"), Setback::Full),
            (400, None, r#"{"error":"request exceeds the available context size"}"#.into(), Setback::Full),
            (413, None, String::new(), Setback::Full),
            (307, None, String::new(), Setback::Denied),
            (200, None, "<html>Welcome</html>".into(), Setback::Denied),
        ] {
            let refusal = Refusal::Status { status, retry_after: wait.map(Into::into), error: read_error(&body) };
            assert_eq!(refusal.failure(at(0)).kind, expected, "{status} {body}");
        }
    }
}
