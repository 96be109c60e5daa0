//! The stand-in's actions that may change files: when each ran, and so what it can have changed.

use std::path::{Path, PathBuf};

use handoff::claims::{Claim, Claimant};
use handoff::ledger::TurnId;
use serde::{Deserialize, Serialize};

/// In nanoseconds. The key that allows a call comes up to this long after its dialog was last seen.
const ANSWER_LAG: i64 = 2_000_000_000;

/// What an action can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    File(PathBuf),
    /// A command whose words show all that it writes.
    Named,
    Anything,
    /// A subagent, whose own actions are on record if a stand-in runs it.
    Delegated,
}

/// Its times are in Unix nanoseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub call: String,
    pub turn: TurnId,
    pub project: PathBuf,
    pub command: Option<String>,
    pub reach: Reach,
    /// The paths that its command is seen to write.
    #[serde(default)]
    pub named: Vec<PathBuf>,
    pub began: i64,
    /// When it was last seen waiting for the user's permission.
    pub asked_until: Option<i64>,
    /// When a person was last seen at work beside it.
    #[serde(default)]
    pub attended_at: Option<i64>,
    pub ended: Option<i64>,
    /// It has left something running.
    pub goes_on: bool,
}

impl Action {
    pub fn new(call: &str, turn: TurnId, project: &Path, reach: Reach) -> Self {
        Self {
            call: call.to_owned(),
            turn,
            project: project.to_owned(),
            command: None,
            reach,
            named: Vec::new(),
            began: checkpoint::now(),
            asked_until: None,
            attended_at: None,
            ended: None,
            goes_on: false,
        }
    }

    /// Whether a person was at work while it ran.
    pub fn was_attended(&self) -> bool {
        self.attended_at.is_some_and(|at| self.asked_until.is_none_or(|asked| at > asked + ANSWER_LAG))
    }

    pub fn claims(&self) -> Vec<Claim> {
        let ended = self.ended.unwrap_or(i64::MAX);
        let sure = Claim::new(Claimant::StandIn, self.asked_until.unwrap_or(self.began)..ended);
        let around = self.began..if self.goes_on { i64::MAX } else { ended };
        let mut claims: Vec<_> =
            self.named.iter().map(|path| Claim { within: Some(path.clone()), ..sure.clone() }).collect();
        let the_rest = match &self.reach {
            Reach::File(file) => {
                claims.push(Claim { file: Some(file.clone()), ..sure });
                Some(Claimant::Perhaps)
            }
            Reach::Named if !self.goes_on => Some(Claimant::Unlikely),
            Reach::Anything if !self.was_attended() => {
                claims.push(sure);
                Some(Claimant::Perhaps).filter(|_| self.asked_until.is_some() || self.goes_on)
            }
            Reach::Named | Reach::Anything | Reach::Delegated => Some(Claimant::Perhaps),
        };
        if let Some(by) = the_rest {
            claims.push(Claim::new(by, around));
        }
        claims
    }
}
