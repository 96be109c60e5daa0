//! The task behind a run: its admission, the start of the stand-in's turn, and its record.

use std::sync::{Arc, OnceLock};

use anyhow::ensure;
use handoff::ledger::{self, Checked, Completion, Outcome, TurnId};
use handoff::text::line;
use handoff::transcript::{Entry, Speaker, Transcript};
use jiff::{SignedDuration, Timestamp};
use machines::chat::{StopReason, is_resume_prompt};
use machines::run::{Input, Machine, Tally, Terms};
use machines::{End, Restart};
use record::{Action, Deed, Reach};
use sha2::{Digest, Sha256};
use standin::{Event, Failure, Fault, Setback};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::briefing::Briefing;
use super::driver::Driver;
use super::errands::Errands;
use super::line::{Line, Outlet};
use super::meter::Meter;
use super::output::{Delivery, Output};
use super::purpose::Purpose;
use super::recorder::{Recorder, whole_turn};
use super::task::{Prepared, Task};
use super::wiring::{self, Connection};
use crate::policy::approvals::Approvals;
use crate::policy::permit::Edits;
use crate::policy::{admission, allowance, exposure};
use crate::request::Situation;
use crate::services::Occasion;
use crate::tools::bridge::Bridge;
use crate::wording::{claude_is_out, place, who};

/// What a run and its handle both see.
#[derive(Default)]
pub(super) struct Shared {
    pub stop: CancellationToken,
    pub stop_reason: OnceLock<StopReason>,
    /// Cancelled once it is on record.
    pub closed: CancellationToken,
    pub record: OnceLock<ledger::Turn>,
    pub answer: OnceLock<String>,
    /// The permission mode that its sandbox was made for, if it has its own tools.
    pub bound_mode: OnceLock<String>,
}

pub(super) struct Runner {
    pub shared: Arc<Shared>,
    pub output: mpsc::Sender<Output>,
    pub deliveries: mpsc::Receiver<Delivery>,
}

/// How far one run has come.
#[derive(Default)]
struct Progress {
    session: Option<Line>,
    tally: Tally,
    todos: Vec<String>,
    spent_credits: bool,
}

impl Runner {
    pub(super) async fn run(mut self, task: Task) {
        let closed = self.shared.closed.clone().drop_guard();
        let situation = task.situation.clone();
        let purpose = task.purpose.clone();
        let is_on_screen = purpose.is_on_screen() && !task.assignment.is_probe;
        let source = task.assignment.source;
        let Situation { services, record, .. } = &situation;
        let mut progress = Progress::default();
        let admitted = async {
            let settings = admit(&task).await?;
            wiring::connect(task, settings).await
        };
        let end = match self.shared.stop.run_until_cancelled(admitted).await {
            Some(Ok(connection)) => self.work(&connection, &mut progress).await,
            Some(Err(error)) => {
                tracing::warn!(%error, source, "a run was not admitted");
                End::Failed(wiring::failure(error))
            }
            None => End::Stopped,
        };
        services.engines.touch();
        if is_on_screen {
            services.show_activity(None);
        }
        // `exec` can take two seconds to exit. The next run in the chat's thread waits for that, but the user need not.
        let _exiting = record.thread_lock.try_lock().ok().filter(|_| purpose == Purpose::Cover);
        drop(closed);
        self.shared.stop.run_until_cancelled(self.output.send(Output::Ended(end))).await;
        if let Some(mut session) = progress.session {
            session.close().await;
            let thread = session.thread().to_owned();
            drop(session);
            if purpose != Purpose::Cover || progress.tally.is_thread_behind {
                services.release(&thread).await;
            }
        }
    }

    async fn work(&mut self, connection: &Connection, progress: &mut Progress) -> End {
        let run = &connection.run;
        let Situation { record, services, .. } = &run.situation;
        if !run.purpose.is_in_host() {
            let ending = self.converse(connection, TurnId::default(), progress).await;
            return end_of(connection, ending, progress).await;
        }
        let Some(_working) = self.shared.stop.run_until_cancelled(record.working.read()).await else {
            return End::Stopped;
        };
        for notice in &run.permit.notices {
            record.tell_once(notice.clone());
        }

        let was_handed_back = |turn: &ledger::Turn| turn.completion == Some(Completion::HandedBack);
        let has_claude_had_it = record.read(|it| it.ledger.since_claude().next().is_none_or(was_handed_back));
        let is_takeover = has_claude_had_it && !record.is_recording();
        if is_takeover && run.assignment.is_automatic && run.assignment.restart.is_none_or(|it| it == Restart::Source) {
            let why = claude_is_out(services.claudes_limit.lock().as_ref());
            let news = format!("{why} {} takes over.", who(run.fallback.as_ref()));
            services.notify(Occasion::Takeover, &news);
            services.outbox.tell(news);
        }
        share_temporary_folder(run);
        record.close_stretches(&services.environment).await;
        // On disk before Codex can act, so that a crash loses nothing.
        let rules = run.permit.deny_rules.clone();
        let folders = run.permit.watched.scope.folders.clone();
        let id = record.begin_turn(opening(run), run.assignment.restart.is_some(), rules, folders);
        record.follow_on(id).await;
        let _alive = record.keep_alive();
        let ending = match self.watch(run, id).await {
            Ok(()) => self.converse(connection, id, progress).await,
            Err(failure) => End::Failed(failure),
        };
        let end = end_of(connection, ending, progress).await;

        let outcome = match &end {
            End::Finished(..) | End::Outdated(Restart::Claude) => Outcome::Finished,
            End::Outdated(_) => Outcome::Continued,
            End::Stopped => match self.shared.stop_reason.get() {
                Some(StopReason::Continued) => Outcome::Continued,
                Some(StopReason::Finished) => Outcome::Finished,
                Some(StopReason::CutOff) => Outcome::CutOff,
                _ if !services.host.is_alive() => Outcome::CutOff,
                Some(StopReason::Interrupted) | None => Outcome::Interrupted,
            },
            End::Failed(failure) => Outcome::Failed { cause: failure.to_string() },
        };
        let closed = record.close_turn(id, &run.permit.watched, |turn| {
            // Claude reads a brief's result, and need not hear of a turn in which Codex did nothing.
            turn.is_idle =
                !progress.tally.has_output && !turn.has_edits() && !matches!(end, End::Stopped | End::Finished(..));
            turn.settled = turn.is_idle || (matches!(run.purpose, Purpose::Brief(_)) && !matches!(end, End::Stopped));
            turn.answered(&progress.tally.answer);
            turn.usage.tokens = progress.tally.tokens;
            turn.usage.spent_credits = progress.spent_credits;
            turn.todos = std::mem::take(&mut progress.todos);
            turn.outcome = outcome;
            turn.completion = match &end {
                End::Finished(ends) => run.asks_status().then_some(ends.completion),
                End::Outdated(Restart::Claude) => Some(Completion::HandedBack),
                _ => None,
            };
            turn.usage.week_used.1 = services.account.week_used();
        });
        if let Some(turn) = closed.await {
            self.shared.record.get_or_init(|| turn);
        }
        if run.has_own_tools() {
            record.note(id, Deed::Ended { call: whole_turn(id), at: checkpoint::now(), goes_on: false });
        }
        end
    }

    /// When its own tools act is known only afterwards, so all of such a turn counts as one action.
    async fn watch(&self, run: &Prepared, id: TurnId) -> Result<(), Failure> {
        let Situation { record, scene, .. } = &run.situation;
        if !run.has_own_tools() {
            record.warm_up(run.situation.folder(), &run.permit.watched.scope);
            return Ok(());
        }
        self.shared.bound_mode.get_or_init(|| scene.permission_mode.clone());
        if let Err(error) = record.watch(id, &run.permit.watched).await
            && run.permit.edits != Edits::Never
        {
            return Err(Setback::Passing.because(exposure::no_checkpoint(&error, &record.folder)));
        }
        record.note(id, Deed::Began(Action::new(&whole_turn(id), id, run.situation.folder(), Reach::Anything)));
        Ok(())
    }

    async fn converse(&mut self, connection: &Connection, id: TurnId, progress: &mut Progress) -> End {
        let Connection { run, outlet, .. } = connection;
        if self.shared.stop.is_cancelled() {
            return End::Stopped;
        }
        let bridge = run.bridge().map(Bridge::open);
        // The start is never cut short: a turn that Codex had already accepted would then have no owner.
        let (session, failure) = match start(run, outlet, id).await {
            Ok(session) => (Some(session), None),
            Err(failure) => (None, Some(Input::StandIn(Event::Done(Err(failure))))),
        };
        let mut driver = Driver {
            errands: Errands::new(run, bridge),
            shell_folder: shell_folder(run).to_owned(),
            machine: Machine::new(terms(run), Timestamp::now()),
            recorder: Recorder::new(run, id),
            approvals: Approvals::new(&run.situation, &run.settings, &run.permit),
            catalog: run.catalog.clone().unwrap_or_default(),
            meter: Meter::new(connection),
            output: &self.output,
            deliveries: &mut self.deliveries,
            stop: &self.shared.stop,
            gate_due: tokio::time::Instant::now(),
            run,
            outlet,
            session,
        };
        let mut ending = driver.drive(failure).await;
        if run.purpose.is_in_host() && matches!(&ending, End::Finished(ends) if ends.completion == Completion::Done) {
            driver.confirm_answer(id).await;
        }

        tracing::info!(gate_micros = run.gate.time_spent().as_micros(), "a stand-in has ended its turn");
        connection.update_limits();
        let Driver { mut session, machine, mut recorder, approvals, meter, .. } = driver;
        // Nothing may write while a job's patch is made.
        let must_end_commands = recorder.has_open_command() || (run.purpose.is_job() && run.has_own_tools());
        if let Some(session) = session.as_mut().filter(|_| must_end_commands) {
            session.end_commands().await;
        }
        let status = match ending {
            End::Finished(_) => "stopped at the end of the turn",
            End::Failed(_) => "stopped",
            End::Outdated(_) | End::Stopped => "interrupted",
        };
        recorder.close(status).await;
        *progress = Progress {
            session,
            tally: machine.tally(),
            todos: recorder.open_todos(),
            spent_credits: meter.has_spent_credits,
        };
        if let End::Finished(loose_ends) = &mut ending {
            loose_ends.has_todos = !progress.todos.is_empty();
            let has_unanswered = !approvals.unanswered.is_empty() || has_earlier_unanswered(&run.situation.record, id);
            loose_ends.has_unanswered |= run.situation.scene.attended && has_unanswered;
            self.shared.answer.get_or_init(|| progress.tally.answer.clone());
        }
        for declined in approvals.unanswered {
            recorder.note(Deed::Declined(declined));
        }
        if progress.tally.is_thread_behind && run.purpose == Purpose::Cover {
            run.situation.record.update(|stored| stored.thread = None);
        }
        ending
    }
}

/// Whether a question has timed out in the runs that turn `id` has taken over from.
fn has_earlier_unanswered(record: &record::Record, id: TurnId) -> bool {
    record.read(|stored| {
        let earlier: Vec<_> = stored.ledger.before(id).collect();
        let taken_over = earlier.iter().rev().take_while(|turn| turn.outcome == Outcome::Continued);
        taken_over.flat_map(|turn| &turn.declined).any(|declined| declined.is_unanswered)
    })
}

/// The settings for `task`, or why it must not run.
async fn admit(task: &Task) -> anyhow::Result<config::Settings> {
    let situation = &task.situation;
    let settings = task.situation.settings()?;
    ensure!(
        !task.transcript.entries.is_empty() || task.transcript.summary.is_some(),
        "Claude Code does not show Nightshift this conversation, so a stand-in would not know its task. Updating Claude Code may cure that."
    );
    let fallback = task.fallback(&settings)?;
    if fallback.is_none() {
        situation.services.account.fresh(&situation.scene.project, &settings).await;
    }
    allowance::check(&task.situation.services, &task.assignment, &settings).inspect_err(|failure| {
        if matches!(failure.kind, Setback::Spent { .. }) && !task.assignment.is_probe {
            situation
                .services
                .notify(Occasion::Cap, &format!("{} has reached its cap or your reserve.", who(fallback.as_ref())));
        }
    })?;
    if task.assignment.is_automatic || task.purpose.is_claudes_idea() {
        admission::check_data_rules(situation, &settings, fallback.as_ref()).await?;
    }
    if task.transcript.unreadable > 0 {
        tracing::warn!(parts = task.transcript.unreadable, "the chat has parts of an unknown shape");
        situation.record.tell_once("Parts of this chat have a shape that Nightshift does not know, so a stand-in is not told of them. Upgrade Nightshift.".into());
    }
    Ok(settings)
}

fn terms(run: &Prepared) -> Terms {
    Terms {
        who: who(run.fallback.as_ref()),
        place: place(run.fallback.as_ref()),
        reads_documents: run.abilities.reads_documents,
        through_host: run.catalog.is_some(),
        check: run.check(),
        asks_status: run.asks_status(),
        repeats_answer: !run.situation.scene.attended,
        silence_timeout: run.settings.silence_timeout.try_into().unwrap_or(SignedDuration::MAX),
        is_in_new_thread: run.assignment.restart == Some(Restart::Thread),
    }
}

fn shell_folder(run: &Prepared) -> &std::path::Path {
    match run.situation.known() {
        Ok(known) if run.purpose.is_in_host() => &known.context.shell_folder,
        _ => run.situation.folder(),
    }
}

/// The host's own commands are to see the folder that sandboxed ones have.
fn share_temporary_folder(run: &Prepared) {
    let services = &run.situation.services;
    let is_sandboxed = run.grants().is_some();
    if is_sandboxed && let Some(path) = services.environment.codex_tmp(run.situation.folder()) {
        services.outbox.push(protocol::Event::TemporaryFolder { path });
    }
}

fn opening(run: &Prepared) -> ledger::Turn {
    let agent = run.situation.known().ok().and_then(|known| known.context.agent.as_ref());
    let agent = agent.filter(|_| matches!(run.purpose, Purpose::Subagent(_)));
    let request = run.kept.request(&run.transcript);
    let is_cover = run.purpose == Purpose::Cover;
    let mut prompts = run.transcript.entries.iter().rev().filter_map(Entry::prompt);
    let resumed = is_resume_prompt(&request.text).then(|| prompts.find(|it| !is_resume_prompt(&it.text))).flatten();
    ledger::Turn {
        project: run.situation.folder().to_owned(),
        agent: agent.map(|agent| line(&handoff::mask::secrets(&agent.description), 100)),
        fallback: run.fallback.as_ref().map(ToString::to_string),
        group: match &run.purpose {
            Purpose::Cover => Some(format!("{}-{:.16x}", request.number, Sha256::digest(&request.text))),
            Purpose::Brief(agent) => Some(agent.clone()),
            _ => None,
        },
        position: is_cover.then(|| run.transcript.end()),
        usage: ledger::Usage { week_used: (run.situation.services.account.week_used(), None), ..Default::default() },
        request: resumed.map_or(request.text, |prompt| prompt.text.clone()),
        checks: ledger::Checks {
            check: None,
            check_command: run.situation.check(&run.settings).map(|check| run.situation.record.mask(&check)),
            check_before: run.check().and_then(|check| claudes_last_run(&run.transcript, &check)),
        },
        ..Default::default()
    }
}

fn claudes_last_run(transcript: &Transcript, command: &str) -> Option<Checked> {
    transcript.entries.iter().rev().find_map(|entry| match entry {
        Entry::Tool(call)
            if call.by == Speaker::Claude && call.input["command"].as_str().map(str::trim) == Some(command) =>
        {
            Some(if call.failed { Checked::Failed } else { Checked::Passed })
        }
        _ => None,
    })
}

async fn start(run: &Prepared, outlet: &Outlet, id: TurnId) -> Result<Line, Failure> {
    let record = &run.situation.record;
    let abilities = run.abilities;
    let mut is_new_thread = true;
    let task = run.gate.pass_in_parts(|hide| {
        let briefing = Briefing::new(run, id, hide);
        is_new_thread = briefing.thread.is_none();
        briefing.task(run, abilities.takes_history)
    });
    let task = task.map_err(|why| Setback::Fatal.because(why).of(Fault::Setup))?;
    if run.purpose == Purpose::Cover {
        drop(record.thread_lock.lock().await);
        // Until the start has succeeded, what the thread has been told is unknown.
        let old = record.read(|stored| stored.thread.is_some()).then(|| record.update(|stored| stored.thread.take()));
        if let Some(old) = old.flatten().filter(|_| !abilities.takes_history || is_new_thread) {
            run.situation.services.release(&old.id).await;
        }
    }
    let through_host = run.catalog.is_some();
    tracing::info!(?abilities, is_new_thread, through_host, source = run.assignment.source, "a stand-in starts a turn");
    let session = outlet.start(task).await?;
    run.told(session.thread(), run.transcript.end());
    Ok(session)
}

async fn end_of(connection: &Connection, end: End, progress: &Progress) -> End {
    let run = &connection.run;
    if matches!(end, End::Finished(_)) && run.asks_for_image() && !progress.tally.tried_image {
        let notice = "Codex made no image. Its generation may have failed, or your ChatGPT plan may not include it.";
        run.situation.services.outbox.tell(notice);
    }
    let End::Failed(failure) = end else { return end };
    let failure = connection.explain(failure).await;
    End::Failed(Failure { message: run.situation.record.mask(&failure.message), ..failure })
}
