//! What `bedtime` has proposed, until the user answers.

use std::time::{Duration, Instant};

use config::Grant;
use handoff::text::{line, list};

/// After this, a digit that begins a message in the morning must not pass for an answer.
const KEY_HOLDS: Duration = Duration::from_mins(10);

pub(crate) struct Offer {
    pub check: Option<String>,
    pub grants: Vec<Grant>,
    /// A program for the `notify` setting.
    pub notify: Option<Vec<String>>,
    made_at: Instant,
}

impl Offer {
    /// Nothing if there is nothing to accept.
    pub(crate) fn new(check: Option<String>, grants: Vec<Grant>, notify: Option<Vec<String>>) -> Option<Self> {
        let is_empty = check.is_none() && grants.is_empty() && notify.is_none();
        (!is_empty).then(|| Self { check, grants, notify, made_at: Instant::now() })
    }

    /// Such as "the check “npm test”, commits, network registries".
    pub(crate) fn summary(&self) -> String {
        let check = self.check.as_ref().map(|check| format!("the check “{}”", line(check, 60)));
        let notify = self.notify.as_ref().map(|_| "desktop notifications".to_owned());
        list(check.into_iter().chain(self.grants.iter().map(Grant::to_string)).chain(notify)).unwrap_or_default()
    }

    pub(super) fn question(&self) -> Option<String> {
        (self.made_at.elapsed() < KEY_HOLDS).then(|| format!("Accept {}?", self.summary()))
    }
}
