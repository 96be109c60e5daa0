//! The text as the rules read it: escapes decoded and colour codes gone, so that each rule is written once.

use std::ops::Range;

pub(super) struct View<'a> {
    text: &'a [u8],
    pub bytes: Vec<u8>,
    pub has_colour: bool,
    /// After each escape, the position in `bytes` and the same position in `text`.
    shifts: Vec<(usize, usize)>,
    /// After each colour code, the position in `bytes` and where the code began in `text`.
    colours: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    /// Reads `text` with `gap` in place of each colour code.
    pub(super) fn of(text: &'a str, gap: &[u8]) -> Self {
        let text = text.as_bytes();
        let mut bytes = Vec::with_capacity(text.len());
        let mut shifts = Vec::new();
        let mut colours = Vec::new();
        let mut at = 0;
        loop {
            let plain = run(&text[at..], |byte| !matches!(byte, b'\\' | b'\x1b' | b'^'));
            bytes.extend_from_slice(&text[at..at + plain]);
            at += plain;
            if at == text.len() {
                return Self { text, bytes, has_colour: !colours.is_empty(), shifts, colours };
            }
            // Backslashes count as one, because each layer of JSON doubles them.
            let slashes = run(&text[at..], |byte| byte == b'\\');
            let rest = &text[at + slashes..];
            if let Some(length) = colour(rest, slashes > 0) {
                bytes.extend_from_slice(gap);
                colours.push((bytes.len(), at));
                at += slashes + length;
            } else if slashes > 0 && !slashes.is_power_of_two() && matches!(rest, [b'n' | b'r', ..]) {
                // A line ends in a backslash of its own. The line break's share is left for the next round.
                bytes.push(b'\\');
                at += slashes - (1 << slashes.trailing_zeros());
            } else if let Some((byte, length)) = escape(rest).filter(|_| slashes > 0) {
                bytes.push(byte);
                at += slashes + length;
            } else {
                bytes.push(text[at]);
                at += slashes.max(1);
            }
            shifts.push((bytes.len(), at));
        }
    }

    /// The part of the text that `range` of the view shows, without the colour codes around it.
    pub(super) fn source(&self, range: Range<usize>) -> Range<usize> {
        let colour = self.colours.get(self.colours.partition_point(|&(at, _)| at < range.end));
        let colour = colour.filter(|&&(at, _)| at == range.end);
        self.start(range.start)..colour.map_or_else(|| self.start(range.end), |&(_, start)| start)
    }

    fn start(&self, at: usize) -> usize {
        let before = &self.shifts[..self.shifts.partition_point(|&(shown, _)| shown <= at)];
        before.last().map_or(at, |&(shown, source)| source + at - shown)
    }

    /// How many strings enclose the quote at `at`: none for `"`, one for `\"`, two for `\\\"`.
    fn depth(&self, at: usize) -> u32 {
        run(&self.text[self.start(at)..], |byte| byte == b'\\').trailing_ones()
    }

    /// What stands between the quote at `open` and its partner, or the end of the line if it has none.
    pub(super) fn quoted(&self, open: usize) -> Range<usize> {
        let quote = self.bytes[open];
        let depth = self.depth(open);
        let closes = |at: usize| match self.bytes[at] {
            b'\n' | b'\r' => true,
            byte => byte == quote && self.depth(at) <= depth,
        };
        open + 1..(open + 1..self.bytes.len()).find(|&at| closes(at)).unwrap_or(self.bytes.len())
    }
}

/// The length of the colour code that starts `text`. After a backslash, its ESC may be spelled out.
fn colour(text: &[u8], is_escaped: bool) -> Option<usize> {
    let spellings: &[&str] = if is_escaped { &["u001b", "u001B", "x1b", "x1B", "033", "e"] } else { &["\x1b", "^["] };
    let rest = spellings.iter().find_map(|spelling| text.strip_prefix(spelling.as_bytes()))?;
    let length = match rest {
        [b'(', b'B', ..] => 2,
        [b'[', code @ ..] => {
            let numbers = run(code, |byte| byte.is_ascii_digit() || b";:?".contains(&byte));
            code.get(numbers).filter(|last| last.is_ascii_alphabetic()).map(|_| numbers + 2)?
        }
        _ => return None,
    };
    Some(text.len() - rest.len() + length)
}

/// The byte that `text` stands for after a backslash, and the length of its spelling.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    match text {
        [b'n', ..] => Some((b'\n', 1)),
        [b'r', ..] => Some((b'\r', 1)),
        [b't', ..] => Some((b'\t', 1)),
        [byte @ (b'"' | b'\'' | b'/'), ..] => Some((*byte, 1)),
        [b'u', b'0', b'0', high @ b'0'..=b'7', low, ..] => {
            Some(((high - b'0') * 16 + char::from(*low).to_digit(16)? as u8, 5))
        }
        _ => None,
    }
}

/// How many of the first bytes of `text` pass `test`.
pub(super) fn run(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| test(byte)).count()
}
