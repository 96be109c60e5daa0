//! A run as its owner sees it. The run goes on between the mod's requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use handoff::{Transcript, ledger};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::output::{Delivery, End, Output};
use super::runner::{Runner, Shared};
use super::task::Task;
use crate::machine::StopReason;
use crate::policy::referee::Referee;
use crate::tools::calls::Results;

const QUEUE: usize = 256;
/// Longer than an interrupt and a checkpoint take, but not as long as Git may.
const PATIENCE: Duration = Duration::from_secs(20);

/// Dropping this stops the run.
pub struct Run {
    pub referee: Referee,
    shared: Arc<Shared>,
    outputs: tokio::sync::Mutex<mpsc::Receiver<Output>>,
    /// An output that was taken too early.
    put_back: Mutex<Option<Output>>,
    deliveries: mpsc::Sender<Delivery>,
    /// The calls that the host was given in the last step.
    awaited: Mutex<Vec<String>>,
    /// How many prompts the chat had when the run last saw it.
    prompts: Mutex<usize>,
    has_missed_prompt: AtomicBool,
    _stopper: DropGuard,
}

impl Run {
    pub fn start(task: Task) -> Self {
        let ((output, outputs), (deliveries, delivered)) = (mpsc::channel(QUEUE), mpsc::channel(4));
        let (shared, prompts) = (Arc::<Shared>::default(), prompts_in(&task.transcript).into());
        let referee = Referee::new(task.situation.clone());
        tokio::spawn(Runner { shared: shared.clone(), output, deliveries: delivered }.run(task));
        let (put_back, awaited, has_missed_prompt) = Default::default();
        let _stopper = shared.stop.clone().drop_guard();
        Self {
            referee,
            shared,
            outputs: outputs.into(),
            put_back,
            deliveries,
            awaited,
            prompts,
            has_missed_prompt,
            _stopper,
        }
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&self) -> Output {
        if let Some(output) = self.put_back.lock().take() {
            return output;
        }
        self.outputs.lock().await.recv().await.unwrap_or(Output::Ended(End::Stopped))
    }

    pub fn put_back(&self, output: Output) {
        *self.put_back.lock() = Some(output);
    }

    pub fn has_output(&self) -> bool {
        self.put_back.lock().is_some() || self.outputs.try_lock().is_ok_and(|outputs| !outputs.is_empty())
    }

    /// Passes over all that it says and does on the way.
    pub async fn end(&self) -> End {
        loop {
            if let Output::Ended(end) = self.next().await {
                return end;
            }
        }
    }

    /// Its record, once it is closed.
    pub fn record(&self) -> Option<&ledger::Turn> {
        self.shared.record.get()
    }

    pub fn fits_mode(&self, permission_mode: &str) -> bool {
        self.shared.bound_mode.get().is_none_or(|bound| bound == permission_mode)
    }

    pub fn await_results(&self, ids: Vec<String>) {
        *self.awaited.lock() = ids;
    }

    /// Hands over the results of the last step's calls. False if any is missing.
    pub async fn deliver(&self, results: Results) -> bool {
        let awaited = std::mem::take(&mut *self.awaited.lock());
        let is_complete = awaited.iter().all(|id| results.by_id.contains_key(id));
        if is_complete
            && (!awaited.is_empty() || results.are_last)
            && self.deliveries.send_timeout(Delivery::Results(results), PATIENCE).await.is_err()
        {
            tracing::info!("results came for a run that has ended");
        }
        is_complete
    }

    /// Passes on the new prompts in `transcript`, if it has any.
    pub async fn steer(&self, transcript: Arc<Transcript>) {
        let now = prompts_in(&transcript);
        if now > std::mem::replace(&mut *self.prompts.lock(), now) {
            let (sender, answer) = oneshot::channel();
            let steer = async {
                self.deliveries.send(Delivery::Prompts(transcript, sender)).await.is_ok() && answer.await.is_ok()
            };
            let was_taken = tokio::time::timeout(PATIENCE, steer).await.unwrap_or(false);
            self.has_missed_prompt.store(!was_taken, Ordering::Relaxed);
        }
    }

    /// Whether a prompt could not steer it, so that another run must follow.
    pub fn has_missed_prompt(&self) -> bool {
        self.has_missed_prompt.load(Ordering::Relaxed)
    }

    pub fn stop(&self, why: StopReason) {
        self.shared.stop_reason.get_or_init(|| why);
        self.shared.stop.cancel();
    }

    /// Cancelled once the run is on record.
    pub fn closed(&self) -> CancellationToken {
        self.shared.closed.clone()
    }
}

fn prompts_in(transcript: &Transcript) -> usize {
    transcript.entries.iter().filter_map(handoff::transcript::Entry::prompt).count()
}
