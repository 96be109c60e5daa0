//! The answer to one step, as it is written.

use handoff::CODEX_MARK;
use protocol::Event;
use serde_json::json;

use super::open_rows::{OpenRows, Role};
use crate::request::Exchange;
use crate::run::rows::Row;

pub struct Answer<'a> {
    pub exchange: &'a Exchange,
    rows: &'a OpenRows,
    /// Codex's mark is due before whatever comes next.
    pub needs_mark: bool,
    pub has_text: bool,
}

impl<'a> Answer<'a> {
    pub fn new(exchange: &'a Exchange, rows: &'a OpenRows) -> Self {
        Self { exchange, rows, needs_mark: false, has_text: false }
    }

    pub async fn say(&mut self, text: &str) {
        let text = if self.has_text { text } else { text.trim_start() };
        self.has_text |= !text.is_empty();
        let text =
            if std::mem::take(&mut self.needs_mark) { format!("{CODEX_MARK}\n\n{text}") } else { text.to_owned() };
        if !text.is_empty() {
            self.exchange.reply.send(Event::Text { text }).await;
        }
    }

    /// Ends the step with a call of the plugin's tool.
    pub async fn end_with(&self, row: Row, role: Role) {
        let event = Event::Row { id: row.id.clone(), input: row.input.clone() };
        self.rows.add(row, role);
        self.exchange.reply.send(event).await;
    }

    pub async fn hand_back(&self) {
        self.end_with(Row::finished(json!({"left": "Claude a note"}), "Claude has the chat back."), Role::HandBack)
            .await;
    }

    pub async fn ask_claude(&self) {
        self.end_with(
            Row::finished(json!({"stopped": "here, so Claude is tried again"}), "Codex has stopped."),
            Role::HandBack,
        )
        .await;
    }

    pub async fn take_over(&self) {
        self.end_with(Row::finished(json!({"took": "over"}), "Codex has the turn."), Role::TakeOver).await;
    }
}
