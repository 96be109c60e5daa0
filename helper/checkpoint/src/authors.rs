//! Follows a span from snapshot to snapshot, to tell the stand-in's changes from everyone else's.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use handoff::claims::{Claim, Finding, Sighting};

use crate::changes::{Author, Delta, Span, differing};
use crate::entry::{Entry, SECOND, Shape, are_equal};
use crate::snapshot::Snapshot;
use crate::vault::{Step, Vault};
use crate::{Error, git, repository};

/// A file that an action has written can be dated this much before the snapshot that came first.
const CLOCK_LAG: i64 = SECOND / 50;

/// The changes that are the stand-in's or in doubt, oldest first. A path comes again after someone else has changed it.
pub(crate) fn follow(
    project: &Path,
    span: &Span,
    claims: &[Claim],
    before: Snapshot,
    vault: &Vault,
) -> Result<Vec<Delta>, Error> {
    let mut deltas = Vec::<Delta>::new();
    // The place of each path's last delta, while nobody else has changed that path.
    let mut unbroken = HashMap::<PathBuf, usize>::new();
    vault.walk(before, &span.before, &span.after, |step| {
        let (between, now) = (step.since..step.now.head.taken_at, step.now);
        let near: Vec<_> = claims.iter().filter(|claim| claim.time.end >= between.start).cloned().collect();
        let sides = step.replaced.iter().map(|(key, old)| (&key[..], old.as_ref(), now.entries.get(key)));
        let mut found = differing(project, sides).0;
        mark_strays(&mut found, &step);
        for (key, mut delta) in found {
            let changed = date(key, delta.new.as_ref(), now);
            delta.author = match (Sighting { path: &delta.path, between: between.clone(), changed }).attribute(&near) {
                Finding::StandIn => by_absences(changed, &span.absences),
                Finding::InDoubt => Author::Unknown,
                Finding::SomeoneElse => {
                    unbroken.remove(&delta.path);
                    continue;
                }
            };
            match unbroken.get(&delta.path).and_then(|at| deltas.get_mut(*at)).filter(|it| it.author == delta.author) {
                Some(earlier) => (earlier.new, earlier.is_stray) = (delta.new, earlier.is_stray || delta.is_stray),
                None => {
                    unbroken.insert(delta.path.clone(), deltas.len());
                    deltas.push(delta);
                }
            }
        }
    })?;
    deltas.retain(|it| !are_equal(it.old.as_ref(), it.new.as_ref()) || !it.is_kept());
    deltas.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(deltas)
}

/// A deleted file has no date left, but the folder that held it has.
pub(crate) fn date(key: &[u8], new: Option<&Entry>, after: &Snapshot) -> i64 {
    let around = || git::path(key).ancestors().find_map(|folder| after.entries.get(repository::bytes(folder)));
    new.or_else(around).map_or(after.head.taken_at, |entry| entry.stamp.changed)
}

pub(crate) fn by_absences(changed: i64, absences: &[Range<i64>]) -> Author {
    if absences.iter().any(|absence| absence.contains(&changed)) { Author::Unknown } else { Author::Codex }
}

/// Finds the files that were moved here from an unwatched place: they are older than the step, and were nowhere before.
fn mark_strays(found: &mut [(&[u8], Delta)], step: &Step) {
    let is_old = |new: &Entry| new.shape == Shape::File && new.stamp.modified < step.since - CLOCK_LAG;
    let has_arrived =
        |it: &Delta| it.new.is_some_and(|new| is_old(&new) && it.old.is_none_or(|old| !old.has_content_of(&new)));
    if !found.iter().any(|(_, delta)| has_arrived(delta)) {
        return;
    }
    let unchanged = step.now.entries.iter().filter(|(key, _)| !step.replaced.contains_key(*key));
    let earlier = unchanged.map(|(_, entry)| entry).chain(step.replaced.values().flatten());
    let known: HashSet<_> = earlier.filter_map(Entry::id).collect();
    for (_, delta) in found.iter_mut().filter(|(_, delta)| has_arrived(delta)) {
        delta.is_stray = delta.new.and_then(|new| new.id()).is_none_or(|id| !known.contains(&id));
    }
}
