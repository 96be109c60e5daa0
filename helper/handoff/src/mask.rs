//! Hides keys and tokens before text leaves for Codex, or is stored.

mod armour;
mod names;
mod placeholders;
mod places;
mod shapes;
pub mod stores;
mod value;
mod view;

use std::ops::Range;

pub use placeholders::{PLACEHOLDER_PREFIX, Secrets, placeholders};
use regex::bytes::{Regex, RegexBuilder};
use view::View;

use self::view::run;

pub const MASK: &str = "[masked]";
const MAX_PASSES: usize = 8;

/// Hides the secrets in a text: [`secrets`], or [`Secrets::hide`].
pub type Hide<'a> = &'a dyn Fn(&str) -> String;

/// `text` with every recognised secret replaced by `[masked]`. Masking the result again changes nothing.
pub fn secrets(text: &str) -> String {
    settled(text, |text| replace(text, find(text), |_| MASK.to_owned()))
}

/// A mask changes how its neighbours read, so `pass` repeats until it changes nothing.
fn settled(text: &str, pass: impl Fn(&str) -> String) -> String {
    let mut text = text.to_owned();
    for _ in 0..MAX_PASSES {
        let masked = pass(&text);
        if masked == text {
            return text;
        }
        text = masked;
    }
    // Text that never settles is hidden whole: more passes would not take linear time.
    MASK.to_owned()
}

fn find(text: &str) -> Vec<Range<usize>> {
    let view = View::of(text, b"");
    let found = [shapes::find(&view.bytes), armour::find(&view.bytes), places::find(&view.bytes), names::find(&view)];
    let mut found: Vec<_> = found.into_iter().flatten().map(|range| view.source(range)).collect();
    // A colour code may split a token, or be all that parts it from the word before. Both readings are searched.
    if view.has_colour {
        let view = View::of(text, b" ");
        found.extend(
            [shapes::find(&view.bytes), armour::find(&view.bytes)].concat().into_iter().map(|range| view.source(range)),
        );
    }
    found
}

/// `text` with one replacement for each group of ranges that overlap.
fn replace(text: &str, mut found: Vec<Range<usize>>, replacement: impl Fn(&str) -> String) -> String {
    found.sort_by_key(|range| range.start);
    let mut groups: Vec<Range<usize>> = Vec::new();
    for range in found.into_iter().filter(|range| !range.is_empty()) {
        let range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        match groups.last_mut().filter(|last| range.start < last.end) {
            Some(last) => last.end = last.end.max(range.end),
            None => groups.push(range),
        }
    }
    let mut replaced = String::with_capacity(text.len());
    let mut done = 0;
    for group in groups {
        replaced += &text[done..group.start];
        done = group.end;
        replaced += &replacement(&text[group]);
    }
    replaced + &text[done..]
}

/// Patterns are ASCII only, since Unicode classes are slow to compile.
fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are constants")
}

/// Whether `word` is in `list`, whose words are parted by white space. Letter case is ignored.
fn is_among(word: &[u8], list: &str) -> bool {
    list.split_ascii_whitespace().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

fn contains(text: &[u8], word: &[u8]) -> bool {
    text.windows(word.len().max(1)).any(|window| window.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_wherever_they_stand() {
        for (text, expected) in [
            ("key sk-ant-api03-madeupmadeupmadeup.", "key [masked]."),
            (r#"{"content":"a\nghp_madeupmadeupmadeupmadeup"}"#, r#"{"content":"a\n[masked]"}"#),
            ("DB_PASSWORD=correcthorse\nPORT=80", "DB_PASSWORD=[masked]\nPORT=80"),
            (r#"{"api_key": "made up"}"#, r#"{"api_key": "[masked]"}"#),
            ("password: hunter2", "password: [masked]"),
            ("postgres://app:s3cret@db/x", "postgres://app:[masked]@db/x"),
            ("Authorization: Bearer abcdefghijklmnop", "Authorization: Bearer [masked]"),
            ("-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----\nok", "[masked]\nok"),
            ("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\ncut short", "[masked]\ncut short"),
        ] {
            assert_eq!(secrets(text), expected);
        }
    }

    #[test]
    fn code_and_prose_are_left_alone() {
        for text in [
            "let token = next_token();",
            "a task-runner-for-the-nightly-build",
            "http://localhost:8080/a@b",
            "if (text.startsWith('-----BEGIN PRIVATE KEY-----')) {\n  return parse(text)\n}\n",
            "const first = '-----BEGIN PRIVATE KEY-----'\nconst last = '-----END PRIVATE KEY-----'\n",
        ] {
            assert_eq!(secrets(text), text);
        }
    }
}
