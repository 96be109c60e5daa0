//! A live voice call. Codex places it and holds its control socket, so we see only SDP and text, never a credential.

use std::path::Path;

use serde_json::{Value, json};
use standin::Message;
use tokio::sync::mpsc;

use crate::rpc::{Body, Incoming};
use crate::wire::{Notification, ThreadStartResponse};
use crate::{AppServer, Codex, Error};

/// Codex starts a turn for every task that the voice hands over. This hook ends it before any model request.
const REFUSE: &str = "echo Nightshift routes this task >&2; exit 2";
/// In bytes. Codex cuts the middle out of a longer text.
pub const MAX_SPEECH: usize = 3_600;

pub struct CallSpec {
    pub offer: String,
    pub prompt: String,
    /// At most 128 messages and 8,192 tokens.
    pub history: Vec<Message>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallEvent {
    /// The SDP answer.
    Answer(String),
    /// More of what is being said.
    Hearing { is_user: bool, text: String },
    /// One side has finished speaking.
    Heard { is_user: bool, text: String },
    /// The voice hands over a task. Nobody works on it yet.
    Task(String),
    /// With the cause, unless the other side simply hung up.
    Ended(Option<String>),
}

/// Has an app-server of its own, whose one thread only carries the call. Dropping it ends both.
pub struct Call {
    server: AppServer,
    thread: String,
    messages: mpsc::Receiver<Incoming>,
}

impl Call {
    pub async fn place(codex: &Codex, project: &Path, socket: &Path, spec: CallSpec) -> Result<Self, Error> {
        let hook = format!(r#"hooks.UserPromptSubmit=[{{hooks=[{{type="command",command="{REFUSE}"}}]}}]"#);
        let server = AppServer::start_with(codex, project, socket, &[&hook]).await?;
        server.login().await?;
        let rpc = server.rpc();
        // Codex skips a hook that is not trusted. This trusts ours alone, and for this thread alone.
        let ours = server.hooks().await?.into_iter().filter(|hook| hook.command.as_deref() == Some(REFUSE));
        let trust: Value = ours.map(|hook| (hook.key, json!({"trusted_hash": hook.current_hash}))).collect();
        let thread = json!({"ephemeral": true, "sandbox": "read-only", "approvalPolicy": "never", "config": {"hooks.state": trust}});
        let thread = rpc.call::<ThreadStartResponse>("thread/start", thread).await?.thread.id;

        let messages = rpc.listen(&thread);
        let history: Vec<_> =
            spec.history.iter().map(|Message { role, text }| json!({"role": role, "text": text})).collect();
        let call = json!({
            "threadId": thread, "outputModality": "audio", "version": "v3", "transport": {"type": "webrtc", "sdp": spec.offer},
            "prompt": spec.prompt, "initialItems": history, "model": spec.model, "clientManagedHandoffs": true,
            // It would send OpenAI a map of the machine.
            "includeStartupContext": false,
        });
        rpc.command("thread/realtime/start", call).await?;
        Ok(Self { server, thread, messages })
    }

    /// The next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> CallEvent {
        while let Some(Incoming { body, .. }) = self.messages.recv().await {
            let Body::Notification(notification) = body else { continue };
            return match notification {
                Notification::CallAnswered { sdp } => CallEvent::Answer(sdp),
                Notification::CallHearing { role, delta } => {
                    CallEvent::Hearing { is_user: role == "user", text: delta }
                }
                Notification::CallHeard { role, text } => CallEvent::Heard { is_user: role == "user", text },
                Notification::CallItem { item } if item["type"] == "handoff_request" => {
                    CallEvent::Task(item["input_transcript"].as_str().unwrap_or_default().to_owned())
                }
                Notification::CallFailed { message } => CallEvent::Ended(Some(message)),
                Notification::CallClosed {} => CallEvent::Ended(None),
                // The hook has not ended this turn if the user has turned hooks off.
                Notification::TurnStarted { turn } => {
                    let server = self.server.clone();
                    let turn = json!({"threadId": self.thread, "turnId": turn.id});
                    tokio::spawn(async move { server.rpc().command("turn/interrupt", turn).await });
                    continue;
                }
                _ => continue,
            };
        }
        CallEvent::Ended(Some("Codex stopped unexpectedly".into()))
    }

    /// Gives the voice something to say, of at most [`MAX_SPEECH`] bytes.
    pub async fn say(&self, text: &str) {
        // The reply says nothing, and a call that has ended reports that by itself.
        let params = json!({"threadId": self.thread, "text": text});
        self.server
            .rpc()
            .send(json!({"id": "speech", "method": "thread/realtime/appendSpeech", "params": params}))
            .await;
    }

    pub async fn hang_up(self) {
        drop(self.messages);
        if let Err(error) = self.server.rpc().command("thread/realtime/stop", json!({"threadId": self.thread})).await {
            tracing::info!(%error, "the call could not be ended in good order");
        }
        self.server.stop().await;
    }
}
