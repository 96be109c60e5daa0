//! A live voice call. Codex places it and holds its control socket, so we see only SDP and text, never a credential.

use std::path::Path;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::event::string;
use crate::{AppServer, Codex, Error, Message};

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
    messages: mpsc::Receiver<Value>,
}

impl Call {
    pub async fn place(codex: &Codex, project: &Path, socket: &Path, spec: CallSpec) -> Result<Self, Error> {
        let hook = format!(r#"hooks.UserPromptSubmit=[{{hooks=[{{type="command",command="{REFUSE}"}}]}}]"#);
        let server = AppServer::start_with(codex, project, socket, &[&hook]).await?;
        server.login().await?;
        let rpc = server.rpc();
        // Codex skips a hook that is not trusted. This trusts ours alone, and for this thread alone.
        let listed = rpc.call("hooks/list", json!({"cwds": [project.to_string_lossy()]})).await?;
        let ours = listed["data"][0]["hooks"].as_array().into_iter().flatten().filter(|hook| hook["command"] == REFUSE);
        let trust: Value =
            ours.map(|hook| (string(&hook["key"]), json!({"trusted_hash": hook["currentHash"]}))).collect();
        let thread = json!({"ephemeral": true, "sandbox": "read-only", "approvalPolicy": "never", "config": {"hooks.state": trust}});
        let thread = string(&rpc.call("thread/start", thread).await?["thread"]["id"]);

        let messages = rpc.listen(&thread);
        let history: Vec<_> =
            spec.history.iter().map(|Message { role, text }| json!({"role": role, "text": text})).collect();
        let call = json!({
            "threadId": thread, "outputModality": "audio", "version": "v3", "transport": {"type": "webrtc", "sdp": spec.offer},
            "prompt": spec.prompt, "initialItems": history, "model": spec.model, "clientManagedHandoffs": true,
            // It would send OpenAI a map of the machine.
            "includeStartupContext": false,
        });
        rpc.call("thread/realtime/start", call).await?;
        Ok(Self { server, thread, messages })
    }

    /// The next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> CallEvent {
        while let Some(message) = self.messages.recv().await {
            let params = &message["params"];
            let is_user = params["role"] == "user";
            match message["method"].as_str().unwrap_or_default() {
                "thread/realtime/sdp" => return CallEvent::Answer(string(&params["sdp"])),
                "thread/realtime/transcript/delta" => {
                    return CallEvent::Hearing { is_user, text: string(&params["delta"]) };
                }
                "thread/realtime/transcript/done" => {
                    return CallEvent::Heard { is_user, text: string(&params["text"]) };
                }
                "thread/realtime/itemAdded" if params["item"]["type"] == "handoff_request" => {
                    return CallEvent::Task(string(&params["item"]["input_transcript"]));
                }
                "thread/realtime/error" => return CallEvent::Ended(Some(string(&params["message"]))),
                "thread/realtime/closed" => return CallEvent::Ended(None),
                // In case the user has turned hooks off.
                "turn/started" => {
                    let (server, turn) =
                        (self.server.clone(), json!({"threadId": self.thread, "turnId": params["turn"]["id"]}));
                    tokio::spawn(async move { server.rpc().call("turn/interrupt", turn).await });
                }
                _ => {}
            }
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
        let _ = self.server.rpc().call("thread/realtime/stop", json!({"threadId": self.thread})).await;
        self.server.stop().await;
    }
}
