//! The calls of the host's tools that turn one file's bytes into others.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::json;
use similar::{Algorithm, DiffTag};

use super::Call;

/// Changes that are closer than this many lines become one edit, so that a formatter's hook cannot come between them.
const NEARBY: usize = 60;
/// After this long, the changes found are coarser.
const DIFF_TIME: Duration = Duration::from_millis(500);

/// With nothing `before`, the file is a new one.
pub(super) fn calls(file: &str, before: Option<&[u8]>, after: &[u8]) -> anyhow::Result<Vec<Call>> {
    let after = str::from_utf8(after).with_context(|| format!("{file} would not be text"))?;
    let write = ("Write", json!({"file_path": file, "content": after}));
    let Some(before) = before else { return Ok(vec![write]) };
    // The host changes no file that it has not read.
    let read = ("Read", json!({"file_path": file, "limit": 1}));
    let texts = str::from_utf8(before).ok().and_then(|before| as_edit_sees_them(before, after));
    let Some((before, after)) = texts.filter(|_| !file.ends_with(".ipynb")) else { return Ok(vec![read, write]) };
    let edit = |(old, new)| ("Edit", json!({"file_path": file, "old_string": old, "new_string": new}));
    Ok(std::iter::once(read).chain(replacements(&before, &after).into_iter().map(edit)).collect())
}

/// Nothing if the host's Edit could not make this change. It gives all lines one kind of end, and keeps a BOM.
fn as_edit_sees_them(before: &str, after: &str) -> Option<(String, String)> {
    const BOM: char = '\u{feff}';
    let is_crlf = before.contains("\r\n");
    let seen = |text: &str| {
        let plain = text.replace("\r\n", "\n");
        let written_back = if is_crlf { plain.replace('\n', "\r\n") } else { plain.clone() };
        (written_back == text && !plain.contains('\r')).then(|| plain.trim_start_matches(BOM).to_owned())
    };
    let texts = seen(before).zip(seen(after));
    texts.filter(|(seen, _)| !seen.trim().is_empty() && before.starts_with(BOM) == after.starts_with(BOM))
}

/// Pairs of old and new text, to be applied in order. Each old text is unique when its turn comes.
fn replacements(before: &str, after: &str) -> Vec<(String, String)> {
    let [mut lines, wanted] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &lines, &wanted, Some(Instant::now() + DIFF_TIME));
    let mut changes: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    // The lines are counted here, since the ranges that `similar` gives for an insertion need not line up.
    let mut old_at = 0;
    let mut new_at = 0;
    for (tag, old, new) in diff.iter().map(|change| change.as_tag_tuple()) {
        let old = old_at..old_at + old.len();
        let new = new_at..new_at + new.len();
        old_at = old.end;
        new_at = new.end;
        match changes.last_mut().filter(|(last, _)| old.start - last.end < NEARBY) {
            _ if tag == DiffTag::Equal => {}
            Some((last_old, last_new)) => (last_old.end, last_new.end) = (old.end, new.end),
            None => changes.push((old, new)),
        }
    }

    // From the end of the file backwards, so that the places of the remaining changes hold.
    let mut pairs = Vec::new();
    for (old, new) in changes.into_iter().rev() {
        let whole = lines.concat();
        let around = |margin: usize| old.start.saturating_sub(margin)..(old.end + margin).min(lines.len());
        let is_unique = |wide: &Range<usize>| {
            let text = lines[wide.clone()].concat();
            wide.len() == lines.len() || (!text.trim().is_empty() && whole.find(&text) == whole.rfind(&text))
        };
        let wide = (0..usize::BITS - 1).map(|power| around((1 << power) - 1)).find(is_unique).unwrap_or(0..lines.len());
        let replacement = [&lines[wide.start..old.start], &wanted[new.clone()], &lines[old.end..wide.end]].concat();
        pairs.push((lines[wide].concat(), replacement.concat()));
        lines.splice(old, wanted[new].iter().copied());
    }
    pairs
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_edit_is_unique_and_together_they_give_the_new_text() {
        for seed in 0..2_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let line = |random: &mut fastrand::Rng| ["a\n", "aa\n", "b\n", "\n", " \n"][random.usize(..5)];
            let mut lines: Vec<_> = (0..random.usize(..300)).map(|_| line(&mut random)).chain(["end"]).collect();
            let before = lines.concat();
            for _ in 0..random.usize(..4) {
                let at = random.usize(..=lines.len());
                let added: Vec<_> = (0..random.usize(..3)).map(|_| line(&mut random)).collect();
                lines.splice(at..(at + random.usize(..3)).min(lines.len()), added);
            }
            let edited = super::replacements(&before, &lines.concat()).iter().fold(before, |text, (old, new)| {
                assert_eq!(text.matches(old).count(), 1, "seed {seed}");
                text.replacen(old, new, 1)
            });
            assert_eq!(edited, lines.concat(), "seed {seed}");
        }
    }
}
