//! A response as the events of one answer, in any of the forms that gateways give it.

use std::sync::LazyLock;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use regex::Regex;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use crate::refusal::{Refusal, read_error};
use crate::wire::StreamEvent;

/// The most that is read of an answer, and of an error, in bytes.
const MAX_ANSWER: usize = 64 << 20;
const MAX_ERROR: usize = 16 << 10;

/// An escaped backslash, a whole surrogate pair, or else half of one.
static ESCAPES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}").ok());

/// Pings are left out: they come from a gateway whether or not a model is behind it.
pub(crate) type Events = BoxStream<'static, Result<StreamEvent, Refusal>>;

pub(crate) async fn read(mut response: Response) -> Result<Events, Refusal> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_lowercase);
    let kind = header(CONTENT_TYPE).unwrap_or_default();
    let retry_after = header(RETRY_AFTER);
    let status = response.status();
    if status.is_success() && !kind.contains("json") && !kind.contains("html") {
        return Ok(streamed(response));
    }
    let limit = if status.is_success() { MAX_ANSWER } else { MAX_ERROR };
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let body = String::from_utf8_lossy(&body);
    match whole(&body).filter(|_| status.is_success()) {
        Some(events) => Ok(stream::iter(events).map(Ok).boxed()),
        None => Err(Refusal::Status { status: status.as_u16(), retry_after, error: read_error(&body) }),
    }
}

fn streamed(response: Response) -> Events {
    let mut size = 0;
    let bytes = response.bytes_stream().take_while(move |chunk| {
        size += chunk.as_ref().map_or(0, |chunk| chunk.len());
        future::ready(size <= MAX_ANSWER)
    });
    SseStream::from_bytes_stream(bytes)
        .map_err(|error| Refusal::unreachable(&error))
        .try_filter_map(|event| future::ready(event_of(event)))
        .boxed()
}

fn event_of(Sse { event: name, data, .. }: Sse) -> Result<Option<StreamEvent>, Refusal> {
    let data = data.unwrap_or_default();
    let mut fields = parse(&data).filter(Value::is_object).unwrap_or_else(|| json!({}));
    // Some servers name an event only beside its data.
    if fields["type"].is_null() {
        fields["type"] = name.unwrap_or_default().into();
    }
    if fields["type"] == "error" || !fields["error"].is_null() {
        return Err(Refusal::InStream(read_error(&data)));
    }
    match StreamEvent::deserialize(fields) {
        Ok(StreamEvent::Other) => Ok(None),
        Ok(event) => Ok(Some(event)),
        Err(error) => Err(Refusal::unreachable(&error)),
    }
}

/// The events of an answer that a server has sent in one piece.
fn whole(body: &str) -> Option<Vec<StreamEvent>> {
    let message = parse(body)?;
    let blocks = message["content"].as_array()?.iter().enumerate();
    let mut events = vec![json!({"type": "message_start", "message": message})];
    events.extend(
        blocks.map(|(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block})),
    );
    events.push(json!({"type": "message_delta", "delta": message, "usage": message["usage"]}));
    events.push(json!({"type": "message_stop"}));
    events.into_iter().map(|event| StreamEvent::deserialize(event).ok()).collect()
}

/// A server that is written in JavaScript may cut an emoji in two. Such halves are left out.
fn parse(text: &str) -> Option<Value> {
    let without_halves = || serde_json::from_str(&ESCAPES.as_ref()?.replace_all(text, "$1")).ok();
    serde_json::from_str(text).ok().or_else(without_halves)
}
