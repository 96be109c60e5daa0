//! The chat, read out of Claude Code's rows.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::markup::{self, Piece};
use crate::{CODEX_MARK, ROW_PREFIX};

/// `/nightshift` commands whose output is news to Codex too.
const NEWSWORTHY: &[&str] = &["undo"];

/// One message in the form of the Messages API, as the host hands it to a mod.
#[derive(Debug, Deserialize)]
pub struct Row {
    role: String,
    content: Vec<Block>,
}

/// Flat rather than a tagged enum, so that unknown kinds parse and large rows are not buffered twice.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    id: String,
    name: String,
    input: Value,
    tool_use_id: String,
    content: Value,
    is_error: Option<bool>,
    source: Option<Image>,
}

/// A pasted image.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Image {
    pub media_type: String,
    /// Base64.
    pub data: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum Speaker {
    Claude,
    Codex,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
    /// Mentioned files and `!` commands that came with the prompt.
    pub shown: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub by: Speaker,
    pub name: String,
    pub input: Value,
    pub output: String,
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Prompt(Prompt),
    Said { by: Speaker, text: String },
    Tool(ToolCall),
}

impl Entry {
    /// Who said or did this; nobody for the user's entries.
    pub fn speaker(&self) -> Option<Speaker> {
        match self {
            Self::Prompt(_) => None,
            Self::Said { by, .. } | Self::Tool(ToolCall { by, .. }) => Some(*by),
        }
    }

    pub fn prompt(&self) -> Option<&Prompt> {
        match self {
            Self::Prompt(prompt) => Some(prompt),
            _ => None,
        }
    }
}

/// A hand-back note that stands in the chat.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NoteSeen {
    pub turns: std::ops::RangeInclusive<u64>,
    /// How many entries came before it.
    pub at: usize,
}

/// How far into a chat a Codex thread has been told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    entries: usize,
    digest: String,
}

/// The chat as it stands now: after any compaction or rewind, and without the host's markup.
#[derive(Clone, Debug, Default)]
pub struct Transcript {
    pub entries: Vec<Entry>,
    pub summary: Option<String>,
    /// The `CLAUDE.md` files that Claude was given.
    pub instructions: Vec<String>,
    /// What the user has shown since the last prompt. It goes with the next one.
    pub shown: Vec<String>,
    pub(crate) notes: Vec<NoteSeen>,
}

impl Transcript {
    pub fn read(rows: Vec<Row>) -> Self {
        let mut reader = Reader::default();
        for row in rows {
            if row.role == "assistant" { reader.assistant(row.content) } else { reader.user(row.content) }
        }
        reader.transcript
    }

    /// Adds a prompt that has not reached the host's transcript.
    pub fn push_prompt(&mut self, text: &str) {
        let shown = std::mem::take(&mut self.shown);
        self.entries.push(Entry::Prompt(Prompt { text: text.to_owned(), images: Vec::new(), shown }));
    }

    /// The newest prompt.
    pub fn request(&self) -> Option<&Prompt> {
        self.entries.iter().rev().find_map(Entry::prompt)
    }

    pub fn end(&self) -> Position {
        Position { entries: self.entries.len(), digest: self.digest(&self.entries) }
    }

    /// What a thread that was told up to `seen` has still to hear, or nothing if the chat no longer holds what it
    /// was told: after a rewind, a compaction, or an interrupt that took the prompt back.
    pub fn since(&self, seen: &Position) -> Option<&[Entry]> {
        let (told, rest) = self.entries.split_at_checked(seen.entries)?;
        let own = rest.iter().take_while(|entry| entry.speaker() == Some(Speaker::Codex)).count();
        (self.digest(told) == seen.digest).then(|| &rest[own..])
    }

    /// Leaves out tool inputs and outputs, which the host trims as they age.
    fn digest(&self, entries: &[Entry]) -> String {
        let mut hash = Sha256::new_with_prefix(self.summary.as_deref().unwrap_or_default().trim());
        for entry in entries {
            let (Entry::Prompt(Prompt { text, .. })
            | Entry::Said { text, .. }
            | Entry::Tool(ToolCall { name: text, .. })) = entry;
            hash.update([0]);
            hash.update(text.trim());
        }
        format!("{:x}", hash.finalize())
    }
}

/// Codex's summary, worded so that it is later read back as one.
pub fn summary_message(summary: &str) -> String {
    format!("{}. Codex wrote this summary of it:\n\n{summary}", markup::SUMMARY_OPENING)
}

#[derive(Default)]
struct Reader {
    transcript: Transcript,
    /// Where each tool call stands in the entries, until its result comes.
    calls: HashMap<String, usize>,
    /// Whether Codex has spoken since the last prompt. A turn that Codex began, Codex finishes.
    codex_has_turn: bool,
    newsworthy_command: bool,
}

impl Reader {
    fn assistant(&mut self, blocks: Vec<Block>) {
        for block in blocks {
            let entries = &mut self.transcript.entries;
            let unmarked = block.text.strip_prefix(CODEX_MARK);
            self.codex_has_turn |= unmarked.is_some() || block.id.starts_with(ROW_PREFIX);
            let by = if self.codex_has_turn { Speaker::Codex } else { Speaker::Claude };
            match block.kind.as_str() {
                "text" => entries.push(Entry::Said { by, text: unmarked.unwrap_or(&block.text).trim().to_owned() }),
                "tool_use" => {
                    // After such a row, Claude is asked.
                    let hands_back = ["stopped", "left"].iter().any(|verb| block.input.get(verb).is_some());
                    self.codex_has_turn &= !(block.id.starts_with(ROW_PREFIX) && hands_back);
                    self.calls.insert(block.id, entries.len());
                    let (name, input) = (block.name, block.input);
                    entries.push(Entry::Tool(ToolCall { by, name, input, output: String::new(), failed: false }));
                }
                _ => {}
            }
        }
    }

    fn user(&mut self, blocks: Vec<Block>) {
        let before = self.transcript.entries.len();
        let mut images = Vec::new();
        for block in blocks {
            match block.kind.as_str() {
                "text" => {
                    let (body, reminders) = markup::split_reminders(&block.text);
                    let piece = markup::read_text(body);
                    self.codex_has_turn &= !matches!(piece, Piece::Prompt(_));
                    self.take(piece);
                    self.take_reminders(reminders);
                }
                "image" => images.extend(block.source.filter(|image| !image.data.is_empty())),
                "tool_result" => self.tool_result(block),
                _ => {}
            }
        }
        if !images.is_empty() && self.transcript.entries.len() == before {
            self.transcript.push_prompt("(an image, with no text)");
            self.codex_has_turn = false;
        }
        if let Some(Entry::Prompt(prompt)) = self.transcript.entries[before..].last_mut() {
            prompt.images = images;
            prompt.shown.append(&mut self.transcript.shown);
        }
    }

    fn tool_result(&mut self, block: Block) {
        let text = match block.content {
            Value::String(text) => text,
            Value::Array(parts) => {
                parts.iter().map(|part| part["text"].as_str().unwrap_or("[not text]")).collect::<Vec<_>>().join("\n")
            }
            _ => String::new(),
        };
        let (output, reminders) = markup::split_reminders(&text);
        let call = self.calls.remove(&block.tool_use_id).and_then(|at| self.transcript.entries.get_mut(at));
        if let Some(Entry::Tool(call)) = call {
            call.output = output.to_owned();
            call.failed = block.is_error.unwrap_or(false);
        }
        self.take_reminders(reminders);
    }

    fn take_reminders(&mut self, reminders: Vec<&str>) {
        for reminder in reminders {
            self.take(markup::read_reminder(reminder));
        }
    }

    fn take(&mut self, piece: Piece) {
        let transcript = &mut self.transcript;
        match piece {
            Piece::Prompt(text) => transcript.push_prompt(text),
            Piece::Shown(text) => transcript.shown.push(text),
            Piece::Summary(text) => transcript.summary = Some(text),
            Piece::Instructions(text) if !transcript.instructions.iter().any(|known| known == text) => {
                transcript.instructions.push(text.to_owned());
            }
            Piece::Note(text) => {
                let at = transcript.entries.len();
                transcript.notes.extend(crate::note::turns_in(text).map(|turns| NoteSeen { turns, at }));
            }
            Piece::Command { name, args } => {
                let word = args.split_whitespace().next().unwrap_or_default().to_lowercase();
                self.newsworthy_command = name == "/nightshift" && NEWSWORTHY.contains(&word.as_str());
            }
            Piece::CommandOutput(text) if self.newsworthy_command => transcript.shown.push(text.to_owned()),
            Piece::Instructions(_) | Piece::CommandOutput(_) | Piece::Noise => {}
        }
    }
}
