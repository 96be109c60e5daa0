//! A turn on the app-server: its notifications as events, and the calls that act on it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use standin::{Action, Approval, Finished, ToolCall};
use tokio::sync::mpsc;

use crate::app_server::{Working, input};
use crate::rpc::{Body, Incoming};
use crate::wire::{EndedTurn, Item, Notification, Request, TokenCount};
use crate::{AppServer, Error, Event, event};

const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct ServerTurn {
    server: AppServer,
    _working: Working,
    thread: String,
    id: String,
    messages: mpsc::Receiver<Incoming>,
    /// Messages that came as deltas, and so are not given again whole.
    streamed: HashSet<String>,
    /// Actions under way. A request to change files names only its item.
    running: HashMap<String, Action>,
    /// The thread's tokens as last reported. Codex repeats that report when only its limits have changed.
    tokens: TokenCount,
    /// Whether each request's tokens come as it ends. The thread's own report comes only as the next one is sent.
    is_counted_early: bool,
}

impl ServerTurn {
    pub(crate) fn new(
        server: AppServer,
        working: Working,
        thread: String,
        id: String,
        messages: mpsc::Receiver<Incoming>,
    ) -> Self {
        Self {
            server,
            _working: working,
            thread,
            id,
            messages,
            streamed: Default::default(),
            running: Default::default(),
            tokens: Default::default(),
            is_counted_early: false,
        }
    }

    pub(crate) async fn next(&mut self) -> Event {
        let Some(Incoming { turn, body }) = self.messages.recv().await else {
            return Event::Done(Err(self.server.death().await));
        };
        // A command that an earlier turn left running still reports here.
        let is_ours = turn.is_none_or(|turn| turn == self.id);
        let event = match body {
            Body::Request { id, request } => self.request(id, request),
            Body::Notification(notification) if is_ours => self.notification(notification),
            Body::Unreadable { method } if is_ours && method == "turn/completed" => {
                Some(Event::Done(Err(Error::NotUnderstood(method))))
            }
            _ => None,
        };
        event.unwrap_or(Event::Alive)
    }

    fn notification(&mut self, notification: Notification) -> Option<Event> {
        match notification {
            Notification::MessageDelta { item_id, delta } => {
                self.streamed.insert(item_id.clone());
                Some(Event::Text { item: item_id, text: delta })
            }
            Notification::ReasoningDelta { delta } => Some(Event::Reasoning(delta)),
            Notification::ReasoningBreak {} => Some(Event::Reasoning("\n\n".into())),
            Notification::ItemStarted { item } => {
                let event = event::started(item)?;
                if let Event::Started { item, action } = &event {
                    self.running.insert(item.clone(), action.clone());
                }
                Some(event)
            }
            Notification::ItemCompleted { item: Item::AgentMessage { id, .. } } if self.streamed.remove(&id) => None,
            Notification::ItemCompleted { item } => {
                let event = event::completed(item)?;
                if let Event::Finished(finished) = &event {
                    self.running.remove(&finished.item);
                }
                Some(event)
            }
            // Input to a running shell is a command like any other. Without input, Codex only looks at the output.
            Notification::TerminalInput { item_id, stdin } if !stdin.is_empty() => {
                let action = Action::Command(format!("(as input) {}", stdin.trim_end()));
                Some(Event::Finished(Finished::plain(format!("{item_id}-input"), action)))
            }
            Notification::ModelRerouted { to_model } => {
                Some(Event::Notice(format!("OpenAI gave this request to another model, {to_model}.")))
            }
            Notification::Error { error, will_retry: true } => {
                Some(Event::Retrying(error.additional_details.unwrap_or(error.message)))
            }
            Notification::RequestEnded { usage: Some(usage) } => {
                self.is_counted_early = true;
                Some(Event::Used(usage.since(TokenCount::default())))
            }
            Notification::TokensUsed { token_usage } if !self.is_counted_early => {
                let is_new = std::mem::replace(&mut self.tokens, token_usage.total) != token_usage.total;
                is_new.then(|| Event::Used(token_usage.last.since(TokenCount::default())))
            }
            Notification::TurnCompleted { turn } => Some(Event::Done(outcome(turn))),
            _ => None,
        }
    }

    fn request(&self, id: Value, request: Request) -> Option<Event> {
        let running = |item: &str| self.running.get(item).cloned();
        let (method, action, reason) = match request {
            Request::CallTool { tool, arguments } => {
                return Some(Event::ToolCall(ToolCall { request: id, tool, arguments }));
            }
            Request::ApproveCommand { item_id, command, reason } => {
                let command = command.map(|command| Action::Command(event::without_shell(&command)));
                ("item/commandExecution/requestApproval", command.or_else(|| running(&item_id)), reason)
            }
            Request::ApproveEdit { item_id, reason } => ("item/fileChange/requestApproval", running(&item_id), reason),
            Request::Elicit { server_name, message, meta } => {
                let action = (meta["codex_approval_kind"] == "mcp_tool_call")
                    .then(|| Action::Tool { name: server_name, input: meta["tool_params"].clone() });
                ("mcpServer/elicitation/request", action, Some(message))
            }
        };
        let Some(action) = action else {
            let server = self.server.clone();
            tokio::spawn(async move { server.rpc().refuse(&id, method).await });
            return Some(Event::Notice(
                "Codex or one of its MCP servers asked a question that Nightshift cannot show, so it was declined."
                    .into(),
            ));
        };
        Some(Event::Approval(Approval { request: id, action, reason }))
    }

    pub(crate) async fn answer(&self, approval: &Approval, allow: bool) {
        let word = if allow { "accept" } else { "decline" };
        let result = match approval.action {
            Action::Tool { .. } => json!({"action": word, "content": {}}),
            _ => json!({"decision": word}),
        };
        self.server.rpc().send(json!({"id": approval.request, "result": result})).await;
    }

    pub(crate) async fn reply(&self, call: &ToolCall, success: bool, text: &str, image_urls: &[String]) {
        let images = image_urls.iter().map(|url| json!({"type": "inputImage", "imageUrl": url}));
        let items: Vec<_> = std::iter::once(json!({"type": "inputText", "text": text})).chain(images).collect();
        self.server
            .rpc()
            .send(json!({"id": call.request, "result": {"success": success, "contentItems": items}}))
            .await;
    }

    pub(crate) async fn is_responsive(&self) -> bool {
        self.server.is_responsive().await
    }

    pub(crate) async fn steer(&self, text: &str, images: &[PathBuf]) -> bool {
        let params = json!({"threadId": self.thread, "expectedTurnId": self.id, "input": input(text, images)});
        let outcome = self.server.rpc().command("turn/steer", params).await;
        outcome.inspect_err(|error| tracing::info!(%error, "the turn could not be steered")).is_ok()
    }

    pub(crate) async fn interrupt(&mut self) {
        // The queue is closed first, so that a full one cannot hold up the replies below.
        self.messages.close();
        let params = json!({"threadId": self.thread, "turnId": self.id});
        let interrupt = platform::timeout(INTERRUPT_TIMEOUT, self.server.rpc().command("turn/interrupt", params));
        match interrupt.await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(%error, "the turn had ended before its interrupt"),
            Err(_) => tracing::warn!("the app-server did not confirm an interrupt"),
        }
        self.end_commands().await;
    }

    /// Neither an interrupt nor the turn's end stops shell commands. A server that cannot stop them is stopped itself.
    pub(crate) async fn end_commands(&self) {
        let clean = self.server.rpc().command("thread/backgroundTerminals/clean", json!({"threadId": self.thread}));
        if !matches!(platform::timeout(INTERRUPT_TIMEOUT, clean).await, Ok(Ok(()))) {
            tracing::warn!("the app-server did not end its commands, so it is stopped");
            self.server.stop().await;
        }
    }
}

fn outcome(turn: EndedTurn) -> Result<(), Error> {
    match turn.error {
        _ if turn.status == "completed" => Ok(()),
        Some(error) => Err(Error::from_turn(&error)),
        None => Err(Error::Failed("its turn was cut off".into())),
    }
}
