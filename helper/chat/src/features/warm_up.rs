//! Gets Codex ready ahead of a limit, so that the turn that hits it does not wait. Nothing of the chat is sent.

use crate::request::Situation;
use crate::run::{Purpose, Task};
use crate::services::Driver;

pub fn warm_up(situation: &Situation) -> anyhow::Result<()> {
    let (task, settings) =
        (Task::new(situation, Purpose::Cover, situation.transcript()?.clone()), situation.settings()?);
    let Situation { services, record, scene, .. } = situation.clone();
    let work = async move {
        let (driver, _) = services.engines.driver(&settings, &scene.project).await?;
        let run = task.prepare(settings, matches!(driver, Driver::Exec(_))).await?;
        if let Driver::Server(server) = driver {
            let _thread = record.thread_lock.lock().await;
            if !record.is_recording() {
                server.prepare(run.thread().as_ref().map(|thread| &*thread.id), &run.permit.setup).await?;
            }
        }
        record.checkpoints(&scene.project).take(&run.permit.watched.scope).await?;
        anyhow::Ok(())
    };
    // A failure here shows, with its cause, if Codex is needed.
    tokio::spawn(async { work.await.inspect_err(|error| tracing::info!(%error, "Codex could not be warmed up")) });
    Ok(())
}
