//! The events that `serve` pushes to the mod, outside any reply.

use std::collections::{HashSet, VecDeque};

use handoff::text::{clip, printable};
use parking_lot::Mutex;
use protocol::Event;
use tokio::sync::Notify;

/// Past this many waiting events, notices are joined and what the mod can do without is dropped.
const CROWDED: usize = 256;
const MAX_NOTICE: usize = 50_000;
const MAX_TOLD: usize = 1_000;

/// A mod that has stopped reading must not stall a turn, so nothing here waits.
#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<VecDeque<Event>>,
    filled: Notify,
    told: Mutex<HashSet<String>>,
}

impl Outbox {
    pub(crate) fn push(&self, event: Event) {
        let mut queue = self.queue.lock();
        let is_crowded = queue.len() >= CROWDED;
        let last_notice = queue.iter_mut().rev().take_while(|_| is_crowded).find_map(|event| match event {
            Event::Notice { text } => Some(text),
            _ => None,
        });
        match (event, last_notice) {
            (Event::Notice { text }, Some(last)) => *last = clip(&format!("{last}\n{text}"), MAX_NOTICE),
            // The mod asks for a detail that it lacks, and a notice says what these say.
            (Event::Detail { .. } | Event::Toast { .. } | Event::Notify { .. }, _) if is_crowded => {
                tracing::warn!("the mod is not reading, so a drawing was dropped");
            }
            (view @ Event::View { .. }, _) => {
                queue.retain(|event| !matches!(event, Event::View { .. }));
                queue.push_back(view);
            }
            // The senders of these wait for the mod's answer, which bounds their number.
            (event, _) => queue.push_back(event),
        }
        self.filled.notify_one();
    }

    pub(crate) async fn next(&self) -> Event {
        loop {
            if let Some(event) = self.queue.lock().pop_front() {
                return event;
            }
            self.filled.notified().await;
        }
    }

    /// A line in the chat that only the user sees.
    pub(crate) fn tell(&self, text: impl AsRef<str>) {
        self.push(Event::Notice { text: printable(text.as_ref()) });
    }

    /// Once for each start of Claude Code.
    pub(crate) fn tell_once(&self, text: String) {
        let mut told = self.told.lock();
        if told.len() >= MAX_TOLD {
            told.clear();
        }
        if told.insert(text.clone()) {
            self.tell(text);
        }
    }
}

impl record::Teller for Outbox {
    fn tell(&self, text: String) {
        Outbox::tell(self, text);
    }

    fn tell_once(&self, text: String) {
        Outbox::tell_once(self, text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mod_that_stops_reading_loses_no_notice_and_no_prompt() {
        let outbox = Outbox::default();
        for n in 0..2_000 {
            outbox.tell(format!("<{n}>"));
            outbox.push(Event::Toast { text: String::new() });
            outbox.push(Event::View { revision: n, view: Box::default() });
        }
        outbox.push(Event::Submit { text: "the prompt".into(), as_user: true });
        let queue = outbox.queue.lock();
        let all = serde_json::to_string(&*queue).unwrap();
        assert!(queue.len() <= CROWDED + 3);
        assert!((0..2_000).all(|n| all.contains(&format!("<{n}>"))) && all.contains("the prompt"));
        assert!(all.contains("\"revision\":1999"));
    }
}
