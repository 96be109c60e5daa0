//! `/btw` asks Claude a question beside the chat. During a limit, a stand-in answers it.

use handoff::Transcript;
use handoff::limit::{Refusal, Response};
use serde::Deserialize;
use serde_json::Value;

use super::text;
use crate::owner::Owner;
use crate::request::Exchange;

const ORDERS: &str = "This is a question on the side. Answer it from what you know of this chat, in one message. You \
    have no tools for it. The chat's own work goes on without you, so do not take that up.";

/// Replies with the body of the response that Claude would have sent, or with nothing.
pub(crate) async fn answer(exchange: &Exchange, owner: &Owner, body: &Value, response: Response) -> anyhow::Result<()> {
    let refusal = Refusal { response: Some(response), ..Refusal::default() };
    exchange.known()?;
    if !text::is_covered(&exchange.services, owner, &refusal, body["model"].as_str().unwrap_or_default()).await {
        return Ok(());
    }
    let asked = Transcript::read(Vec::deserialize(&body["messages"])?);
    let question = exchange.hide(asked.cue().unwrap_or_default());
    let mut transcript = Transcript::clone(exchange.transcript()?);
    transcript.push_prompt(&format!("{ORDERS}\n\n{question}"));
    let answer = match text::write(exchange, owner, transcript, None).await {
        Ok(answer) => format!("{answer}\n\n(Claude is at its limit, so its stand-in has answered.)"),
        Err(error) => format!("Claude is at its limit, and no stand-in could answer. {error}"),
    };
    exchange.reply.result(text::as_response(&answer, body)).await;
    Ok(())
}
