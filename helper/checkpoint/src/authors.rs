//! Follows a span from snapshot to snapshot, to tell the stand-in's changes from everyone else's.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use handoff::claims::{Finding, Sighting};

use crate::changes::{Author, Delta, Extent};
use crate::entry::are_equal;
use crate::snapshot::Difference;

pub(crate) struct Trail<'a> {
    extent: &'a Extent,
    deltas: Vec<Delta>,
    /// The place of each path's last delta, while nobody else has changed that path.
    unbroken: HashMap<PathBuf, usize>,
}

impl<'a> Trail<'a> {
    pub(crate) fn new(extent: &'a Extent) -> Self {
        Self { extent, deltas: Vec::new(), unbroken: HashMap::new() }
    }

    /// Adds the changes of the next step, which spans the time `between`.
    pub(crate) fn add(&mut self, between: Range<i64>, found: Vec<(&Difference, Delta)>) {
        let findings = self.attribute(between, &found);
        for ((difference, mut delta), finding) in found.into_iter().zip(findings) {
            let was_absent = self.extent.span.absences.iter().any(|absence| absence.contains(&difference.changed));
            delta.author = match finding {
                Finding::StandIn if !was_absent => Author::Codex,
                Finding::StandIn | Finding::InDoubt => Author::Unknown,
                Finding::SomeoneElse => {
                    self.unbroken.remove(&delta.path);
                    continue;
                }
            };
            let earlier = self.unbroken.get(&delta.path).and_then(|at| self.deltas.get_mut(*at));
            match earlier.filter(|it| it.author == delta.author && !it.is_rebuildable() && !delta.is_rebuildable()) {
                Some(earlier) => {
                    earlier.new = delta.new;
                    earlier.seen_at = delta.seen_at;
                    earlier.is_stray |= delta.is_stray;
                }
                None => {
                    self.unbroken.insert(delta.path.clone(), self.deltas.len());
                    self.deltas.push(delta);
                }
            }
        }
    }

    fn attribute(&self, between: Range<i64>, found: &[(&Difference, Delta)]) -> Vec<Finding> {
        let Some(claims) = self.extent.claims.as_ref().filter(|_| !found.is_empty()) else {
            return vec![Finding::StandIn; found.len()];
        };
        let is_near = |time: &Range<i64>| time.end >= between.start;
        let near: Vec<_> = claims.iter().filter(|claim| is_near(&claim.time)).cloned().collect();
        let attribute = |(difference, delta): &(&Difference, Delta)| {
            let Difference { changed, is_unexplained, .. } = **difference;
            let is_gone = delta.new.is_none();
            Sighting { path: &delta.path, between: between.clone(), changed, is_gone, is_unexplained }.attribute(&near)
        };
        let mut findings: Vec<_> = found.iter().map(attribute).collect();

        // A file that is written under one of its names changes under the others too.
        let written_inode = |(_, delta): &(&Difference, Delta)| {
            let (old, new) = delta.old.zip(delta.new)?;
            (old.stamp.inode == new.stamp.inode).then_some(new.stamp)
        };
        let own = found.iter().zip(&findings).filter(|(_, finding)| **finding == Finding::StandIn);
        let own: HashSet<_> = own.filter_map(|(it, _)| written_inode(it)).map(|it| (it.inode, it.changed)).collect();
        for (change, finding) in found.iter().zip(&mut findings) {
            if written_inode(change).is_some_and(|it| own.contains(&(it.inode, it.changed))) {
                *finding = Finding::StandIn;
            }
        }
        findings
    }

    /// The changes that are the stand-in's or in doubt, by path. One comes again after someone else has changed it.
    pub(crate) fn finish(mut self) -> Vec<Delta> {
        self.deltas.retain(|it| !are_equal(it.old.as_ref(), it.new.as_ref()) || !it.is_kept());
        self.deltas.sort_by(|a, b| a.path.cmp(&b.path));
        self.deltas
    }
}
