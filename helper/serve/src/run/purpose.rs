//! What a run is for. Runs differ only in that, in their folder and in their tools.

use jobs::ProjectCopy;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(PurposeKind),
    vis(pub),
    derive(strum::VariantArray),
    doc = "The kinds of run that there are."
)]
pub enum Purpose {
    /// Answers in the chat, on the chat's thread.
    Cover,
    /// Stands in for the subagent with this id.
    Subagent(String),
    /// Works on a brief of Claude's, as the subagent with this id.
    Brief(String),
    /// A task in the background. With no copy of the project, it only reads.
    Job(Option<ProjectCopy>),
    Review(Asker),
    /// A task of `nightshift mcp`.
    Workspace,
    /// Only reads and writes text, such as a summary. With a schema, its answer is JSON.
    Text(Option<Value>),
    /// A thread that the user opens in Codex's own terminal.
    Terminal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    User,
    Claude,
    ReviewGate,
}

impl Purpose {
    /// Whether it answers the host's steps, and is on the chat's record.
    pub(crate) fn is_in_host(&self) -> bool {
        matches!(self, Self::Cover | Self::Subagent(_) | Self::Brief(_))
    }

    /// Whether it is on a job's record.
    pub(crate) fn is_job(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Review(_) | Self::Workspace)
    }

    /// Whether it is told its conversation, and not only a task.
    pub(crate) fn knows_chat(&self) -> bool {
        !matches!(self, Self::Brief(_) | Self::Review(_) | Self::Workspace)
    }

    /// Whether what it is thinking shows above the strip.
    pub(crate) fn is_on_screen(&self) -> bool {
        matches!(self, Self::Cover | Self::Brief(_) | Self::Text(_))
    }

    pub(crate) fn is_claudes_idea(&self) -> bool {
        matches!(self, Self::Brief(_) | Self::Review(Asker::Claude))
    }

    pub(crate) fn copy(&self) -> Option<&ProjectCopy> {
        if let Self::Job(copy) = self { copy.as_ref() } else { None }
    }

    /// The JSON schema of its answer.
    pub(crate) fn schema(&self) -> Option<Value> {
        match self {
            Self::Text(schema) => schema.clone(),
            Self::Review(_) => Some(jobs::review::schema()),
            _ => None,
        }
    }
}
