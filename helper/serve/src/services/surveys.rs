//! The latest survey of what is confidential in the chat's folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use config::Confidential;
use parking_lot::Mutex;
use sandbox::Rules;

/// A survey holds for this many times as long as it took, so that surveys take a twentieth of the time at most.
const HOLDS_FOR: u32 = 20;
/// One that was as quick as this is always made again.
const QUICK: Duration = Duration::from_millis(3);
/// Each lane in a worktree has folders of its own.
const MAX_KNOWN: usize = 8;

#[derive(Default)]
pub(crate) struct Surveys(Mutex<Vec<Survey>>);

struct Survey {
    roots: Vec<PathBuf>,
    holds_until: Instant,
    found: Arc<Confidential>,
}

impl Surveys {
    /// With `is_forced` it is made again however long that takes. It blocks.
    pub(crate) fn of(&self, roots: Vec<PathBuf>, rules: &Rules, home: &Path, is_forced: bool) -> Arc<Confidential> {
        let mut known = self.0.lock();
        let last = known.iter().find(|survey| survey.roots == roots);
        if let Some(last) = last.filter(|last| !is_forced && Instant::now() < last.holds_until) {
            return last.found.clone();
        }
        let began = Instant::now();
        let last = last.map(|last| last.found.clone()).unwrap_or_default();
        let found = Arc::new(Confidential::survey(&roots, rules, home, &last));
        let holds_until = Instant::now() + began.elapsed().saturating_sub(QUICK) * HOLDS_FOR;
        known.retain(|survey| survey.roots != roots);
        known.insert(0, Survey { roots, holds_until, found: found.clone() });
        known.truncate(MAX_KNOWN);
        found
    }
}
