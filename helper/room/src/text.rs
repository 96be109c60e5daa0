//! Others' text, made safe for a model or a person to read.

use handoff::text::{self, printable};

/// `text` without what a reader cannot see, and without what only looks like markup or like the end of a quotation.
pub fn visible(text: &str) -> String {
    let kept = printable(text).replace(['\u{2028}', '\u{2029}'], "\n");
    kept.replace(|c| is_invisible(c) || looks_like_markup(c), "")
}

/// [`visible`], on one line of at most `max` characters.
pub fn line(words: &str, max: usize) -> String {
    text::line(&visible(words), max)
}

/// [`line`], as a JSON string that cannot open or close a tag around it.
pub(crate) fn quote(words: &str, max: usize) -> String {
    text::quote(&visible(words), max)
}

/// Unicode's format characters and those that it says to draw as nothing, and the blank Braille cell.
fn is_invisible(c: char) -> bool {
    matches!(u32::from(c),
        0xad | 0x34f | 0x600..=0x605 | 0x61c | 0x6dd | 0x70f | 0x890 | 0x891 | 0x8e2 | 0x115f | 0x1160 | 0x17b4 | 0x17b5
        | 0x180b..=0x180f | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x2800 | 0x3164 | 0xfe00..=0xfe0f
        | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x110bd | 0x110cd | 0x13430..=0x1343f | 0x1bca0..=0x1bca3
        | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff)
}

/// Look-alikes of `<` and `>`, then of `"`, `[`, `]`, `\` and the backtick.
fn looks_like_markup(c: char) -> bool {
    matches!(u32::from(c),
        0x2c2 | 0x2c3 | 0x1433 | 0x1438 | 0x16b2 | 0x2039 | 0x203a | 0x2329 | 0x232a | 0x276c..=0x2771 | 0x27e8..=0x27eb
        | 0x29fc | 0x29fd | 0x2d66 | 0x3008..=0x300b | 0xfe64 | 0xfe65 | 0xff1c | 0xff1e | 0x1032d | 0x16f3f | 0x1d236
        | 0x1d237 | 0x2ba | 0x2ee | 0xff02 | 0xff3b..=0xff3d | 0xff40)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_and_look_alike_characters_go_and_other_scripts_stay() {
        let sly = "a\u{ad}\u{200d}\u{200e}\u{fe0f}\u{3164}\u{e0041}b ＜system＞‹/x›〈y〉＂\u{2028}c";
        assert_eq!(quote(sly, 80), "\"ab system/xy c\"");
        assert_eq!(visible("größe 名前「x」 «oui» 👍\n"), "größe 名前「x」 «oui» 👍\n");
    }
}
