//! Turns a patch into calls of the host's tools. A patch that does not fit its files gives no call at all.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use handoff::text::line;
use sandbox::Rules;
use serde_json::{Value, json};

use super::patch::{Change, FilePatch, Hunk};

/// Hunks that are closer than this many lines become one edit, so that a formatter's hook cannot come between them.
const NEARBY: usize = 60;
const MAX_FILE: u64 = 16 << 20;

/// The name and the input of each call.
pub fn calls(files: &[FilePatch], rules: &Rules) -> anyhow::Result<Vec<(&'static str, Value)>> {
    let mut calls = Vec::new();
    let shell = |words: &[&str]| anyhow::Ok(("Bash", json!({"command": shlex::try_join(words.iter().copied())?})));
    for FilePatch { path, change } in files {
        let name = path.to_str().context("A file's name is not text.")?;
        ensure!(rules.may_read(path), "The user's rules deny {name}.");
        // The host edits no file that it has not read.
        let read = ("Read", json!({"file_path": name, "limit": 1}));
        match change {
            Change::Add(content) => {
                calls.extend(path.exists().then_some(read));
                calls.push(("Write", json!({"file_path": name, "content": content})));
            }
            Change::Delete => {
                ensure!(!rules.is_denied(path), "The user's rules deny changes to {name}.");
                calls.push(shell(&["rm", name])?);
            }
            Change::Update { hunks, moved_to } => {
                let edits =
                    replacements(&text_of(path)?, hunks).with_context(|| format!("The patch does not fit {name}"))?;
                calls.extend((!edits.is_empty()).then_some(read));
                let edit = |(old, new)| ("Edit", json!({"file_path": name, "old_string": old, "new_string": new}));
                calls.extend(edits.into_iter().map(edit));
                if let Some(target) = moved_to {
                    ensure!(!rules.is_denied(path) && !rules.is_denied(target), "The user's rules deny moving {name}.");
                    if let Some(folder) = target.parent().filter(|folder| !folder.exists()) {
                        calls.push(shell(&["mkdir", "-p", &folder.to_string_lossy()])?);
                    }
                    calls.push(shell(&["mv", name, &target.to_string_lossy()])?);
                }
            }
        }
    }
    ensure!(!calls.is_empty(), "The patch changes nothing.");
    Ok(calls)
}

/// The text as the host's Edit tool sees it. That tool puts the line ends back.
fn text_of(path: &Path) -> anyhow::Result<String> {
    let file = path.metadata().with_context(|| format!("{} cannot be read", path.display()))?;
    ensure!(file.is_file() && file.len() <= MAX_FILE, "{} is no file of at most 16 MiB.", path.display());
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.replace("\r\n", "\n"))
}

/// Pairs of old and new text, to be applied in order. Each old text is unique when its turn comes.
fn replacements(text: &str, hunks: &[Hunk]) -> anyhow::Result<Vec<(String, String)>> {
    let original: Vec<_> = text.split_inclusive('\n').collect();
    let mut changes: Vec<(Range<usize>, String)> = Vec::new();
    for hunk in hunks {
        let place = locate(&original, hunk, changes.last().map_or(0, |(place, _)| place.end))?;
        let mut old = original[place.clone()].iter();
        let mut new = String::new();
        for (mark, text) in &hunk.lines {
            // A line of context stays as the file has it.
            match (mark, (*mark != '+').then(|| old.next()).flatten()) {
                (' ', Some(kept)) => new += &format!("{}\n", kept.trim_end_matches('\n')),
                ('+', _) => new += &format!("{text}\n"),
                _ => {}
            }
        }
        if place.start == original.len() && !text.is_empty() && !text.ends_with('\n') {
            new.insert(0, '\n');
        }
        match changes.last_mut().filter(|(last, _)| place.start - last.end < NEARBY) {
            Some((last, text)) => {
                *text += &(original[last.end..place.start].concat() + &new);
                last.end = place.end;
            }
            None => changes.push((place, new)),
        }
    }

    // From the end of the file backwards, so that the places of the remaining changes hold.
    let (mut lines, mut pairs): (Vec<String>, _) =
        (original.iter().map(|text| (*text).to_owned()).collect(), Vec::new());
    for (place, new) in changes.into_iter().rev() {
        let whole = lines.concat();
        let around = |margin: usize| place.start.saturating_sub(margin)..(place.end + margin).min(lines.len());
        let is_unique = |wide: &Range<usize>| {
            let old = lines[wide.clone()].concat();
            wide.len() == lines.len() || (!old.trim().is_empty() && whole.find(&old) == whole.rfind(&old))
        };
        let wide = (0..usize::BITS - 1).map(|power| around((1 << power) - 1)).find(is_unique).unwrap_or(0..lines.len());
        let (old, before, after) = (
            lines[wide.clone()].concat(),
            lines[wide.start..place.start].concat(),
            lines[place.end..wide.end].concat(),
        );
        pairs.extend(Some((old, format!("{before}{new}{after}"))).filter(|(old, new)| old != new));
        lines.splice(place, [new]);
    }
    Ok(pairs)
}

/// The lines that `hunk` replaces, at or after `from`. Differences in white space are forgiven if nothing else fits.
fn locate(lines: &[&str], hunk: &Hunk, mut from: usize) -> anyhow::Result<Range<usize>> {
    let find = |wanted: &[&str], from: usize| {
        let trims: [fn(&str) -> &str; 3] = [|text| text.trim_end_matches('\n'), str::trim_end, str::trim];
        trims.iter().find_map(|trim| {
            let fits = |at: &usize| wanted.iter().zip(&lines[*at..]).all(|(wanted, found)| trim(wanted) == trim(found));
            let mut starts = from..=lines.len().checked_sub(wanted.len())?;
            starts.find(fits)
        })
    };
    for heading in &hunk.after {
        from = 1 + find(&[heading], from).with_context(|| format!("it has no line `{}`", line(heading, 200)))?;
    }
    let old: Vec<_> = hunk.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, text)| text.as_str()).collect();
    if old.is_empty() {
        return Ok(lines.len()..lines.len());
    }
    let last = hunk.ends_file.then(|| lines.len().saturating_sub(old.len()));
    let likely = hunk.at.or(last).and_then(|at| find(&old, at.max(from)));
    let start = likely.or_else(|| find(&old, from));
    let start = start.with_context(|| format!("it has no lines like the hunk that starts `{}`", line(old[0], 200)))?;
    Ok(start..start + old.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::patch;

    fn patched(text: &str, hunks: &str) -> anyhow::Result<String> {
        let files =
            patch::read(&format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch"), Path::new("/"))?;
        let Change::Update { hunks, .. } = &files[0].change else { unreachable!() };
        Ok(replacements(text, hunks)?.iter().fold(text.to_owned(), |text, (old, new)| {
            assert!(text.is_empty() || text.matches(old).count() == 1, "{old:?} is not unique in {text:?}");
            text.replacen(old, new, 1)
        }))
    }

    #[test]
    fn each_edit_is_unique_and_lands_where_the_hunk_says() {
        for (text, hunks, expected) in [
            ("a\nx\nb\nx\n", "@@ b\n-x\n+y", "a\nx\nb\ny\n"),
            ("x\nx\nx\n", "@@\n-x\n+y\n*** End of File", "x\nx\ny\n"),
            ("  a  \nb\n", " a\n-b", "  a  \n"),
            ("a", "@@\n+b", "a\nb\n"),
            ("", "+b", "b\n"),
            ("a\n\nb\n", " a\n\n-b\n+c", "a\n\nc\n"),
        ] {
            assert_eq!(patched(text, hunks).unwrap(), expected);
        }
        let far = "same\n".repeat(200);
        let both = patched(&format!("a\n{far}a\n"), "@@\n-a\n+b\n+c\n@@\n-a\n+d").unwrap();
        assert_eq!(both, format!("b\nc\n{far}d\n"));
    }

    #[test]
    fn a_hunk_that_does_not_fit_is_named() {
        assert!(patched("a\n", "-b\n+c").unwrap_err().to_string().contains("starts `b`"));
    }
}
