//! Whether unfinished work is taken up again, and at which reset.

use handoff::Speaker;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::messages::Source;
use crate::prelude::*;

/// Clocks differ, and a request at the very second of a reset may still be refused.
const SLACK: SignedDuration = SignedDuration::from_secs(5);
/// The host's own auto-continue comes about 100 s after Claude's reset. Ours steps in only if that has not.
const HOST_CONTINUES_WITHIN: SignedDuration = SignedDuration::from_mins(5);
/// Two readings of one reset can differ by this much.
const SAME_RESET: SignedDuration = SignedDuration::from_secs(2);
const RESETS_KEPT: usize = 16;

pub const PROMPT: &str = "A usage limit has reset, and the user is away. The work in this chat was left unfinished: \
    carry on with the user's request from where it stopped. If nothing is left that you may do, say so and stop.";

pub(super) const PROMPT_NOW: &str = "The user asks you to take up the work in this chat, which was left unfinished. A command \
    that was cut off may have done part of its work, so look before you run it again. If nothing is left, say so and stop.";

/// Opens each prompt by which a night has the user's request carried on.
pub const NIGHTS_OPENING: &str = "Nightshift, and not the user, says:";

/// The host puts words of its own around a plugin's prompt.
pub fn is_resume_prompt(text: &str) -> bool {
    [PROMPT, PROMPT_NOW, NIGHTS_OPENING].iter().any(|prompt| text.contains(prompt))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    pub reset: Timestamp,
    pub with: Speaker,
    /// The host has shown its limit, which arms its auto-continue.
    pub yields_to_host: bool,
}

impl Wake {
    pub(super) fn due(&self) -> Timestamp {
        self.reset.checked_add(if self.yields_to_host { HOST_CONTINUES_WITHIN } else { SLACK }).unwrap_or(self.reset)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Resume {
    /// The main lane's last run failed, left to-dos open, or did not say that it is done.
    pub main_is_unfinished: bool,
    /// A subagent has failed or a question has timed out, since the user last had the word.
    pub has_casualties: bool,
    /// The sources that were set aside when the work stopped for want of one.
    pub awaited: Vec<Source>,
    wake: Option<Wake>,
    used: Vec<Timestamp>,
}

impl Resume {
    pub(super) fn has_evidence(&self) -> bool {
        self.main_is_unfinished || self.has_casualties
    }

    pub(super) fn wake(&self) -> Option<Wake> {
        self.wake
    }

    /// Whether the work is to be taken up again, at a known time or not.
    pub(super) fn is_planned(&self) -> bool {
        self.wake.is_some() || !self.awaited.is_empty()
    }

    /// `with` can answer sooner than was thought.
    pub(super) fn hurry(&mut self, with: Speaker, now: Timestamp) {
        self.awaited.clear();
        self.wake = Some(Wake { reset: now, with, yields_to_host: false });
    }

    pub(super) fn cancel(&mut self) {
        self.awaited.clear();
        self.main_is_unfinished = false;
        self.has_casualties = false;
        self.wake = None;
    }

    /// Chooses the first of `resets` that has not been used. Returns it if the user has yet to hear of it.
    pub(super) fn plan(&mut self, resets: impl Iterator<Item = Wake>) -> Option<Wake> {
        let is_new = |wake: &Wake| self.used.iter().all(|used| used.duration_since(wake.reset).abs() > SAME_RESET);
        let wake = resets.filter(is_new).min_by_key(|wake| wake.reset).filter(|_| self.has_evidence());
        let earlier = core::mem::replace(&mut self.wake, wake);
        wake.filter(|wake| earlier.is_none_or(|earlier| earlier.reset != wake.reset))
    }

    /// Whether the time has come. It comes once.
    pub(super) fn take_due(&mut self, now: Timestamp) -> bool {
        let Some(wake) = self.wake.filter(|wake| now >= wake.due()) else { return false };
        self.used.drain(..self.used.len().saturating_sub(RESETS_KEPT));
        self.used.push(wake.reset);
        self.cancel();
        true
    }
}
