//! Codex's run, told as the steps of the host's turn.

use std::sync::Arc;

use handoff::CODEX_MARK;
use handoff::limit::Mode;
use serde_json::json;

use super::{Stage, Turn};
use crate::protocol::Event;
use crate::serve::Serve;
use crate::serve::request::Exchange;
use crate::serve::rows::Row;
use crate::serve::run::{Job, Output, Run};
use crate::serve::view::when;

impl Serve {
    pub(super) async fn start_cover(self: &Arc<Self>, exchange: &Exchange, turn: &Turn) -> anyhow::Result<()> {
        let transcript = exchange.transcript()?.clone();
        let job = async {
            let settings = self.settings_in(&exchange.scene)?;
            if settings.mode == Mode::Auto && !turn.was_asked && !turn.follows_up {
                self.check_reserve(exchange, &settings).await?;
                self.check_data_rules(exchange, &settings).await?;
            }
            let news = turn
                .mode_changed
                .then(|| format!("The user has changed the permission mode to `{}`.", exchange.scene.permission_mode));
            anyhow::Ok(Job { news, ..Job::new(self, exchange, settings, transcript).await? })
        };
        match job.await {
            Ok(job) => {
                let run = Arc::new(Run::start(self.clone(), job));
                self.change_turn(|turn| {
                    (turn.stage, turn.follows_up, turn.mode_changed) = (Stage::Running(run), false, false)
                });
            }
            Err(error) => self.give_up(exchange, &error.to_string()).await,
        }
        Ok(())
    }

    /// Passes the run's output on until the step is complete. False if another run is to continue it.
    pub(super) async fn relay(&self, exchange: &Exchange, run: &Run) -> bool {
        let mut has_text = false;
        loop {
            let output = tokio::select! {
                output = run.next() => output,
                () = exchange.reply.closed() => {
                    run.stop().await;
                    return true;
                }
            };
            match output {
                Output::Text(text) => {
                    let text = if has_text { &text } else { text.trim_start() };
                    has_text |= !text.is_empty();
                    self.say(exchange, text).await;
                }
                Output::Row(row) => {
                    self.say(exchange, "").await;
                    self.end_step(exchange, row).await;
                    return true;
                }
                Output::Ended(Err(_)) if self.turn().is_some_and(|turn| turn.mode_changed) => {
                    self.say(exchange, if has_text { "\n\n" } else { "" }).await;
                    return false;
                }
                Output::Ended(Err(cause)) => {
                    self.say(exchange, if has_text { "\n\n" } else { "" }).await;
                    self.give_up(exchange, &cause).await;
                    return true;
                }
                Output::Ended(Ok(_)) if self.turn().is_some_and(|turn| turn.follows_up) => {
                    self.say(exchange, if has_text { "\n\n" } else { "" }).await;
                    self.change_turn(|turn| turn.stage = Stage::Due);
                    return false;
                }
                Output::Ended(Ok(_)) => {
                    // A step with nothing in it would be taken for Claude's.
                    self.say(exchange, if has_text { "" } else { "(Finished, with no closing message.)" }).await;
                    self.change_turn(|turn| turn.stage = Stage::Answered);
                    return true;
                }
            }
        }
    }

    /// Says why Codex cannot go on. In `auto` Claude is asked next, so that its own error arms auto-continue.
    async fn give_up(&self, exchange: &Exchange, cause: &str) {
        let limit = self.state.lock().limit.clone();
        let reset =
            limit.and_then(|limit| Some(format!(" Claude's {} resets at {}.", limit.name, when(limit.resets_at?))));
        self.say(exchange, &handoff::text::printable(&format!("{cause}{}", reset.unwrap_or_default()))).await;
        let was_asked = self.turn().is_none_or(|turn| turn.was_asked);
        self.change_turn(|turn| turn.stage = Stage::Over);
        if self.mode() == Mode::Auto && !was_asked {
            self.end_step(exchange, Row::finished(json!({"stopped": "Claude is asked next"}), "Codex has stopped."))
                .await;
        }
    }

    pub(super) async fn say(&self, exchange: &Exchange, text: &str) {
        let was_marked = self.change_turn(|turn| std::mem::replace(&mut turn.is_marked, true)).unwrap_or(true);
        let text = if was_marked { text.to_owned() } else { format!("{CODEX_MARK}\n\n{text}") };
        if !text.is_empty() {
            exchange.reply.send(Event::Text { text }).await;
        }
    }

    pub(super) async fn end_step(&self, exchange: &Exchange, row: Row) {
        let event = Event::Row { id: row.id.clone(), input: row.input.clone() };
        self.change_turn(|turn| turn.row = Some(row));
        exchange.reply.send(event).await;
    }
}
