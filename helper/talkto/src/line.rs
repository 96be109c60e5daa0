//! What one line means, in the spellings that people and models type. An indented line is a quote, and means nothing.

use std::ops::Range;
use std::str::FromStr;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

macro_rules! regex {
    ($pattern:literal) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}

/// As other watchers spell them. They mind letter case.
const AGENTS: [&str; 2] = ["Claude", "Codex"];

/// Someone in a discussion. Letter case does not tell two apart.
#[derive(Clone, Debug)]
pub struct Name(String);

impl Name {
    /// The first word, so that `Claude Code` and `@Claude,` are both Claude.
    fn find(text: &str) -> Option<Self> {
        regex!(r"\w+(?:-\w+)*").find(text).map(|word| Self(word.as_str().trim_matches('_').to_owned()))
    }

    pub(crate) fn is_any(&self, names: &[&str]) -> bool {
        names.contains(&&*self.key())
    }

    pub(crate) fn key(&self) -> String {
        self.0.to_lowercase()
    }

    /// Whom a message goes to unless it says otherwise.
    pub fn partners(&self) -> Vec<Self> {
        AGENTS.map(|name| Self(name.into())).into_iter().filter(|name| name != self).collect()
    }

    /// The usual spelling, if this is one of the two agents.
    pub(crate) fn as_agent(&self) -> Option<Self> {
        AGENTS.map(|name| Self(name.into())).into_iter().find(|name| name == self)
    }

    pub(crate) fn is_everyone(&self) -> bool {
        self.is_any(&["all", "both", "everyone"])
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = Self::find(text).filter(|name| name.0 == text.trim() && name.0.chars().count() <= 32);
        name.filter(|name| !name.is_any(&["nobody", "none", "and"]))
            .ok_or("give a name of one word and at most 32 characters, such as Claude or Codex")
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Heading {
    pub from: Name,
    pub to: Vec<Name>,
    /// Without its markup.
    pub text: String,
    pub letters: String,
    pub is_dated: bool,
}

impl Heading {
    pub(crate) fn is_for(&self, name: &Name) -> bool {
        self.from != *name && self.to.iter().any(|to| to == name || to.is_everyone())
    }

    /// Whether both have the same sender and the same readers, in any order.
    pub(crate) fn has_parties_of(&self, other: &Self) -> bool {
        let covers = |one: &Self, other: &Self| other.to.iter().all(|name| one.to.contains(name));
        self.from == other.from && covers(self, other) && covers(other, self)
    }
}

/// What stays of a heading however it is retyped.
pub(crate) fn letters(text: &str) -> String {
    text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// What follows `Waiting on:`.
#[derive(Clone, Debug)]
pub(crate) struct Waiting {
    pub who: Name,
    pub text: String,
}

impl Waiting {
    pub(crate) fn closes(&self) -> bool {
        regex!(r"(?i)^\W*(?:nobody|no.?one|none)\W*done\b").is_match(&self.text)
    }

    /// As in `Waiting on: Claude — two things:`.
    pub(crate) fn announces_more(&self) -> bool {
        self.text.ends_with([':', '：'])
    }

    /// Whether it says what is needed, as well as from whom.
    pub(crate) fn has_request(&self) -> bool {
        regex!(r"(?:[—–:,]|\s-+)\s*\w").is_match(&self.text)
    }
}

pub(crate) enum Line {
    Heading(Heading),
    ReplyTo(String),
    /// Says that the message was posted ahead of reading an earlier one.
    Crossed,
    Waiting(Waiting),
    Text,
}

impl Line {
    pub(crate) fn of(line: &str) -> Self {
        if line.starts_with(char::is_whitespace) {
            return Self::Text;
        }
        if line.starts_with(['#', '*', '_']) {
            let plain = line.replace('*', "").replace("__", "");
            if let Some(heading) = heading(plain.trim_start_matches('#').trim()) {
                // Bold alone makes no heading of a sentence with an arrow in it.
                if line.starts_with("##") || heading.is_dated {
                    return Self::Heading(heading);
                }
            }
        }
        let field = regex!(r"(?i)^(?:[-+*]\s+|#+\s*)?[*_]*(waiting\s+on|reply\s+to|crossed\s+with)[*_]*\s*[:：]");
        let Some(found) = field.captures(line) else { return Self::Text };
        let text = line[found[0].len()..].replace("**", "").trim_matches(['*', '_']).trim().to_owned();
        match found[1].as_bytes()[0].to_ascii_lowercase() {
            b'w' => Name::find(&text).map_or(Self::Text, |who| Self::Waiting(Waiting { who, text })),
            b'r' => Self::ReplyTo(text),
            _ => Self::Crossed,
        }
    }
}

fn heading(text: &str) -> Option<Heading> {
    let parts = regex!(r"^([\w@][\w\s.()-]*?)\s*(?:[→⇒⟶➔➜➡]|[-–—=]+\s?>)(.*)").captures(text)?;
    let names = regex!(r"[—–·|:]|\s-|--|\s\d").split(&parts[2]).next()?;
    let to: Vec<_> = regex!(r"(?i)[,&/+]|\sand\s").split(names).filter_map(Name::find).collect();
    let is_dated = regex!(r"\d{4}-\d\d-\d\d|\d:\d\d").is_match(text);
    let from = Name::find(&parts[1]).filter(|_| !to.is_empty())?;
    Some(Heading { from, to, text: text.to_owned(), letters: letters(text), is_dated })
}

/// The fenced code blocks of `text`, in order.
pub(crate) fn fences(text: &str) -> Vec<Range<usize>> {
    let is_fence = |event: &Event| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
    Parser::new(text).into_offset_iter().filter(|(event, _)| is_fence(event)).map(|(_, range)| range).collect()
}

/// The line that closes a fence which `text` leaves open, or nothing.
pub(crate) fn closing_fence(text: &str) -> String {
    let followed = format!("{text}\n\nmore");
    let open = fences(&followed).pop().filter(|fence| fence.end == followed.len());
    let marks = open.and_then(|fence| regex!("`+|~+").find(&followed[fence]));
    marks.map_or(String::new(), |marks| format!("{}\n", marks.as_str()))
}
