//! The word with which a stand-in says how the request stands. It is taken out of its text, so no user sees it.

use crate::prelude::*;

/// For the instructions of a run whose [`super::Terms::asks_status`] is set.
pub const STATUS_ORDERS: &str = "Whenever you end your turn, finish your message with one of these tags, which the user \
    does not see: <nightshift>done</nightshift> if all that was asked is done or answered; \
    <nightshift>waiting</nightshift> if you cannot go on without the user, or until something in the background ends; \
    <nightshift>unfinished</nightshift> otherwise. Never stop to ask whether to go on: go on.";

pub(super) const GO_ON: &str = "Claude Code itself, and not the user, says: you have ended your turn without saying that \
    the request is done. If any of it is left, go on with it now, and do not ask. A tool call that is written out as text \
    does nothing. If nothing is left that you can do, reply with the `nightshift` tag alone: done, or waiting.";

const TAGS: [(&str, Status); 3] = [
    ("<nightshift>done</nightshift>", Status::Done),
    ("<nightshift>waiting</nightshift>", Status::Waiting),
    ("<nightshift>unfinished</nightshift>", Status::Unfinished),
];
/// How often a stand-in is told to go on with no action in between, and how often in one run.
const NUDGES_IN_A_ROW: usize = 2;
const MAX_NUDGES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Done,
    Waiting,
    Unfinished,
}

#[derive(Default)]
pub(super) struct Closing {
    /// The message that is coming in.
    item: String,
    /// Its end, which may yet turn out to be a tag.
    held: String,
    /// What its newest message says.
    pub status: Option<Status>,
    /// It has been told to go on, and has neither said nor done anything since.
    pub awaits_reply: bool,
    nudges_in_a_row: usize,
    nudges: usize,
}

impl Closing {
    pub(super) fn is_in(&self, item: &str) -> bool {
        self.item == item
    }

    /// The part of `text` that is certain to be no tag. [`Self::end_message`] must come between two items.
    pub(super) fn hear(&mut self, item: &str, text: &str) -> String {
        if !self.is_in(item) {
            item.clone_into(&mut self.item);
            self.status = None;
        }
        self.awaits_reply &= text.trim().is_empty();
        self.held += text;
        for (tag, status) in TAGS {
            if let Some((before, after)) = self.held.split_once(tag) {
                self.held = format!("{}{after}", before.trim_end_matches('\n'));
                self.status = Some(status);
            }
        }
        let opens_tag = |at: &usize| TAGS.iter().any(|(tag, _)| tag.starts_with(&self.held[*at..]));
        let tag_at = self.held.match_indices('<').map(|(at, _)| at).find(opens_tag).unwrap_or(self.held.len());
        let certain = self.held[..tag_at].trim_end_matches('\n').len();
        self.held.drain(..certain).collect()
    }

    /// The item of the last message, and what was held back of it.
    pub(super) fn end_message(&mut self) -> (String, String) {
        (self.item.clone(), core::mem::take(&mut self.held).trim_end().to_owned())
    }

    pub(super) fn acted(&mut self) {
        self.status = None;
        self.awaits_reply = false;
        self.nudges_in_a_row = 0;
    }

    pub(super) fn is_nudged(&self) -> bool {
        self.nudges_in_a_row > 0
    }

    /// Whether it may be told to go on once more. That is then counted.
    pub(super) fn may_nudge(&mut self) -> bool {
        if self.nudges_in_a_row >= NUDGES_IN_A_ROW || self.nudges >= MAX_NUDGES {
            return false;
        }
        self.nudges_in_a_row += 1;
        self.nudges += 1;
        self.awaits_reply = true;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_hidden_however_the_stream_cuts_it_and_nothing_else_is() {
        for (text, shown, status) in [
            ("Prêt.\n\n<nightshift>done</nightshift>\n", "Prêt.", Some(Status::Done)),
            ("Which?<nightshift>waiting</nightshift> Say.", "Which? Say.", Some(Status::Waiting)),
            ("a < b, <status>done</status>\n\n  <night", "a < b, <status>done</status>\n\n  <night", None),
        ] {
            let characters: Vec<_> = text.chars().collect();
            for size in 1..=characters.len() {
                let mut closing = Closing::default();
                let heard: String =
                    characters.chunks(size).map(|it| closing.hear("", &String::from_iter(it))).collect();
                assert_eq!((&*(heard + &closing.end_message().1), closing.status), (shown, status), "{size}");
            }
        }
    }
}
