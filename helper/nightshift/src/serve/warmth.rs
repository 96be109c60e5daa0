//! Gets Codex ready ahead of a limit, so that the turn that hits it does not wait. Nothing of the chat is sent.

use std::sync::Arc;

use handoff::limit::{self, Mode};

use super::Serve;
use super::engines::Driver;
use super::request::Exchange;
use super::run::Job;

impl Serve {
    pub(super) async fn watch_windows(
        self: &Arc<Self>,
        exchange: &Exchange,
        windows: &[limit::Window],
    ) -> anyhow::Result<()> {
        let is_near = limit::is_near(windows);
        self.state.lock().near_limit = is_near;
        if is_near && self.mode() == Mode::Auto && self.state.lock().limit.is_none() {
            let job =
                Job::new(self, exchange, self.settings_in(&exchange.scene)?, exchange.transcript()?.clone()).await?;
            // A failure here shows, with its cause, if Codex is needed.
            tokio::spawn(self.clone().warm_up(job));
        }
        Ok(())
    }

    async fn warm_up(self: Arc<Self>, job: Job) -> anyhow::Result<()> {
        let _idle = job.chat.working.try_lock()?;
        if let (Driver::Server(server), _) = self.engines.driver(&job.settings, &job.scene.project).await? {
            let mut setup = job.permit.setup.clone();
            setup.config.extend(self.bridge_setting(&job));
            server
                .prepare(job.chat.read(|stored| stored.thread.clone()).as_ref().map(|thread| &*thread.id), &setup)
                .await?;
        }
        job.chat.checkpoints(&job.scene.project).await.take(&job.permit.scope).await?;
        Ok(())
    }

    pub(super) fn wants_codex_warm(&self) -> bool {
        let state = self.state.lock();
        match state.settings.as_ref().map(|settings| settings.mode) {
            Some(Mode::Codex) => true,
            Some(Mode::Auto) => state.near_limit || state.limit.is_some(),
            Some(Mode::Claude) | None => false,
        }
    }
}
