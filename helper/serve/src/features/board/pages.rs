//! Cuts a diff of any size into pages. The host draws only so much at once, and only whole hunks as a diff.

use handoff::text::{printable, shorten};
use protocol::FileDiff;

/// The line numbers and the sign before each line.
const GUTTER: usize = 10;
/// A longer line is cut after this many rows.
const ROWS_A_LINE: usize = 8;

/// A hunk, or as much of one as is on this page.
#[derive(Default)]
struct Piece {
    old: (usize, usize),
    new: (usize, usize),
    lines: String,
}

#[derive(Default)]
struct Pager {
    pages: Vec<FileDiff>,
    path: String,
    hunks: String,
    rows: usize,
    /// Nothing between a file's header and its first hunk.
    piece: Option<Piece>,
}

/// Each page fits `columns` and `rows`. There is none for a file that is not text.
pub(super) fn pages(diff: &str, columns: usize, rows: usize) -> Vec<FileDiff> {
    let width = columns.saturating_sub(GUTTER).max(GUTTER);
    let mut pager = Pager::default();
    for line in diff.split_terminator('\n') {
        if line.starts_with("diff --git ") {
            pager.end_page();
            pager.piece = None;
        } else if let Some(piece) = Piece::opened_by(line) {
            pager.end_piece();
            pager.piece = Some(piece);
            pager.rows += 1;
        } else if pager.piece.is_none() {
            if let Some(path) = line.strip_prefix("+++ b/").or(line.strip_prefix("--- a/")) {
                pager.path = printable(path.trim_end());
            }
        } else if line.starts_with([' ', '+', '-']) {
            let line = shorten(&printable(line), width * ROWS_A_LINE.min(rows));
            let height = textwrap::core::display_width(&line.replace('\t', "    ")).div_ceil(width).max(1);
            if pager.rows + height > rows {
                pager.end_page();
            }
            pager.add(&line, height);
        }
    }
    pager.end_page();
    pager.pages
}

impl Piece {
    fn opened_by(line: &str) -> Option<Self> {
        let mut words = line.strip_prefix("@@ -")?.split(' ');
        let start = |range: &str| range.trim_start_matches('+').split(',').next()?.parse().ok();
        Some(Self { old: (start(words.next()?)?, 0), new: (start(words.next()?)?, 0), lines: String::new() })
    }
}

impl Pager {
    fn add(&mut self, line: &str, height: usize) {
        let Some(piece) = &mut self.piece else { return };
        piece.old.1 += usize::from(!line.starts_with('+'));
        piece.new.1 += usize::from(!line.starts_with('-'));
        piece.lines += line;
        piece.lines.push('\n');
        self.rows += height;
    }

    /// The rest of its hunk goes on from there.
    fn end_piece(&mut self) {
        let Some(Piece { old, new, lines }) = self.piece.take() else { return };
        if !lines.is_empty() {
            self.hunks += &format!("@@ -{},{} +{},{} @@\n{lines}", old.0, old.1, new.0, new.1);
        }
        self.piece = Some(Piece { old: (old.0 + old.1, 0), new: (new.0 + new.1, 0), lines: String::new() });
    }

    fn end_page(&mut self) {
        self.end_piece();
        self.rows = 0;
        if !self.hunks.is_empty() {
            self.pages.push(FileDiff { path: self.path.clone(), hunks: std::mem::take(&mut self.hunks) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_page_is_a_diff_with_the_right_line_numbers_and_no_line_is_lost() {
        let body = " a\n-b\n+++ b/c\n+\u{1b}[2Jd\r\n e\n\\ No newline at end of file\n";
        let diff = format!("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -7,3 +9,4 @@ fn x\n{body}");
        let hunks: Vec<_> = pages(&diff, 80, 3).into_iter().map(|page| (page.path, page.hunks)).collect();
        let expected = ["@@ -7,2 +9,1 @@\n a\n-b\n", "@@ -9,1 +10,3 @@\n+++ b/c\n+[2Jd\n e\n"];
        assert_eq!(hunks, expected.map(|text| ("f".to_owned(), text.to_owned())));

        let long = format!("@@ -0,0 +1,2 @@\n+{}\n+end\n", "x".repeat(1_000_000));
        assert!(pages(&long, 80, 20).iter().all(|page| page.hunks.len() < 80 * 20));
        assert!(pages("diff --git a/f b/f\nBinary files a/f and b/f differ\n", 80, 20).is_empty());
    }
}
