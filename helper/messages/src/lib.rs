//! A stand-in that speaks Anthropic's Messages API: to Anthropic itself, a gateway, or a local server.
//!
//! The API keeps no state, so each thread is held in memory here, and sent whole with every request.

mod answer;
mod client;
mod media;
mod refusal;
mod setup;
mod stream;
mod thread;
mod turn;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use standin::{Abilities, Failure, Session, StandIn, Task};

pub use crate::client::{Access, Client, Dialect};
pub use crate::setup::{Manner, Setup};
pub use crate::thread::Threads;
use crate::turn::Turn;

/// Those of a model at a server that wants a key, or at one that does not.
pub fn abilities(has_key: bool) -> Abilities {
    Abilities {
        calls_tools: true,
        takes_history: true,
        has_own_tools: false,
        stores_threads: false,
        // Local servers drop a document in silence.
        reads_documents: has_key,
    }
}

/// One model at one server.
pub struct Model {
    pub client: Client,
    pub setup: Setup,
    pub threads: Arc<Threads>,
}

#[async_trait]
impl StandIn for Model {
    fn abilities(&self) -> Abilities {
        abilities(self.client.has_key())
    }

    async fn start(&self, task: Task) -> Result<Box<dyn Session>, Failure> {
        let (id, thread) = self.threads.open(task.thread.as_deref(), &self.setup)?;
        let prompt = media::prompt(task.prompt, task.images).await;
        thread.lock().begin_turn(&task.history, prompt);
        Ok(Box::new(Turn::new(self.client.clone(), id, thread)))
    }
}
