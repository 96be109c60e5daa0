//! The stand-in's actions that may change files: when each ran, and so what it can have changed.

use std::path::{Path, PathBuf};

use handoff::claims::{Claim, Claimant};
use serde::{Deserialize, Serialize};

use super::stored::{self, Stored};

/// In nanoseconds. A chat leaves a sign of life more often than this while it works.
const SIGN_OF_LIFE: i64 = 10_000_000_000;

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
        let (call, project, began) = (call.to_owned(), project.to_owned(), checkpoint::now());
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

/// What the stand-ins of the chats beside the one in `own_folder` have done in `project`, from `since` on.
pub fn of_other_chats(own_folder: &Path, project: &Path, since: i64) -> Vec<Claim> {
    let project = sandbox::resolved(project);
    let is_here = |other: &Path| {
        let other = sandbox::resolved(other);
        let is_within =
            |inner: &Path, outer: &Path| inner.strip_prefix(outer).is_ok_and(|rest| !rest.starts_with(".claude"));
        is_within(&other, &project) || is_within(&project, &other)
    };
    let chats = own_folder.parent().and_then(|chats| chats.read_dir().ok()).into_iter().flatten().flatten();
    let mut claims = Vec::new();
    for folder in chats.map(|chat| chat.path()).filter(|folder| folder != own_folder) {
        let Some(gone) = stored::last_alive(&folder).map(|alive| alive + SIGN_OF_LIFE).filter(|gone| *gone > since)
        else {
            continue;
        };
        let Ok(stored) = Stored::load(&folder).inspect_err(|problem| tracing::info!(?problem, "a chat is unreadable"))
        else {
            continue;
        };
        let open = stored.actions.iter().filter(|action| is_here(&action.project)).flat_map(Action::claims);
        let turns =
            stored.ledger.ended().filter(|turn| turn.ended_at >= Some(since / 1_000_000) && is_here(&turn.project));
        let theirs = open.chain(turns.flat_map(|turn| turn.claims.clone().unwrap_or_default()));
        let theirs = theirs.filter(|claim| claim.by == Claimant::StandIn && claim.time.end >= since);
        claims.extend(theirs.map(|it| Claim {
            by: Claimant::OtherChat,
            time: it.time.start..it.time.end.min(gone),
            ..it
        }));
    }
    claims
}
