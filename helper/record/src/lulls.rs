//! The times in which a change cannot have been the stand-in's.

use std::collections::VecDeque;
use std::sync::Arc;

use handoff::claims::Lull;
use parking_lot::Mutex;

const MAX_LULLS: usize = 2_000;

/// The latest times in which the stand-in wrote nothing.
#[derive(Default)]
pub struct Lulls(Mutex<VecDeque<Lull>>);

impl Lulls {
    /// Adds `lull`, in the place of its own earlier part.
    pub fn note(&self, lull: Lull) {
        let mut lulls = self.0.lock();
        lulls.retain(|known| (known.time.start, known.is_still) != (lull.time.start, lull.is_still));
        lulls.push_front(lull);
        lulls.truncate(MAX_LULLS);
    }

    pub fn all(&self) -> Vec<Lull> {
        self.0.lock().iter().cloned().collect()
    }

    pub(crate) fn reader(self: &Arc<Self>) -> impl Fn() -> Vec<Lull> + Send + use<> {
        let lulls = self.clone();
        move || lulls.all()
    }
}
