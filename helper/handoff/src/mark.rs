//! The line that opens a stand-in's reply. It is part of the text, so it survives `--resume` and Claude reads it too.

/// Opens a reply of Codex's.
pub const CODEX_MARK: &str = "**Codex**";
/// Opens a reply that did not come through Codex.
const STAND_IN_MARK: &str = "**Stand-in**";
const BEFORE_NAME: &str = " · ";

/// The mark of a reply by the fallback with this name.
pub fn of_fallback(name: &str, is_through_codex: bool) -> String {
    format!("{}{BEFORE_NAME}{name}", if is_through_codex { CODEX_MARK } else { STAND_IN_MARK })
}

/// What follows the mark that `text` opens with, if it has one.
pub fn strip(text: &str) -> Option<&str> {
    let named = [CODEX_MARK, STAND_IN_MARK].iter().find_map(|mark| text.strip_prefix(mark)?.strip_prefix(BEFORE_NAME));
    named.map(|named| named.split_once('\n').map_or("", |(_, rest)| rest)).or(text.strip_prefix(CODEX_MARK))
}
