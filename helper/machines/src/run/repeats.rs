//! Tells when a model is going round in a loop: it does or says one thing again and again, and nothing new in between.

use alloc::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use standin::{Action, Finished, ToolCall};

use crate::prelude::*;

const WARN_AT: u32 = 3;
const STOP_AT: u32 = 8;
/// What may be a look at something that moves by itself is borne this many times as long.
const PATIENCE: u32 = 8;
const MAX_KNOWN: usize = 1_000;
/// A command with one of these words in it waits for something.
const WAITING_WORDS: &[&str] = &["sleep", "wait", "watch"];
const WAITING_TOOLS: &[&str] = &["Monitor", "TaskOutput", "GetTask", "Poll", "ScheduleWakeup", "a pause of"];
/// In bytes: a longer stretch with no full stop counts as a sentence, and a shorter one, such as `}`, does not.
const LONGEST_SENTENCE: usize = 200;
const SHORTEST_SENTENCE: usize = 8;

pub(super) const WARNING: &str = "Claude Code adds: you have made this same call several times, with the same result and \
    nothing new in between. Do not repeat it: do something else, or say what is in the way and stop. If you are waiting \
    for something, put a `sleep` in the command. More repeats will end your turn.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Harmless,
    Suspect,
    Loop,
}

/// One action, and what has come of it.
pub(super) struct Deed {
    /// What was asked for, without a command's description, which a model words anew each time.
    pub gist: String,
    outcome: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Work,
    /// The same call may well have another effect each time, as a scroll has, or be a look at work in the background.
    Look,
    /// It waits, or its effect is unknown. Either way, what comes next may differ.
    Break,
}

impl Deed {
    /// `has_background` if something that the run has started may be going on.
    pub(super) fn of_call(call: &ToolCall, output: &str, has_failed: bool, has_background: bool) -> Self {
        let ToolCall { tool, arguments, .. } = call;
        let mut deed = match arguments["command"].as_str().or(arguments["cmd"].as_str()) {
            Some(command) if tool == "Bash" => Self::of_command(command, output, has_failed),
            _ => Self::of_tool(tool, arguments, output, has_failed),
        };
        // An MCP server's tool may act on a world of its own.
        if deed.kind == Kind::Work && !has_failed && (has_background || tool.contains("__")) {
            deed.kind = Kind::Look;
        }
        deed
    }

    /// For an action with the stand-in's own tools.
    pub(super) fn of_row(Finished { action, status, exit_code, output, .. }: &Finished) -> Self {
        let has_failed = status != "completed" || exit_code.is_some_and(|code| code != 0);
        let mut deed = match action {
            Action::Command(command) => return Self::of_command(command, output, has_failed),
            Action::Tool { name, input } => Self::of_tool(name, input, output, has_failed),
            Action::Edit(_) | Action::Image => Self::new(format!("{action:?}"), output, has_failed, Kind::Work),
        };
        match action {
            _ if has_failed || deed.kind == Kind::Break => {}
            Action::Edit(edits) if edits.iter().all(|edit| !edit.diff.is_empty()) => {}
            Action::Tool { .. } => deed.kind = Kind::Look,
            _ => deed.kind = Kind::Break,
        }
        deed
    }

    fn of_command(command: &str, output: &str, has_failed: bool) -> Self {
        let is_apart = |sign: char| sign.is_whitespace() || ";&|()`'\"".contains(sign);
        let waits = command.split(is_apart).any(|word| WAITING_WORDS.contains(&word.trim_start_matches('-')));
        Self::new(command.to_owned(), output, has_failed, if waits { Kind::Break } else { Kind::Work })
    }

    fn of_tool(name: &str, input: &impl core::fmt::Display, output: &str, has_failed: bool) -> Self {
        let kind = if WAITING_TOOLS.contains(&name) { Kind::Break } else { Kind::Work };
        Self::new(format!("{name} {input}"), output, has_failed, kind)
    }

    /// Times and process ids differ between runs of one failure. In a success a number may be the progress.
    fn new(gist: String, output: &str, has_failed: bool, kind: Kind) -> Self {
        let outcome = if has_failed {
            output.replace(|sign: char| sign.is_ascii_digit(), "")
        } else {
            output.split_whitespace().filter(|word| !is_time(word)).collect()
        };
        Self { gist, outcome, kind }
    }
}

/// Such as `(0.12s)`, `31ms` or `02:14:07`.
fn is_time(word: &str) -> bool {
    let word = word.trim_matches(|sign: char| !sign.is_alphanumeric());
    let number = word.strip_suffix("ms").or(word.strip_suffix('s')).unwrap_or(word);
    let is_number = number.chars().all(|sign| sign.is_ascii_digit() || ".:-TZ".contains(sign));
    is_number && (number != word || number.contains(['.', ':']))
}

#[derive(Default)]
pub(super) struct Repeats {
    deeds: Counts,
    sentences: Counts,
    /// The sentence that is coming in.
    sentence: String,
}

impl Repeats {
    pub(super) fn did(&mut self, deed: &Deed) -> Repeat {
        let times = match deed.kind {
            Kind::Work => self.deeds.count(&[&deed.gist, &deed.outcome]),
            Kind::Look => self.deeds.count(&[&deed.gist, &deed.outcome]) / PATIENCE,
            Kind::Break => {
                self.deeds.since_new.clear();
                0
            }
        };
        match times {
            STOP_AT.. => Repeat::Loop,
            WARN_AT.. => Repeat::Suspect,
            _ => Repeat::Harmless,
        }
    }

    /// An action has come between what it has said and what it will say.
    pub(super) fn acted(&mut self) {
        self.sentences = Counts::default();
    }

    /// Takes more of what it says or thinks. Returns the sentence that it is stuck on, if it is.
    pub(super) fn said(&mut self, text: &str) -> Option<String> {
        for sign in text.chars() {
            self.sentence.push(sign);
            if !".!?。\n".contains(sign) && self.sentence.len() < LONGEST_SENTENCE {
                continue;
            }
            let sentence = core::mem::take(&mut self.sentence);
            let sentence = sentence.trim();
            let has_words = sentence.len() >= SHORTEST_SENTENCE && sentence.contains(char::is_alphabetic);
            if has_words && self.sentences.count(&[sentence]) >= STOP_AT * PATIENCE {
                return Some(sentence.to_owned());
            }
        }
        None
    }
}

#[derive(Default)]
struct Counts {
    known: BTreeSet<[u8; 32]>,
    since_new: BTreeMap<[u8; 32], u32>,
}

impl Counts {
    /// How often this has come since anything last came for the first time.
    fn count(&mut self, parts: &[&str]) -> u32 {
        let digest = Sha256::digest(parts.join("\0")).into();
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        if self.known.insert(digest) {
            self.since_new.clear();
        }
        let count = self.since_new.entry(digest).or_default();
        *count += 1;
        *count
    }
}
