//! A run of Codex as its owner sees it: what it is to do, and its output. It goes on between the mod's requests.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use handoff::Transcript;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Serve;
use super::chat::{Chat, Thread};
use super::permit::Permit;
use super::request::Exchange;
use super::rows::Row;
use super::runner::Runner;
use crate::protocol::Scene;
use crate::settings::Settings;

const QUEUE: usize = 256;
const MAX_PASTED: usize = 20;
/// Longer than an interrupt and a checkpoint take, but not as long as Git may.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    /// Answers in the chat, on the chat's thread.
    Cover,
    /// Works on a brief of Claude's, on a thread of its own.
    Brief,
    /// Only reads and writes text, so it needs no checkpoint and may go beside another run.
    Summary,
}

impl Purpose {
    pub fn knows_chat(self) -> bool {
        self != Self::Brief
    }
}

pub struct Job {
    pub purpose: Purpose,
    pub scene: Scene,
    pub chat: Arc<Chat>,
    pub settings: Settings,
    pub permit: Permit,
    pub browser: Option<browser::Browser>,
    pub transcript: Arc<Transcript>,
    /// Images pasted into the request that the host has not attached to it, as with `/codex`.
    pub pasted: Vec<PathBuf>,
    /// News from Claude Code that does not stand in the chat.
    pub news: Option<String>,
}

impl Job {
    pub async fn new(
        serve: &Serve,
        exchange: &Exchange,
        settings: Settings,
        transcript: Arc<Transcript>,
    ) -> anyhow::Result<Self> {
        let permit = serve.permit(exchange, &settings).await?;
        let request =
            transcript.request().filter(|request| request.images.is_empty()).map_or("", |request| &request.text);
        let numbers = request.split("[Image #").skip(1).filter_map(|rest| rest.split_once(']')?.0.parse().ok());
        let pasted = numbers
            .take(MAX_PASTED)
            .filter_map(|number| serve.machine.pasted_image(&exchange.scene.session, number))
            .collect();
        Ok(Self {
            purpose: Purpose::Cover,
            scene: exchange.scene.clone(),
            chat: exchange.chat.clone(),
            settings,
            permit,
            browser: exchange.known()?.browser.clone(),
            transcript,
            pasted,
            news: None,
        })
    }

    pub fn request(&self) -> &str {
        self.transcript.request().map_or("", |request| &request.text)
    }

    /// Notes that `thread` has been told all of `transcript`.
    pub fn told(&self, thread: &str, transcript: &Transcript) {
        let saw_tools = self.settings.replay.context == handoff::replay::Context::Full;
        if self.purpose == Purpose::Cover {
            self.chat.update(|stored| {
                stored.thread = Some(Thread { id: thread.to_owned(), seen: transcript.end(), saw_tools })
            });
        }
    }
}

pub enum Output {
    Text(String),
    Row(Row),
    /// Codex's last message, or why there is none. The run is on record by now.
    Ended(Result<String, String>),
}

/// The chat with new prompts in it. The answer is whether Codex has taken them.
pub type Steer = (Arc<Transcript>, oneshot::Sender<bool>);

/// Dropping this interrupts the run.
pub struct Run {
    outputs: Mutex<mpsc::Receiver<Output>>,
    steers: mpsc::Sender<Steer>,
    /// How many prompts the chat had when the run last saw it.
    prompts: parking_lot::Mutex<usize>,
    /// The id of its record, once it has one.
    record: Arc<std::sync::OnceLock<u64>>,
    /// The chat's permission mode when the run began.
    pub permission_mode: String,
    interrupt: CancellationToken,
    ended: CancellationToken,
    _owner: DropGuard,
}

impl Run {
    pub fn start(serve: Arc<Serve>, job: Job) -> Self {
        let ((output, outputs), (steers, steered)) = (mpsc::channel(QUEUE), mpsc::channel(1));
        let (interrupt, ended, record) = (CancellationToken::new(), CancellationToken::new(), Arc::default());
        let prompts = prompts_in(&job.transcript).into();
        let permission_mode = job.scene.permission_mode.clone();
        let runner = Runner { serve, job, output, interrupt: interrupt.clone(), record: Arc::clone(&record) };
        tokio::spawn(runner.run(steered, ended.clone().drop_guard()));
        Self {
            outputs: outputs.into(),
            steers,
            prompts,
            record,
            permission_mode,
            _owner: interrupt.clone().drop_guard(),
            interrupt,
            ended,
        }
    }

    pub async fn next(&self) -> Output {
        self.outputs.lock().await.recv().await.unwrap_or(Output::Ended(Err("Codex was interrupted.".into())))
    }

    pub fn has_output(&self) -> bool {
        self.outputs.try_lock().is_ok_and(|outputs| !outputs.is_empty())
    }

    pub fn record(&self) -> Option<u64> {
        self.record.get().copied()
    }

    /// Passes on the new prompts in `transcript`, if it has any. Returns whether Codex has taken them.
    pub async fn steer(&self, transcript: Arc<Transcript>) -> Option<bool> {
        let now = prompts_in(&transcript);
        now.checked_sub(std::mem::replace(&mut *self.prompts.lock(), now)).filter(|new| *new > 0)?;
        let (sender, was_taken) = oneshot::channel();
        let was_taken =
            async { self.steers.send((transcript, sender)).await.is_ok() && was_taken.await.unwrap_or(false) };
        Some(tokio::time::timeout(STOP_TIMEOUT, was_taken).await.unwrap_or(false))
    }

    pub async fn stop(&self) {
        self.interrupt.cancel();
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.ended.cancelled()).await;
    }
}

fn prompts_in(transcript: &Transcript) -> usize {
    transcript.entries.iter().filter_map(handoff::transcript::Entry::prompt).count()
}
