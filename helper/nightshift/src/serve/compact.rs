//! Compaction calls Claude, so during a limit Codex writes the summary.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use codex::Sandbox;
use handoff::limit::{Mode, Refusal};
use handoff::transcript::summary_message;
use handoff::{Speaker, Transcript};

use super::Serve;
use super::request::Exchange;
use super::run::{Job, Output, Purpose, Run};

const REQUEST: &str = "Summarize this chat for an assistant that will carry on with nothing else to go by. Give the \
    user's requests and preferences, the decisions made, the files and names that matter, what is done, what failed, \
    and the next step of any work under way. Answer with the summary alone.";

impl Serve {
    /// Replies with the summary, or with nothing if Claude is to write it.
    pub(super) async fn compact(
        self: &Arc<Self>,
        exchange: &Exchange,
        instructions: Option<String>,
        refusal: Option<Refusal>,
    ) -> anyhow::Result<()> {
        exchange.chat.begin_compaction(exchange.transcript()?.clone());
        let is_covering = self.state.lock().turns.run().is_some();
        let is_codexs = match refusal {
            Some(refusal) => self.learn_limit(exchange, &refusal) && self.mode() != Mode::Claude,
            None => is_covering || self.who_answers(&exchange.scene.model) == Speaker::Codex,
        };
        if !is_codexs {
            return Ok(());
        }
        let mut settings = self.settings_in(&exchange.scene)?;
        if settings.mode == Mode::Auto && !is_covering {
            self.check_reserve(exchange, &settings).await?;
            self.check_data_rules(exchange, &settings).await?;
        }
        // A summary must cover the whole chat, as far as the budget allows.
        settings.replay.messages = usize::MAX;
        let mut transcript = Transcript::clone(exchange.transcript()?);
        transcript.push_prompt(format!("{REQUEST} {}", instructions.unwrap_or_default()).trim());
        let mut job = Job { purpose: Purpose::Summary, ..Job::new(self, exchange, settings, transcript.into()).await? };
        (job.permit.setup.permissions.sandbox, job.permit.setup.asks) = (Sandbox::ReadOnly, false);

        let run = Run::start(self.clone(), job);
        let summary = loop {
            tokio::select! {
                output = run.next() => if let Output::Ended(summary) = output {
                    break summary.map_err(|cause| anyhow!(cause))?;
                },
                () = exchange.reply.closed() => return Ok(()),
            }
        };
        ensure!(!summary.trim().is_empty(), "Codex wrote no summary. Run /compact again.");
        exchange.chat.compacted(Speaker::Codex);
        exchange.reply.result(summary_message(&summary)).await;
        Ok(())
    }
}
