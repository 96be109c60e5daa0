//! Searching and paging through the whole chat, masked and limited as the replay is.

use regex::RegexBuilder;

use crate::Transcript;
use crate::mask::Hide;
use crate::replay::{Options, rendered};
use crate::text::{count, line};

/// The most characters in one answer.
const PAGE: usize = 20_000;
const MAX_MATCHES: usize = 30;
/// In bytes, on each side of a match.
const AROUND: usize = 150;

/// The messages from number `first` on that contain `query`, in any letter case. A masked secret cannot be found.
pub fn search(transcript: &Transcript, options: Options, query: &str, first: usize, hide: Hide) -> String {
    let Ok(pattern) = RegexBuilder::new(&regex::escape(query)).case_insensitive(true).build() else {
        return "The query is too long. Give a few words.".into();
    };
    let matches = numbered(transcript, options, first, hide).filter_map(|(number, text)| {
        let found = pattern.find(&text)?;
        let around = text.floor_char_boundary(found.start().saturating_sub(AROUND))
            ..text.ceil_char_boundary(found.end() + AROUND);
        Some((number, format!("Message {number}: {}", line(&text[around], 4 * AROUND))))
    });
    let mut matches: Vec<_> = matches.take(MAX_MATCHES + 1).collect();
    if let Some((number, text)) = matches.get_mut(MAX_MATCHES) {
        *text = format!("[More follow. Search again with message = {number}.]");
    }
    matches.into_iter().map(|(_, text)| text).reduce(|a, b| format!("{a}\n{b}")).unwrap_or("No message matches.".into())
}

/// The chat from character `offset` of message `first` on.
pub fn page(transcript: &Transcript, options: Options, first: usize, mut offset: usize, hide: Hide) -> String {
    let mut page = format!("The chat has {}.", count(crate::replay::messages(&transcript.entries).count(), "message"));
    let mut room = PAGE.min(options.budget);
    for (number, text) in numbered(transcript, options, first, hide) {
        let part: String = text.chars().skip(offset).take(room).collect();
        let shown = crate::text::len(&part);
        page += &format!("\n\nMessage {number}, {part}");
        room -= shown;
        if room == 0 {
            return format!("{page}\n[More follows: message = {number}, offset = {}]", offset + shown);
        }
        offset = 0;
    }
    page
}

fn numbered(
    transcript: &Transcript,
    options: Options,
    first: usize,
    hide: Hide,
) -> impl Iterator<Item = (usize, String)> {
    let messages = (1..).zip(crate::replay::messages(&transcript.entries)).skip(first.saturating_sub(1));
    messages.map(move |(number, entries)| (number, rendered(entries, options.context, hide)))
}
