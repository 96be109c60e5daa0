//! A job's life, from its place in the queue to its record.

use std::path::PathBuf;

use checkpoint::Scope;
use codex::{Codex, Event, ExecOptions, Setup, Turn, TurnSpec};
use handoff::mask;
use handoff::text::{count, line};
use serde_json::Value;
use standin::Action;

use crate::{Cause, Error, Job, Jobs, POLL, Pythons, State};
use config::settings::JobLimits;

/// In bytes. Past this, Codex's oldest messages are dropped.
const MAX_TEXT: usize = 8 << 20;

/// What Codex is to do. None of it is stored.
pub struct Work {
    pub codex: Codex,
    pub setup: Setup,
    pub prompt: String,
    pub images: Vec<PathBuf>,
    /// The JSON schema of its last message.
    pub schema: Option<Value>,
    /// Leaves out the user's MCP servers, plugins, hooks and rules.
    pub is_isolated: bool,
    /// Has it work in a worktree of its own, which gets the uncommitted changes within this scope.
    pub worktree: Option<Scope>,
    pub pythons: Pythons,
    /// Is asked again and again. It says why, once nothing more of the project may be sent.
    pub may_go_on: Box<dyn Fn() -> Result<(), String> + Send + Sync>,
    /// Is told what it uses.
    pub meter: Option<Box<dyn Fn(handoff::ledger::Tokens) + Send + Sync>>,
}

impl Work {
    pub fn new(codex: Codex, setup: Setup, prompt: String) -> Self {
        Self {
            codex,
            setup,
            prompt,
            images: Vec::new(),
            schema: None,
            is_isolated: false,
            worktree: None,
            pythons: Pythons::default(),
            may_go_on: Box::new(|| Ok(())),
            meter: None,
        }
    }
}

impl Jobs {
    pub(crate) async fn run(&self, mut job: Job, mut work: Work, limits: JobLimits) -> Job {
        let (cancel, mut turn) = (self.file(&job.id, "cancel"), None);
        let may_go_on = std::mem::replace(&mut work.may_go_on, Box::new(|| Ok(())));
        let stopped = async {
            while !cancel.exists() {
                if let Err(message) = may_go_on() {
                    return State::Failed { cause: Cause::CodexUnavailable, message };
                }
                tokio::time::sleep(POLL).await;
            }
            State::Cancelled
        };
        let mut slot = None;
        let state = tokio::select! {
            state = stopped => state,
            state = async {
                slot = Some(self.lock_one(&(0..limits.at_once).map(|n| format!("job-{n}")).collect::<Vec<_>>()).await?);
                tokio::time::timeout(limits.timeout, self.work(&mut job, work, &mut turn)).await.unwrap_or(Err(State::TimedOut))
            } => state.err().unwrap_or(State::Completed),
        };
        // Commands that Codex has left running must not write while the patch is made.
        if let Some(turn) = &mut turn {
            turn.interrupt().await;
        }
        self.end(&mut job, state).await;
        job
    }

    async fn work(&self, job: &mut Job, work: Work, turn: &mut Option<Turn>) -> Result<(), State> {
        job.state = State::Running;
        self.save(job)?;
        let mut setup = Setup { ephemeral: true, asks: false, ..work.setup };
        if let Some(scope) = &work.worktree {
            setup.project = self.branch(job, scope).await?;
            setup.permissions.follow(&job.project, &setup.project);
            if let Some(path) = self.python_path(job, &work.pythons).await? {
                setup.permissions.set_variable("PYTHONPATH", path);
            }
        }
        let mut options = ExecOptions { is_isolated: work.is_isolated, schema: None };
        if let Some(schema) = work.schema {
            store::write(options.schema.insert(self.file(&job.id, "schema.json")), schema.to_string().as_bytes())
                .map_err(Error::Io)?;
        }
        work.codex.check_login().await?;
        let mut spec = TurnSpec { thread: None, setup, history: Vec::new(), prompt: work.prompt, images: work.images };
        let turn = turn.insert(work.codex.exec_with(&spec, &options).await?);
        let (mut is_retry, mut actions) = (false, 0);
        loop {
            let event = tokio::select! {
                event = turn.next() => event,
                // `exec` cannot be steered, so it is started again.
                text = self.next_steer(&job.id) => {
                    turn.interrupt().await;
                    spec.prompt += &job.sequel(&text);
                    job.add_to_task(&text);
                    *turn = work.codex.exec_with(&spec, &options).await?;
                    continue;
                }
            };
            match event {
                Event::Started { action, .. } => {
                    actions += 1;
                    job.progress = Some(format!("action {actions}: {}", line(&mask::secrets(&describe(&action)), 80)));
                    self.save(job)?;
                }
                Event::Text { text, .. } => {
                    // A retried request answers again from its start.
                    job.messages.pop_if(|last| std::mem::take(&mut is_retry) && *last == text);
                    job.messages.push(text);
                    while job.messages.len() > 1 && job.messages.iter().map(String::len).sum::<usize>() > MAX_TEXT {
                        job.messages.remove(0);
                    }
                    self.save(job)?;
                }
                Event::Used(tokens) => work.meter.iter().for_each(|meter| meter(tokens)),
                Event::Retrying(_) => is_retry = true,
                Event::Done(Ok(())) if job.messages.is_empty() && job.worktree.is_none() => {
                    return Err(State::Failed {
                        cause: Cause::NoAnswer,
                        message: "Codex ended without an answer. Try again.".into(),
                    });
                }
                Event::Done(outcome) => return Ok(outcome?),
                _ => {}
            }
        }
    }

    /// Records the end. Whatever the job has written by then is kept as its patch.
    pub(crate) async fn end(&self, job: &mut Job, state: State) {
        job.progress = None;
        job.state = self.harvest(job).await.map_or_else(State::from, |()| state);
        if let Err(error) = self.save(job) {
            job.state = error.into();
        }
    }
}

fn describe(action: &Action) -> String {
    match action {
        Action::Command(command) => command.clone(),
        Action::Edit(edits) => format!("editing {}", count(edits.len(), "file")),
        Action::Image => "drawing".into(),
        Action::Tool { name, .. } => name.clone(),
    }
}
