//! Whose change a file's change is, going by the actions that were under way.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;
/// How far a file's date can be behind the clock. Some file systems keep only whole seconds, or every other one.
const FINE_LAG: i64 = SECOND / 50;
const COARSE_LAG: i64 = 2 * SECOND;
const WRITE_LAG: i64 = SECOND / 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    StandIn,
    /// Something that the stand-in has set off may have been at work: a hook, a subagent, a command in the background.
    Perhaps,
    /// A command was running whose words do not name the path, and show all that it writes.
    Unlikely,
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
    /// The file or folder that a command names. The claim then reaches no further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<PathBuf>,
}

impl Claim {
    /// A claim on any file.
    pub fn new(by: Claimant, time: Range<i64>) -> Self {
        Self { by, time, file: None, within: None }
    }

    /// The folders on the way to a path count too, since an action may have made them.
    fn reaches(&self, path: &Path) -> bool {
        self.file.as_ref().is_none_or(|file| file.starts_with(path))
            && self.within.as_ref().is_none_or(|place| place.starts_with(path) || path.starts_with(place))
    }

    fn names_a_path(&self) -> bool {
        self.file.is_some() || self.within.is_some()
    }
}

/// A time in which the system saw the stand-in's commands write no byte.
#[derive(Clone, Debug, PartialEq)]
pub struct Lull {
    pub time: Range<i64>,
    /// They did not run at all, so they renamed and removed nothing either.
    pub is_still: bool,
}

impl Lull {
    /// Whether those commands cannot have made a change of that date. `is_write` says that it has added bytes.
    pub fn rules_out(&self, changed: i64, is_write: bool) -> bool {
        // A write gets its date as it begins, and is counted as it ends.
        let lag = if changed % SECOND == 0 { COARSE_LAG } else { WRITE_LAG };
        (is_write || self.is_still) && self.time.start <= changed && changed.saturating_add(lag) <= self.time.end
    }
}

/// A change that was found between two neighbouring snapshots.
pub struct Sighting<'a> {
    pub path: &'a Path,
    /// When the two snapshots were begun.
    pub between: Range<i64>,
    /// The date of the path's last change, or that of its folder if it is gone.
    pub changed: i64,
    pub is_gone: bool,
    /// That date lies in a [`Lull`].
    pub is_unexplained: bool,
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
            claim.reaches(self.path) && claim.time.end >= self.between.start && claim.time.start <= latest
        };
        let possible: Vec<_> = claims.iter().filter(is_possible).collect();
        let by = |claimant| possible.iter().filter(move |claim| claim.by == claimant);
        // A later action of the stand-in's in the same folder takes the date of a removal away.
        let is_during = |claim: &Claim| {
            claim.by == Claimant::StandIn && claim.time.start <= latest && self.changed <= claim.time.end
        };
        let is_date_lost = self.is_gone && claims.iter().any(is_during);
        let was_last = |claim: &&&Claim| {
            date.is_none_or(|date| date <= claim.time.end)
                || (is_date_lost && claim.within.as_deref() == Some(self.path))
        };

        let own: Vec<_> = by(Claimant::StandIn).filter(was_last).collect();
        let is_named = own.iter().any(|claim| claim.names_a_path());
        let is_contested = by(Claimant::OtherChat).any(|claim| claim.names_a_path() || (!is_named && was_last(&claim)));
        // The host makes an edit itself. A command that rests may still have had a daemon write for it.
        let is_seen_to_rest = self.is_unexplained && own.iter().all(|claim| claim.file.is_none());
        let is_known_otherwise = self.is_unexplained || by(Claimant::OtherChat).any(|claim| claim.names_a_path());
        let leaves_doubt = |claim: &&Claim| match claim.by {
            Claimant::StandIn | Claimant::Perhaps => true,
            Claimant::Unlikely => !is_known_otherwise,
            Claimant::OtherChat => false,
        };
        if !own.is_empty() && !is_contested && !is_seen_to_rest {
            Finding::StandIn
        } else if possible.iter().any(leaves_doubt) {
            Finding::InDoubt
        } else {
            Finding::SomeoneElse
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Claimant::{OtherChat, Perhaps, StandIn, Unlikely};
    use super::*;

    #[test]
    fn a_change_is_the_stand_ins_only_if_nobody_else_can_have_made_it() {
        let at = |second: i64| second * SECOND + 1;
        let claim =
            |by, from, to, file: Option<&str>| Claim { file: file.map(Into::into), ..Claim::new(by, at(from)..at(to)) };
        let command = claim(StandIn, 12, 16, None);
        let edit = claim(StandIn, 12, 16, Some("/p/a"));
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
            let sighting = Sighting {
                path: Path::new("/p/a"),
                between: at(10)..at(20),
                changed: at(changed),
                is_gone: false,
                is_unexplained: false,
            };
            assert_eq!(sighting.attribute(&claims), expected, "{claims:?} {changed}");
        }
    }

    #[test]
    fn a_removal_stays_the_stand_ins_if_it_then_writes_in_the_same_folder() {
        let removal = Claim { within: Some("/p/a".into()), ..Claim::new(StandIn, SECOND..2 * SECOND) };
        let edit = Claim { file: Some("/p/b".into()), ..Claim::new(StandIn, 3 * SECOND..5 * SECOND) };
        let path = Path::new("/p/a");
        let sighting =
            Sighting { path, between: 0..9 * SECOND, changed: 4 * SECOND + 1, is_gone: true, is_unexplained: false };
        assert_eq!(sighting.attribute(&[removal.clone(), edit]), Finding::StandIn);
        assert_eq!(sighting.attribute(&[removal]), Finding::InDoubt);
    }

    #[test]
    fn a_commands_words_and_its_lulls_tell_its_changes_from_the_users() {
        let during = |by| Claim::new(by, 12..16 * SECOND);
        let names = |place: &str| Claim { within: Some(place.into()), ..during(StandIn) };
        let edit = Claim { file: Some("/p/d/a".into()), ..during(StandIn) };
        for (claims, is_unexplained, expected) in [
            (vec![names("/p/d"), during(Unlikely)], false, Finding::StandIn),
            (vec![names("/p/d"), during(Unlikely)], true, Finding::InDoubt),
            (vec![names("/p/b"), during(Unlikely)], false, Finding::InDoubt),
            (vec![names("/p/b"), during(Unlikely)], true, Finding::SomeoneElse),
            (vec![names("/p/d/a"), during(OtherChat)], false, Finding::StandIn),
            (vec![during(StandIn)], true, Finding::InDoubt),
            (vec![edit, during(StandIn)], true, Finding::StandIn),
        ] {
            let changed = 14 * SECOND + 1;
            let sighting = Sighting {
                path: Path::new("/p/d/a"),
                between: 0..20 * SECOND,
                changed,
                is_gone: false,
                is_unexplained,
            };
            assert_eq!(sighting.attribute(&claims), expected, "{claims:?} {is_unexplained}");
        }
    }
}
