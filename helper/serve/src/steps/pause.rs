//! A step's wait for the machine, and what the user is shown of it.

use std::time::Duration;

use handoff::text::{line, printable};
use jiff::Timestamp;
use machines::chat::Status;

use crate::owner::Owner;
use crate::request::Exchange;

/// A step that waits asks again this often, should it miss the change that it waits for.
const ASK_AGAIN: Duration = Duration::from_millis(500);

pub(super) struct Pause<'a> {
    exchange: &'a Exchange,
    owner: &'a Owner,
    /// Why the last run has failed.
    pub cause: Option<String>,
    is_announced: bool,
    is_shown: bool,
}

impl<'a> Pause<'a> {
    pub(super) fn new(exchange: &'a Exchange, owner: &'a Owner) -> Self {
        Self { exchange, owner, cause: None, is_announced: false, is_shown: false }
    }

    pub(super) async fn briefly(&self, before: &Status) {
        self.owner.wait_until(ASK_AGAIN, |status| status != before).await;
    }

    /// Waits for a retry, or until the status is no longer what it was `before`.
    pub(super) async fn until(&mut self, retry: Timestamp, before: &Status) {
        let services = &self.exchange.services;
        let cause = line(&printable(self.cause.as_deref().unwrap_or("No stand-in can answer just now.")), 300);
        if self.cause.is_some() && !std::mem::replace(&mut self.is_announced, true) {
            services.outbox.tell(format!("{cause} Nightshift tries again."));
        }
        services.show_activity(Some(format!("Waiting to try again; Esc ends it. {cause}")));
        self.is_shown = true;
        let left = retry.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        self.owner.wait_until(left, |status| status != before).await;
    }

    pub(super) fn end(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            self.exchange.services.show_activity(None);
        }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
