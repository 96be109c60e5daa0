//! `/nightshift review`, and the review that Claude asks for through the `codex` tool.

use anyhow::ensure;
use handoff::Transcript;
use handoff::text::line;
use jobs::review::{self, Target};
use jobs::{Job, Kind, Work};
use machines::chat::Pick;
use tokio::task::JoinHandle;

use super::jobs::{self as chat_jobs, owner, report, short};
use super::{grammar, settings};
use crate::job_lane::JobLane;
use crate::policy::gate::Gate;
use crate::policy::permit;
use crate::request::{Exchange, Situation};
use crate::run::{Asker, Purpose};

const FLAGS: &[&str] = &["--base", "--commit", "--adversarial", "--background", "--model", "--effort"];

pub(super) async fn review(exchange: &Exchange, asked: &grammar::Review, focus: &str) -> anyhow::Result<()> {
    ensure!(!focus.split_whitespace().any(|word| FLAGS.contains(&word)), "Put the options before the focus text.");
    let unquoted = |name: &String| name.trim_matches(['"', '\'']).to_owned();
    let target =
        asked.base.as_ref().map(unquoted).map(Target::Base).or(asked.commit.as_ref().map(unquoted).map(Target::Commit));
    let target = target.unwrap_or(Target::Uncommitted);
    let reviewer = Reviewer::new(exchange, Asker::User, settings::pick(exchange, &asked.options).await?)?;
    let (id, end) = reviewer.start_on(&target, asked.adversarial, focus).await?;
    if asked.options.background {
        chat_jobs::follow(exchange, &id, end);
        exchange.reply.result(format!("Job {} has started.", short(&id))).await;
    } else {
        exchange.reply.share(wait_for(exchange, &target, &id, end).await?).await;
    }
    Ok(())
}

/// Codex's findings on the uncommitted changes, for Claude.
pub(super) async fn for_claude(exchange: &Exchange, focus: &str) -> anyhow::Result<String> {
    let reviewer = Reviewer::new(exchange, Asker::Claude, Pick::default())?;
    let (id, end) = reviewer.start_on(&Target::Uncommitted, false, focus).await?;
    wait_for(exchange, &Target::Uncommitted, &id, end).await
}

pub(super) struct Reviewer<'a> {
    situation: &'a Situation,
    asker: Asker,
    pick: Pick,
    scope: checkpoint::Scope,
    gate: Gate,
}

impl<'a> Reviewer<'a> {
    pub(super) fn new(situation: &'a Situation, asker: Asker, pick: Pick) -> anyhow::Result<Self> {
        let watched = permit::watched(situation)?;
        Ok(Self { situation, asker, pick, gate: Gate::open(situation, &watched)?, scope: watched.scope })
    }

    async fn start_on(
        self,
        target: &Target,
        is_adversarial: bool,
        focus: &str,
    ) -> anyhow::Result<(String, JoinHandle<Job>)> {
        let diff = target.diff(&self.situation.scene.project, &self.scope).await?;
        ensure!(
            !diff.is_empty(),
            "There is nothing to review in {target}. Use --base <branch> or --commit <sha> for committed work."
        );
        self.start(&target.to_string(), &diff, is_adversarial, focus)
    }

    /// Returns the job's id, and the job once it has ended.
    pub(super) fn start(
        self,
        of: &str,
        diff: &str,
        is_adversarial: bool,
        focus: &str,
    ) -> anyhow::Result<(String, JoinHandle<Job>)> {
        let Situation { services, scene, .. } = self.situation;
        let mut transcript = Transcript::default();
        transcript.push_prompt(&review::prompt(&self.gate.pass(diff)?.into_inner(), is_adversarial, focus));
        let lane = JobLane {
            situation: self.situation.clone(),
            purpose: Purpose::Review(self.asker),
            pick: self.pick,
            transcript,
        };
        let work = Work { worker: Box::new(lane), worktree: None };
        let job = Job::new(&owner(scene), Kind::Review, format!("review of {}", line(of, 60)), &scene.project);
        Ok((job.id.clone(), services.jobs.start(job, work, self.situation.settings()?.jobs)?))
    }
}

async fn wait_for(exchange: &Exchange, target: &Target, id: &str, end: JoinHandle<Job>) -> anyhow::Result<String> {
    let services = &exchange.services;
    services.show_activity(Some(format!(
        "Reviewing {}. /nightshift cancel {} stops it.",
        line(&target.to_string(), 60),
        short(id)
    )));
    let job = tokio::select! {
        job = end => job.map_err(anyhow::Error::from),
        () = exchange.reply.closed() => services.jobs.cancel(&owner(&exchange.scene), id).await.map_err(anyhow::Error::from),
    };
    services.show_activity(None);
    Ok(report(&job?))
}
