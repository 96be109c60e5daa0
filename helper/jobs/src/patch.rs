//! Finds the patch in what a model wrote.

const HEADER: &str = "diff --git ";
/// How the other lines of a Git patch can start.
const LINES: &[&str] = &[
    " ",
    "+",
    "-",
    "@@",
    "\\",
    "index ",
    "old ",
    "new ",
    "deleted ",
    "rename ",
    "copy ",
    "similarity ",
    "dissimilarity ",
    "GIT binary",
    "Binary files",
];

/// The patch in the last message that has one, without the commentary and fences around it.
///
/// A fence in a patched Markdown file stands behind a space, a plus or a minus, so it is never taken for the end.
pub fn extract(messages: &[String]) -> Option<String> {
    let message = messages.iter().rfind(|message| message.lines().any(|line| line.starts_with(HEADER)))?;
    let mut patch = String::new();
    let mut blanks = String::new();
    let mut is_inside = false;
    for line in message.split_inclusive('\n') {
        if line.trim_matches(['\r', '\n']).is_empty() {
            // Inside a hunk, this is a context line that has lost its space.
            blanks += &format!(" {line}");
            continue;
        }
        let starts = line.starts_with(HEADER);
        is_inside = starts || (is_inside && LINES.iter().any(|start| line.starts_with(start)));
        if is_inside {
            patch.extend([if starts { "" } else { &blanks }, line]);
        }
        blanks.clear();
    }
    Some(if patch.ends_with('\n') { patch } else { patch + "\n" })
}

/// The patch's parts, one for each `diff --git` line.
pub(crate) fn sections(patch: &str) -> Vec<&str> {
    let starts: Vec<_> =
        patch.match_indices(HEADER).map(|(at, _)| at).filter(|at| *at == 0 || patch[..*at].ends_with('\n')).collect();
    starts.iter().zip(starts.iter().skip(1).chain([&patch.len()])).map(|(start, end)| &patch[*start..*end]).collect()
}

/// `section` with its hunks' lines ending in `ending`. Models write LF whatever the file has.
pub(crate) fn with_ending(section: &str, ending: &str) -> String {
    let mut lines = section.lines().peekable();
    let mut is_in_hunks = false;
    let mut converted = String::new();
    while let Some(line) = lines.next() {
        is_in_hunks |= line.starts_with("@@");
        let has_ending = !lines.peek().is_some_and(|next| next.starts_with('\\'));
        converted
            .extend([line, if is_in_hunks && has_ending && line.starts_with([' ', '+', '-']) { ending } else { "\n" }]);
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commentary_and_fences_are_left_out_and_a_fence_in_the_file_is_kept() {
        let part = |name: &str| {
            format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1,3 +1,3 @@\n ```\n \n-a\n+b\n")
        };
        let message = format!(
            "First:\n```diff\n{}```\n- a remark\n\n```\n{}\n```\nDone.",
            part("x.md").replace("\n \n", "\n\n"),
            part("y.md")
        );
        assert_eq!(extract(&["Looking.".into(), message, "Bye.".into()]), Some(part("x.md") + &part("y.md")));
        assert_eq!(extract(&["No change is needed.".into()]), None);
    }
}
