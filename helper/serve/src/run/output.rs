//! What passes between a run and whoever relays it.

use std::path::PathBuf;
use std::sync::Arc;

use handoff::Transcript;
use machines::End;
use machines::run::Results;
use protocol::HostCall;
use tokio::sync::oneshot;

use super::rows::Row;
use crate::tools::catalog::Catalog;

pub(crate) enum Output {
    Text(String),
    /// Something that Codex does with a tool of its own.
    Row(Row),
    Calls(Vec<HostCall>),
    /// It has said that the request is done, and only its record is still to be made.
    Answered,
    /// The run is on record by now.
    Ended(End),
}

/// Why a run has failed, if it has.
pub(crate) fn cause(end: &End) -> Option<String> {
    match end {
        End::Failed(failure) => Some(failure.to_string()),
        End::Stopped => Some("The stand-in was interrupted.".into()),
        End::Finished(_) | End::Outdated(_) => None,
    }
}

pub(super) enum Delivery {
    /// The chat, and how many of its prompts are new. The answer is whether the stand-in has taken them.
    Prompts(Arc<Transcript>, usize, oneshot::Sender<bool>),
    Results(Returned),
}

/// What has come back from a step's calls.
#[derive(Default)]
pub(crate) struct Returned {
    pub results: Results,
    /// Where the calls have left the shell.
    pub shell_folder: Option<PathBuf>,
    /// The host's tools as they are now, if a ToolSearch has changed them.
    pub catalog: Option<Catalog>,
}
