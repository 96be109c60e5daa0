//! Writes a message that any reader of the format takes as one whole message.

use handoff::text::{count, line};

use crate::discussion::{Discussion, Seen, clean};
use crate::line::{Line, Name, closing_fence};

const MAX_TOPIC: usize = 80;
const MAX_ASK: usize = 200;

#[derive(Clone)]
pub struct Post {
    pub from: Name,
    pub to: Vec<Name>,
    /// As in `2030-01-31 14:05 CET`.
    pub time: String,
    /// If blank, the start of the body.
    pub topic: String,
    pub body: String,
    /// What is needed next. Nothing closes the discussion.
    pub ask: Option<String>,
}

#[derive(Debug)]
pub struct Posted {
    pub heading: String,
    /// How many messages its sender has yet to read.
    pub unread: usize,
}

impl Post {
    pub(crate) fn waiting_on(&self) -> String {
        self.ask.as_ref().map_or("nobody — done".into(), |ask| format!("{} — {}", list(&self.to), line(ask, MAX_ASK)))
    }

    /// The same post, with each reader named once and every name as `discussion` spells it.
    pub(crate) fn addressed(&self, discussion: &Discussion) -> Self {
        let partners = if self.to.iter().any(Name::is_everyone) { self.from.partners() } else { Vec::new() };
        let mut to = Vec::new();
        for name in partners.iter().chain(&self.to) {
            if !to.contains(name) {
                to.push(discussion.spelling(name));
            }
        }
        Self { from: discussion.spelling(&self.from), to, ..self.clone() }
    }

    /// What to add to a file that holds `text`, with Unix line ends.
    pub(crate) fn after(&self, text: &str, discussion: &Discussion, seen: &Seen) -> String {
        let text = clean(text);
        let mut added = String::from(if text.ends_with('\n') { "" } else { "\n" });
        added += &closing_fence(&text);
        added.push('\n');
        // Other watchers look only at the name after the arrow, so each reader gets a heading that starts with theirs.
        let subject = self.subject(discussion);
        let mut readers = self.to.clone();
        for (index, reader) in self.to.iter().enumerate() {
            if index == 0 || !reader.is_everyone() {
                added += &format!("## {}\n", self.title(&readers, &subject));
            }
            readers.rotate_left(1);
        }

        let unread = discussion.unread(&self.from, seen);
        let answered = discussion.messages.iter().rfind(|message| {
            let is_read = unread.iter().all(|unread| unread.id != message.id);
            message.heading.is_for(&self.from) && self.to.contains(&message.heading.from) && is_read
        });
        if let Some(message) = answered.filter(|_| !discussion.is_closed()) {
            added += &format!("Reply to: {}\n", message.heading());
        }
        if !unread.is_empty() {
            added += &format!("Crossed with: {} above, not yet read\n", count(unread.len(), "message"));
        }

        added.push('\n');
        for line in clean(&self.body).trim_start_matches('\n').trim_end().lines() {
            // Inside fences too, and whatever follows `Waiting on:`, since other readers look no closer.
            let is_quote =
                !matches!(Line::of(line), Line::Text) || line.trim_start_matches('*').starts_with("Waiting on:");
            added.extend([if is_quote { "    " } else { "" }, line, "\n"]);
        }
        added += &closing_fence(&format!("{text}{added}"));
        added + &format!("\nWaiting on: {}\n", self.waiting_on())
    }

    pub(crate) fn heading(&self, discussion: &Discussion) -> String {
        self.title(&self.to, &self.subject(discussion))
    }

    fn title(&self, readers: &[Name], subject: &str) -> String {
        format!("{} → {} — {} · {subject}", self.from, list(readers), self.time)
    }

    /// The topic, numbered if the heading would repeat another: that would read as a quote, and mislead `Reply to:`.
    fn subject(&self, discussion: &Discussion) -> String {
        let topic = [&self.topic, &self.body].into_iter().find(|topic| !topic.trim().is_empty());
        let topic = line(topic.map_or("done", |topic| topic), MAX_TOPIC);
        let numbered = (2..).map(|number| format!("{topic} ({number})"));
        std::iter::once(topic.clone())
            .chain(numbered)
            .find(|subject| discussion.quoted(&self.title(&self.to, subject)).is_none())
            .unwrap_or_default()
    }
}

fn list(names: &[Name]) -> String {
    names.iter().map(Name::to_string).collect::<Vec<_>>().join(", ")
}
