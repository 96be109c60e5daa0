//! What Codex is told: the chat so far, within a budget, and the current request whole.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mask::Hide;
use crate::text::{clip, count, len};
use crate::todo::{self, Todo};
use crate::transcript::{Entry, Image, Position, Speaker, Transcript};
use crate::{CODEX_TOOL, mask};

/// The most that is kept of one tool call's input, and of its output.
const TOOL_TEXT: usize = 2_000;
/// The most that is kept of one mentioned file or `!` output in history.
const SHOWN_TEXT: usize = 8_000;
/// Reserved for what is put around each item: a role tag, or a heading.
const FRAME: usize = 100;
/// The most that is kept of one of the host's own texts, such as a skill's body.
const HOST_TEXT: usize = 30_000;
pub const INSTRUCTIONS_HEADING: &str = "The project's instructions (CLAUDE.md). Follow them";
pub const BACKGROUND_HEADING: &str = "What Claude Code has told the assistant";
const FROM_HOST: &str = "Claude Code itself, and not the user, now says:";
const CARRY_ON: &str = "Carry on with the work.";
const OUTPUT_CUT: &str = "[output cut]";

/// How much of the chat Codex may see.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Context {
    /// What was said, and the names of the tools.
    Text,
    /// Also each tool's input and output.
    #[default]
    Full,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub context: Context,
    pub messages: usize,
    /// In characters.
    pub budget: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { context: Context::Full, messages: 20, budget: 120_000 }
    }
}

/// What a compaction would otherwise take from the replay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keepsakes {
    first_request: Option<String>,
    todos: Vec<Todo>,
    #[serde(default)]
    request: Request,
}

/// The user's newest prompt, which a compaction does not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// How many prompts the chat has had.
    pub number: usize,
    /// With its secrets masked.
    pub text: String,
}

impl Keepsakes {
    /// The to-dos that are open once `entries` have followed.
    pub fn todos_after(self, entries: &[Entry]) -> Vec<String> {
        todo::open(self.todos, entries).into_iter().map(|todo| todo.text).collect()
    }

    pub fn request(&self, transcript: &Transcript) -> Request {
        let earlier = if transcript.summary.is_some() { self.request.clone() } else { Request::default() };
        let number = earlier.number + transcript.entries.iter().filter_map(Entry::prompt).count();
        let text = transcript.request().map_or(earlier.text, |it| mask::secrets(&clip(&it.text, HOST_TEXT)));
        Request { number, text }
    }

    /// Brings these up to date with `transcript`. They count only once the chat has been compacted.
    pub fn with(&self, transcript: &Transcript) -> Self {
        let earlier = if transcript.summary.is_some() { self.clone() } else { Self::default() };
        let first = || transcript.entries.iter().find_map(Entry::prompt).map(|prompt| mask::secrets(&prompt.text));
        Self {
            first_request: earlier.first_request.or_else(first),
            todos: todo::open(earlier.todos, &transcript.entries),
            request: self.request(transcript),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replay {
    pub history: Vec<Message>,
    /// The current request, then what Claude had already done about it.
    pub prompt: String,
    pub images: Vec<Image>,
    /// How many earlier messages are not in `history`.
    pub left_out: usize,
}

impl Replay {
    /// Everything a new thread needs.
    pub fn full(transcript: &Transcript, kept: &Keepsakes, options: Options, hide: Hide) -> Self {
        let background =
            if options.context == Context::Full { transcript.background.join("\n\n") } else { String::new() };
        let standing = [(INSTRUCTIONS_HEADING, transcript.instructions.join("\n\n")), (BACKGROUND_HEADING, background)];
        Self::after(&standing, transcript, kept, options, hide)
    }

    /// As [`Self::full`], for a thread that has the project's instructions and the host's lists already.
    pub fn of_chat(transcript: &Transcript, kept: &Keepsakes, options: Options, hide: Hide) -> Self {
        Self::after(&[], transcript, kept, options, hide)
    }

    /// `standing` is the headings and texts to open with.
    fn after(
        standing: &[(&str, String)],
        transcript: &Transcript,
        kept: &Keepsakes,
        options: Options,
        hide: Hide,
    ) -> Self {
        let kept = kept.with(transcript);
        let todos = kept.todos.iter().map(Todo::to_string).collect::<Vec<_>>().join("\n");
        let in_hand = if transcript.request().is_none() { kept.request.text.clone() } else { String::new() };
        let build = |first_request: Option<String>| {
            let pinned = [
                ("The chat's first request", first_request.filter(|_| in_hand.is_empty()).unwrap_or_default()),
                ("A summary of the earlier chat", transcript.summary.clone().unwrap_or_default()),
                ("The open to-do list", todos.clone()),
                ("The user's request in hand, which you are to finish", in_hand.clone()),
            ];
            let pinned = standing.iter().cloned().chain(pinned).filter(|(_, text)| !text.is_empty());
            let pinned = pinned.map(|(heading, text)| format!("{heading}:\n{}", hide(&text)));
            Self::build(pinned.collect(), &transcript.entries, options, hide)
        };
        // The first request is repeated only where it is not among the messages.
        match transcript.summary.is_none().then(|| build(None)) {
            Some(replay) if replay.left_out == 0 => replay,
            Some(_) => build(transcript.entries.iter().find_map(Entry::prompt).map(|prompt| prompt.text.clone())),
            None => build(kept.first_request),
        }
    }

    /// Only what is new to a thread that was told up to `seen`; nothing if that thread no longer fits the chat.
    pub fn since(transcript: &Transcript, seen: &Position, options: Options, hide: Hide) -> Option<Self> {
        // Codex went on working after a prompt that could not steer it. The thread knows that work.
        let is_spoken =
            |entry: &Entry| matches!(entry, Entry::Said { text, .. } if text.starts_with(crate::VOICE_MARK));
        let mut news = Vec::new();
        let mut follows_own_call = false;
        transcript.since(seen)?;
        for entry in &transcript.entries[seen.entries..] {
            let is_known = match entry {
                // What the host adds to a result has gone to Codex with that result.
                Entry::Host(_) => follows_own_call,
                _ => entry.speaker() == Some(Speaker::Codex) && !is_spoken(entry),
            };
            if !matches!(entry, Entry::Host(_)) {
                follows_own_call =
                    matches!(entry, Entry::Tool(call) if call.by == Speaker::Codex && call.name != CODEX_TOOL);
            }
            if !is_known {
                news.push(entry.clone());
            }
        }
        (!news.is_empty()).then(|| Self::build(Vec::new(), &news, options, hide))
    }

    /// Adds something that Claude Code has to say, and that does not stand in the chat.
    pub fn add_news(&mut self, news: &str) {
        self.prompt += &format!("\n\n{FROM_HOST}\n{news}");
    }

    /// For a thread that knows all that the chat holds.
    pub fn nothing_new() -> Self {
        Self { prompt: CARRY_ON.to_owned(), ..Self::default() }
    }

    /// History and prompt as one text, for an engine that takes no earlier messages.
    pub fn as_one_prompt(&self) -> String {
        if self.history.is_empty() {
            return self.prompt.clone();
        }
        let tagged = |Message { role, text }: &Message| format!("<{role}>\n{}\n</{role}>\n", inert(text));
        let history: String = self.history.iter().map(tagged).collect();
        format!("<earlier_chat>\n{history}</earlier_chat>\n\n{}", self.prompt)
    }

    fn build(pinned: Vec<String>, entries: &[Entry], options: Options, hide: Hide) -> Self {
        let at = entries.iter().rposition(|entry| entry.prompt().is_some());
        let (earlier, rest) = entries.split_at(at.unwrap_or(0));
        let request = rest.first().and_then(Entry::prompt);
        let rest = &rest[usize::from(request.is_some())..];
        // What the host has said after the assistant's last word is not work done, but what is wanted now.
        let is_host = |entry: &&Entry| matches!(entry, Entry::Host(_));
        let (done, wanted) = rest.split_at(rest.len() - rest.iter().rev().take_while(is_host).count());
        let (done, wanted) = if matches!(done.last(), Some(Entry::Tool(_))) { (rest, &[][..]) } else { (done, wanted) };
        let wanted = wanted.iter().filter_map(|entry| match entry {
            Entry::Host(text) => {
                Some(format!("\n\n{FROM_HOST}\n{}", inert(&clip(&hide(text), HOST_TEXT.min(options.budget / 4)))))
            }
            _ => None,
        });
        let wanted: String = wanted.collect();
        let mut prompt = request.map_or(CARRY_ON, |request| &request.text).to_owned();
        for shown in request.iter().flat_map(|request| &request.shown) {
            prompt = format!("{prompt}\n\n{}", inert(&hide(shown)));
        }

        for text in request.iter().flat_map(|request| &request.context).filter(|_| options.context == Context::Full) {
            prompt = format!("{prompt}\n\nClaude Code adds:\n{}", inert(&clip(&hide(text), HOST_TEXT)));
        }

        let messages: Vec<_> = messages(earlier).collect();
        let left_out = messages.len().saturating_sub(options.messages);
        let mut draft = Draft {
            pinned,
            left_out,
            messages: messages[left_out..].iter().map(|entries| Lines::of(entries, options.context, hide)).collect(),
            progress: Lines::of(done, options.context, hide),
        };
        let room = options.budget.saturating_sub(len(&prompt) + len(&wanted));
        draft.shed(room);
        let left_out = draft.left_out;
        let (history, progress) = draft.finish(room);
        if let Some(progress) = progress {
            prompt =
                format!("{prompt}\n\nThis much is already done. Carry on from here, and do not repeat it:\n{progress}");
        }
        prompt += &wanted;
        Self { history, prompt, left_out, images: request.map(|request| request.images.clone()).unwrap_or_default() }
    }
}

/// Groups entries into messages: one prompt, or everything the assistant said and did in between.
pub fn messages(entries: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    entries.chunk_by(|a, b| a.prompt().is_none() && b.prompt().is_none())
}

/// One message as the replay would give it, after its role.
pub(crate) fn rendered(entries: &[Entry], context: Context, hide: Hide) -> String {
    let lines = Lines::of(entries, context, hide);
    format!("{}: {}", lines.role, lines.text())
}

/// `$imagegen` anywhere in a prompt loads that skill. In quoted history it must not.
pub fn inert(text: &str) -> String {
    text.replace("$imagegen", "%imagegen")
}

/// `input` with its strings masked before JSON escapes them, so that a placeholder stands for the secret itself.
fn hidden_strings(input: &Value, hide: Hide) -> Value {
    match input {
        Value::String(text) => hide(text).into(),
        Value::Array(items) => items.iter().map(|item| hidden_strings(item, hide)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name, hidden_strings(field, hide))).collect(),
        other => other.clone(),
    }
}

/// One message, with its tool outputs kept apart so that they can go first.
struct Lines {
    role: Role,
    lines: Vec<(String, Option<String>)>,
}

impl Lines {
    fn of(entries: &[Entry], context: Context, hide: Hide) -> Self {
        let cut = |text: &str, max| clip(&hide(text), max);
        let mut lines = Vec::new();
        for entry in entries {
            match entry {
                Entry::Prompt(prompt) => {
                    lines.push((hide(&prompt.text), None));
                    if !prompt.images.is_empty() {
                        lines.push((format!("[{} left out]", count(prompt.images.len(), "image")), None));
                    }
                    let shown = prompt.shown.iter().chain(&prompt.context).filter(|_| context == Context::Full);
                    lines.extend(shown.map(|text| ("[attached]".to_owned(), Some(cut(text, SHOWN_TEXT)))));
                }
                Entry::Host(text) => {
                    lines.push((
                        "[from Claude Code]".to_owned(),
                        (context == Context::Full).then(|| cut(text, HOST_TEXT)),
                    ));
                }
                Entry::Said { text, .. } => lines.push((hide(text), None)),
                Entry::Tool(call) => {
                    let name = if call.by == Speaker::Codex && call.name == CODEX_TOOL { "Codex" } else { &call.name };
                    let failed = if call.failed { ", failed" } else { "" };
                    lines.push(match context {
                        Context::Text => (format!("[tool {name}{failed}]"), None),
                        Context::Full => {
                            let input = cut(&hidden_strings(&call.input, hide).to_string(), TOOL_TEXT);
                            (format!("[tool {name}{failed}] {input}"), Some(cut(&call.output, TOOL_TEXT)))
                        }
                    });
                }
            }
        }
        let role = if entries.first().and_then(Entry::prompt).is_some() { Role::User } else { Role::Assistant };
        Self { role, lines }
    }

    fn text(&self) -> String {
        let lines = self.lines.iter().flat_map(|(line, output)| std::iter::once(line).chain(output));
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    fn cost(&self) -> usize {
        FRAME + len(&self.text())
    }
}

struct Draft {
    pinned: Vec<String>,
    left_out: usize,
    messages: Vec<Lines>,
    progress: Lines,
}

impl Draft {
    /// Drops old tool output, then old messages, until the draft fits `room` or only the last exchange is left.
    fn shed(&mut self, room: usize) {
        let pinned: usize = self.pinned.iter().map(|text| FRAME + len(text)).sum();
        let marker = 2 * FRAME;
        let mut size = pinned + marker + self.progress.cost() + self.messages.iter().map(Lines::cost).sum::<usize>();
        let lines = self.messages.iter_mut().chain([&mut self.progress]).flat_map(|message| &mut message.lines);
        for output in lines.filter_map(|(_, output)| output.as_mut()) {
            if size > room && len(output) > OUTPUT_CUT.len() {
                size -= len(output) - OUTPUT_CUT.len();
                OUTPUT_CUT.clone_into(output);
            }
        }
        while size > room && self.messages.len() > 2 {
            size -= self.messages.remove(0).cost();
            self.left_out += 1;
        }
    }

    /// The history and the progress, with the longest texts clipped alike if they still do not fit.
    fn finish(self, room: usize) -> (Vec<Message>, Option<String>) {
        let marker = (self.left_out > 0).then(|| format!("[{} left out]", count(self.left_out, "earlier message")));
        let pinned = self.pinned.into_iter().chain(marker).map(|text| Message { role: Role::User, text });
        let messages = self.messages.iter().map(|lines| Message { role: lines.role, text: lines.text() });
        let mut history: Vec<_> = pinned.chain(messages).collect();
        let progress = inert(&self.progress.text());

        let sizes: Vec<_> = history.iter().map(|message| len(&message.text)).chain([len(&progress)]).collect();
        let cap = fair_share(sizes.clone(), room.saturating_sub(FRAME * sizes.len()));
        for message in &mut history {
            message.text = clip(&message.text, cap);
        }
        history.retain(|message| !message.text.is_empty());
        (history, Some(clip(&progress, cap)).filter(|progress| !progress.is_empty()))
    }
}

/// The largest cap under which `sizes` add up to at most `room`.
fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (done, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - done);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}
