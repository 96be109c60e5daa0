//! A stand-in, and one turn of its work.

use std::path::PathBuf;

use async_trait::async_trait;
use sandbox::Sandbox;

use crate::event::{Approval, Event, ToolCall};
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abilities {
    /// It can call tools that its client runs.
    pub calls_tools: bool,
    /// It takes earlier messages. Otherwise they must be part of the prompt.
    pub takes_history: bool,
    /// It has a shell and an editor of its own, and is used to editing with patches.
    pub has_own_tools: bool,
    /// A thread outlasts the process that began it.
    pub stores_threads: bool,
    /// A tool's result may hold a PDF.
    pub reads_documents: bool,
}

/// What a stand-in's own settings hold it to.
#[derive(Clone, Debug)]
pub struct Restraints {
    pub sandbox: Sandbox,
    /// It may not ask to go beyond that sandbox.
    pub never_asks: bool,
    /// No organization can overrule the permissions that it is given.
    pub is_unmanaged: bool,
}

impl Default for Restraints {
    fn default() -> Self {
        Self { sandbox: Sandbox::Project { also: Vec::new(), network: false }, never_asks: false, is_unmanaged: true }
    }
}

/// An earlier message of the conversation.
#[derive(Clone, Debug)]
pub struct Message {
    /// "developer", "user" or "assistant".
    pub role: String,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    /// The thread to continue, or none for a new one.
    pub thread: Option<String>,
    pub history: Vec<Message>,
    pub prompt: String,
    pub images: Vec<PathBuf>,
}

/// What a silent session is found to be doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pulse {
    AwaitsModel,
    /// It runs a tool of its own that reports nothing.
    InTool,
    /// Its process has frozen.
    Frozen,
}

#[async_trait]
pub trait StandIn: Send + Sync {
    fn abilities(&self) -> Abilities;
    async fn start(&self, task: Task) -> Result<Box<dyn Session>, Failure>;
}

/// One turn. It ends with [`Event::Done`], or with [`Session::interrupt`].
#[async_trait]
pub trait Session: Send + Sync {
    fn thread(&self) -> &str;
    /// Nothing is lost if this is cancelled.
    async fn next(&mut self) -> Event;
    /// Adds a message to the turn. False if that was not possible.
    async fn steer(&self, text: &str, images: &[PathBuf]) -> bool;
    async fn answer(&self, approval: &Approval, allow: bool);
    /// Each image or document is a `data:` URL.
    async fn reply(&self, call: &ToolCall, success: bool, text: &str, image_urls: &[String]);
    async fn pulse(&mut self) -> Pulse;
    /// Stops the turn and its commands, and waits until they have stopped.
    async fn interrupt(&mut self);
    /// Stops the commands that a finished turn has left running.
    async fn end_commands(&mut self);
    /// Lets go of the thread, so that another turn can continue it.
    async fn close(&mut self);
}
