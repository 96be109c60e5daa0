//! The stand-in's actions that may change files: when each ran, and so what it can have changed.

use std::path::{Path, PathBuf};

use handoff::claims::{Claim, Claimant};
use serde::{Deserialize, Serialize};

/// What an action can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    File(PathBuf),
    Anything,
    /// A subagent, whose own actions are on record if a stand-in runs it.
    Delegated,
}

/// Its times are in Unix nanoseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub call: String,
    pub turn: u64,
    pub project: PathBuf,
    pub command: Option<String>,
    pub reach: Reach,
    pub began: i64,
    /// When it was last seen waiting for the user's permission.
    pub asked_until: Option<i64>,
    pub ended: Option<i64>,
    /// It has left something running.
    pub goes_on: bool,
}

impl Action {
    pub fn new(call: &str, turn: u64, project: &Path, reach: Reach) -> Self {
        let call = call.to_owned();
        let project = project.to_owned();
        let began = checkpoint::now();
        Self { call, turn, project, command: None, reach, began, asked_until: None, ended: None, goes_on: false }
    }

    pub fn claims(&self) -> impl Iterator<Item = Claim> + use<> {
        let ended = self.ended.unwrap_or(i64::MAX);
        let sure = |file| Claim { by: Claimant::StandIn, time: self.asked_until.unwrap_or(self.began)..ended, file };
        let sure = match &self.reach {
            Reach::File(file) => Some(sure(Some(file.clone()))),
            Reach::Anything => Some(sure(None)),
            Reach::Delegated => None,
        };
        let is_all_sure = self.reach == Reach::Anything && self.asked_until.is_none() && !self.goes_on;
        let time = self.began..if self.goes_on { i64::MAX } else { ended };
        sure.into_iter().chain((!is_all_sure).then_some(Claim { by: Claimant::Perhaps, time, file: None }))
    }
}
