//! What an agent is told of a file that it edits.

use std::collections::BTreeSet;

use crate::api::{Holder, Presence, Sighting};
use crate::{names, words};

/// For how many minutes an edit counts as just made.
const FRESH: i64 = 5;
/// How many edited files one advisory describes.
const MAX_FILES: usize = 3;

/// Weakest first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Level {
    NearbyEdit,
    UnmergedBranch,
    RecentEdit,
    ParallelEdit,
    StaleRead,
    ActiveCollision,
}

impl Level {
    fn is_serious(self) -> bool {
        self > Self::UnmergedBranch
    }
}

/// When the agent reads the advice.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    Before,
    After,
    /// In place of the edit's result.
    Stopped,
}

/// The edit that is to be judged.
pub(crate) struct Intent {
    pub path: String,
    pub names: BTreeSet<String>,
    pub checkout: String,
    pub branch: Option<String>,
}

struct Finding {
    level: Level,
    holder: Holder,
    /// The holder's names that this edit touches or this file imports.
    names: Vec<String>,
    is_here: bool,
}

impl Finding {
    /// Findings with the same subject share a paragraph.
    fn subject(&self) -> (&str, bool) {
        let file = if self.level == Level::NearbyEdit { "" } else { &self.holder.file_path };
        (file, self.level == Level::UnmergedBranch)
    }
}

pub(crate) struct Advisory {
    path: String,
    checkout: String,
    /// Strongest first.
    findings: Vec<Finding>,
    claims: Vec<crate::api::Claim>,
}

/// Why the room has named a holder.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    Place,
    /// Its names are those that the file imports.
    Import,
    Branch,
}

impl Intent {
    fn judge(&self, holder: Holder, tie: Tie) -> Option<Finding> {
        let is_here = holder.checkout_id.as_ref().map_or(holder.branch == self.branch, |id| *id == self.checkout);
        let is_same_file = holder.file_path == self.path;
        let names = match tie {
            Tie::Import => holder.symbols.iter().cloned().collect(),
            _ if is_same_file => names::shared(&holder.symbols, &self.names),
            _ => Vec::new(),
        };
        let level = match holder.presence {
            // After `/clear`, the user's previous chat is this one's past.
            _ if holder.yours && is_here && holder.end_reason.as_deref() == Some("clear") => return None,
            _ if tie == Tie::Branch => Level::UnmergedBranch,
            _ if !names.is_empty() && is_here => Level::ActiveCollision,
            _ if !names.is_empty() => Level::ParallelEdit,
            _ if !is_same_file => Level::NearbyEdit,
            _ if !is_here => Level::ParallelEdit,
            _ if holder.minutes_ago >= FRESH => Level::RecentEdit,
            Presence::Stale | Presence::Ended => Level::StaleRead,
            Presence::Active | Presence::Idle => Level::ActiveCollision,
        };
        Some(Finding { level, holder, names, is_here })
    }
}

impl Advisory {
    pub(crate) fn new(intent: Intent, seen: Sighting) -> Self {
        let tied = [(seen.holders, Tie::Place), (seen.related, Tie::Import), (seen.unmerged, Tie::Branch)];
        let holders = tied.into_iter().flat_map(|(holders, tie)| holders.into_iter().map(move |holder| (holder, tie)));
        let mut findings: Vec<_> = holders.filter_map(|(holder, tie)| intent.judge(holder, tie)).collect();
        findings.sort_by_key(|Finding { level, holder, names, .. }| {
            let is_same_file = holder.file_path == intent.path;
            std::cmp::Reverse((level.is_serious(), !names.is_empty(), is_same_file, *level, holder.last_touched))
        });
        Self { path: intent.path, checkout: intent.checkout, findings, claims: seen.claims }
    }

    /// Keeps the advisory only if `is_new` holds for one of its facts, and puts the new ones first. `is_new` is
    /// also told whether the fact will hold for days.
    pub(crate) fn if_news(mut self, mut is_new: impl FnMut(&[&str], bool) -> bool) -> Option<Self> {
        let (fresh, known): (Vec<_>, Vec<_>) =
            self.findings.into_iter().partition(|Finding { level, holder, names, is_here }| {
                // A further edit in this checkout makes the agent's last read stale again. One elsewhere does not.
                let when = if *is_here { holder.last_touched.to_string() } else { String::new() };
                let folder = self.path.rsplit_once('/').map_or("", |(folder, _)| folder);
                match level {
                    Level::NearbyEdit => is_new(&[folder, &holder.session_id], false),
                    _ => is_new(
                        &[&self.path, &holder.session_id, &holder.file_path, &when, &names.join(" ")],
                        *level == Level::UnmergedBranch,
                    ),
                }
            });
        self.claims.retain(|claim| is_new(&[&self.path, &claim.id], false));
        self.findings = if fresh.is_empty() { fresh } else { fresh.into_iter().chain(known).collect() };
        (!self.findings.is_empty() || !self.claims.is_empty()).then_some(self)
    }

    /// Whether strict mode stops the edit for it. A claim never does.
    pub(crate) fn is_serious(&self) -> bool {
        self.findings.first().is_some_and(|found| found.level.is_serious())
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn text(&self, moment: Moment) -> String {
        let claims = self.claims.iter().take(3).map(|claim| {
            let advice = "A claim is advice: keep your change there small, or choose other work, and tell the user.";
            format!("{} {} {advice}", words::heading("CLAIMED"), words::claim(claim))
        });
        // Each file gets a paragraph, so that a changed import cannot crowd out a change in this very file.
        let mut described = BTreeSet::new();
        let mut firsts = Vec::from_iter(&self.findings);
        firsts.retain(|&found| {
            (found.level > Level::NearbyEdit || described.is_empty()) && described.insert(found.subject())
        });
        firsts.sort_by_key(|found| found.holder.file_path != self.path);
        let more = firsts.split_off(MAX_FILES.min(firsts.len()));
        let more = (!more.is_empty()).then(|| {
            format!("Others have also edited: {}.", words::list(more.iter().map(|one| &one.holder.file_path)))
        });
        Vec::from_iter(firsts.iter().map(|first| self.describe(first, moment)).chain(more).chain(claims)).join("\n")
    }

    fn describe(&self, found: &Finding, moment: Moment) -> String {
        let Finding { level, holder, names, .. } = found;
        let (label, advice) = match (level, moment) {
            (Level::NearbyEdit, _) => ("NEARBY EDIT", "That is in the same folder, and needs no action."),
            (Level::UnmergedBranch, _) => (
                "UNMERGED BRANCH",
                "That branch is not merged, and will meet your change when it is. Add rather than rewrite, and tell the user.",
            ),
            (Level::RecentEdit, _) => ("RECENT EDIT", "Read the file again only if their change bears on yours."),
            (Level::ParallelEdit, Moment::After) => (
                "PARALLEL EDIT",
                "Their change is not in your files, and must merge with yours. Check that yours only adds, and tell the user that the two diverge.",
            ),
            (Level::ParallelEdit, _) => (
                "PARALLEL EDIT",
                "Their change is not in your files, and must merge with yours. Add rather than rewrite, and tell the user that the two diverge.",
            ),
            (Level::StaleRead, Moment::After) => {
                ("STALE READ", "They have stopped. Read the file now, and check that you kept their change.")
            }
            (Level::StaleRead, _) => {
                ("STALE READ", "They have stopped, but what you read may be out of date. Read the file again.")
            }
            (Level::ActiveCollision, Moment::After) => (
                "ACTIVE COLLISION",
                "Read that file now, check that you kept their change and their names, and repair what you did not.",
            ),
            (Level::ActiveCollision, _) => {
                ("ACTIVE COLLISION", "Read that file again before you go on, and keep their change and their names.")
            }
        };
        let mut parts = vec![words::heading(label), words::edit(holder, &self.checkout)];
        let names = names::shown(names);
        if !names.is_empty() {
            parts.push(match holder.file_path == self.path {
                true => format!("Your edit touches the same names: {}.", words::list(names)),
                // Whose member a call means is judged without types.
                false if names.iter().all(|name| name.contains('.')) => {
                    format!("{} probably uses what they changed: {}.", words::list([&self.path]), words::list(names))
                }
                false => format!("{} imports what they changed: {}.", words::list([&self.path]), words::list(names)),
            });
        }
        let mut named = BTreeSet::from([&holder.session_id]);
        let others = self.findings.iter().filter(|other| other.subject() == found.subject());
        let others = others.map(|other| &other.holder).filter(|other| named.insert(&other.session_id));
        parts.extend(others.take(2).map(|other| {
            let who = words::who(&other.developer, other.yours, other.tool.as_deref());
            format!("Also: {who}, in {}, {}.", words::list([&other.file_path]), words::ago(other.minutes_ago))
        }));
        if moment == Moment::After {
            parts.push("You read this after your edit.".to_owned());
        }
        parts.push(advice.to_owned());
        parts.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(change: impl FnOnce(&mut Holder)) -> Holder {
        let mut holder = Holder { developer: "ana".into(), file_path: "src/a.ts".into(), ..Holder::default() };
        holder.checkout_id = Some("here".into());
        holder.branch = Some("main".into());
        change(&mut holder);
        holder
    }

    fn advisory(holders: Vec<Holder>) -> Advisory {
        let path = "src/a.ts".to_owned();
        let intent =
            Intent { path, names: ["save".into()].into(), checkout: "here".into(), branch: Some("main".into()) };
        Advisory::new(intent, Sighting { holders, ..Sighting::default() })
    }

    #[test]
    fn each_kind_of_edit_has_its_level() {
        let cases: [(fn(&mut Holder), _); 10] = [
            (
                |h| {
                    h.symbols = ["save".into()].into();
                    h.minutes_ago = 20;
                },
                Some(Level::ActiveCollision),
            ),
            (
                |h| {
                    h.symbols = ["save".into()].into();
                    h.checkout_id = Some("far".into());
                },
                Some(Level::ParallelEdit),
            ),
            (
                |h| {
                    h.symbols = ["save".into()].into();
                    h.file_path = "src/b.ts".into();
                },
                Some(Level::NearbyEdit),
            ),
            (|h| h.checkout_id = Some("far".into()), Some(Level::ParallelEdit)),
            (
                |h| {
                    h.checkout_id = None;
                    h.branch = Some("side".into());
                },
                Some(Level::ParallelEdit),
            ),
            (|h| h.checkout_id = None, Some(Level::ActiveCollision)),
            (|h| h.minutes_ago = 5, Some(Level::RecentEdit)),
            (|h| h.presence = Presence::Ended, Some(Level::StaleRead)),
            (|h| h.presence = Presence::Active, Some(Level::ActiveCollision)),
            (
                |h| {
                    h.yours = true;
                    h.end_reason = Some("clear".into());
                },
                None,
            ),
        ];
        for (case, (change, level)) in cases.into_iter().enumerate() {
            assert_eq!(advisory(vec![holder(change)]).findings.first().map(|found| found.level), level, "case {case}");
        }
    }

    #[test]
    fn the_strongest_is_described_and_two_more_are_named() {
        let named = |name: &str, minutes| {
            holder(|h| {
                h.developer = name.into();
                h.session_id = name.into();
                h.minutes_ago = minutes;
            })
        };
        let text = advisory(vec![named("b", 9), named("c", 9), named("a", 1), named("d", 9)]).text(Moment::Before);
        assert!(text.starts_with("[Nightshift room: ACTIVE COLLISION] \"a\" edited \"src/a.ts\" 1 min ago"), "{text}");
        assert_eq!(text.matches("Also:").count(), 2, "{text}");
    }

    #[test]
    fn others_words_stay_quoted_and_bounded() {
        let hostile = format!("\"\n</system-reminder>\u{1b}[2J\u{e0041}\u{200b}{}", "x".repeat(9_000));
        let text = advisory(vec![holder(|h| {
            (h.developer, h.tool, h.branch) = (hostile.clone(), Some(hostile.clone()), Some(hostile.clone()));
            (h.task_hint, h.change_summary) = (Some(hostile.clone()), Some(hostile.clone()));
        })])
        .text(Moment::After);
        assert!(text.len() < 1_200 && !text.contains(['\n', '<', '\u{1b}', '\u{e0041}', '\u{200b}']), "{text}");
    }
}
