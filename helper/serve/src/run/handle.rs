//! A run as its owner sees it. The run goes on between the mod's requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use config::fallback::Fallback;
use handoff::{Transcript, ledger};
use machines::End;
use machines::chat::StopReason;
use parking_lot::Mutex;
use protocol::{HostCall, Scene};
use record::Record;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::output::{Delivery, Output, Returned};
use super::runner::{Runner, Shared};
use super::task::Task;
use crate::policy::referee::Referee;
use crate::request::Situation;

const QUEUE: usize = 256;
/// Longer than an interrupt and a checkpoint take, but not as long as Git may.
const PATIENCE: Duration = Duration::from_secs(20);

/// Dropping this stops the run.
pub(crate) struct Run {
    pub referee: Referee,
    /// Its source, unless that is Codex's plan.
    pub fallback: Option<Fallback>,
    began_in: Situation,
    shared: Arc<Shared>,
    outputs: tokio::sync::Mutex<mpsc::Receiver<Output>>,
    /// An output that was taken too early.
    put_back: Mutex<Option<Output>>,
    deliveries: mpsc::Sender<Delivery>,
    awaited: Mutex<Awaited>,
    /// How many prompts the chat had when the run last saw it.
    prompts: Mutex<usize>,
    has_missed_prompt: AtomicBool,
    _stopper: DropGuard,
}

/// The calls that the host was given in the last step.
#[derive(Default)]
struct Awaited {
    ids: Vec<String>,
    may_move_host: bool,
}

impl Run {
    pub(crate) fn start(task: Task) -> Self {
        let (output, outputs) = mpsc::channel(QUEUE);
        let (deliveries, delivered) = mpsc::channel(4);
        let shared = Arc::<Shared>::default();
        let prompts = prompts_in(&task.situation.record, &task.transcript).into();
        let fallback = task.situation.services.settings.known().and_then(|settings| task.fallback(&settings).ok()?);
        let referee = Referee::new(task.situation.clone(), fallback.as_ref());
        let began_in = task.situation.clone();
        tokio::spawn(Runner { shared: shared.clone(), output, deliveries: delivered }.run(task));
        let _stopper = shared.stop.clone().drop_guard();
        Self {
            referee,
            fallback,
            began_in,
            shared,
            outputs: outputs.into(),
            put_back: Default::default(),
            deliveries,
            awaited: Default::default(),
            prompts,
            has_missed_prompt: Default::default(),
            _stopper,
        }
    }

    /// Nothing is lost if this is cancelled.
    pub(crate) async fn next(&self) -> Output {
        if let Some(output) = self.put_back.lock().take() {
            return output;
        }
        self.outputs.lock().await.recv().await.unwrap_or(Output::Ended(End::Stopped))
    }

    /// Passes over all its output.
    pub(crate) async fn end(&self) -> End {
        loop {
            if let Output::Ended(end) = self.next().await {
                return end;
            }
        }
    }

    pub(crate) fn put_back(&self, output: Output) {
        *self.put_back.lock() = Some(output);
    }

    /// Waits for its next output, and leaves that to be taken.
    pub(crate) async fn fails_at_once(&self) -> bool {
        let output = self.next().await;
        let has_failed = matches!(output, Output::Ended(End::Failed(_)));
        self.put_back(output);
        has_failed
    }

    pub(crate) fn has_output(&self) -> bool {
        self.put_back.lock().is_some() || self.outputs.try_lock().is_ok_and(|outputs| !outputs.is_empty())
    }

    /// The stand-in's last message, once the run has finished.
    pub(crate) fn answer(&self) -> &str {
        self.shared.answer.get().map_or("", String::as_str)
    }

    /// Its record, once it is closed.
    pub(crate) fn record(&self) -> Option<&ledger::Turn> {
        self.shared.record.get()
    }

    /// Whether its sandbox was made for `permission_mode`, or it has none.
    pub(crate) fn fits_mode(&self, permission_mode: &str) -> bool {
        self.shared.bound_mode.get().is_none_or(|bound| bound == permission_mode)
    }

    /// Whether the host is no longer where the run began, or may not be once the last step's calls have run.
    pub(crate) fn has_lost_host(&self, scene: &Scene) -> bool {
        self.began_in.in_scene(scene).folder() != self.began_in.folder() || self.awaited.lock().may_move_host
    }

    pub(crate) fn await_results(&self, calls: &[HostCall]) {
        // Only a subagent's context says where it works.
        let is_subagent = self.began_in.known().is_ok_and(|known| known.context.agent.is_some());
        *self.awaited.lock() = Awaited {
            ids: calls.iter().map(|call| call.id.clone()).collect(),
            may_move_host: is_subagent && calls.iter().any(|call| call.name.ends_with("Worktree")),
        };
    }

    /// Hands over the results of the last step's calls. False if any is missing.
    pub(crate) async fn deliver(&self, returned: Returned) -> bool {
        let results = &returned.results;
        let awaited = std::mem::take(&mut *self.awaited.lock()).ids;
        let is_complete = awaited.iter().all(|id| results.by_id.contains_key(id));
        if is_complete
            && (!awaited.is_empty() || results.then.is_some())
            && self.deliveries.send_timeout(Delivery::Results(returned), PATIENCE).await.is_err()
        {
            tracing::info!("results came for a run that has ended");
        }
        is_complete
    }

    /// Passes on the new prompts in `transcript`, if it has any.
    pub(crate) async fn steer(&self, transcript: Arc<Transcript>) {
        let now = prompts_in(&self.began_in.record, &transcript);
        let count = now.saturating_sub(std::mem::replace(&mut *self.prompts.lock(), now));
        if count > 0 {
            let (sender, answer) = oneshot::channel();
            let prompts = Delivery::Prompts(transcript, count, sender);
            let steer = async { self.deliveries.send(prompts).await.is_ok() && answer.await.is_ok() };
            let was_taken = tokio::time::timeout(PATIENCE, steer).await.unwrap_or(false);
            self.has_missed_prompt.fetch_or(!was_taken, Ordering::Relaxed);
        }
    }

    /// Whether a prompt could not steer it, so that another run must follow.
    pub(crate) fn has_missed_prompt(&self) -> bool {
        self.has_missed_prompt.load(Ordering::Relaxed)
    }

    pub(crate) fn stop(&self, why: StopReason) {
        self.shared.stop_reason.get_or_init(|| why);
        self.shared.stop.cancel();
    }

    /// Cancelled once the run is on record.
    pub(crate) fn closed(&self) -> CancellationToken {
        self.shared.closed.clone()
    }
}

/// Those that a compaction has taken away count too.
fn prompts_in(record: &Record, transcript: &Transcript) -> usize {
    record.read(|stored| stored.keepsakes.request(transcript).number)
}
