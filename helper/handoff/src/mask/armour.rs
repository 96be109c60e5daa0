//! Private keys in PEM's armour. A header hides only the key that follows it, so one in code or prose hides nothing.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;

/// How many lines may stand between the header and the key, such as `Proc-Type:` and an empty one.
const MAX_PREAMBLE: usize = 5;
/// How many short lines may end a key: its last, and PGP's checksum.
const MAX_SHORT: usize = 2;

static HEADER: LazyLock<Regex> = LazyLock::new(|| compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static FOOTER: LazyLock<Regex> = LazyLock::new(|| compile(r"-----END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static FULL_LINE: LazyLock<Regex> = LazyLock::new(|| compile(r"[[:alnum:]+/]{32,}=*|MASKED_SECRET_[A-P]{10}"));
/// What a listing puts before a line, and what code puts around it, may stand there too.
static SHORT_LINE: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"^\s*(?:\S*[\t:]|\d+\xE2\x86\x92|[+-])?\s*["'`]?([[:alnum:]+/=]+)\s*["'`]?[\s,+\\]*$"#));

pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let headers: Vec<_> = HEADER.find_iter(text).map(|header| header.range()).collect();
    let limits = headers.iter().skip(1).map(|next| next.start).chain([text.len()]);
    let key =
        |(header, limit): (&Range<usize>, usize)| Some(header.start..header.end + length(&text[header.end..limit])?);
    headers.iter().zip(limits).filter_map(key).collect()
}

/// That of the key at the start of `text`, with its footer if it has one.
fn length(text: &[u8]) -> Option<usize> {
    let mut end = None;
    let mut short_end = None;
    let mut other_lines = 0;
    let mut start = 0;
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let footer = FOOTER.find(line);
        let body = &line[..footer.map_or(line.len(), |footer| footer.start())];
        if let Some(last) = FULL_LINE.find_iter(body).last() {
            end = Some(start + last.end());
            short_end = None;
            other_lines = 0;
        } else if let Some(short) = SHORT_LINE.captures(body).and_then(|groups| groups.get(1)) {
            short_end = Some(start + short.end());
            other_lines += 1;
        } else if footer.is_none() {
            other_lines += 1;
        }
        if let Some(footer) = footer {
            return end.or(short_end).map(|_| start + footer.end());
        }
        if other_lines > if end.is_some() { MAX_SHORT } else { MAX_PREAMBLE } {
            return end;
        }
        start += line.len();
    }
    // The text was cut in the middle of the key.
    end.map(|end| short_end.filter(|short| text[*short..].trim_ascii().is_empty()).unwrap_or(end))
}
