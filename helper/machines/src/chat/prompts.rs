//! The prompts that Nightshift submits. Only its text tells such a prompt from the user's own when its turn begins.

use alloc::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::messages::{Effect, Origin, Pick, Private, Seen};
use crate::prelude::*;

/// Several `/codex` can be queued behind one another.
const MAX_ASKED: usize = 32;
const MAX_WAITING: usize = 200;
/// With no turn running, a prompt that has not come back by now was dropped: by Esc, or by another plugin.
const LOST_AFTER: SignedDuration = SignedDuration::from_secs(15);

/// What `/codex` has submitted. It is stored, so a prompt is known by its digest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Asked {
    waiting: Vec<(String, Pick)>,
    /// The turn that the last of them has begun.
    running: Option<(String, Pick)>,
}

impl Asked {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.running.is_none()
    }

    pub(super) fn add(&mut self, prompt: &Private, pick: Pick) {
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_ASKED));
        self.waiting.push((digest(prompt), pick));
    }

    /// What the user has picked, if `turn` answers a `/codex`. `request` is given for a turn's first step.
    pub(super) fn recognise(&mut self, turn: &str, request: Option<&Private>) -> Option<Pick> {
        self.running.take_if(|(running, _)| running != turn);
        let wanted = request.filter(|_| self.running.is_none()).map(digest);
        if let Some(at) = self.waiting.iter().position(|(asked, _)| Some(asked) == wanted.as_ref()) {
            self.running = Some((turn.to_owned(), self.waiting.remove(at).1));
        }
        self.running.as_ref().map(|(_, pick)| pick.clone())
    }

    pub(super) fn ended(&mut self, turn: &str) {
        self.running.take_if(|(running, _)| running == turn);
    }
}

fn digest(prompt: &Private) -> String {
    format!("{:.32x}", Sha256::digest(prompt.0.trim()))
}

/// Turns that Nightshift itself starts. They are submitted one at a time, since the host would merge a queue of them.
#[derive(Clone, Debug, Default)]
pub(super) struct OwnTurns {
    waiting: VecDeque<(Private, Origin)>,
    submitted: Option<(Private, Origin, Timestamp)>,
}

impl OwnTurns {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.submitted.is_none()
    }

    /// Gives the prompt back if too many are waiting.
    pub(super) fn add(&mut self, prompt: Private, origin: Origin) -> Result<(), Private> {
        if self.waiting.len() >= MAX_WAITING {
            return Err(prompt);
        }
        self.waiting.push_back((prompt, origin));
        Ok(())
    }

    pub(super) fn recognise(&mut self, seen: &Seen) -> Option<Origin> {
        let is_it = |(prompt, origin, _): &mut (Private, Origin, Timestamp)| {
            if is_users(origin) {
                seen.request.0.trim() == prompt.0.trim()
            } else {
                // The host puts a frame around what is not the user's.
                seen.cue.0.contains(prompt.0.trim())
            }
        };
        self.submitted.take_if(is_it).map(|(_, origin, _)| origin)
    }

    /// A turn is under way, so the prompt that was submitted cannot have come back yet.
    pub(super) fn hold(&mut self, now: Timestamp) {
        if let Some((.., submitted_at)) = &mut self.submitted {
            *submitted_at = now;
        }
    }

    /// When [`Self::submit_next`] has something to do.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        match &self.submitted {
            Some((.., submitted_at)) => submitted_at.checked_add(LOST_AFTER).ok(),
            None => self.waiting.front().map(|_| now),
        }
    }

    pub(super) fn forget_lost(&mut self, now: Timestamp) {
        self.submitted.take_if(|(.., submitted_at)| now.duration_since(*submitted_at) >= LOST_AFTER);
    }

    /// Call this only between turns.
    pub(super) fn submit_next(&mut self, now: Timestamp) -> Option<Effect> {
        if self.submitted.is_some() {
            return None;
        }
        let (prompt, origin) = self.waiting.pop_front()?;
        let as_user = is_users(&origin);
        self.submitted = Some((prompt.clone(), origin, now));
        Some(Effect::Submit { prompt, as_user })
    }
}

fn is_users(origin: &Origin) -> bool {
    matches!(origin, Origin::Spoken(_) | Origin::Heard(_))
}
