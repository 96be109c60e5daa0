//! The chat, read out of Claude Code's rows.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::markup;
use crate::turn_id::TurnId;

/// A pasted image.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Image {
    pub media_type: String,
    /// Base64.
    pub data: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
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
    /// What hooks and plan mode added to it.
    pub context: Vec<String>,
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
    Said {
        by: Speaker,
        text: String,
    },
    Tool(ToolCall),
    /// What Claude Code itself has told the model, such as a skill's body or a Stop hook's feedback.
    Host(String),
}

impl Entry {
    /// Who said or did this; nobody for the user's entries and the host's.
    pub fn speaker(&self) -> Option<Speaker> {
        match self {
            Self::Prompt(_) | Self::Host(_) => None,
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
    pub turns: std::ops::RangeInclusive<TurnId>,
    /// How many entries came before it.
    pub at: usize,
}

/// How far into a chat a Codex thread has been told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub(crate) entries: usize,
    digest: String,
}

/// The chat as it stands now: after any compaction or rewind, and without the host's markup.
#[derive(Clone, Debug, Default)]
pub struct Transcript {
    pub entries: Vec<Entry>,
    pub summary: Option<String>,
    /// The `CLAUDE.md` files and the memory that Claude was given.
    pub instructions: Vec<String>,
    /// What else holds for the whole chat: the skills, the kinds of agent, and what SessionStart hooks said.
    pub background: Vec<String>,
    /// The tools that ToolSearch can load.
    pub deferred_tools: Vec<String>,
    /// Claude Code has told Claude to wrap up since the last prompt, and Codex has not taken over yet.
    pub is_wrapping_up: bool,
    /// What the user has shown since the last prompt. It goes with the next one.
    pub shown: Vec<String>,
    pub(crate) notes: Vec<NoteSeen>,
    /// How many messages or parts of them had a shape that is not known, and were left out.
    pub unreadable: usize,
}

impl Transcript {
    /// Adds a prompt that has not reached the host's transcript.
    pub fn push_prompt(&mut self, text: &str) {
        let shown = std::mem::take(&mut self.shown);
        self.entries.push(Entry::Prompt(Prompt {
            text: text.to_owned(),
            images: Vec::new(),
            shown,
            context: Vec::new(),
        }));
    }

    /// A copy that says `why` in the place of each output that is `withheld`. Nothing if there is no such call.
    pub fn without_results(&self, withheld: impl Fn(&ToolCall) -> bool, why: &str) -> Option<Self> {
        let is_withheld = |entry: &Entry| matches!(entry, Entry::Tool(call) if withheld(call));
        let mut copy = self.entries.iter().any(is_withheld).then(|| self.clone())?;
        for entry in &mut copy.entries {
            if let Entry::Tool(call) = entry
                && withheld(call)
            {
                call.output = format!("[left out, since {why}]");
            }
        }
        Some(copy)
    }

    /// Gives the stand-in those of its `answers` that stand in the chat without its mark.
    pub fn credit(&mut self, answers: &[&str]) {
        for entry in &mut self.entries {
            if let Entry::Said { by, text } = entry
                && answers.iter().any(|answer| !answer.is_empty() && text.ends_with(answer.trim()))
            {
                *by = Speaker::Codex;
            }
        }
    }

    /// The newest prompt.
    pub fn request(&self) -> Option<&Prompt> {
        self.entries.iter().rev().find_map(Entry::prompt)
    }

    /// The newest entry that was not the assistant's, if it is text: the user's prompt, or the host's own.
    pub fn cue(&self) -> Option<&str> {
        self.entries.iter().rev().find_map(|entry| match entry {
            Entry::Prompt(Prompt { text, .. }) | Entry::Host(text) => Some(text.as_str()),
            _ => None,
        })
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
            | Entry::Host(text)
            | Entry::Tool(ToolCall { name: text, .. })) = entry;
            hash.update([0]);
            hash.update(text.trim());
        }
        format!("{:x}", hash.finalize())
    }
}

/// Codex's summary, worded so that it is later read back as one.
pub fn summary_message(summary: &str) -> String {
    format!("{}. A stand-in wrote this summary of it:\n\n{summary}", markup::SUMMARY_OPENING)
}
