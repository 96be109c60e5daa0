//! The task behind a run: the checkpoint before it, the start of Codex's turn, and its record.

use std::sync::{Arc, OnceLock};

use anyhow::bail;
use codex::{Error, Turn};
use handoff::ledger::{self, Outcome};
use handoff::text::len;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Serve;
use super::briefing::Briefing;
use super::engines::Driver;
use super::follow::Follower;
use super::run::{Job, Output, Purpose, Steer};
use super::view::when;

pub struct Runner {
    pub serve: Arc<Serve>,
    pub job: Job,
    pub output: mpsc::Sender<Output>,
    pub interrupt: CancellationToken,
    pub record: Arc<OnceLock<u64>>,
}

impl Runner {
    pub fn note(&self, change: impl FnOnce(&mut ledger::Turn)) {
        if let Some(id) = self.record.get() {
            self.job.chat.update_turn(*id, change);
        }
    }

    pub async fn run(self, steers: mpsc::Receiver<Steer>, ended: DropGuard) {
        let Self { serve, job, .. } = &self;
        let _working = match job.purpose {
            Purpose::Summary => None,
            _ => self.interrupt.run_until_cancelled(job.chat.working.lock()).await,
        };
        let mut turn = None;
        let answer = self.work(&mut turn, steers).await.map_err(|error| error.to_string());
        if let Some(id) = self.record.get() {
            let outcome = match &answer {
                Ok(Some(_)) => Outcome::Finished,
                Ok(None) => Outcome::Interrupted,
                Err(cause) => Outcome::Failed { cause: cause.clone() },
            };
            if let Some(warning) = job.chat.close_turn(*id, outcome, &job.permit.scope).await {
                serve.tell(warning);
            }
        }
        serve.engines.touch();
        serve.show_activity(None);
        drop(ended);
        if let Some(answer) = answer.transpose() {
            self.interrupt.run_until_cancelled(self.output.send(Output::Ended(answer))).await;
        }
        // `exec` can take two seconds to exit. The next run waits for that, but the user need not.
        if let Some(turn) = turn {
            let thread = turn.thread.clone();
            turn.close().await;
            if job.purpose != Purpose::Cover {
                serve.engines.release(&thread).await;
            }
        }
    }

    /// Codex's last message, or nothing if it was interrupted.
    async fn work(&self, slot: &mut Option<Turn>, mut steers: mpsc::Receiver<Steer>) -> anyhow::Result<Option<String>> {
        let Self { serve, job, interrupt, .. } = self;
        if len(job.request()) > codex::MAX_PROMPT {
            bail!(Error::TooLarge(len(job.request())));
        }
        if interrupt.is_cancelled() {
            return Ok(None);
        }
        serve.engines.name_chat(&job.scene.session);
        let (ready, before) = tokio::join!(serve.engines.driver(&job.settings, &job.scene.project), self.checkpoint());
        let (driver, fallback) = ready?;
        if let Some(error) = fallback {
            serve.tell_once(format!(
                "Using `codex exec`, which shows whole messages and cannot ask for approvals. {error}"
            ));
        }
        serve.check_imagegen(job).await?;

        job.permit.notices.iter().for_each(|notice| job.chat.tell_once(notice.clone()));
        let _desk = serve.open_desk(job);
        let mut is_fresh = false;
        while !interrupt.is_cancelled() {
            let mut follower = Follower::new(self);
            // The start is never cut short: a turn that Codex had already accepted would then have no owner.
            let outcome = match self.start(&driver, is_fresh, &before).await {
                Ok(turn) => {
                    let turn = slot.insert(turn);
                    let outcome = interrupt.run_until_cancelled(follower.follow(turn, &mut steers)).await;
                    if outcome.is_none() {
                        turn.interrupt().await;
                    }
                    outcome
                }
                Err(error) => Some(Err(error)),
            };
            let (answer, has_output) = follower.finish(outcome.as_ref());
            self.update_limits(&driver);
            match outcome {
                None => break,
                Some(Ok(())) => return Ok(Some(answer)),
                Some(Err(Error::ThreadLost(_))) if !is_fresh && !has_output => is_fresh = true,
                Some(Err(error)) => {
                    if !has_output && let Some(id) = self.record.get() {
                        // Codex did nothing, so there is nothing to tell Claude.
                        job.chat.update(|stored| stored.ledger.forget(*id));
                    }
                    bail!(self.explain(error).await);
                }
            }
        }
        Ok(None)
    }

    async fn checkpoint(&self) -> Option<String> {
        let Job { chat, scene, permit, purpose, .. } = &self.job;
        if *purpose == Purpose::Summary {
            return None;
        }
        chat.checkpoints(&scene.project).await.take(&permit.scope).await.ok()
    }

    async fn start(&self, driver: &Driver, is_fresh: bool, before: &Option<String>) -> Result<Turn, Error> {
        let Self { serve, job, .. } = self;
        let is_exec = matches!(driver, Driver::Exec(_));
        let briefing = Briefing::new(job, is_fresh);
        if job.purpose != Purpose::Summary {
            // On disk before Codex can act, so that a crash loses nothing. Until the start has succeeded, what the
            // thread has been told is unknown.
            let old = job.chat.update(|stored| {
                self.record.get_or_init(|| {
                    let id = Timestamp::now().as_millisecond().unsigned_abs();
                    let (request, project) = (job.request().to_owned(), job.scene.project.clone());
                    stored.ledger.begin(ledger::Turn {
                        id,
                        request,
                        project,
                        before: before.clone(),
                        ..Default::default()
                    })
                });
                stored.deny_rules.clone_from(&job.permit.deny_rules);
                stored.thread.take_if(|_| job.purpose == Purpose::Cover)
            });
            if let Some(old) = old.filter(|_| is_exec || briefing.thread.is_none()) {
                serve.engines.release(&old.id).await;
            }
        }
        let mut spec = briefing.spec(job, is_exec)?;
        spec.setup.config.extend(serve.bridge_setting(job));
        let turn = driver.start(&spec).await?;
        job.told(&turn.thread, &job.transcript);
        Ok(turn)
    }

    fn update_limits(&self, driver: &Driver) {
        let (serve, scene, settings) = (self.serve.clone(), self.job.scene.clone(), self.job.settings.clone());
        match driver {
            Driver::Server(server) => server.take_usage().into_iter().for_each(|usage| serve.record_usage(usage)),
            Driver::Exec(_) if scene.attended || settings.reserve.is_some() => {
                tokio::spawn(async move { serve.reread_account(&scene, &settings).await });
            }
            Driver::Exec(_) => {}
        }
    }

    async fn explain(&self, error: Error) -> String {
        if error != Error::AtLimit {
            return error.to_string();
        }
        let reset = |usage: Option<codex::Usage>| {
            Timestamp::from_second(usage?.spent_until(Timestamp::now().as_second())?).ok()
        };
        let known = self.serve.state.lock().account.usage.clone();
        let reset = match reset(known) {
            Some(reset) => Some(reset),
            None => reset(self.serve.reread_account(&self.job.scene, &self.job.settings).await.usage),
        };
        let until = reset.map(|reset| format!(" It resets at {}.", when(reset))).unwrap_or_default();
        format!("{error}{until} Send your message again after a reset.")
    }
}
