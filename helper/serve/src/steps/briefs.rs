//! What has come of the briefs that are under way. Each runs as a subagent, while Claude's call waits for it.

use std::collections::VecDeque;
use std::sync::Arc;

use handoff::ledger::Turn;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::run::Run;
use crate::run::rows::Row;

/// One whose caller has gone is forgotten past this many.
const KEPT: usize = 64;

/// By the id of its subagent.
#[derive(Default)]
pub(crate) struct Briefs(Mutex<VecDeque<(String, Arc<Brief>)>>);

#[derive(Default)]
pub(crate) struct Brief {
    pub ended: CancellationToken,
    runs: Mutex<Vec<Arc<Run>>>,
    pub drawings: Mutex<Vec<Row>>,
    /// Why no source could finish it.
    pub failure: Mutex<Option<String>>,
}

impl Briefs {
    pub(crate) fn of(&self, agent: &str) -> Arc<Brief> {
        let mut briefs = self.0.lock();
        if let Some((_, brief)) = briefs.iter().find(|(known, _)| known == agent) {
            return brief.clone();
        }
        let brief = Arc::<Brief>::default();
        briefs.truncate(KEPT);
        briefs.push_front((agent.to_owned(), brief.clone()));
        brief
    }

    pub(crate) fn forget(&self, agent: &str) {
        self.0.lock().retain(|(known, _)| known != agent);
    }
}

impl Brief {
    pub(crate) fn add_run(&self, run: &Arc<Run>) {
        let mut runs = self.runs.lock();
        if !runs.iter().any(|known| Arc::ptr_eq(known, run)) {
            runs.push(run.clone());
        }
    }

    /// The records of its runs, oldest first.
    pub(crate) fn turns(&self) -> Vec<Turn> {
        self.runs.lock().iter().filter_map(|run| run.record().cloned()).collect()
    }

    /// The stand-in's own last message, if its last run has come to one.
    pub(crate) fn last_message(&self) -> Option<String> {
        self.runs.lock().last().map(|run| run.answer().to_owned()).filter(|answer| !answer.is_empty())
    }
}
