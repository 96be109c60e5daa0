//! The answer to one step, as it is written.

use std::sync::Arc;

use protocol::Event;
use serde_json::json;

use super::briefs::Brief;
use super::byline::Byline;
use super::open_rows::{OpenRows, Role};
use crate::request::Exchange;
use crate::run::rows::Row;

pub(super) struct Answer<'a> {
    pub exchange: &'a Exchange,
    rows: &'a OpenRows,
    /// Only the main chat has one. A subagent's last words are its report, and go to its parent as they are.
    pub byline: Option<&'a Byline>,
    pub brief: Option<Arc<Brief>>,
    pub has_text: bool,
}

impl<'a> Answer<'a> {
    pub(super) fn new(exchange: &'a Exchange, rows: &'a OpenRows, byline: Option<&'a Byline>) -> Self {
        Self { exchange, rows, byline, brief: None, has_text: false }
    }

    pub(super) async fn say(&mut self, text: &str) {
        let text = if self.has_text { text } else { text.trim_start() };
        self.has_text |= !text.is_empty();
        let text =
            self.byline.and_then(Byline::take).map_or_else(|| text.to_owned(), |mark| format!("{mark}\n\n{text}"));
        if !text.is_empty() {
            self.exchange.reply.send(Event::Text { text }).await;
        }
    }

    /// Ends the step with a call of the plugin's tool.
    pub(super) async fn end_with(&self, mut row: Row, role: Role) {
        if let Some(name) = self.byline.and_then(Byline::name) {
            row.input["by"] = name.into();
        }
        let event = Event::Row { id: row.id.clone(), input: row.input.clone() };
        self.rows.add(row, role);
        self.exchange.reply.send(event).await;
    }

    pub(super) async fn hand_back(&self) {
        self.end_with(Row::finished(json!({"left": "Claude a note"}), "Claude has the chat back."), Role::HandBack)
            .await;
    }

    pub(super) async fn ask_claude(&self) {
        self.end_with(
            Row::finished(json!({"stopped": "here, so Claude is tried again"}), "The stand-in has stopped."),
            Role::HandBack,
        )
        .await;
    }

    pub(super) async fn take_over(&self) {
        self.end_with(Row::finished(json!({"took": "over"}), "The stand-in has the turn."), Role::TakeOver).await;
    }
}
