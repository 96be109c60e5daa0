//! What passes between a run and whoever relays it.

use std::sync::Arc;

use handoff::Transcript;
use protocol::HostCall;
use standin::{Failure, Setback};
use tokio::sync::oneshot;

use super::machine::Results;
use super::rows::Row;
use crate::machine::{LooseEnds, Relayed, Restart};
use crate::tools::catalog::Catalog;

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
    /// With the stand-in's last message.
    Finished(String, LooseEnds),
    Outdated(Restart),
    Failed(Failure),
    Stopped,
}

impl End {
    /// The stand-in's last message, or why there is none.
    pub fn answer(self) -> Result<String, String> {
        match self {
            Self::Finished(answer, _) => Ok(answer),
            Self::Outdated(Restart::Mode) => Err("Codex was stopped, since the permission mode has changed.".into()),
            Self::Outdated(_) => Err("Codex was stopped, since its thread could not be continued.".into()),
            Self::Failed(_) | Self::Stopped => Err(self.cause().unwrap_or_default()),
        }
    }

    /// Why it has failed, if it has.
    pub fn cause(&self) -> Option<String> {
        match self {
            Self::Failed(failure) => Some(failure.to_string()),
            Self::Stopped => Some("Codex was interrupted.".into()),
            Self::Finished(..) | Self::Outdated(_) => None,
        }
    }
}

impl From<&End> for Relayed {
    fn from(end: &End) -> Self {
        match end {
            End::Finished(_, loose_ends) => Self::Finished(*loose_ends),
            End::Outdated(restart) => Self::Outdated(*restart),
            End::Stopped => Self::Failed,
            End::Failed(failure) => match failure.kind {
                Setback::Passing | Setback::Died | Setback::Forgot => Self::Passing,
                Setback::Throttled { until } => Self::Throttled(until),
                Setback::Full => Self::Full,
                Setback::Spent { until } => Self::Spent(until),
                Setback::Unusable => Self::Spent(None),
                Setback::Fatal => Self::Failed,
            },
        }
    }
}

pub enum Delivery {
    /// The chat, and how many of its prompts are new. The answer is whether the stand-in has taken them.
    Prompts(Arc<Transcript>, usize, oneshot::Sender<bool>),
    /// With the host's tools as they are now, if a ToolSearch has changed them.
    Results(Results, Option<Catalog>),
}
