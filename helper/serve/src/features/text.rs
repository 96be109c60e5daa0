//! Has Codex write a text that Claude would have written outside any step: a summary, or a judgement.

use anyhow::anyhow;
use handoff::Transcript;
use handoff::limit::{Limit, Mode, Refusal};
use machines::chat::Input;
use serde_json::Value;

use crate::owner::Owner;
use crate::request::Exchange;
use crate::run::{Purpose, Task};
use crate::services::Services;
use crate::steps::aside;

/// Whether `refusal` is a plan limit that Codex may cover. Any limit is remembered.
pub(super) async fn is_covered(services: &Services, owner: &Owner, refusal: &Refusal, model: &str) -> bool {
    let Some(limit) = Limit::from_refusal(refusal, owner.status().newest_limit.as_ref(), model, jiff::Timestamp::now())
    else {
        return false;
    };
    owner.send(Input::Limited(limit)).await;
    services.settings.get().is_ok_and(|settings| settings.mode != Mode::Claude)
}

/// Codex's answer to the last prompt of `transcript`, from the first source that can give one.
pub(super) async fn write(
    exchange: &Exchange,
    owner: &Owner,
    transcript: Transcript,
    schema: Option<Value>,
) -> anyhow::Result<String> {
    exchange.settings()?;
    let task = Task::new(exchange, Purpose::Text(schema), transcript.into());
    aside(exchange, owner, task).await.map_err(|cause| anyhow!(cause))
}
