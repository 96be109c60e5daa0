//! The task behind a run: its admission, the start of Codex's turn, and its record.

use std::sync::{Arc, OnceLock};

use anyhow::{bail, ensure};
use codex::{Error, Turn};
use handoff::ledger::{self, Outcome};
use handoff::text::{len, line};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::briefing::Briefing;
use super::events::{Cut, Follower};
use super::output::{Delivery, End, Output};
use super::task::{Prepared, Purpose, Task};
use crate::machine::{LooseEnds, Restart, StopReason};
use crate::policy::admission::{self, InReserve};
use crate::request::Situation;
use crate::services::Driver;
use crate::wording::when;

/// What a run and its handle both see.
#[derive(Default)]
pub struct Shared {
    pub stop: CancellationToken,
    pub stop_reason: OnceLock<StopReason>,
    /// Cancelled once it is on record.
    pub closed: CancellationToken,
    pub record: OnceLock<ledger::Turn>,
    /// The permission mode that its sandbox was made for, if it has its own tools.
    pub bound_mode: OnceLock<String>,
}

pub struct Runner {
    pub shared: Arc<Shared>,
    pub output: mpsc::Sender<Output>,
    pub deliveries: mpsc::Receiver<Delivery>,
}

/// How far one run has come.
#[derive(Default)]
struct Progress {
    turn: Option<Turn>,
    answer: String,
    has_output: bool,
    has_unanswered: bool,
    todos: Vec<String>,
}

impl Runner {
    pub async fn run(mut self, task: Task) {
        let closed = self.shared.closed.clone().drop_guard();
        let (services, source, purpose) =
            (task.situation.services.clone(), task.assignment.source, task.purpose.clone());
        let (record, mut progress) = (task.situation.record.clone(), Progress::default());
        let end = match self.shared.stop.run_until_cancelled(admit(task)).await {
            Some(Ok((run, driver))) => self.work(&run, &driver, &mut progress).await,
            Some(Err(error)) => match error.downcast::<InReserve>() {
                Ok(reserve) => End::Spent(reserve.to_string(), reserve.until),
                Err(error) if source > 0 => End::Spent(error.to_string(), None),
                Err(error) => {
                    tracing::warn!(%error, "Codex was not admitted");
                    End::Failed(error.to_string())
                }
            },
            None => End::Stopped,
        };
        services.engines.touch();
        if !matches!(purpose, Purpose::Subagent(_)) {
            services.show_activity(None);
        }
        // `exec` can take two seconds to exit. The next run in the chat's thread waits for that, but the user need not.
        let _exiting = record.thread_lock.try_lock().ok().filter(|_| purpose == Purpose::Cover);
        drop(closed);
        self.shared.stop.run_until_cancelled(self.output.send(Output::Ended(end))).await;
        if let Some(turn) = progress.turn {
            let thread = turn.thread.clone();
            turn.close().await;
            if purpose != Purpose::Cover {
                services.engines.release(&thread).await;
            }
        }
    }

    async fn work(&mut self, run: &Prepared, driver: &Driver, progress: &mut Progress) -> End {
        let Situation { record, scene, services, .. } = &run.situation;
        if matches!(run.purpose, Purpose::Text(_)) {
            return self.converse(run, driver, 0, progress).await;
        }
        let Some(_working) = self.shared.stop.run_until_cancelled(record.working.read()).await else {
            return End::Stopped;
        };
        run.permit.notices.iter().for_each(|notice| record.tell_once(notice.clone()));
        let _bridge = run.bridge().map(|bridge| bridge.open());
        // On disk before Codex can act, so that a crash loses nothing.
        let id =
            record.begin_turn(opening(run), run.permit.deny_rules.clone(), run.permit.watched.scope.folders.clone());
        let mut present = None;
        if run.catalog.is_none() {
            self.shared.bound_mode.get_or_init(|| scene.permission_mode.clone());
            record.watch(id, &run.permit.watched).await;
            present = Some(record.presence.arrive());
        }
        let mut end = self.converse(run, driver, id, progress).await;

        let outcome = match &end {
            End::Finished(..) => Outcome::Finished,
            End::Outdated(_) => Outcome::Continued,
            End::Spent(..) if run.assignment.has_successor => Outcome::Continued,
            End::Stopped => match self.shared.stop_reason.get() {
                Some(StopReason::Continued) => Outcome::Continued,
                Some(StopReason::Finished) => Outcome::Finished,
                Some(StopReason::Interrupted) | None => Outcome::Interrupted,
            },
            End::Spent(cause, _) | End::Failed(cause) => Outcome::Failed { cause: cause.clone() },
        };
        let todos = std::mem::take(&mut progress.todos);
        if let End::Finished(_, loose_ends) = &mut end {
            loose_ends.has_todos = !todos.is_empty();
        }
        let closed = record.close_turn(id, &run.permit.watched, |turn| {
            // Claude reads a brief's result, and need not hear of a turn in which Codex did nothing.
            let is_empty =
                !progress.has_output && !turn.has_edits() && !matches!(end, End::Stopped | End::Finished(..));
            turn.settled = is_empty || (run.purpose == Purpose::Brief && !matches!(end, End::Stopped));
            turn.answered(&progress.answer);
            (turn.outcome, turn.todos, turn.week_used.1) = (outcome, todos, services.account.week_used());
        });
        if let Some(turn) = closed.await {
            self.shared.record.get_or_init(|| turn);
        }
        drop(present);
        end
    }

    async fn converse(&mut self, run: &Prepared, driver: &Driver, id: u64, progress: &mut Progress) -> End {
        let (services, stop) = (&run.situation.services, &self.shared.stop);
        let mut is_fresh = run.assignment.restart == Some(Restart::Results);
        while !stop.is_cancelled() {
            let mut follower = Follower::new(run, &self.output, id);
            // The start is never cut short: a turn that Codex had already accepted would then have no owner.
            let outcome = match start(run, driver, is_fresh).await {
                Ok(turn) => {
                    let turn = progress.turn.insert(turn);
                    let outcome = tokio::select! {
                        outcome = follower.follow(turn, &mut self.deliveries) => outcome,
                        () = stop.cancelled() => Err(Cut::Stopped),
                        () = plan_mode_begins(run) => Err(Cut::Outdated(Restart::Mode)),
                    };
                    if matches!(outcome, Err(Cut::Stopped | Cut::Outdated(_))) {
                        turn.interrupt().await;
                    }
                    outcome
                }
                Err(error) => Err(Cut::Error(error)),
            };
            let status = match outcome {
                Ok(()) => "stopped at the end of the turn",
                Err(Cut::Error(_)) => "stopped",
                Err(_) => "interrupted",
            };
            progress.answer = follower.finish(progress.turn.as_mut(), status).await;
            (progress.has_output, progress.has_unanswered) = (follower.has_output, follower.has_unanswered);
            progress.todos = follower.open_todos();
            update_limits(run, driver);
            match outcome {
                Ok(()) => {
                    if follower.owes_image() {
                        services.outbox.tell("Codex made no image. Its generation may have failed, or your ChatGPT plan may not include it.");
                    }
                    let loose_ends = LooseEnds { has_todos: false, has_unanswered: progress.has_unanswered };
                    return End::Finished(progress.answer.clone(), loose_ends);
                }
                Err(Cut::Stopped) => break,
                Err(Cut::Outdated(restart)) => return End::Outdated(restart),
                Err(Cut::Error(Error::ThreadLost(_))) if !is_fresh && !progress.has_output => {
                    services.outbox.tell(
                        "Codex's thread could not be continued, so it has a new one and was told the chat again.",
                    );
                    is_fresh = true;
                }
                Err(Cut::Error(error)) => return explain(run, error).await,
            }
        }
        End::Stopped
    }
}

async fn admit(task: Task) -> anyhow::Result<(Prepared, Driver)> {
    let situation = &task.situation;
    let (services, project, settings) = (situation.services.clone(), &situation.scene.project, situation.settings()?);
    if len(task.request()) > codex::MAX_PROMPT {
        bail!(Error::TooLarge(len(task.request())));
    }
    if task.assignment.is_automatic && task.assignment.source == 0 && task.assignment.restart != Some(Restart::Prompt) {
        admission::check_reserve(situation, &settings).await?;
    }
    if task.assignment.is_automatic || task.purpose == Purpose::Brief {
        admission::check_data_rules(situation, &settings).await?;
    }
    services.engines.name_chat(&situation.scene.session);
    // This comes first, since it finds out a server that has frozen.
    let config = services.engines.codex_settings(&settings, project).await?;
    let (driver, no_server) = services.engines.driver(&settings, project).await?;
    if let Some(error) = no_server {
        services
            .outbox
            .tell_once(format!("Using `codex exec`, which shows whole messages and cannot ask for approvals. {error}"));
    }
    if task.request().contains("$imagegen") {
        // Without a plan Codex is not offered the tool, and would only say that it cannot find it.
        let kind = services.account.fresh(project, &settings).await.kind;
        ensure!(
            kind.is_none_or(|kind| kind == "chatgpt"),
            "Codex makes images only with a ChatGPT login, and this one is not. Run `codex login` and choose ChatGPT."
        );
    }
    if task.transcript.unreadable > 0 {
        tracing::warn!(parts = task.transcript.unreadable, "the chat has parts of an unknown shape");
        situation.record.tell_once("Parts of this chat have a shape that Nightshift does not know, so Codex is not told of them. Upgrade Nightshift.".into());
    }
    Ok((task.prepare_with(settings, config, matches!(driver, Driver::Exec(_))).await?, driver))
}

fn opening(run: &Prepared) -> ledger::Turn {
    let agent = run.situation.known().ok().and_then(|known| known.context.agent.as_ref());
    let prompts = run.transcript.entries.iter().filter(|entry| entry.prompt().is_some()).count();
    let is_cover = run.purpose == Purpose::Cover;
    ledger::Turn {
        request: run.request().to_owned(),
        project: run.situation.folder().to_owned(),
        agent: agent.map(|agent| line(&handoff::mask::secrets(&agent.description), 100)),
        fallback: run.fallback.as_ref().map(ToString::to_string),
        group: is_cover.then(|| format!("{prompts}-{:.16x}", Sha256::digest(run.request()))),
        position: is_cover.then(|| run.transcript.end()),
        week_used: (run.situation.services.account.week_used(), None),
        ..Default::default()
    }
}

async fn start(run: &Prepared, driver: &Driver, is_fresh: bool) -> Result<Turn, Error> {
    let (record, is_exec) = (&run.situation.record, matches!(driver, Driver::Exec(_)));
    let briefing = Briefing::new(run, is_fresh);
    if run.purpose == Purpose::Cover {
        drop(record.thread_lock.lock().await);
        // Until the start has succeeded, what the thread has been told is unknown.
        let old = record.read(|stored| stored.thread.is_some()).then(|| record.update(|stored| stored.thread.take()));
        if let Some(old) = old.flatten().filter(|_| is_exec || briefing.thread.is_none()) {
            run.situation.services.engines.release(&old.id).await;
        }
    }
    tracing::info!(
        is_exec,
        is_new_thread = briefing.thread.is_none(),
        through_host = run.catalog.is_some(),
        "Codex starts a turn"
    );
    let turn = driver.start(&briefing.spec(run, is_exec)?).await?;
    run.told(&turn.thread, run.transcript.end());
    Ok(turn)
}

/// A sandbox is fixed for its run, so plan mode must stop a run that has one. The host's tools follow the mode.
async fn plan_mode_begins(run: &Prepared) {
    let may_write = run.catalog.is_none()
        && run.situation.scene.permission_mode != "plan"
        && !matches!(run.purpose, Purpose::Text(_));
    let mut screen = run.situation.services.on_screen.subscribe();
    let is_planning = |screen: &Option<(protocol::Scene, _)>| {
        screen.as_ref().is_some_and(|(scene, _)| scene.permission_mode == "plan")
    };
    if !may_write || screen.wait_for(is_planning).await.is_err() {
        std::future::pending().await
    }
}

fn update_limits(run: &Prepared, driver: &Driver) {
    let (situation, settings) = (run.situation.clone(), run.settings.clone());
    let Situation { services, scene, .. } = situation;
    match driver {
        Driver::Server(server) => {
            server.take_usage().into_iter().for_each(|usage| services.account.record_usage(&scene.project, usage))
        }
        Driver::Exec(_) if scene.attended || settings.reserve.is_some() => {
            tokio::spawn(async move { services.account.reread(&scene.project, &settings).await });
        }
        Driver::Exec(_) => {}
    }
}

async fn explain(run: &Prepared, error: Error) -> End {
    // A provider's message may quote the request, so only the kind of error is logged.
    tracing::warn!(kind = <&str>::from(&error), "Codex's turn has failed");
    match (&error, &run.fallback) {
        (Error::Died(_) | Error::TooLarge(_) | Error::Unsupervised, _) => End::Failed(error.to_string()),
        (_, Some(fallback)) => End::Spent(format!("The fallback {fallback} cannot answer either. {error}"), None),
        (Error::OutOfCredits(_), None) => End::Spent(error.to_string(), None),
        (Error::AtLimit, None) => {
            let Situation { services, scene, .. } = &run.situation;
            let reset = |usage: Option<codex::Usage>| {
                Timestamp::from_second(usage?.spent_until(Timestamp::now().as_second())?).ok()
            };
            let reset = match reset(services.account.known().usage) {
                Some(reset) => Some(reset),
                None => reset(services.account.reread(&scene.project, &run.settings).await.usage),
            };
            let until = reset.map(|reset| format!(" It resets at {}.", when(reset))).unwrap_or_default();
            End::Spent(format!("{error}{until}"), reset)
        }
        _ => End::Failed(error.to_string()),
    }
}
