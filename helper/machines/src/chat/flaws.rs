//! How often a lane's threads have been at fault, so that the same request is not sent for ever.

use standin::Flaw;

use crate::prelude::*;

/// A source gives the request up at this many flaws.
const MAX_FLAWS: u32 = 3;
/// Flaws that are this many steps apart have nothing to do with each other.
const FORGOTTEN_AFTER: u32 = 200;
/// A context that is full this often in a row, with half the replay each time, is too small for the chat.
const MAX_OVERFLOWS: u32 = 4;

/// Those with the source that has the lane.
#[derive(Clone, Debug, Default)]
pub(super) struct Flaws {
    count: u32,
    steps_since: u32,
    /// Whether the run under way has had an answer. If not, it has only been told an old flaw again.
    has_answer: bool,
    /// What the next thread is to do without.
    causes: Vec<Flaw>,
    /// How often in a row its context has been full.
    overflows: u32,
}

impl Flaws {
    /// The source has answered a request.
    pub(super) fn answered(&mut self) {
        self.has_answer = true;
        self.causes.clear();
        self.overflows = 0;
        self.steps_since = self.steps_since.saturating_add(1);
    }

    pub(super) fn run_ended(&mut self) {
        self.has_answer = false;
    }

    /// Whether a new thread without `flaw` is worth a try. It is not if the last such thread got nowhere.
    pub(super) fn may_cure(&mut self, flaw: Flaw) -> bool {
        if self.steps_since >= FORGOTTEN_AFTER {
            self.count = 0;
        }
        self.count += u32::from(self.has_answer);
        self.steps_since = 0;
        let was_tried = self.causes.contains(&flaw);
        self.causes.push(flaw);
        !was_tried && self.count < MAX_FLAWS
    }

    /// Whether a new thread with less of the chat is worth a try.
    pub(super) fn may_shrink(&mut self) -> bool {
        self.overflows += 1;
        self.overflows <= MAX_OVERFLOWS
    }

    pub(super) fn causes(&self) -> &[Flaw] {
        &self.causes
    }

    /// How often the replay's budget is halved.
    pub(super) fn halvings(&self) -> u32 {
        self.overflows.saturating_sub(1)
    }
}
