//! Reads what a tool call is going to do to files, and sums that up without their contents.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use handoff::text::shorten;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{DiffTag, TextDiff};

use crate::marks::BINARY;
use crate::source::changed_names;
use crate::{Marks, names};

pub(crate) struct Edit {
    pub file: PathBuf,
    /// Where its text comes from, which differs for a move.
    source: PathBuf,
    how: How,
}

enum How {
    Write(String),
    Replace(Vec<Hunk>),
    Delete,
}

#[derive(Default)]
struct Hunk {
    /// A line that stands somewhere before it.
    anchor: String,
    old: String,
    new: String,
    is_everywhere: bool,
}

/// All that a room is told of an edit.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Change {
    pub summary: String,
    pub names: BTreeSet<String>,
    #[serde(skip)]
    pub marks: Option<Marks>,
    /// Whether Git ignores the file, which is then never merged.
    #[serde(skip)]
    pub is_ignored: bool,
}

impl Edit {
    fn new(file: PathBuf, how: How) -> Self {
        Self { source: file.clone(), file, how }
    }

    /// A write whose text is not known.
    pub(crate) fn unknown(file: PathBuf) -> Self {
        Self::new(file, How::Replace(Vec::new()))
    }

    pub(crate) fn read(tool: &str, input: &Value, cwd: &Path) -> Vec<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let hunk = |edit: &Value| Hunk {
            old: text(&edit["old_string"]),
            new: text(&edit["new_string"]),
            is_everywhere: edit["replace_all"] == true,
            ..Hunk::default()
        };
        let (path, how) = match tool {
            "apply_patch" => return patch(input["command"].as_str().unwrap_or_default(), cwd),
            "Write" => ("file_path", How::Write(text(&input["content"]))),
            "Edit" => ("file_path", How::Replace(vec![hunk(input)])),
            "MultiEdit" => {
                ("file_path", How::Replace(input["edits"].as_array().into_iter().flatten().map(hunk).collect()))
            }
            "Delete" => ("file_path", How::Delete),
            "NotebookEdit" => ("notebook_path", How::Replace(Vec::new())),
            _ => return Vec::new(),
        };
        input[path].as_str().map(|path| Self::new(cwd.join(path), how)).into_iter().collect()
    }

    /// The text now, and once the edit is made. None is a file that is not there.
    pub(crate) fn texts(&self) -> (Option<String>, Option<String>) {
        let before = on_disk(&self.source).map(|text| normal(&text));
        match &self.how {
            How::Delete => (before, None),
            How::Write(text) => (before, Some(text.clone())),
            How::Replace(hunks) => match apply(before.as_deref().unwrap_or_default(), hunks) {
                Some(after) => (before, Some(after)),
                // The file is too large to read, or the host matches more loosely. The pieces still tell much.
                None => {
                    let (old, new) =
                        hunks.iter().map(|hunk| (format!("{}\n", hunk.old), format!("{}\n", hunk.new))).unzip();
                    (Some(old), Some(new))
                }
            },
        }
    }
}

pub(crate) fn on_disk(file: &Path) -> Option<String> {
    store::read_text(file).ok().or_else(|| file.symlink_metadata().is_ok().then(|| BINARY.to_owned()))
}

/// Without the differences that nobody sees: line endings, and spaces before them.
fn normal(text: &str) -> String {
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').split('\n').collect();
    let last = lines.len() - 1;
    lines
        .iter()
        .enumerate()
        .map(|(at, line)| if at == last { line } else { line.trim_end() })
        .collect::<Vec<_>>()
        .join("\n")
}

fn apply(text: &str, hunks: &[Hunk]) -> Option<String> {
    if text == BINARY && !hunks.is_empty() {
        return None;
    }
    // A patch takes every line to end in a newline.
    let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let mut text = format!("{text}{ending}");
    let mut from = 0;
    for hunk in hunks {
        let old = normal(&hunk.old);
        let new = normal(&hunk.new);
        if hunk.is_everywhere && !old.is_empty() {
            text = text.replace(&old, &new);
            from = 0;
            continue;
        }
        from += text[from..].find(&hunk.anchor).unwrap_or(0);
        let at = if old.is_empty() {
            text.len()
        } else {
            text[from..].find(&old).map(|at| from + at).or_else(|| text.find(&old))?
        };
        text.replace_range(at..at + old.len(), &new);
        from = at + new.len();
    }
    Some(text)
}

/// The files of a patch in Codex's format.
fn patch(patch: &str, cwd: &Path) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    for line in patch.lines() {
        let header = line.strip_prefix("*** ").map(|header| header.split_once(": ").unwrap_or((header, "")));
        match (header.map(|(verb, path)| (verb, cwd.join(path.trim()))), edits.last_mut()) {
            (Some(("Add File", file)), _) => edits.push(Edit::new(file, How::Write(String::new()))),
            (Some(("Delete File", file)), _) => edits.push(Edit::new(file, How::Delete)),
            (Some(("Update File", file)), _) => edits.push(Edit::unknown(file)),
            (Some(("Move to", file)), Some(edit)) => {
                let source = std::mem::replace(edit, Edit::new(edit.file.clone(), How::Delete)).source;
                edits.push(Edit { source, ..Edit::unknown(file) });
            }
            (None, Some(Edit { how: How::Write(text), .. })) => text.extend([line.get(1..).unwrap_or_default(), "\n"]),
            (None, Some(Edit { how: How::Replace(hunks), .. })) => {
                let anchor = line.strip_prefix("@@");
                if anchor.is_some() || hunks.is_empty() {
                    hunks.push(Hunk { anchor: anchor.unwrap_or_default().trim().to_owned(), ..Hunk::default() });
                }
                let (mark, text) = line.split_at_checked(1).unwrap_or((" ", line));
                if let (None, Some(hunk)) = (anchor, hunks.last_mut()) {
                    hunk.old.extend([text, "\n"].into_iter().filter(|_| mark != "+"));
                    hunk.new.extend([text, "\n"].into_iter().filter(|_| mark != "-"));
                }
            }
            _ => {}
        }
    }
    edits
}

impl Change {
    /// `before` is the file as it was committed.
    pub(crate) fn between(path: &str, before: Option<&str>, after: Option<&str>) -> Self {
        Self { marks: Marks::between(before, after), ..Self::unmarked(path, before, after) }
    }

    pub(crate) fn unmarked(path: &str, before: Option<&str>, after: Option<&str>) -> Self {
        let verb = match (before, after) {
            (_, None) => "deleted",
            (None, _) => "created",
            _ => "changed",
        };
        let [old, new] = [before, after].map(|text| normal(text.unwrap_or_default()));
        let mut change = Self { summary: verb.to_owned(), ..Self::default() };
        if old.contains(BINARY) || new.contains(BINARY) {
            return change;
        }
        change.names = changed_names(path.as_ref(), &old, &new).into_iter().take(100).collect();
        let [old, new] = [&old, &new].map(|text| text.lines().collect::<Vec<_>>());
        let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_slices(&old, &new);
        let steps = diff.ops().iter().filter(|step| step.tag() != DiffTag::Equal);
        let (added, removed) = steps
            .fold((0, 0), |(added, removed), step| (added + step.new_range().len(), removed + step.old_range().len()));
        if added + removed > 0 {
            change.summary = format!("{verb}, +{added}/-{removed} lines");
        }
        if !change.names.is_empty() {
            let names = names::shown(&change.names).join(", ");
            change.summary = format!("{}, touching {}", change.summary, shorten(&names, 160));
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SOURCE: &str = "def load():\n    return 1\n\n\ndef save():\n    return 1\n";

    /// Each file of a call with its summary, where `a.py` holds `saved`.
    fn summaries(saved: &[u8], tool: &str, input: Value) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.py"), saved).unwrap();
        let describe = |edit: &Edit| {
            let path = edit.file.strip_prefix(&folder).unwrap().to_str().unwrap();
            let (before, after) = edit.texts();
            format!("{path}: {}", Change::between(path, before.as_deref(), after.as_deref()).summary)
        };
        Edit::read(tool, &input, folder.path()).iter().map(describe).collect()
    }

    fn patched(saved: &[u8], body: &str) -> Vec<String> {
        summaries(saved, "apply_patch", json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch\n")}))
    }

    #[test]
    fn an_edit_and_a_patch_read_alike_however_the_file_was_saved() {
        let windows = format!("\u{feff}{}", SOURCE.replace('\n', " \r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [SOURCE.as_bytes(), windows.as_bytes(), &utf16, SOURCE.trim_end().as_bytes()] {
            let expected = ["a.py: changed, +1/-1 lines, touching save"];
            let edit =
                json!({"file_path": "a.py", "old_string": "e():\n    return 1", "new_string": "e():\n    return 2"});
            assert_eq!(summaries(saved, "Edit", edit), expected);
            assert_eq!(patched(saved, "*** Update File: a.py\n@@ def save():\n-    return 1\n+    return 2"), expected);
            let write =
                json!({"file_path": "a.py", "content": SOURCE.replace("e():\n    return 1", "e():\n    return 2")});
            assert_eq!(summaries(saved, "Write", write), expected);
        }
    }

    #[test]
    fn a_patch_names_every_file_that_it_touches() {
        let body = "*** Add File: new é.rs\n+fn made() {}\n*** Update File: a.py\n*** Move to: b.py\n@@\n-def load():\n\
            +def read():\n*** Delete File: gone.txt";
        let expected = [
            "new é.rs: created, +1/-0 lines, touching made",
            "a.py: deleted, +0/-6 lines, touching load, save",
            "b.py: changed, +1/-1 lines, touching load, read",
            "gone.txt: deleted",
        ];
        assert_eq!(patched(SOURCE.as_bytes(), body), expected);
    }

    #[test]
    fn every_occurrence_counts_when_all_are_replaced() {
        let edit = json!({"file_path": "a.py", "old_string": "1", "new_string": "2", "replace_all": true});
        assert_eq!(summaries(SOURCE.as_bytes(), "Edit", edit), ["a.py: changed, +2/-2 lines, touching load, save"]);
    }

    #[test]
    fn a_file_too_large_to_read_is_judged_by_the_pieces() {
        let body = "*** Update File: a.py\n@@\n def save():\n-    return 1\n+    return 2";
        assert_eq!(patched(SOURCE.repeat(9_000).as_bytes(), body), ["a.py: changed, +1/-1 lines, touching save"]);
    }
}
