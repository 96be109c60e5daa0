//! Turns that Nightshift itself starts. They are submitted one at a time, since the host would merge a queue of them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use handoff::Transcript;
use handoff::spoken::Spoken;

use super::Serve;
use super::reviews::Gate;
use crate::protocol::Event;

const MAX_WAITING: usize = 200;
/// With no turn running, a prompt that has not come back by now was dropped: by Esc, or by another plugin.
const LOST_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub enum Item {
    Spoken(Spoken),
    /// The review gate's, for Claude.
    Findings {
        prompt: String,
        gate: Gate,
    },
}

impl Item {
    fn prompt(&self) -> &str {
        match self {
            Self::Spoken(spoken) => spoken.prompt(),
            Self::Findings { prompt, .. } => prompt,
        }
    }
}

#[derive(Default)]
pub struct Agenda {
    waiting: VecDeque<Item>,
    submitted: Option<(Item, Instant)>,
}

impl Agenda {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.submitted.is_none()
    }

    /// The item that the newest prompt is. Only its text tells it from the user's own.
    pub fn recognise(&mut self, transcript: &Transcript) -> Option<Item> {
        let request = transcript.request()?.text.trim();
        // The host puts a frame around what is not the user's.
        let is_it = |item: &Item| {
            item.prompt().trim() == request
                || (matches!(item, Item::Findings { .. }) && request.contains(item.prompt().trim()))
        };
        self.submitted.take_if(|(item, _)| is_it(item)).map(|(item, _)| item)
    }
}

impl Serve {
    /// Does nothing if the chat `session` has given way to another.
    pub(super) fn put_on_agenda(&self, session: &str, item: Item) {
        let mut state = self.state.lock();
        if state.turns.agenda.waiting.len() >= MAX_WAITING {
            self.tell(format!("Too much is waiting for the chat, so this was left out: {}", item.prompt()));
        } else if state.chat.as_ref().is_some_and(|chat| chat.session == session) {
            state.turns.agenda.waiting.push_back(item);
        }
    }

    pub(super) fn submit_next(&self) {
        let next = {
            let turns = &mut self.state.lock().turns;
            let is_busy = turns.is_busy();
            let agenda = &mut turns.agenda;
            match &mut agenda.submitted {
                Some((_, at)) if is_busy => *at = Instant::now(),
                submitted => drop(submitted.take_if(|(_, at)| at.elapsed() > LOST_AFTER)),
            }
            let next = if agenda.submitted.is_none() && !is_busy { agenda.waiting.pop_front() } else { None };
            next.map(|item| agenda.submitted.insert((item, Instant::now())).0.clone())
        };
        if let Some(item) = next {
            // The mod must know that we want this turn's steps before the turn starts.
            self.publish();
            self.push(Event::Submit { text: item.prompt().to_owned(), as_user: matches!(item, Item::Spoken(_)) });
        }
    }
}
