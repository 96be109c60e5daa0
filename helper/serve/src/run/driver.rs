//! Feeds a run's machine, and carries out its effects.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use handoff::Transcript;
use handoff::ledger::{Completion, TurnId};
use handoff::mask::Hide;
use jiff::Timestamp;
use machines::run::{Effect, Input, Machine, Results};
use machines::{End, Restart};
use standin::{Event, Fault, Setback};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::briefing;
use super::errands::Errands;
use super::line::{Line, Outlet};
use super::meter::Meter;
use super::output::{Delivery, Output, Returned};
use super::recorder::Recorder;
use super::task::Prepared;
use crate::policy::approvals::Approvals;
use crate::tools::catalog::Catalog;
use crate::tools::translate::Translator;
use crate::wording::who;

/// What Codex's own tools read is sent with no word to us, so the gate is looked at by the clock.
const CHECK_GATE_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Driver<'a> {
    pub run: &'a Prepared,
    pub outlet: &'a Outlet,
    /// Nothing if it could not be started.
    pub session: Option<Line>,
    pub machine: Machine,
    pub recorder: Recorder<'a>,
    pub approvals: Approvals<'a>,
    pub errands: Errands,
    pub meter: Meter<'a>,
    pub shell_folder: PathBuf,
    /// The host's tools as they are now.
    pub catalog: Catalog,
    pub output: &'a mpsc::Sender<Output>,
    pub deliveries: &'a mut mpsc::Receiver<Delivery>,
    pub stop: &'a CancellationToken,
    pub gate_due: Instant,
}

impl Driver<'_> {
    pub(super) async fn drive(&mut self, first: Option<Input>) -> End {
        let mut inputs = VecDeque::from_iter(first);
        let stop = self.stop;
        loop {
            let input = match inputs.pop_front() {
                Some(input) => input,
                None => stop.run_until_cancelled(self.next_input()).await.unwrap_or(Input::Stop(End::Stopped)),
            };
            if let Input::StandIn(Event::Used(tokens)) = &input {
                self.meter.count(*tokens);
            }
            if input.may_lead_to_request() && self.meter.is_used_up() {
                self.machine.forbid_requests();
            }
            for effect in self.machine.handle(input, Timestamp::now()) {
                match effect {
                    Effect::End(ending) => return ending,
                    // Cut short, these would leave the record incomplete, or a turn with no owner.
                    Effect::Record(_)
                    | Effect::RecordCheck(_)
                    | Effect::FinishRow(_)
                    | Effect::Interrupt
                    | Effect::Prompt(_) => inputs.extend(self.carry_out(effect).await),
                    effect => tokio::select! {
                        biased;
                        input = self.carry_out(effect) => inputs.extend(input),
                        () = stop.cancelled() => {}
                    },
                }
            }
        }
    }

    /// From here on, a helper that follows a killed one has nothing to add to turn `id`.
    pub(super) async fn confirm_answer(&mut self, id: TurnId) {
        self.send(Output::Answered).await;
        // The mod should have that before the disk is waited for.
        tokio::task::yield_now().await;
        let answer = self.machine.tally().answer;
        self.run.situation.record.update(|stored| {
            if let Some(turn) = stored.ledger.turn(id) {
                turn.answered(&answer);
                turn.completion = Some(Completion::Done);
            }
        });
    }

    async fn next_input(&mut self) -> Input {
        loop {
            let left = self.machine.deadline().map(|deadline| deadline.duration_since(Timestamp::now()));
            let timeout = left.map(|left| tokio::time::sleep(left.try_into().unwrap_or_default()));
            let event = self.session.as_mut().filter(|_| self.machine.awaits_events()).map(|session| session.next());
            let delivery = tokio::select! {
                Some(event) = OptionFuture::from(event) => return Input::StandIn(self.errands.take(event)),
                Some(done) = self.errands.next() => {
                    let replied = done.reply(self.run, self.session.as_ref()).await;
                    return replied.map_or_else(|why| held_back(&why), Input::StandIn);
                }
                Some(()) = OptionFuture::from(timeout) => return Input::Timeout,
                (approval, allow) = self.approvals.next() => return Input::Answer(approval, allow),
                () = tokio::time::sleep_until(self.gate_due), if self.run.has_own_tools() => {
                    self.gate_due = Instant::now() + CHECK_GATE_EVERY;
                    match self.run.gate.check() {
                        Ok(()) => continue,
                        Err(why) => return held_back(&why),
                    }
                }
                () = plan_mode_begins(self.run) => return Input::Stop(End::Outdated(Restart::Mode)),
                delivery = self.deliveries.recv() => delivery,
            };
            match delivery {
                Some(Delivery::Results(Returned { results, shell_folder, catalog })) => {
                    if let Some(folder) = shell_folder {
                        self.shell_folder = folder;
                    }
                    return Input::Results(self.describe_tools(results, catalog));
                }
                Some(Delivery::Prompts(transcript, count, was_taken)) => self.steer(transcript, count, was_taken).await,
                None => return Input::Stop(End::Stopped),
            }
        }
    }

    async fn carry_out(&mut self, effect: Effect) -> Option<Input> {
        let run = self.run;
        let services = &self.run.situation.services;
        match effect {
            Effect::Say(text) => self.send(Output::Text(text)).await,
            Effect::Show(_) | Effect::Tell(_) | Effect::TellOnce(_) if run.assignment.is_probe => {}
            Effect::Show(_) if !run.purpose.is_on_screen() => {}
            Effect::Show(activity) => services.show_activity(activity),
            // Such a notice is about a turn that the user is watching.
            Effect::Tell(_) if run.purpose.is_job() => {
                tracing::info!("a job's stand-in is silent, or has a new thread");
            }
            Effect::Tell(text) => services.outbox.tell(text),
            Effect::TellOnce(text) => services.outbox.tell_once(text),
            Effect::Translate(request) => {
                let situation = &run.situation;
                let settings = &run.settings;
                let rules = &run.permit.watched.rules;
                let catalog = &self.catalog;
                let shell_folder = &*self.shell_folder;
                let who = who(self.run.fallback.as_ref());
                let calls = Translator { situation, settings, rules, catalog, shell_folder, who }.calls(&request).await;
                return Some(Input::Translated(request, calls.map_err(|error| format!("{error:#}"))));
            }
            Effect::PrepareCheck => return Some(Input::Check(self.check_call().await)),
            Effect::RecordCheck(check) => self.recorder.checked(check).await,
            Effect::Calls(mut calls) => match self.recorder.begin(&mut calls, &self.shell_folder).await {
                Ok(()) => self.send(Output::Calls(calls)).await,
                Err(why) => {
                    let refusal = format!("This did not run. {why} Reading still works, and each action tries again.");
                    return Some(Input::Results(Results::refusing(&calls, &refusal, &why)));
                }
            },
            Effect::Reply { to, is_success, text, image_urls } => {
                let text = match run.gate.pass(&text) {
                    Ok(text) => text.shortened(|text| run.fitted_result(text)),
                    Err(why) => return Some(held_back(&why)),
                };
                self.session.as_ref()?.reply(&to, is_success, text, &image_urls).await;
            }
            Effect::Record(settled) => self.recorder.settle(*settled).await,
            Effect::RecordUnsettled(call) => self.recorder.leave_unsettled(&call),
            Effect::Ask(approval) => self.approvals.add(approval),
            Effect::Decide(approval, allow) => self.session.as_ref()?.answer(&approval, allow).await,
            Effect::OpenRow { item, action } => {
                let row = self.recorder.open_row(item, action);
                self.send(Output::Row(row)).await;
            }
            Effect::FinishRow(finished) => self.recorder.finish_row(finished).await,
            Effect::Steer(text) => {
                let message = run.gate.pass_in_parts(|hide| Some((hide(&text), Vec::new()))).ok()?;
                self.session.as_ref()?.steer(message).await;
            }
            Effect::Prompt(prompt) => {
                let prompt = match run.gate.pass(&prompt) {
                    Ok(prompt) => prompt.shortened(|prompt| run.fitted_result(prompt)),
                    Err(why) => return Some(held_back(&why)),
                };
                if let Err(failure) = self.outlet.prompt(self.session.as_mut()?, prompt).await {
                    return Some(Input::StandIn(Event::Done(Err(failure))));
                }
            }
            Effect::FeelPulse => return Some(Input::Pulse(self.session.as_mut()?.pulse().await)),
            Effect::Interrupt => self.session.as_mut()?.interrupt().await,
            Effect::End(_) => {}
        }
        None
    }

    async fn check_call(&mut self) -> Option<protocol::HostCall> {
        let situation = &self.run.situation;
        let settings = &self.run.settings;
        let rules = &self.run.permit.watched.rules;
        let translator = Translator {
            situation,
            settings,
            rules,
            catalog: &self.catalog,
            shell_folder: &self.shell_folder,
            who: who(self.run.fallback.as_ref()),
        };
        let command = self.run.check()?;
        self.recorder.has_changed_files().await.then(|| translator.check(&command))
    }

    /// Adds what a ToolSearch has loaded to its result. A thread's own list of tools cannot change.
    fn describe_tools(&mut self, mut results: Results, catalog: Option<Catalog>) -> Results {
        if let Some(mut catalog) = catalog {
            if self.catalog.is_read_only {
                catalog.make_read_only();
            }
            self.catalog = catalog;
        }
        for result in results.by_id.values_mut() {
            result.text.extend(result.loaded_tools.iter().map(|name| format!("\n\n{}", self.catalog.describe(name))));
        }
        results
    }

    /// Passes on the last `count` prompts of `transcript`.
    async fn steer(&mut self, transcript: Arc<Transcript>, count: usize, was_taken: oneshot::Sender<bool>) {
        let is_welcome = self.machine.awaits_events() && !was_taken.is_closed();
        let session = self.session.as_ref().filter(|_| is_welcome);
        let message = |hide: Hide| briefing::typed_ahead(self.run, &transcript, count, hide);
        if let Some(session) = session
            && let Ok(message) = self.run.gate.pass_in_parts(message)
            && session.steer(message).await
        {
            tracing::info!("a prompt has steered Codex's turn");
            self.run.told(session.thread(), transcript.end());
            was_taken.send(true).unwrap_or_else(|_| tracing::info!("a prompt was taken after its step had ended"));
        }
    }

    async fn send(&mut self, output: Output) {
        if !matches!(self.stop.run_until_cancelled(self.output.send(output)).await, Some(Ok(()))) {
            tracing::debug!("a run has output that nobody will read");
        }
    }
}

fn held_back(why: &anyhow::Error) -> Input {
    Input::Stop(End::Failed(Setback::Fatal.because(why).of(Fault::Setup)))
}

/// A sandbox is fixed for its run, so plan mode must stop a run that has one. The host's tools follow the mode.
async fn plan_mode_begins(run: &Prepared) {
    let is_planning = |scene: &protocol::Scene| scene.mode() == protocol::PermissionMode::Plan;
    let may_write = run.has_own_tools() && run.purpose.is_in_host() && !is_planning(&run.situation.scene);
    let mut screen = run.situation.services.on_screen.subscribe();
    if !may_write || screen.wait_for(|it| it.as_ref().is_some_and(|(scene, _)| is_planning(scene))).await.is_err() {
        std::future::pending::<()>().await;
    }
}
