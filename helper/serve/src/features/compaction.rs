//! Compaction calls Claude, so during a limit Codex writes the summary.

use anyhow::ensure;
use handoff::limit::Refusal;
use handoff::transcript::summary_message;
use handoff::{Speaker, Transcript};
use protocol::Event;

use super::text;
use crate::owner::Owner;
use crate::request::Exchange;

const REQUEST: &str = "Summarize this chat for an assistant that will carry on with nothing else to go by. Give the \
    user's requests and preferences, the decisions made, the files and names that matter, what is done, what failed, \
    and the next step of any work under way. Answer with the summary alone.";

/// For the end of Codex's turn. With some models the host compacts only once Anthropic has refused a request as too
/// long, which never happens while Codex covers.
pub(crate) const KEEP_IN_WINDOW: Event = Event::CompactAbove { percent: 90 };

/// Replies with the summary, or with nothing if Claude is to write it.
pub(crate) async fn compact(
    exchange: &Exchange,
    owner: &Owner,
    agent: Option<String>,
    instructions: &str,
    refusal: Option<Refusal>,
) -> anyhow::Result<()> {
    let mut transcript = Transcript::clone(exchange.transcript()?);
    let status = owner.status();
    if agent.is_none() {
        crate::policy::gate::note_what_claude_has_read(
            &exchange.services.environment,
            &exchange.record,
            exchange.folder(),
            &transcript,
        );
        exchange.record.begin_compaction(exchange.transcript()?.clone());
    }
    let is_codexs = match refusal {
        // Codex has left the chat too long for Claude to read, as it can in a script, or at the reset.
        Some(refusal) if refusal.response.as_ref().is_some_and(|it| it.status == 400) => {
            exchange.record.read(|stored| stored.ledger.awaits_claude())
        }
        // A subagent's model is not known here, so its limit is kept under the subagent's id.
        Some(refusal) => {
            text::is_covered(&exchange.services, owner, &refusal, agent.as_ref().unwrap_or(&exchange.scene.model)).await
        }
        None => status.is_covering || (agent.is_none() && status.is_working),
    };
    if !is_codexs {
        return Ok(());
    }
    transcript.push_prompt(format!("{REQUEST} {instructions}").trim());
    let summary = text::write(exchange, owner, transcript, None).await?;
    ensure!(!summary.trim().is_empty(), "The stand-in wrote no summary. Run /compact again.");
    if agent.is_none() {
        exchange.record.compacted(Speaker::Codex);
    }
    // Claude reads it too, and nothing would turn a placeholder of Claude's back.
    exchange.reply.result(summary_message(&exchange.secrets().reveal(&summary))).await;
    Ok(())
}
