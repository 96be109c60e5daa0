//! Gets the first source ready ahead of a limit, so that the turn that hits it does not wait. Nothing of the chat is sent.

use crate::request::Situation;
use crate::run::{Purpose, Task, wiring};

pub(crate) fn warm_up(situation: &Situation) -> anyhow::Result<()> {
    let task = Task::new(situation, Purpose::Cover, situation.transcript()?.clone());
    let settings = situation.settings()?;
    let Situation { record, scene, .. } = situation.clone();
    let work = async move {
        let run = wiring::warm_up(task, settings).await?;
        record.warm_up(&scene.project, &run.permit.watched.scope);
        anyhow::Ok(())
    };
    // A failure here shows, with its cause, if Codex is needed.
    tokio::spawn(async { work.await.inspect_err(|error| tracing::info!(%error, "Codex could not be warmed up")) });
    Ok(())
}
