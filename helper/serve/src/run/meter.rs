//! Counts what a run's requests take, and knows when there must be no further one.

use standin::Tokens;

use super::wiring::Connection;
use crate::policy::allowance;

pub(super) struct Meter<'a> {
    connection: &'a Connection,
    /// The plan was used up before the request that is under way.
    is_past_plan: bool,
    pub has_spent_credits: bool,
}

impl<'a> Meter<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        Self {
            connection,
            is_past_plan: connection.run.situation.services.account.is_spent(),
            has_spent_credits: false,
        }
    }

    pub(super) fn count(&mut self, tokens: Tokens) {
        let run = &self.connection.run;
        let services = &self.connection.run.situation.services;
        self.connection.update_limits();
        if let Some(entry) = allowance::paid_entry(&run.situation.services, &run.assignment, &run.settings) {
            services.spending.add(&entry, tokens);
            return;
        }
        let is_spent = services.account.is_spent();
        if std::mem::replace(&mut self.is_past_plan, is_spent) && is_spent {
            self.has_spent_credits = true;
            services.account.note_credits();
        }
    }

    /// Other chats count toward the same cap, so this can become true at any time.
    pub(super) fn is_used_up(&self) -> bool {
        // The limits come only after the tokens, so they may not have been known at the count.
        if self.connection.is_told_of_limits() {
            self.connection.update_limits();
        }
        let run = &self.connection.run;
        allowance::check(&run.situation.services, &run.assignment, &run.settings).is_err()
    }
}
