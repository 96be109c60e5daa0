//! Tells whether a file has someone's change, however that came there: by a merge, a rebase, a squash or a patch.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub(crate) const MAX_MARKS: usize = 8;
/// Enough to tell a file's lines apart, and too few to stand for one text.
const BITS: u32 = 24;

/// Short checksums of some pairs of neighbouring lines. With none, the file is as it was committed.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Marks {
    /// Pairs that the change makes.
    pub present: Vec<u32>,
    /// Pairs that it takes away.
    pub absent: Vec<u32>,
}

impl Marks {
    /// None if the lines cannot tell the two apart. A file that is not there is given as None.
    pub(crate) fn between(before: Option<&str>, after: Option<&str>) -> Option<Self> {
        let old = pairs(before)?;
        let new = pairs(after)?;
        let sample = |from: &[u32], without: &[u32]| {
            let only = &BTreeSet::from_iter(from) - &BTreeSet::from_iter(without);
            only.into_iter().copied().take(MAX_MARKS).collect()
        };
        let marks = Self { present: sample(&new, &old), absent: sample(&old, &new) };
        (old == new || !marks.is_empty()).then_some(marks)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.present.is_empty() && self.absent.is_empty()
    }

    pub(crate) fn are_in(&self, text: Option<&str>) -> bool {
        pairs(text).is_some_and(|pairs| {
            self.present.iter().all(|mark| pairs.contains(mark)) && !self.absent.iter().any(|mark| pairs.contains(mark))
        })
    }
}

fn pairs(text: Option<&str>) -> Option<Vec<u32>> {
    let Some(text) = text else {
        return Some(vec![0]);
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end).filter(|line| !line.is_empty());
    let lines: Vec<_> = [""].into_iter().chain(lines).chain([""]).collect();
    let sum = |pair: &[&str]| crate::checksum(pair.iter().flat_map(|line| line.bytes().chain([b'\n'])), BITS);
    (!text.contains(BINARY)).then(|| lines.windows(2).map(sum).collect())
}

/// Stands for a file whose lines cannot be read.
pub(crate) const BINARY: &str = "\0";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_recognised_among_others() {
        let marks = Marks::between(Some("a\nb\nc\nd\ne\n"), Some("a\nB\nc\nd\ne")).unwrap();
        assert!(marks.are_in(Some("new\r\na\r\nB\r\nc\r\nd\r\nE\r\n")));
        assert!(!marks.are_in(Some("a\nb\nc\nd\ne\nB\n")) && !marks.are_in(None) && !marks.are_in(Some(BINARY)));
        let deleted = Marks::between(Some("a\n"), None).unwrap();
        assert!(deleted.are_in(None) && !deleted.are_in(Some("b\n")));
        assert!(Marks::between(Some("a\n"), Some("a\r\n")).unwrap().is_empty());
        assert_eq!(Marks::between(Some("a\na\n"), Some("a\na\na\n")), None);
    }
}
