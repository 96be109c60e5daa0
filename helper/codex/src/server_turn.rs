//! A turn on the app-server: its notifications as events, and the calls that act on it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::event::{self, string};
use crate::{Action, AppServer, Approval, Error, Event};

const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct ServerTurn {
    server: AppServer,
    thread: String,
    id: String,
    messages: mpsc::Receiver<Value>,
    /// Messages that came as deltas, and so are not given again whole.
    streamed: HashSet<String>,
    /// Actions under way. A request to change files names only its item.
    running: HashMap<String, Action>,
}

pub(crate) fn input(text: &str, images: &[PathBuf]) -> Vec<Value> {
    let images = images.iter().map(|path| json!({"type": "localImage", "path": path.to_string_lossy()}));
    std::iter::once(json!({"type": "text", "text": text})).chain(images).collect()
}

impl ServerTurn {
    pub fn new(server: AppServer, thread: String, id: String, messages: mpsc::Receiver<Value>) -> Self {
        Self { server, thread, id, messages, streamed: HashSet::new(), running: HashMap::new() }
    }

    pub async fn next(&mut self) -> Event {
        let Some(message) = self.messages.recv().await else {
            return Event::Done(Err(self.server.death().await));
        };
        if message.get("id").is_none() {
            return self.notification(&message).unwrap_or(Event::Alive);
        }
        self.approval(&message).map(Event::Approval).unwrap_or_else(|| {
            let server = self.server.clone();
            tokio::spawn(async move { server.rpc().refuse(&message).await });
            Event::Alive
        })
    }

    fn notification(&mut self, message: &Value) -> Option<Event> {
        let params = &message["params"];
        // A command that an earlier turn left running still reports here.
        if params["turnId"].as_str().or(params["turn"]["id"].as_str()).is_some_and(|turn| turn != self.id) {
            return None;
        }
        let (item, id) = (&params["item"], string(&params["item"]["id"]));
        match message["method"].as_str()? {
            "item/agentMessage/delta" => {
                self.streamed.insert(string(&params["itemId"]));
                Some(Event::Text { item: string(&params["itemId"]), text: string(&params["delta"]) })
            }
            "item/reasoning/summaryTextDelta" => Some(Event::Reasoning(string(&params["delta"]))),
            "item/reasoning/summaryPartAdded" => Some(Event::Reasoning("\n\n".into())),
            "item/started" => {
                self.running.insert(id, event::action(item)?);
                event::started(item)
            }
            "item/completed" if item["type"] == "agentMessage" => {
                (!self.streamed.remove(&id)).then(|| Event::Text { item: id, text: string(&item["text"]) })
            }
            "item/completed" => {
                self.running.remove(&id);
                event::finished(item)
            }
            "error" if params["willRetry"] == true => {
                let error = &params["error"];
                Some(Event::Retrying(string(
                    error.get("additionalDetails").filter(|text| text.is_string()).unwrap_or(&error["message"]),
                )))
            }
            "turn/completed" => Some(Event::Done(outcome(&params["turn"]))),
            _ => None,
        }
    }

    fn approval(&self, request: &Value) -> Option<Approval> {
        let params = &request["params"];
        let running = || self.running.get(params["itemId"].as_str()?).cloned();
        let (action, reason) = match request["method"].as_str()? {
            "item/commandExecution/requestApproval" => {
                let command = params["command"].as_str().map(|command| Action::Command(event::without_shell(command)));
                (command.or_else(running)?, &params["reason"])
            }
            "item/fileChange/requestApproval" => (running()?, &params["reason"]),
            "mcpServer/elicitation/request" if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => (
                Action::Tool { name: string(&params["serverName"]), input: params["_meta"]["tool_params"].clone() },
                &params["message"],
            ),
            _ => return None,
        };
        Some(Approval { request: request["id"].clone(), action, reason: reason.as_str().map(str::to_owned) })
    }

    pub async fn answer(&self, approval: &Approval, allow: bool) {
        let word = if allow { "accept" } else { "decline" };
        let result = match approval.action {
            Action::Tool { .. } => json!({"action": word, "content": {}}),
            _ => json!({"decision": word}),
        };
        self.server.rpc().send(json!({"id": approval.request, "result": result})).await;
    }

    pub async fn steer(&self, text: &str, images: &[PathBuf]) -> bool {
        let params = json!({"threadId": self.thread, "expectedTurnId": self.id, "input": input(text, images)});
        self.server.rpc().call("turn/steer", params).await.is_ok()
    }

    pub async fn interrupt(&mut self) {
        // Closed first, so that a full queue cannot hold up the replies below.
        self.messages.close();
        let rpc = self.server.rpc();
        let stop = async {
            let _ = rpc.call("turn/interrupt", json!({"threadId": self.thread, "turnId": self.id})).await;
            // An interrupt leaves shell commands running.
            rpc.call("thread/backgroundTerminals/clean", json!({"threadId": self.thread})).await
        };
        if !matches!(tokio::time::timeout(INTERRUPT_TIMEOUT, stop).await, Ok(Ok(_))) {
            self.server.stop().await;
        }
    }
}

fn outcome(turn: &Value) -> Result<(), Error> {
    let (message, code) = (turn["error"]["message"].as_str(), turn["error"]["codexErrorInfo"].as_str());
    match (turn["status"].as_str(), code) {
        (Some("completed"), _) => Ok(()),
        (_, Some("usageLimitExceeded")) => Err(Error::AtLimit),
        (_, Some("unauthorized")) => Err(Error::SignedOut),
        _ => Err(Error::from_message(message.unwrap_or("its turn was cut off"))),
    }
}
