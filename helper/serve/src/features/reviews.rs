//! `/nightshift review`, and the review that Claude asks for through the `codex` tool.

use anyhow::ensure;
use handoff::Transcript;
use handoff::text::line;
use jobs::review::{self, Target};
use jobs::{Job, Kind, Work};
use sandbox::Sandbox;
use tokio::task::JoinHandle;

use super::jobs::{self as chat_jobs, owner, report, short};
use super::{grammar, settings};
use crate::request::{Exchange, Situation};
use crate::run::wiring::Wired;
use machines::chat::Pick;

const FLAGS: &[&str] = &["--base", "--commit", "--adversarial", "--background", "--model", "--effort"];

pub async fn review(exchange: &Exchange, asked: &grammar::Review, focus: &str) -> anyhow::Result<()> {
    ensure!(!focus.split_whitespace().any(|word| FLAGS.contains(&word)), "Put the options before the focus text.");
    let unquoted = |name: &String| name.trim_matches(['"', '\'']).to_owned();
    let target =
        asked.base.as_ref().map(unquoted).map(Target::Base).or(asked.commit.as_ref().map(unquoted).map(Target::Commit));
    let target = target.unwrap_or(Target::Uncommitted);
    let run = reviewer(exchange, settings::pick(exchange, &asked.options).await?).await?;
    let (id, end) = start_on(&run, &target, asked.adversarial, focus).await?;
    if asked.options.background {
        chat_jobs::follow(exchange, &id, end);
        exchange.reply.result(format!("Job {} has started.", short(&id))).await;
    } else {
        exchange.reply.share(wait_for(exchange, &target, &id, end).await?).await;
    }
    Ok(())
}

/// Codex's findings on the uncommitted changes, for Claude.
pub async fn for_claude(exchange: &Exchange, focus: &str) -> anyhow::Result<String> {
    let run = reviewer(exchange, Pick::default()).await?;
    crate::policy::admission::check_data_rules(exchange, &run.settings, None).await?;
    let (id, end) = start_on(&run, &Target::Uncommitted, false, focus).await?;
    wait_for(exchange, &Target::Uncommitted, &id, end).await
}

/// A run that can only read. Unless `pick` names a model, it has the one that Codex's settings name for reviews.
pub async fn reviewer(situation: &Situation, pick: Pick) -> anyhow::Result<Wired> {
    let mut run = chat_jobs::prepare(situation, Transcript::default(), pick).await?;
    run.run.permit.permissions.sandbox = Sandbox::ReadOnly;
    if let Some(model) = run.config.review_model.clone().filter(|_| run.assignment.pick.model.is_none()) {
        run.run.settings.model = Some(model);
    }
    Ok(run)
}

pub async fn start(run: &Wired, of: &str, prompt: String) -> anyhow::Result<(String, JoinHandle<Job>)> {
    let work = Work { schema: Some(review::schema()), ..chat_jobs::work(run, prompt).await? };
    let scene = &run.situation.scene;
    chat_jobs::start(
        run,
        Job::new(&owner(scene), Kind::Review, format!("review of {}", line(of, 60)), &scene.project),
        work,
    )
}

async fn start_on(
    run: &Wired,
    target: &Target,
    is_adversarial: bool,
    focus: &str,
) -> anyhow::Result<(String, JoinHandle<Job>)> {
    let diff = target.diff(&run.situation.scene.project, &run.permit.watched.scope).await?;
    ensure!(
        !diff.is_empty(),
        "There is nothing to review in {target}. Use --base <branch> or --commit <sha> for committed work."
    );
    start(run, &target.to_string(), review::prompt(&run.gate.pass(&diff)?, is_adversarial, focus)).await
}

async fn wait_for(exchange: &Exchange, target: &Target, id: &str, end: JoinHandle<Job>) -> anyhow::Result<String> {
    let services = &exchange.services;
    services.show_activity(Some(format!(
        "Codex is reviewing {}. /nightshift cancel {} stops it.",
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
