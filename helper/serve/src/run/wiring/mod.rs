//! Gives a run its stand-in. This is the only part of a run that knows what kinds of source there are.

mod to_codex;
mod to_messages;

use codex::Driver;
use config::Settings;
use config::fallback::Fallback;
use config::settings::Engine;
use standin::{Failure, Fault, Setback};
pub(crate) use to_codex::Wired;

use super::line::Outlet;
use super::task::{Prepared, Task};

/// For a model that comes with no instructions of its own, or with ones about tools that a run lacks.
const PLAIN_BASE: &str = "You are a careful coding agent. Work until the request is done, by calling the tools that you \
    are given. Read before you edit, check your work, and end with a short account of what you did.";
const NEEDS_CODEX: &str = "Only Codex can do this, and it is not among your sources. Remove `use_plan = false`.";

/// A run, and a stand-in that is ready for it.
pub(crate) struct Connection {
    pub run: Prepared,
    pub outlet: Outlet,
    engine: Option<Driver>,
}

pub(crate) async fn connect(task: Task, settings: Settings) -> anyhow::Result<Connection> {
    if let Some(fallback @ Fallback { server: Some(server), .. }) = &task.fallback(&settings)? {
        let connected = to_messages::connect(task, settings, server).await;
        let (run, model) = connected.map_err(|error| named(fallback, failure(error)))?;
        return Ok(Connection { run, outlet: Outlet::new(model), engine: None });
    }
    let (wired, engine) = to_codex::connect(task, settings).await?;
    Ok(Connection { outlet: Outlet::new(wired.stand_in(&engine)?), run: wired.run, engine: Some(engine) })
}

/// Gets the stand-in of `task` ready, and sends nothing of the chat.
pub(crate) async fn warm_up(task: Task, settings: Settings) -> anyhow::Result<Prepared> {
    if task.fallback(&settings)?.is_some_and(|fallback| fallback.server.is_some()) {
        return Ok(connect(task, settings).await?.run);
    }
    let (wired, engine) = to_codex::connect(task, settings).await?;
    if let Driver::Server(server) = engine {
        let record = &wired.situation.record;
        let _thread = record.thread_lock.lock().await;
        if !record.is_recording() {
            server.prepare(wired.thread().as_ref().map(|thread| &*thread.id), &wired.setup()?).await?;
        }
    }
    Ok(wired.run)
}

/// The run that the first source would get, and its standing instructions. Nothing is started.
pub(crate) async fn preview(task: Task, settings: Settings) -> anyhow::Result<(Prepared, String)> {
    if let Some(server) = task.fallback(&settings)?.and_then(|fallback| fallback.server) {
        let (run, setup) = to_messages::prepare(task, settings, &server).await?;
        return Ok((run, setup.instructions));
    }
    let is_exec = settings.engine == Engine::Exec;
    let wired = Wired::new(task, settings, is_exec).await?;
    let instructions = wired.setup()?.instructions.unwrap_or_default();
    Ok((wired.run, instructions))
}

impl Connection {
    /// An app-server sends its limits unasked, so `update_limits` starts no process.
    pub(crate) fn is_told_of_limits(&self) -> bool {
        matches!(self.engine, Some(Driver::Server(_)))
    }

    /// Shares what its last request has shown of a plan's limits.
    pub(crate) fn update_limits(&self) {
        if let Some(engine) = &self.engine {
            to_codex::update_limits(&self.run, engine);
        }
    }

    /// `failure`, with the name of its source, or with the reset of its plan.
    pub(crate) async fn explain(&self, failure: Failure) -> Failure {
        match &self.run.fallback {
            Some(fallback) => named(fallback, failure),
            None => to_codex::with_reset(&self.run, failure).await,
        }
    }
}

/// What an `error` of [`connect`] comes to.
pub(crate) fn failure(error: anyhow::Error) -> Failure {
    let error = error.downcast::<codex::Error>().map(Failure::from).or_else(anyhow::Error::downcast::<Failure>);
    error.unwrap_or_else(|error| Setback::Fatal.because(error).of(Fault::Setup))
}

fn named(fallback: &Fallback, failure: Failure) -> Failure {
    match failure.kind {
        Setback::Fatal => failure,
        _ => Failure { message: format!("The fallback {fallback} cannot answer. {failure}"), ..failure },
    }
}
