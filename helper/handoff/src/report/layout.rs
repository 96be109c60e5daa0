//! The report's columns, and how much of a section is shown.

use crate::text::line;

/// The most lines of a section that holds no bad news.
const LINES: usize = 6;
/// With the host's margin, this fits 80 columns.
const WIDTH: usize = 74;
/// The host puts the plugin's name before the first line.
const OPENING_WIDTH: usize = WIDTH - "nightshift: ".len();
const INDENT: &str = "          ";

pub fn paragraph(text: &str) -> String {
    fill(text, OPENING_WIDTH, "", "")
}

/// `items` under each other, with `name` beside the first.
pub fn section(name: &str, items: Vec<String>) -> impl Iterator<Item = String> {
    let labels = std::iter::once(name).chain(std::iter::repeat(""));
    labels.zip(items).map(|(label, item)| fill(&item, WIDTH, &format!("{label:<9} "), INDENT))
}

/// `text` in lines of at most `width` columns, which begin with `first` and then with `further`.
fn fill(text: &str, width: usize, first: &str, further: &str) -> String {
    let options = textwrap::Options::new(width).initial_indent(first).subsequent_indent(further);
    // A path or a command stays whole, so that it can be copied.
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&line(text, usize::MAX), options)
}

pub(super) fn newest(mut items: Vec<String>) -> Vec<String> {
    if items.len() > LINES {
        let left_out = items.len() + 1 - LINES;
        items.splice(..left_out, [format!("{left_out} earlier, and then")]);
    }
    items
}

pub(super) fn foremost(mut items: Vec<String>) -> Vec<String> {
    if items.len() > LINES {
        let left_out = items.split_off(LINES - 1).len();
        items.push(format!("and {left_out} more"));
    }
    items
}
