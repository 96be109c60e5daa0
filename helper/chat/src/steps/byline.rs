//! Who the main chat was last told is answering, and whether it must be told again.

use config::settings::Fallback;
use handoff::{CODEX_MARK, mark};
use parking_lot::Mutex;

use crate::wording::who;

#[derive(Default)]
pub struct Byline(Mutex<State>);

#[derive(Default)]
struct State {
    /// The last mark in this stretch of a stand-in's.
    shown: Option<String>,
    due: Option<String>,
    /// Who has written since, unless that is Codex on its plan.
    name: Option<String>,
}

impl Byline {
    /// A run of `fallback` is about to be relayed. One that `opens` a stretch is marked whoever answered last.
    pub fn expect(&self, fallback: Option<&Fallback>, opens: bool) {
        let of_fallback = |it: &Fallback| mark::of_fallback(&it.to_string(), it.server.is_none());
        let (mark, state) = (fallback.map_or(CODEX_MARK.to_owned(), of_fallback), &mut *self.0.lock());
        state.shown.take_if(|_| opens);
        state.due = Some(mark).filter(|mark| state.shown.as_ref() != Some(mark));
        state.name = fallback.map(|_| who(fallback));
    }

    pub fn is_due(&self) -> bool {
        self.0.lock().due.is_some()
    }

    /// The mark that must come before anything else. It counts as shown.
    pub fn take(&self) -> Option<String> {
        let state = &mut *self.0.lock();
        Some(state.shown.insert(state.due.take()?).clone())
    }

    pub fn name(&self) -> Option<String> {
        self.0.lock().name.clone()
    }
}
