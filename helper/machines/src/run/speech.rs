//! Turns Codex's messages into text to show. Shown text cannot be taken back, so a retried answer is matched to it.

use handoff::text::printable;

use crate::prelude::*;

#[derive(Default)]
pub(super) struct Speech {
    item: String,
    /// The current message so far.
    message: String,
    /// What a failed attempt had shown, while its retry still says the same.
    shown: Option<String>,
    is_retrying: bool,
    /// What stands before a retry that differs.
    preface: &'static str,
}

impl Speech {
    pub(super) fn retrying(&mut self) {
        self.is_retrying = true;
        self.preface = "*(The connection dropped, and the answer starts again.)*\n\n";
    }

    /// It is asked to go on, and may only say the same again.
    pub(super) fn nudged(&mut self) {
        self.is_retrying = true;
        self.preface = "";
    }

    /// An action has come between the last message and the next.
    pub(super) fn acted(&mut self) {
        self.is_retrying = false;
        self.shown = None;
    }

    pub(super) fn last_message(&self) -> &str {
        &self.message
    }

    /// The part of `text` that is to be shown. A new message starts with a blank line.
    pub(super) fn hear(&mut self, item: &str, text: &str) -> String {
        let text = printable(text);
        let mut lead = "";
        if item != self.item {
            item.clone_into(&mut self.item);
            let previous = core::mem::take(&mut self.message);
            let previous = self.shown.take().unwrap_or(previous);
            self.shown =
                Some(previous).filter(|previous| core::mem::take(&mut self.is_retrying) && !previous.is_empty());
            lead = "\n\n";
        }
        self.message += &text;
        match self.shown.take() {
            None => format!("{lead}{text}"),
            Some(shown) if shown.starts_with(&self.message) => {
                self.shown = Some(shown);
                String::new()
            }
            Some(shown) => match self.message.strip_prefix(&shown) {
                Some(rest) => rest.to_owned(),
                None => format!("\n\n{}{}", self.preface, self.message),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(attempts: &[&[&str]]) -> String {
        let mut speech = Speech::default();
        let mut shown = String::new();
        for (item, deltas) in attempts.iter().enumerate() {
            for delta in *deltas {
                shown += &speech.hear(&item.to_string(), delta);
            }
            speech.retrying();
        }
        shown.trim().to_owned()
    }

    #[test]
    fn a_retried_answer_is_shown_once() {
        assert_eq!(shown(&[&["one ", "two "], &["one "], &["on", "e two th", "ree"]]), "one two three");
    }

    #[test]
    fn a_retry_that_differs_is_marked_and_shown_whole() {
        assert_eq!(
            shown(&[&["one two"], &["one ", "or none"]]),
            "one two\n\n*(The connection dropped, and the answer starts again.)*\n\none or none"
        );
    }
}
