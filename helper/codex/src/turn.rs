//! One turn of Codex's, on either engine.

use std::path::PathBuf;

use standin::{Approval, ToolCall};

use crate::app_server::Begun;
use crate::exec::ExecTurn;
use crate::server_turn::ServerTurn;
use crate::{AppServer, Codex, Error, Event, TurnSpec, rollout};

#[derive(Debug)]
pub(crate) enum Engine {
    Server(ServerTurn),
    Exec(Box<ExecTurn>),
}

/// A running turn. It ends with [`Event::Done`], or with [`Turn::interrupt`].
#[derive(Debug)]
pub struct Turn {
    pub thread: String,
    pub(crate) engine: Engine,
    pub(crate) codex_home: PathBuf,
}

impl Turn {
    /// The next event. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Event {
        match &mut self.engine {
            Engine::Server(turn) => turn.next().await,
            Engine::Exec(turn) => turn.next().await,
        }
    }

    /// Adds a message to the turn. False if the turn has ended or its engine cannot be steered.
    pub async fn steer(&self, text: &str, images: &[PathBuf]) -> bool {
        match &self.engine {
            Engine::Server(turn) => turn.steer(text, images).await,
            Engine::Exec(_) => false,
        }
    }

    pub async fn answer(&self, approval: &Approval, allow: bool) {
        if let Engine::Server(turn) = &self.engine {
            turn.answer(approval, allow).await;
        }
    }

    /// Answers `call`. Each image is a `data:` URL.
    pub async fn reply(&self, call: &ToolCall, success: bool, text: &str, image_urls: &[String]) {
        if let Engine::Server(turn) = &self.engine {
            turn.reply(call, success, text, image_urls).await;
        }
    }

    /// False if Codex's process has frozen, in which case it is of no more use.
    pub async fn is_responsive(&self) -> bool {
        match &self.engine {
            Engine::Server(turn) => turn.is_responsive().await,
            Engine::Exec(turn) => !turn.is_frozen(),
        }
    }

    /// Stops Codex and the commands it started, and waits until they have stopped.
    pub async fn interrupt(&mut self) {
        match &mut self.engine {
            Engine::Server(turn) => turn.interrupt().await,
            Engine::Exec(turn) => turn.stop().await,
        }
    }

    /// Stops the commands that a finished turn has left running.
    pub async fn end_commands(&mut self) {
        match &mut self.engine {
            Engine::Server(turn) => turn.end_commands().await,
            Engine::Exec(turn) => turn.stop().await,
        }
    }

    /// Whether Codex waits for a tool of its own, and not for its model. It reports nothing while a script runs.
    pub async fn is_in_a_tool(&self) -> bool {
        match rollout::find(&self.codex_home, &self.thread) {
            Some(file) => rollout::ends_in_a_call(&file).await,
            None => false,
        }
    }

    /// Lets go of the thread after [`Event::Done`], so that the next turn can resume it.
    pub async fn close(mut self) {
        self.let_go().await;
    }

    pub(crate) async fn let_go(&mut self) {
        if let Engine::Exec(turn) = &mut self.engine {
            turn.close().await;
        }
    }
}

impl AppServer {
    pub async fn start_turn(&self, spec: &TurnSpec) -> Result<Turn, Error> {
        let Begun { working, thread, id, messages, codex_home } = self.begin(spec).await?;
        let engine = Engine::Server(ServerTurn::new(self.clone(), working, thread.clone(), id, messages));
        Ok(Turn { engine, thread, codex_home })
    }
}

impl Codex {
    pub async fn exec(&self, spec: &TurnSpec) -> Result<Turn, Error> {
        let (thread, turn) = self.start_exec(spec).await?;
        Ok(Turn { thread, codex_home: self.search.codex_home.clone(), engine: Engine::Exec(Box::new(turn)) })
    }
}
