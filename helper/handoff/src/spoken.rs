//! A call's speech, sorted into what goes into the chat: exchanges, and tasks for one of the agents.

use std::sync::LazyLock;

use regex::Regex;

use crate::Speaker;
use crate::text::{as_prompt, clip, printable};

const MAX_WORDS: usize = 20_000;

/// Transcribers also hear "Claude" as "Claud" and "Clod". "Cloud" is a word of its own, and is left alone.
static FOR_CLAUDE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let passing = r"(pass|hand|give|send|forward)\b[^.?!]{0,40}\bto|ask|tell|let|have";
    Regex::new(&format!(r"(?i)(?<not>\b(don['’]?t|not|never)\s+)?\b({passing})[\s,]+(claude?|clod)\b(?<own>['’]s)?"))
        .ok()
});

#[derive(Clone, Debug, PartialEq)]
pub enum Spoken {
    /// The voice has answered by itself.
    Exchange {
        words: String,
        reply: String,
    },
    Task {
        prompt: String,
        by: Speaker,
    },
}

impl Spoken {
    /// What stands in the chat as the user's.
    pub fn prompt(&self) -> &str {
        let (Self::Exchange { words: text, .. } | Self::Task { prompt: text, .. }) = self;
        text
    }
}

/// What has been said since the last exchange.
#[derive(Debug, Default)]
pub struct Listener {
    words: String,
    /// The user's unfinished sentence.
    partial: String,
    /// A task has taken that sentence, so its end is no new one.
    is_taken: bool,
    reply: String,
}

impl Listener {
    pub fn hearing_user(&mut self, text: &str) {
        self.partial = clip(&(std::mem::take(&mut self.partial) + text), MAX_WORDS);
    }

    pub fn heard_user(&mut self, text: &str) {
        self.partial.clear();
        if !std::mem::take(&mut self.is_taken) {
            append(&mut self.words, text);
        }
    }

    /// Speech that answers nothing is a filler, or the reading of an answer that the chat has already.
    pub fn heard_voice(&mut self, text: &str) {
        if !self.words.is_empty() {
            append(&mut self.reply, text);
        }
    }

    pub fn has_reply(&self) -> bool {
        !self.reply.is_empty()
    }

    /// The voice has handed over `task`. `work` is the Work switch.
    pub fn task(&mut self, task: &str, work: Speaker) -> Option<Spoken> {
        let Self { mut words, partial, .. } = std::mem::take(self);
        self.is_taken = !partial.is_empty();
        append(&mut words, &partial);
        let task = printable(task.trim());
        let by = if names_claude(&words) || names_claude(&task) { Speaker::Claude } else { work };
        let prompt = match () {
            () if task.is_empty() || words.to_lowercase().contains(&task.to_lowercase()) => words,
            () if words.is_empty() => task,
            () => format!("{words}\n\nThe task, as the voice put it: {task}"),
        };
        (!prompt.is_empty()).then(|| Spoken::Task { prompt: as_prompt(prompt), by })
    }

    /// Closes an exchange for which no task has come. A request for Claude is one even if the voice did not say so.
    pub fn exchange(&mut self) -> Option<Spoken> {
        let words = as_prompt(std::mem::take(&mut self.words));
        let reply = std::mem::take(&mut self.reply);
        match words.is_empty() {
            true => None,
            false if names_claude(&words) => Some(Spoken::Task { prompt: words, by: Speaker::Claude }),
            false => Some(Spoken::Exchange { words, reply }),
        }
    }
}

/// `answer` for reading out: without its code, and cut at a sentence to fit `max` bytes.
pub fn for_speech(answer: &str, max: usize) -> String {
    const MORE: &str = " The rest is in the chat.";
    let prose = crate::mark::strip(answer).unwrap_or(answer).split("```").step_by(2);
    let prose = prose
        .collect::<Vec<_>>()
        .join(" (code, in the chat) ")
        .replace("**", "")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if prose.len() <= max {
        return prose;
    }
    let start = &prose[..prose.floor_char_boundary(max.saturating_sub(MORE.len()))];
    format!("{}{MORE}", start.rfind(". ").filter(|end| *end > max / 2).map_or(start, |end| &start[..=end]))
}

fn names_claude(text: &str) -> bool {
    let asks = |found: regex::Captures| found.name("not").is_none() && found.name("own").is_none();
    FOR_CLAUDE.as_ref().is_some_and(|pattern| pattern.captures_iter(text).any(asks))
}

fn append(said: &mut String, more: &str) {
    *said = clip(format!("{said} {}", printable(more).trim()).trim(), MAX_WORDS);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claude_is_named_as_people_say_it() {
        for text in ["Pass this to Claude.", "hand the whole thing over to claud", "Ask Claude why", "let Claude do it"]
        {
            assert!(names_claude(text), "{text}");
        }
        for text in [
            "What did Claude change?",
            "Don't pass this to Claude",
            "send it to cloud storage",
            "Have Claude's tests passed?",
        ] {
            assert!(!names_claude(text), "{text}");
        }
    }

    #[test]
    fn a_task_that_overtakes_its_sentence_lands_once() {
        let mut listener = Listener::default();
        listener.hearing_user("List the files");
        let task = listener.task("list the files", Speaker::Codex);
        assert_eq!(task, Some(Spoken::Task { prompt: "List the files".into(), by: Speaker::Codex }));
        listener.heard_user("List the files.");
        listener.heard_voice("On it.");
        assert_eq!(listener.exchange(), None);
    }

    #[test]
    fn speech_is_never_a_command() {
        let mut listener = Listener::default();
        listener.heard_user("/clear");
        assert_eq!(listener.exchange().unwrap().prompt(), "“/clear”");
    }

    #[test]
    fn a_long_answer_is_cut_at_a_sentence_and_its_code_is_left_out() {
        let spoken = for_speech(&format!("Run ```ls``` now. {}", "Très bien. ".repeat(500)), 200);
        assert!(
            spoken.starts_with("Run (code, in the chat) now.") && spoken.ends_with("bien. The rest is in the chat.")
        );
        assert!(spoken.len() <= 200);
    }
}
