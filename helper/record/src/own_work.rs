//! What in a repository is the stand-in's own work, and so is its to take back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use checkpoint::{Error, Extent, Span};
use handoff::ledger::{Outcome, Turn};

use crate::actions::Action;
use crate::file::Record;
use crate::findings::{self, head};

/// The stand-in's edits since Claude last had the chat.
pub struct OwnEdits {
    /// The commit that was checked out before them.
    pub head: Option<String>,
    /// Each file with its text before and after. One that someone else has changed in between is here twice.
    pub files: Vec<(PathBuf, String, String)>,
}

impl Record {
    /// The starts of the ids of the commits that stand-ins have made in this chat.
    pub async fn own_commits(&self) -> Vec<String> {
        let mut commits = Vec::new();
        for turn in self.turns_so_far(|_| true) {
            if turn.outcome == Outcome::Running && turn.watch.before.is_some() {
                commits.extend(findings::commits(&turn, head(&turn.project).await.as_deref()).await);
            }
            commits.extend(turn.git.commits);
        }
        commits.iter().filter_map(|commit| Some(commit.split(' ').next()?.to_owned())).collect()
    }

    /// Whether a stand-in was at work in this `second` of Unix time.
    pub fn was_stand_in_at_work(&self, second: i64) -> bool {
        let is_during = |turn: &Turn| {
            turn.start().as_second() <= second && (turn.outcome == Outcome::Running || second <= turn.end().as_second())
        };
        self.read(|stored| stored.ledger.turns().iter().any(is_during))
    }

    /// Those among `paths`, as of the last checkpoint.
    pub async fn own_edits(&self, project: &Path, paths: HashSet<PathBuf>) -> Result<OwnEdits, Error> {
        let recent: Vec<_> = self.read(|stored| stored.ledger.since_claude().map(|turn| turn.id).collect());
        let is_meant =
            |turn: &Turn| turn.project == project && (turn.outcome == Outcome::Running || recent.contains(&turn.id));
        let turns = self.turns_so_far(is_meant);
        let watched = turns.iter().filter_map(|turn| Some((turn.watch.before.as_deref()?, turn)));
        let (before, first) = watched.min_by_key(|(before, _)| *before).ok_or(Error::Gone)?;
        let span = Span::new(before, self.kept(project).ok_or(Error::Gone)?.id());
        let claims = turns.iter().flat_map(|turn| turn.watch.claims.clone().unwrap_or_default()).collect();
        let extent = Extent { claims: Some(claims), ..span.into() };
        Ok(OwnEdits { head: first.git.head.clone(), files: self.checkpoints(project).texts(extent, paths).await? })
    }

    /// One that is running has the claims of its actions so far.
    fn turns_so_far(&self, is_meant: impl Fn(&Turn) -> bool) -> Vec<Turn> {
        self.read(|stored| {
            let mut turns: Vec<_> = stored.ledger.turns().iter().filter(|turn| is_meant(turn)).cloned().collect();
            for turn in turns.iter_mut().filter(|turn| turn.outcome == Outcome::Running) {
                turn.watch.claims = Some(stored.actions.iter().flat_map(Action::claims).collect());
            }
            turns
        })
    }
}
