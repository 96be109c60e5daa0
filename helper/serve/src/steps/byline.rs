//! Who the main chat was last told is answering, and whether it must be told again.

use config::fallback::Fallback;
use handoff::{CODEX_MARK, mark};
use parking_lot::Mutex;

use crate::wording::who;

#[derive(Default)]
pub(super) struct Byline(Mutex<State>);

#[derive(Default)]
struct State {
    /// The last mark in this stretch of a stand-in's.
    shown: Option<String>,
    due: Option<String>,
    /// The number of the step that is being answered.
    step: u32,
    /// Whether `shown` went out in the reply to that step, which the mod may never have got.
    is_in_doubt: bool,
    /// Who has written since, unless that is Codex on its plan.
    name: Option<String>,
}

impl Byline {
    /// The mod has sent step `number`. It sends a step again by itself only if none of the reply has reached it.
    pub(super) fn begin(&self, number: u32) {
        let state = &mut *self.0.lock();
        if std::mem::take(&mut state.is_in_doubt) && state.step == number {
            state.shown = None;
        }
        state.step = number;
    }

    /// The mod is asked to send this step again, and keeps the reply so far.
    pub(super) fn keep(&self) {
        self.0.lock().is_in_doubt = false;
    }

    /// A run of `fallback` is about to be relayed. One that `opens` a stretch is marked whoever answered last.
    pub(super) fn expect(&self, fallback: Option<&Fallback>, opens: bool) {
        let of_fallback = |it: &Fallback| mark::of_fallback(&it.to_string(), it.server.is_none());
        let mark = fallback.map_or(CODEX_MARK.to_owned(), of_fallback);
        let state = &mut *self.0.lock();
        state.shown.take_if(|_| opens);
        state.due = Some(mark).filter(|mark| state.shown.as_ref() != Some(mark));
        state.name = fallback.map(|_| who(fallback));
    }

    pub(super) fn is_due(&self) -> bool {
        self.0.lock().due.is_some()
    }

    /// The mark that must come before anything else. It counts as shown.
    pub(super) fn take(&self) -> Option<String> {
        let state = &mut *self.0.lock();
        let mark = state.due.take()?;
        state.is_in_doubt = true;
        Some(state.shown.insert(mark).clone())
    }

    pub(super) fn name(&self) -> Option<String> {
        self.0.lock().name.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark_in(byline: &Byline, step: u32, opens: bool) -> Option<String> {
        byline.begin(step);
        byline.expect(None, opens);
        byline.take()
    }

    #[test]
    fn a_mark_whose_reply_was_lost_is_shown_again() {
        let byline = Byline::default();
        assert_eq!(mark_in(&byline, 1, true).as_deref(), Some(CODEX_MARK));
        assert_eq!(mark_in(&byline, 1, false).as_deref(), Some(CODEX_MARK));
        assert_eq!(mark_in(&byline, 2, false), None);
        assert_eq!(mark_in(&byline, 2, false), None, "the reply that was lost had no mark");
    }

    #[test]
    fn a_step_that_the_helper_asks_for_again_keeps_its_mark() {
        let byline = Byline::default();
        assert!(mark_in(&byline, 1, true).is_some());
        byline.keep();
        assert_eq!(mark_in(&byline, 1, false), None);
    }
}
