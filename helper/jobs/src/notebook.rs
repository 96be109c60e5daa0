//! What is stored of a project's list beside its tasks: who is working it off, and what the user has decided.

use handoff::ledger::TurnId;
use handoff::night::{Night, Stop};
use serde::{Deserialize, Serialize};
use store::{Found, Twins};

use crate::{Error, Job, Jobs};

const DECISIONS_KEPT: usize = 50;
const ACCEPTED_KEPT: usize = 500;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notebook {
    pub shift: Option<Shift>,
    /// Oldest first.
    pub decisions: Vec<Decision>,
    /// The names of the requests whose changes the user has kept.
    pub accepted: Vec<String>,
}

/// The last time that a chat has taken the list on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shift {
    /// As it stood at the last change of task. A night moves on from chat to chat.
    pub night: Night,
    /// The user's own chat, which comes back at the end.
    pub chat: String,
    /// The other tasks wait for the night.
    pub is_only_for_sent_back: bool,
    /// The user's chat has given way to a task's.
    pub has_begun: bool,
    /// The id of the task that has been given to a chat.
    pub task: Option<String>,
    /// How that task has ended. It is noted before the task's chat is stopped.
    pub outcome: Option<Outcome>,
    /// It has not been cut off.
    pub is_over: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Failed(Stop),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// Of what it was about.
    pub names: Vec<String>,
    /// They are taken back together, from the last.
    pub steps: Vec<Step>,
}

/// One step of a decision, by what takes it back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    /// This turn of that chat has applied a job.
    Applied {
        chat: String,
        turn: TurnId,
    },
    /// The job was so before.
    Changed {
        job: Box<Job>,
    },
    /// The task had this place among those that wait.
    Moved {
        id: String,
        from: usize,
    },
    Accepted {
        name: String,
    },
    /// That chat has made an undo of these turns.
    Undid {
        chat: String,
        turns: Vec<TurnId>,
    },
}

impl Jobs {
    pub fn notebook(&self, owner: &str) -> Result<Notebook, Error> {
        match self.notebook_file(owner).load().map_err(|_| Error::Unreadable)? {
            Found::Whole(notebook) | Found::Mended(notebook) => Ok(notebook),
            Found::Lost => {
                tracing::warn!("the record of a list is damaged. Its tasks have records of their own");
                Ok(Notebook::default())
            }
        }
    }

    pub async fn update_notebook<T>(&self, owner: &str, change: impl FnOnce(&mut Notebook) -> T) -> Result<T, Error> {
        let _alone = self.edit_list(owner).await?;
        let mut notebook = self.notebook(owner)?;
        let outcome = change(&mut notebook);
        notebook.decisions.drain(..notebook.decisions.len().saturating_sub(DECISIONS_KEPT));
        notebook.accepted.drain(..notebook.accepted.len().saturating_sub(ACCEPTED_KEPT));
        self.notebook_file(owner).save(&notebook)?;
        Ok(outcome)
    }

    fn notebook_file(&self, owner: &str) -> Twins {
        Twins { file: self.state.join("lists").join(store::name(owner)).join("list.json"), version: 1 }
    }
}
