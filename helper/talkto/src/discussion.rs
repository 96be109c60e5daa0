//! The messages in a file's text, and which of them someone has yet to read.

use std::collections::{BTreeSet, HashMap};

use crate::line::{Heading, Line, Name, Waiting, fences, letters};

/// What a watch has handed to one reader: the [`Message::marks`] of each message.
pub type Seen = BTreeSet<String>;

#[derive(Debug, Default)]
pub struct Discussion {
    /// In the order in which they were finished.
    pub messages: Vec<Message>,
    /// Begun one inside the other, with no message finished since.
    open: Vec<Draft>,
    /// Unfinished when another message landed after it. Its writer may yet go on.
    interrupted: Option<Draft>,
    is_at_rest: bool,
    /// The first message with each heading.
    by_letters: HashMap<String, usize>,
}

#[derive(Debug)]
pub struct Message {
    pub id: String,
    /// From its heading to its `Waiting on:` line, with nothing that could drive a terminal.
    pub text: String,
    /// What stands after its `Waiting on:` line, under no heading. It may grow after the message has been read.
    postscript: String,
    pub(crate) heading: Heading,
    waiting: Waiting,
    /// How many of the first messages its writer had read, as far as the file tells.
    follows: usize,
}

#[derive(Debug)]
struct Draft {
    heading: Heading,
    line: usize,
    text: String,
    follows: usize,
    has_quote: bool,
}

impl Message {
    pub fn heading(&self) -> &str {
        &self.heading.text
    }

    pub fn waiting_on(&self) -> &str {
        &self.waiting.text
    }

    pub fn closes(&self) -> bool {
        self.waiting.closes()
    }

    /// The whole message with its postscript, or only the part of the postscript that is new since it was `seen`.
    pub fn news(&self, seen: &Seen) -> String {
        let (start, first) = if seen.contains(&self.id) {
            (self.continued(), self.postscript_lines().position(|(mark, _)| !seen.contains(&mark)))
        } else {
            (self.text.clone(), Some(0))
        };
        let lines = self.postscript_lines().skip(first.unwrap_or(usize::MAX));
        lines.fold(start, |text, (_, line)| text + line + "\n")
    }

    /// What to add to [`Seen`] once its news has been handed over.
    pub fn marks(&self) -> impl Iterator<Item = String> {
        [self.id.clone()].into_iter().chain(self.postscript_lines().map(|(mark, _)| mark))
    }

    fn continued(&self) -> String {
        format!("## {} (continued)\n", self.heading.text)
    }

    /// Each line with its mark. Blank lines and rules at the end only part this message from the next.
    fn postscript_lines(&self) -> impl Iterator<Item = (String, &str)> {
        let is_gap = |line: &&str| line.chars().all(|c| c.is_whitespace() || "-*_=".contains(c));
        let lines = self.postscript.lines();
        let count = lines.clone().count() - lines.clone().rev().take_while(is_gap).count();
        lines.take(count).enumerate().map(|(index, line)| (id(&format!("{} {index}", self.id), line), line))
    }
}

impl Discussion {
    /// A last line with no newline may be half written, so it counts only once the file `is_at_rest`.
    pub fn parse(text: &str, is_at_rest: bool) -> Self {
        let text = clean(text);
        let mut fences = fences(&text).into_iter().peekable();
        let mut discussion = Self { is_at_rest, ..Self::default() };
        let mut end = 0;
        for (index, line) in text.split_inclusive('\n').enumerate() {
            let start = end;
            end += line.len();
            while fences.next_if(|fence| fence.end <= start).is_some() {}
            let is_fenced = fences.peek().is_some_and(|fence| fence.start <= start);
            let kind = match Line::of(line.trim_end()) {
                _ if is_fenced => Line::Text,
                Line::Waiting(waiting) if !(line.ends_with('\n') || is_at_rest && discussion.is_whole(&waiting)) => {
                    Line::Text
                }
                kind => kind,
            };
            let is_half_a_postscript =
                discussion.open.is_empty() && matches!(kind, Line::Text) && !line.ends_with('\n');
            if is_at_rest || !is_half_a_postscript {
                discussion.read(index + 1, line.trim_end_matches('\n'), kind);
            }
        }
        discussion
    }

    /// The messages to `me` that no watch has handed over whole, and that `me` has not answered.
    pub fn unread(&self, me: &Name, seen: &Seen) -> Vec<&Message> {
        let mine: Vec<_> = self.messages.iter().filter(|message| message.heading.from == *me).collect();
        let is_answered = |index: usize, from: &Name| {
            mine.iter().rev().any(|answer| answer.follows > index && answer.heading.is_for(from))
        };
        let all = self.messages.iter().enumerate();
        all.filter(|(_, message)| message.heading.is_for(me) && !message.marks().all(|mark| seen.contains(&mark)))
            .filter(|(index, message)| !is_answered(*index, &message.heading.from))
            .map(|(_, message)| message)
            .collect()
    }

    pub fn is_closed(&self) -> bool {
        self.messages.last().is_some_and(Message::closes)
    }

    /// Whether the last message has announced more lines, which may still be being written.
    pub fn may_go_on(&self) -> bool {
        !self.is_at_rest
            && self.open.is_empty()
            && self.messages.last().is_some_and(|last| last.waiting.announces_more())
    }

    /// The line and the heading of the message that the file ends in, if it has no `Waiting on:` line yet.
    pub fn unfinished(&self) -> Option<(usize, &str)> {
        self.open.last().map(|draft| (draft.line, &*draft.heading.text))
    }

    /// The index of the message whose heading is `quote`, or else starts with it.
    pub fn quoted(&self, quote: &str) -> Option<usize> {
        let quote = letters(quote);
        let by_start = || self.messages.iter().rposition(|message| message.heading.letters.starts_with(&quote));
        self.by_letters.get(&quote).copied().or_else(by_start)
    }

    /// `name` as its owner spells it, since other watchers mind letter case.
    pub(crate) fn spelling(&self, name: &Name) -> Name {
        let own = || self.messages.iter().map(|message| &message.heading.from).rfind(|from| *from == name).cloned();
        name.as_agent().or_else(own).unwrap_or_else(|| name.clone())
    }

    fn is_whole(&self, waiting: &Waiting) -> bool {
        let names_reader = self.open.last().is_some_and(|draft| draft.heading.is_for(&waiting.who));
        waiting.closes() || names_reader || waiting.has_request() && !waiting.who.is_any(&["nobody"])
    }

    fn read(&mut self, number: usize, line: &str, kind: Line) {
        if let Line::Heading(heading) = &kind {
            self.begin(number, heading);
        }
        let is_announced =
            |last: &Message| last.waiting.announces_more() && !last.postscript.trim_start().contains("\n\n");
        // A blank line or a rule only stands between two messages.
        if self.open.is_empty()
            && self.interrupted.is_some()
            && line.contains(char::is_alphanumeric)
            && !self.messages.last().is_some_and(is_announced)
        {
            self.open.extend(self.interrupted.take());
        }
        let answered = if let Line::ReplyTo(quote) = &kind { self.quoted(quote) } else { None };
        let Some(draft) = self.open.last_mut() else {
            self.read_postscript(number, line, kind);
            return;
        };
        draft.text.extend([line, "\n"]);
        match kind {
            Line::ReplyTo(_) => draft.follows = answered.map_or(draft.follows, |index| draft.follows.min(index + 1)),
            Line::Crossed => draft.follows = 0,
            // The end of a quoted message, which was waiting on the one who now quotes it.
            Line::Waiting(waiting) if draft.has_quote && waiting.who == draft.heading.from => draft.has_quote = false,
            Line::Waiting(waiting) => self.finish(waiting),
            Line::Heading(_) | Line::Text => {}
        }
    }

    /// A second `Waiting on:` line sends the rest of a message that seemed to end at its first.
    fn read_postscript(&mut self, number: usize, line: &str, kind: Line) {
        let Some(last) = self.messages.last_mut() else { return };
        last.postscript.extend([line, "\n"]);
        if let Line::Waiting(waiting) = kind {
            let text = last.continued() + &std::mem::take(&mut last.postscript);
            self.open.push(Draft { heading: last.heading.clone(), line: number, text, follows: 0, has_quote: false });
            self.finish(waiting);
        }
    }

    fn begin(&mut self, line: usize, heading: &Heading) {
        // As opposed to a subheading such as `## Input → Output`.
        let is_party = |name: &Name| {
            name.is_any(&["claude", "codex", "user"]) || self.messages.iter().any(|sent| sent.heading.from == *name)
        };
        if !heading.is_dated && !is_party(&heading.from) && !heading.to.iter().any(is_party) {
            return;
        }
        let is_quote = !self.open.is_empty() && self.quoted(&heading.text).is_some();
        match self.open.last_mut() {
            Some(draft) if draft.heading.has_parties_of(heading) => {}
            Some(draft) if is_quote => draft.has_quote = true,
            _ => {
                let heading = heading.clone();
                let follows = self.messages.len();
                self.open.push(Draft { heading, line, text: String::new(), follows, has_quote: false });
            }
        }
    }

    fn finish(&mut self, waiting: Waiting) {
        // A message that waits on its own sender, inside an unfinished one to that sender, is a loose quote.
        let is_quote = self.open.last().is_some_and(|draft| draft.heading.from == waiting.who);
        let outer = self.open.iter().rposition(|draft| is_quote && draft.heading.is_for(&waiting.who));
        let mut parts = self.open.drain(outer.unwrap_or(self.open.len().saturating_sub(1))..);
        let Some(Draft { heading, mut text, follows, .. }) = parts.next() else { return };
        text.extend(parts.map(|quote| quote.text));
        let interrupted = std::mem::take(&mut self.open).pop().or(self.interrupted.take());
        self.interrupted = interrupted.filter(|draft| draft.heading.from != heading.from);
        let id = id(&self.messages.len().to_string(), &text);
        self.by_letters.entry(heading.letters.clone()).or_insert(self.messages.len());
        self.messages.push(Message { id, text, postscript: String::new(), heading, waiting, follows });
    }
}

/// Names `text` by its `place` and its words, since an editor may change the spaces in a file that it saves.
fn id(place: &str, text: &str) -> String {
    store::name(&format!("{place} {}", text.split_whitespace().collect::<String>()))
}

/// With Unix line ends, and nothing that could drive a terminal.
pub(crate) fn clean(text: &str) -> String {
    handoff::text::printable(&text.replace("\r\n", "\n").replace('\r', "\n"))
}
