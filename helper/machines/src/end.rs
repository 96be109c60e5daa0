//! How a run ends. Its own machine decides that, and the chat's machine decides what follows.

use handoff::ledger::Completion;
use standin::Failure;

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Finished(LooseEnds),
    /// It gives way to another run.
    Outdated(Restart),
    Failed(Failure),
    /// Its owner has stopped it.
    Stopped,
}

/// What a finished run has left open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LooseEnds {
    pub completion: Completion,
    pub has_todos: bool,
    pub has_unanswered: bool,
}

/// Why a run gives way to another in the same turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restart {
    /// A prompt came too late to steer it.
    Prompt,
    /// Its sandbox was made for another permission mode.
    Mode,
    /// The host has moved to another folder.
    Folder,
    /// Its thread is lost, full, or lacks the results of its calls.
    Thread,
    /// It has failed, in a way that will pass.
    Retry,
    /// Another source takes over.
    Source,
    /// Claude takes over.
    Claude,
}
