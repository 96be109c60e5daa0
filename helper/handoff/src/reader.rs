//! Reads Claude Code's messages into a [`Transcript`].
//!
//! The host puts words of its own on the user's side of the chat, with nothing in the message to mark them. They are
//! told from the user's by the host's other view of the chat, which lists only the rows that a person can see.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::markup::{self, Piece};
use crate::transcript::{Entry, Image, NoteSeen, Speaker, ToolCall, Transcript};
use crate::{ROW_PREFIX, mark};

/// `/nightshift` commands whose output is news to Codex too.
const NEWSWORTHY: &[&str] = &["undo", "redo", "review", "result", "apply"];
/// What the host puts in the assistant's mouth when a chat that was cut off is resumed.
const FILLER: &str = "No response requested.";

/// One message in the form of the Messages API, as the host hands it to a mod. Any JSON can be read as one.
#[derive(Debug)]
pub struct Row {
    is_assistants: bool,
    pub(crate) blocks: Vec<Block>,
    /// How many more blocks it has, of an unknown shape.
    unreadable: usize,
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A whole chat of `Value`s would take several times the memory, so each is let go before the next is read.
        let mut message = Value::deserialize(deserializer)?;
        let parts = match message.get_mut("content").map(Value::take) {
            Some(Value::String(text)) => vec![Some(Block::Text { text })],
            Some(Value::Array(parts)) => parts.into_iter().map(|part| serde_json::from_value(part).ok()).collect(),
            _ => vec![None],
        };
        let unreadable = parts.iter().filter(|part| part.is_none()).count();
        let mut blocks = Vec::with_capacity(parts.len());
        blocks.extend(parts.into_iter().flatten());
        // In a request to the model, the host's reminders can have a role of their own.
        for block in blocks.iter_mut().filter(|_| message["role"] == "system") {
            if let Block::Text { text } = block
                && !text.trim_start().starts_with("<system-reminder>")
            {
                *text = format!("<system-reminder>\n{text}\n</system-reminder>");
            }
        }
        Ok(Self { is_assistants: message["role"] == "assistant", blocks, unreadable })
    }
}

/// What the host's list of visible rows says of who wrote what.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authorship {
    /// The text of each of the user's rows.
    pub typed: Vec<String>,
    /// Whether the list is cut off at its old end.
    pub is_partial: bool,
    /// The tools' own outputs that look as if they held a reminder of the host's, by the id of the call.
    pub outputs: HashMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Block {
    Text {
        text: String,
    },
    Image {
        source: Image,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Value,
        is_error: Option<bool>,
    },
    /// A PDF.
    Document {
        #[serde(default)]
        source: Value,
    },
    #[serde(other)]
    Other,
}

pub(crate) fn read(rows: Vec<Row>, authorship: Option<&Authorship>) -> Transcript {
    let typed = authorship.iter().flat_map(|authorship| &authorship.typed).map(|text| text.trim()).collect();
    let mut reader = Reader { authorship, typed, ..Reader::default() };
    reader.is_listed = authorship.is_some_and(|authorship| !authorship.is_partial);
    for Row { is_assistants, blocks, unreadable } in rows {
        reader.transcript.unreadable += unreadable;
        if is_assistants { reader.assistant(blocks) } else { reader.user(blocks) }
    }
    reader.transcript
}

#[derive(Default)]
struct Reader<'a> {
    transcript: Transcript,
    authorship: Option<&'a Authorship>,
    typed: HashSet<&'a str>,
    /// Whether the list of visible rows reaches back to the message that is being read.
    is_listed: bool,
    /// Where each tool call stands in the entries, until its result comes.
    calls: HashMap<String, usize>,
    /// Whether Codex has spoken since the last prompt. A turn that Codex began, Codex finishes.
    codex_has_turn: bool,
    /// The slash command just before, as it was typed. A skill's or a prompt command's body follows it.
    command: Option<String>,
    is_command_newsworthy: bool,
    prompt_context: Vec<String>,
}

impl Reader<'_> {
    fn assistant(&mut self, blocks: Vec<Block>) {
        for block in blocks {
            let entries = &mut self.transcript.entries;
            match block {
                Block::Text { text } if text == FILLER => {}
                Block::Text { text } => {
                    let unmarked = mark::strip(&text);
                    self.codex_has_turn |= unmarked.is_some();
                    let by = if self.codex_has_turn { Speaker::Codex } else { Speaker::Claude };
                    entries.push(Entry::Said { by, text: unmarked.unwrap_or(&text).trim().to_owned() });
                }
                Block::ToolUse { id, name, input } => {
                    let is_row = id.starts_with(ROW_PREFIX);
                    let by = if self.codex_has_turn || is_row { Speaker::Codex } else { Speaker::Claude };
                    // After such a row, Claude is asked.
                    let hands_back = is_row && ["stopped", "left"].iter().any(|verb| input.get(verb).is_some());
                    self.codex_has_turn = by == Speaker::Codex && !hands_back;
                    self.transcript.is_wrapping_up &= !is_row;
                    self.calls.insert(id, entries.len());
                    entries.push(Entry::Tool(ToolCall { by, name, input, output: String::new(), failed: false }));
                }
                _ => {}
            }
        }
    }

    fn user(&mut self, blocks: Vec<Block>) {
        let before = self.transcript.entries.len();
        let has_results = blocks.iter().any(|block| matches!(block, Block::ToolResult { .. }));
        let mut images = Vec::new();
        let mut unsorted = Vec::new();
        let mut is_after_results = has_results;
        self.command = None;
        self.prompt_context = Vec::new();
        let was_wrapping_up = std::mem::take(&mut self.transcript.is_wrapping_up);
        for block in blocks {
            match block {
                Block::Text { text } => {
                    // What the user typed stays text, even where it looks like a reminder.
                    let (body, reminders) = if self.typed.contains(text.trim()) {
                        (&*text, Vec::new())
                    } else {
                        markup::split_reminders(&text)
                    };
                    let piece = markup::read_text(body, self.is_typed(body, is_after_results));
                    // An interrupt ends the turn, so the user may speak again in the same message.
                    is_after_results &= !body.starts_with("[Request interrupted");
                    self.codex_has_turn &= !matches!(piece, Piece::Prompt(_));
                    self.take(piece);
                    unsorted.extend(self.take_reminders(reminders));
                }
                Block::Image { source } if !source.data.is_empty() => images.push(source),
                Block::ToolResult { tool_use_id, content, is_error } => {
                    self.tool_result(&tool_use_id, content, is_error.unwrap_or(false));
                }
                _ => {}
            }
        }
        self.transcript.is_wrapping_up |=
            was_wrapping_up && self.transcript.entries[before..].iter().all(|entry| entry.prompt().is_none());
        let is_empty = self.transcript.entries.len() == before && !has_results;
        if is_empty && !images.is_empty() {
            self.transcript.push_prompt("(an image, with no text)");
            self.codex_has_turn = false;
        } else if is_empty && before > 0 && self.command.is_none() && self.transcript.shown.is_empty() {
            // The host has woken the model with nothing but reminders, as it does for a Stop hook's feedback.
            if !unsorted.is_empty() {
                self.transcript.entries.push(Entry::Host(unsorted.join("\n\n")));
            }
        }
        if let Some(Entry::Prompt(prompt)) =
            self.transcript.entries[before..].iter_mut().rfind(|entry| entry.prompt().is_some())
        {
            prompt.images = images;
            prompt.context = std::mem::take(&mut self.prompt_context);
            prompt.shown.append(&mut self.transcript.shown);
        }
    }

    fn is_typed(&mut self, text: &str, is_after_results: bool) -> bool {
        let text = text.trim();
        // A row's text is all of its blocks, joined.
        let is_part = || !is_after_results && self.command.is_none() && self.typed.iter().any(|row| row.contains(text));
        let is_found = !text.is_empty() && (self.typed.contains(text) || is_part());
        self.is_listed |= is_found;
        is_found || (!self.is_listed && !is_after_results && self.command.is_none())
    }

    fn tool_result(&mut self, id: &str, content: Value, failed: bool) {
        let text = match content {
            Value::String(text) => text,
            Value::Array(parts) => {
                parts.iter().map(|part| part["text"].as_str().unwrap_or("[not text]")).collect::<Vec<_>>().join("\n")
            }
            _ => String::new(),
        };
        // A file or a web page must not be able to pass for the user, by ending in a reminder of its own making.
        let own = self.authorship.and_then(|authorship| authorship.outputs.get(id)).map(|own| own.trim());
        let forged = own.map_or(0, |own| markup::split_reminders(own).1.len());
        let (output, reminders) = markup::split_reminders(&text);
        let call = self.calls.remove(id).and_then(|at| self.transcript.entries.get_mut(at));
        if let Some(Entry::Tool(call)) = call {
            call.output = own.filter(|_| forged > 0).unwrap_or(output).to_owned();
            call.failed = failed;
        }
        self.take_reminders(reminders.into_iter().skip(forged).collect());
    }

    /// Returns the reminders that are of no known kind.
    fn take_reminders(&mut self, reminders: Vec<&str>) -> Vec<String> {
        let mut unsorted = Vec::new();
        for reminder in reminders {
            match markup::read_reminder(reminder) {
                Piece::Noise => unsorted.push(reminder.to_owned()),
                piece => self.take(piece),
            }
        }
        unsorted
    }

    fn take(&mut self, piece: Piece) {
        let transcript = &mut self.transcript;
        match piece {
            Piece::Prompt(text) => transcript.push_prompt(text),
            Piece::Host(text) => match self.command.take() {
                Some(command) => {
                    transcript.shown.push(text.trim().to_owned());
                    transcript.push_prompt(&command);
                    self.codex_has_turn = false;
                }
                None => transcript.entries.push(Entry::Host(text.trim().to_owned())),
            },
            Piece::Shown(text) => transcript.shown.push(text),
            Piece::Summary(text) => transcript.summary = Some(text),
            Piece::Instructions(text) if !transcript.instructions.iter().any(|known| known == text) => {
                transcript.instructions.push(text.to_owned());
            }
            Piece::Note(text) => {
                let at = transcript.entries.len();
                transcript.notes.extend(markup::turns_in(text).map(|turns| NoteSeen { turns, at }));
            }
            Piece::Command { name, args } => {
                let word = args.split_whitespace().next().unwrap_or_default().to_lowercase();
                self.is_command_newsworthy = name == "/nightshift" && NEWSWORTHY.contains(&word.as_str());
                self.command = Some(format!("{name} {args}").trim().to_owned());
            }
            Piece::CommandOutput(text) => {
                if self.is_command_newsworthy {
                    transcript.shown.push(text.to_owned());
                }
                // A new goal starts a turn, so it is the user's request. The host's words about it follow.
                self.command.take_if(|command| !(command.starts_with("/goal ") && text.starts_with("Goal set")));
            }
            Piece::Background(text) if !transcript.background.iter().any(|known| known == text) => {
                transcript.background.push(text.to_owned());
            }
            Piece::PromptContext(text) => self.prompt_context.push(text.to_owned()),
            Piece::DeferredTools(names) => {
                transcript
                    .deferred_tools
                    .extend(names.lines().filter_map(|line| line.split([' ', ':']).next()).map(str::to_owned));
            }
            Piece::WrapUp => transcript.is_wrapping_up = true,
            Piece::Instructions(_) | Piece::Background(_) | Piece::Noise => {}
        }
    }
}

impl Transcript {
    /// With no word from the host on who wrote what. Any text beside a tool's result then counts as the host's.
    pub fn read(rows: Vec<Row>) -> Self {
        read(rows, None)
    }

    pub fn read_by(rows: Vec<Row>, authorship: &Authorship) -> Self {
        read(rows, Some(authorship))
    }
}
