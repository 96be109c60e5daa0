//! One request from the mod, and the way back to it.

use std::sync::Arc;

use browser::Browser;
use handoff::{Transcript, deny};
use tokio::sync::mpsc;

use super::chat::Chat;
use crate::protocol::{Context, Event, Scene};

/// Makes the mod send the request again with its [`Context`]. Raise it before changing anything.
#[derive(Debug, thiserror::Error)]
#[error("the request needs the chat's context")]
pub struct NeedContext;

#[derive(Clone)]
pub struct Reply(pub mpsc::Sender<Vec<u8>>);

impl Reply {
    pub async fn send(&self, event: Event) {
        let _ = self.0.send(super::http::line(&event)).await;
    }

    pub async fn result(&self, text: impl Into<String>) {
        self.send(Event::Result { text: handoff::text::printable(&text.into()), is_error: false }).await;
    }

    /// A command's output that Claude is to read too.
    pub async fn share(&self, text: impl Into<String>) {
        self.send(Event::ForClaude).await;
        self.result(text).await;
    }

    /// Resolves when the mod has hung up, as it does on Esc.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

/// The mod's [`Context`], read.
pub struct Known {
    pub transcript: Arc<Transcript>,
    pub deny_rules: Vec<deny::Rule>,
    pub edits_freely: bool,
    pub data_rules: Vec<String>,
    pub browser: Option<Browser>,
}

pub struct Exchange {
    pub scene: Scene,
    pub chat: Arc<Chat>,
    pub reply: Reply,
    known: Option<Known>,
}

impl Exchange {
    pub fn new(scene: Scene, context: Option<Context>, chat: Arc<Chat>, reply: Reply) -> Self {
        let known = context.map(|Context { history, authorship, deny_rules, edits_freely, data_rules, tools }| Known {
            browser: Browser::among(&tools),
            transcript: Arc::new(Transcript::read_by(history, &authorship)),
            deny_rules,
            edits_freely,
            data_rules,
        });
        Self { scene, chat, reply, known }
    }

    pub fn known(&self) -> Result<&Known, NeedContext> {
        self.known.as_ref().ok_or(NeedContext)
    }

    pub fn transcript(&self) -> Result<&Arc<Transcript>, NeedContext> {
        Ok(&self.known()?.transcript)
    }

    /// The hand-back note, if Claude has still to hear one.
    pub fn note(&self) -> Result<Option<String>, NeedContext> {
        self.chat.read(|stored| Ok(if stored.ledger.is_open() { stored.ledger.note(self.transcript()?) } else { None }))
    }
}
