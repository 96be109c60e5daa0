//! What a run's machine is told, and what it answers.

use std::collections::HashMap;
use std::path::PathBuf;

use handoff::results::ToolResult;
use jiff::SignedDuration;
use protocol::{HostCall, Verdict};
use standin::{Action, Approval, Event, Failure, Finished, Pulse, ToolCall};

use crate::machine::Restart;

#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The stand-in's name, and that of its provider.
    pub who: String,
    pub place: String,
    pub reads_documents: bool,
    /// The stand-in acts through the host's tools, and not with its own.
    pub through_host: bool,
    pub silence_timeout: SignedDuration,
    /// The run is the restart for a new thread, so yet another would cure nothing.
    pub is_in_new_thread: bool,
}

/// What the host has made of one step's calls.
#[derive(Debug, Default)]
pub struct Results {
    pub by_id: HashMap<String, ToolResult>,
    pub verdicts: Vec<Verdict>,
    /// Where the calls have left the shell.
    pub shell_folder: Option<PathBuf>,
    /// Another run takes over for this reason, so they are only put on record.
    pub then: Option<Restart>,
}

#[derive(Debug)]
pub struct Settled {
    pub call: HostCall,
    pub result: ToolResult,
    pub verdict: Verdict,
}

/// Why a run did not come to its own end.
#[derive(Clone, Debug, PartialEq)]
pub enum Cut {
    Stopped,
    Outdated(Restart),
    Failed(Failure),
}

#[derive(Debug)]
pub enum Input {
    StandIn(Event),
    /// The host's calls that do what was asked, or why there can be none.
    Translated(ToolCall, Result<Vec<HostCall>, String>),
    Results(Results),
    /// Whether the user has allowed it.
    Answer(Approval, bool),
    Pulse(Pulse),
    /// The deadline has come.
    Timeout,
    Stop(Cut),
}

impl Input {
    /// Whether the stand-in's next request to its model may follow this.
    pub fn may_lead_to_request(&self) -> bool {
        match self {
            // With no output, it is only the start of an answer.
            Self::StandIn(Event::Used(tokens)) => tokens.output > 0,
            Self::StandIn(Event::Finished(_)) | Self::Results(_) => true,
            _ => false,
        }
    }
}

#[derive(Debug)]
pub enum Effect {
    Say(String),
    /// What the stand-in is thinking, or waiting for.
    Show(Option<String>),
    Tell(String),
    TellOnce(String),
    /// Gets [`Input::Translated`].
    Translate(ToolCall),
    /// Files may change from here on.
    Checkpoint,
    /// Gets [`Input::Results`].
    Calls(Vec<HostCall>),
    Reply {
        to: ToolCall,
        is_success: bool,
        text: String,
        image_urls: Vec<String>,
    },
    Record(Box<Settled>),
    /// The result of this call will never come.
    RecordUnsettled(HostCall),
    /// Gets [`Input::Answer`].
    Ask(Approval),
    Decide(Approval, bool),
    OpenRow {
        item: String,
        action: Action,
    },
    FinishRow(Finished),
    Steer(String),
    /// Starts another turn in the same thread.
    Prompt(&'static str),
    /// Gets [`Input::Pulse`].
    FeelPulse,
    Interrupt,
    /// The last effect.
    End(Result<(), Cut>),
}
