//! The rows that a step has ended with, until the host calls them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use protocol::Event;
use tokio::sync::watch;

use crate::request::Exchange;
use crate::run::Run;
use crate::run::rows::Row;

/// How long a row may hold up what Codex has done since.
const PATIENCE: Duration = Duration::from_secs(2);
/// A row is called at once, or never.
const KEPT: usize = 16;

#[derive(Clone)]
pub(crate) enum Role {
    /// It shows an action of this run's.
    Action(Arc<Run>),
    /// Its result carries the note, since Claude is asked next.
    HandBack,
    /// It only makes the turn go on.
    TakeOver,
}

#[derive(Default)]
pub(crate) struct OpenRows {
    rows: Mutex<VecDeque<(Row, Role)>>,
    /// Whether a prompt has been typed ahead. The host delivers it only between steps, so the open row should end.
    has_prompt: watch::Sender<bool>,
}

impl OpenRows {
    pub(crate) fn add(&self, row: Row, role: Role) {
        let mut rows = self.rows.lock();
        rows.truncate(KEPT);
        rows.push_front((row, role));
    }

    pub(crate) fn hurry(&self) {
        self.has_prompt.send_replace(true);
    }

    /// Answers the host's call of row `id`, once the action behind it has finished.
    pub(crate) async fn answer(&self, exchange: &Exchange, id: &str) -> anyhow::Result<()> {
        let found = self.rows.lock().iter().find(|(row, _)| row.id == id).cloned();
        let Some((row, role)) = found else {
            exchange.reply.result("stopped").await;
            return Ok(());
        };
        match role {
            Role::HandBack => {
                if let Some(text) = exchange.note()? {
                    exchange.reply.send(Event::Note { text }).await;
                }
            }
            Role::TakeOver => {}
            Role::Action(run) => {
                let is_overtaken = async {
                    tokio::time::sleep(PATIENCE).await;
                    while !run.has_output() || exchange.services.questions.current().is_some() {
                        tokio::time::sleep(PATIENCE / 20).await;
                    }
                };
                let mut has_prompt = self.has_prompt.subscribe();
                tokio::select! {
                    () = row.ended() => {}
                    () = is_overtaken => {}
                    () = async { drop(has_prompt.wait_for(|has_prompt| *has_prompt).await) } => {}
                    () = exchange.reply.closed() => {}
                }
            }
        }
        self.has_prompt.send_replace(false);
        self.rows.lock().retain(|(open, _)| open.id != id);
        exchange
            .reply
            .result(row.outcome().map_or(handoff::ledger::Exit::StillRunning.to_string(), |outcome| outcome.text))
            .await;
        Ok(())
    }
}
