//! The one task that owns the chat's state: it feeds the machine, and carries out its effects.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use handoff::Speaker;
use jiff::{SignedDuration, Timestamp};
use machines::chat::{Effect, Input, Machine, Memory, Notice, Order, Policy, Probed, RunId, Status};
use protocol::Event;
use tokio::sync::{mpsc, oneshot, watch};

use crate::run::{Run, Task};
use crate::services::Services;
use crate::{clock, night_review, notices, probe, vigil};

/// A sender waits for room, so nothing is dropped.
const INBOX: usize = 64;

/// The way to the owner.
#[derive(Clone)]
pub(crate) struct Owner {
    inbox: mpsc::Sender<Letter>,
    status: watch::Receiver<Status>,
}

struct Letter {
    input: Input,
    /// What a run would do.
    task: Option<Task>,
    answer: oneshot::Sender<(Order, Option<Arc<Run>>)>,
}

impl Owner {
    pub(crate) fn start(services: Arc<Services>) -> Self {
        let (inbox, letters) = mpsc::channel(INBOX);
        let (shown, status) = watch::channel(Status::default());
        let file = memory_file(&services);
        let memory: Memory = store::load(&file)
            .inspect_err(|problem| tracing::warn!(?problem, "the last helper's memory is lost"))
            .unwrap_or_default();
        let owner = Self { inbox, status };
        let machine = Machine::remembering(memory.clone());
        let task = OwnerTask { services, machine, runs: HashMap::new(), saved: memory, shown, owner: owner.clone() };
        tokio::spawn(task.run(letters));
        owner
    }

    /// Resolves once the input has been applied.
    pub(crate) async fn send(&self, input: Input) -> Order {
        self.send_from(None, input).await.0
    }

    /// For a step, which may start a run. The run comes back with an [`Order::Relay`].
    pub(crate) async fn send_from(&self, task: Option<Task>, input: Input) -> (Order, Option<Arc<Run>>) {
        let (answer, answered) = oneshot::channel();
        let answered = async { self.inbox.send(Letter { input, task, answer }).await.ok().and(answered.await.ok()) };
        answered.await.unwrap_or((Order::Nothing, None))
    }

    pub(crate) fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Resolves when the status has become one that `holds`, or after `patience`.
    pub(crate) async fn wait_until(&self, patience: Duration, holds: impl FnMut(&Status) -> bool) -> bool {
        let mut status = self.status.clone();
        tokio::time::timeout(patience, status.wait_for(holds)).await.is_ok()
    }

    /// Tells the machine of the chat on the screen, and of the settings as they now are.
    pub(crate) async fn configure(&self, services: &Services) {
        let Some(scene) = services.scene() else { return };
        let settings = services.settings.get().unwrap_or_default().with_grants_of(&scene.project);
        let is_time_up = services.open_night().and_then(|night| night.until).is_some_and(|it| it <= Timestamp::now());
        let resumes = settings.resume && services.stays_open(&scene) && !services.settings.is_off() && !is_time_up;
        let is_script =
            !scene.attended && ["-p", "--print", "--output-format"].iter().any(|flag| services.host.has(flag));
        let policy = Policy {
            is_script,
            session: scene.session,
            model: scene.model,
            resumes,
            spares_claude: services.spares_claude.load(Ordering::Relaxed),
            host_continues: scene.attended,
            ..policy_of(&settings)
        };
        self.send(Input::Configure(policy)).await;
    }
}

/// All of a policy that does not depend on the chat.
pub(crate) fn policy_of(settings: &config::Settings) -> Policy {
    let signed = |duration: Duration| duration.try_into().unwrap_or(SignedDuration::MAX);
    Policy {
        fallback_after: signed(settings.fallback_after),
        retry_timeout: signed(settings.retry_timeout),
        mode: settings.mode,
        fallbacks: settings.sources().len().saturating_sub(1),
        codex_source: settings.codex_source(),
        covers_outages: settings.outages,
        slots: settings.jobs.at_once,
        is_gated: settings.gate,
        ..Policy::default()
    }
}

/// One for each Claude Code process.
pub(crate) fn memory_file(services: &Services) -> PathBuf {
    services.environment.state.join("hosts").join(store::name(&services.host.identity))
}

struct OwnerTask {
    services: Arc<Services>,
    machine: Machine,
    runs: HashMap<RunId, Arc<Run>>,
    saved: Memory,
    shown: watch::Sender<Status>,
    owner: Owner,
}

impl OwnerTask {
    async fn run(mut self, mut letters: mpsc::Receiver<Letter>) {
        loop {
            let letter = tokio::select! {
                letter = letters.recv() => letter,
                () = clock::until(self.machine.deadline(Timestamp::now())) => {
                    self.handle(Input::Timeout, None);
                    continue;
                }
            };
            let Some(Letter { input, task, answer }) = letter else { return };
            let order = self.handle(input, task);
            let run = if let Order::Relay { run, .. } = &order { self.runs.get(run).cloned() } else { None };
            if answer.send((order, run)).is_err() {
                tracing::debug!("the sender of an input has gone");
            }
        }
    }

    fn handle(&mut self, input: Input, mut task: Option<Task>) -> Order {
        let now = Timestamp::now();
        let cause = format!("{input:?}");
        let is_routine = matches!(input, Input::Timeout | Input::Configure(_));
        let has_failed = matches!(input, Input::TurnEnded { ending: protocol::Ending::Failed, .. });
        let effects = self.machine.handle(input, now);
        if !is_routine || !effects.is_empty() {
            tracing::info!("{cause} => {effects:?}");
        }
        let ends_work = effects.iter().any(ends_work) && self.services.open_night().is_none();
        let status = self.machine.status(now);
        *self.services.claudes_limit.lock() = status.limit.clone().or(status.newest_limit.clone());
        let mut order = Order::Nothing;
        for effect in effects {
            order = self.carry_out(effect, &mut task).unwrap_or(order);
        }
        self.remember();
        if ends_work {
            vigil::turn_ended(
                &self.services,
                &status,
                has_failed || self.services.record().is_some_and(|it| it.has_stand_in_failed()),
            );
        }
        self.shown.send_if_modified(|shown| std::mem::replace(shown, status) != *shown);
        self.services.changed.notify_one();
        order
    }

    fn carry_out(&mut self, effect: Effect, task: &mut Option<Task>) -> Option<Order> {
        match effect {
            Effect::Order(order) => return Some(order),
            Effect::Start { run: id, assignment, .. } => {
                let run = task.take().map(|task| Run::start(Task { assignment, ..task }));
                let closed = run.as_ref().map(Run::closed);
                let owner = self.owner.clone();
                self.runs.extend(run.map(|run| (id, Arc::new(run))));
                tokio::spawn(async move {
                    if let Some(closed) = closed {
                        closed.cancelled().await;
                    }
                    owner.send(Input::Closed(id)).await
                });
            }
            Effect::Stop { run, why } => self.runs.remove(&run)?.stop(why),
            Effect::Submit { prompt, as_user } => self.services.outbox.push(Event::Submit { text: prompt.0, as_user }),
            Effect::Tell(notice) => {
                if matches!(notice, Notice::ClaudeIsBack { .. }) {
                    self.review_if_due();
                }
                notices::tell(&self.services, notice);
            }
            Effect::Probe(Probed::Claude) => probe::ask_claude(&self.services),
            Effect::Probe(probed @ Probed::Source(source)) => {
                let services = self.services.clone();
                let owner = self.owner.clone();
                tokio::spawn(async move {
                    if probe::can_answer(services, source).await {
                        owner.send(Input::ProbePassed(probed)).await;
                    }
                });
            }
        }
        None
    }

    fn review_if_due(&self) {
        let Some(record) = self.services.record().filter(|it| night_review::is_due(&self.services, it)) else { return };
        let services = self.services.clone();
        let owner = self.owner.clone();
        tokio::spawn(async move {
            // A stand-in may still be finishing its action.
            drop(record.working.write().await);
            match night_review::turn(&record).await {
                Ok(review) => drop(owner.send(review).await),
                Err(error) => services.outbox.tell(format!("The night is not reviewed. {error:#}")),
            }
        });
    }

    fn remember(&mut self) {
        let memory = self.machine.memory();
        if *memory != self.saved && !(memory.is_blank() && self.saved.is_blank()) {
            self.saved = memory.clone();
            if let Err(error) = store::jot_down(&memory_file(&self.services), memory) {
                tracing::warn!(%error, "a helper that follows this one will not know of the limits");
            }
        }
    }
}

fn ends_work(effect: &Effect) -> bool {
    matches!(
        effect,
        Effect::Tell(Notice::NightOver | Notice::WillResume { .. } | Notice::AwaitsSource)
            | Effect::Order(Order::Ended { by: Speaker::Codex, .. })
    )
}
