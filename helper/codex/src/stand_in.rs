//! Codex as a [`StandIn`].

use std::path::PathBuf;

use async_trait::async_trait;
use standin::{Abilities, Approval, Event, Failure, Pulse, Session, StandIn, Task, ToolCall};

use crate::{AppServer, Codex, Setup, Turn, TurnSpec};

/// An engine that is ready for a turn.
#[derive(Clone)]
pub enum Driver {
    Server(AppServer),
    Exec(Box<Codex>),
}

impl Driver {
    pub const EXEC: Abilities = Abilities { calls_tools: false, takes_history: false, ..Self::SERVER };
    pub const SERVER: Abilities = Abilities {
        calls_tools: true,
        takes_history: true,
        has_own_tools: true,
        stores_threads: true,
        reads_documents: false,
    };

    pub fn abilities(&self) -> Abilities {
        match self {
            Self::Server(_) => Self::SERVER,
            Self::Exec(_) => Self::EXEC,
        }
    }

    /// A stand-in whose threads have `setup`.
    pub fn with(self, setup: Setup) -> impl StandIn {
        SetUp { driver: self, setup }
    }
}

struct SetUp {
    driver: Driver,
    setup: Setup,
}

#[async_trait]
impl StandIn for SetUp {
    fn abilities(&self) -> Abilities {
        self.driver.abilities()
    }

    async fn start(&self, Task { thread, history, prompt, images }: Task) -> Result<Box<dyn Session>, Failure> {
        let spec = TurnSpec { thread, setup: self.setup.clone(), history, prompt, images };
        Ok(Box::new(match &self.driver {
            Driver::Server(server) => server.start_turn(&spec).await?,
            Driver::Exec(codex) => codex.exec(&spec).await?,
        }))
    }
}

#[async_trait]
impl Session for Turn {
    fn thread(&self) -> &str {
        &self.thread
    }

    async fn next(&mut self) -> Event {
        Turn::next(self).await.map_error(Failure::from)
    }

    async fn steer(&self, text: &str, images: &[PathBuf]) -> bool {
        Turn::steer(self, text, images).await
    }

    async fn answer(&self, approval: &Approval, allow: bool) {
        Turn::answer(self, approval, allow).await;
    }

    async fn reply(&self, call: &ToolCall, success: bool, text: &str, image_urls: &[String]) {
        Turn::reply(self, call, success, text, image_urls).await;
    }

    async fn pulse(&mut self) -> Pulse {
        if !self.is_responsive().await {
            Pulse::Frozen
        } else if self.is_in_a_tool().await {
            Pulse::InTool
        } else {
            Pulse::AwaitsModel
        }
    }

    async fn interrupt(&mut self) {
        Turn::interrupt(self).await;
    }

    async fn end_commands(&mut self) {
        Turn::end_commands(self).await;
    }

    async fn close(&mut self) {
        self.let_go().await;
    }
}
