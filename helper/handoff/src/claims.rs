//! Whose change a file's change is, going by the actions that were under way.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;
/// How far a file's date can be behind the clock. Some file systems keep only whole seconds, or every other one.
const FINE_LAG: i64 = SECOND / 50;
const COARSE_LAG: i64 = 2 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    StandIn,
    /// Something that the stand-in has set off may have been at work: a hook, a subagent, a command in the background.
    Perhaps,
    OtherChat,
}

/// An action that could have changed files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub by: Claimant,
    /// In Unix nanoseconds.
    pub time: Range<i64>,
    /// The one file that an edit names, with its links followed. A command may change any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
}

/// A change that was found between two neighbouring snapshots.
pub struct Sighting<'a> {
    pub path: &'a Path,
    /// When the two snapshots were begun.
    pub between: Range<i64>,
    /// The date of the path's last change, or that of its folder if it is gone.
    pub changed: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    StandIn,
    InDoubt,
    SomeoneElse,
}

impl Sighting<'_> {
    pub fn attribute(&self, claims: &[Claim]) -> Finding {
        let lag = if self.changed % SECOND == 0 { COARSE_LAG } else { FINE_LAG };
        // A file keeps its date when its folder is moved.
        let date = Some(self.changed).filter(|date| date.saturating_add(lag) >= self.between.start);
        let latest = date.map_or(self.between.end, |date| date.saturating_add(lag).min(self.between.end.max(date)));
        let is_possible = |claim: &&Claim| {
            let is_in_reach = claim.file.as_ref().is_none_or(|file| file.starts_with(self.path));
            is_in_reach && claim.time.end >= self.between.start && claim.time.start <= latest
        };
        let possible: Vec<_> = claims.iter().filter(is_possible).collect();
        let by = |claimant| possible.iter().filter(move |claim| claim.by == claimant);
        let was_last = |claim: &&&Claim| date.is_none_or(|date| date <= claim.time.end);

        let own: Vec<_> = by(Claimant::StandIn).filter(was_last).collect();
        let is_named = own.iter().any(|claim| claim.file.is_some());
        let is_contested = by(Claimant::OtherChat).any(|claim| claim.file.is_some() || (!is_named && was_last(&claim)));
        if !own.is_empty() && !is_contested {
            Finding::StandIn
        } else if possible.iter().any(|claim| claim.by != Claimant::OtherChat) {
            Finding::InDoubt
        } else {
            Finding::SomeoneElse
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Claimant::{OtherChat, Perhaps, StandIn};
    use super::*;

    #[test]
    fn a_change_is_the_stand_ins_only_if_nobody_else_can_have_made_it() {
        let at = |second: i64| second * SECOND + 1;
        let claim = |by, from, to, file: Option<&str>| Claim { by, time: at(from)..at(to), file: file.map(Into::into) };
        let (command, edit) = (claim(StandIn, 12, 16, None), claim(StandIn, 12, 16, Some("/p/a")));
        for (claims, changed, expected) in [
            (vec![command.clone()], 14, Finding::StandIn),
            (vec![command.clone()], 1, Finding::StandIn),
            (vec![command.clone()], 11, Finding::SomeoneElse),
            (vec![command.clone()], 18, Finding::InDoubt),
            (vec![claim(StandIn, 2, 8, None), claim(StandIn, 21, 22, None)], 14, Finding::SomeoneElse),
            (vec![claim(StandIn, 12, 16, Some("/p/b"))], 14, Finding::SomeoneElse),
            (vec![claim(Perhaps, 2, 99, None)], 14, Finding::InDoubt),
            (vec![command.clone(), claim(OtherChat, 12, 13, Some("/p/a"))], 15, Finding::InDoubt),
            (vec![command.clone(), claim(OtherChat, 12, 13, None)], 15, Finding::StandIn),
            (vec![command, claim(OtherChat, 13, 19, None)], 15, Finding::InDoubt),
            (vec![edit, claim(OtherChat, 2, 99, None)], 15, Finding::StandIn),
        ] {
            let sighting = Sighting { path: Path::new("/p/a"), between: at(10)..at(20), changed: at(changed) };
            assert_eq!(sighting.attribute(&claims), expected, "{claims:?} {changed}");
        }
    }
}
