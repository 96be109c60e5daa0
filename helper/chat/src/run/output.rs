//! What passes between a run and whoever relays it.

use std::sync::Arc;

use handoff::Transcript;
use jiff::Timestamp;
use protocol::HostCall;
use tokio::sync::oneshot;

use super::rows::Row;
use crate::machine::{LooseEnds, Restart};
use crate::tools::calls::Results;

pub enum Output {
    Text(String),
    /// Something that Codex does with a tool of its own.
    Row(Row),
    Calls(Vec<HostCall>),
    /// The run is on record by now.
    Ended(End),
}

#[derive(Clone, Debug)]
pub enum End {
    /// With Codex's last message.
    Finished(String, LooseEnds),
    Outdated(Restart),
    /// Why its source cannot go on, and when that resets.
    Spent(String, Option<Timestamp>),
    Failed(String),
    Stopped,
}

impl End {
    /// Codex's last message, or why there is none.
    pub fn answer(self) -> Result<String, String> {
        match self {
            Self::Finished(answer, _) => Ok(answer),
            Self::Spent(cause, _) | Self::Failed(cause) => Err(cause),
            Self::Outdated(_) => Err("Codex was stopped, since the permission mode has changed.".into()),
            Self::Stopped => Err("Codex was interrupted.".into()),
        }
    }
}

pub enum Delivery {
    /// The chat with new prompts in it. The answer is whether Codex has taken them.
    Prompts(Arc<Transcript>, oneshot::Sender<bool>),
    Results(Results),
}
