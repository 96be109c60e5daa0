//! Jobs in the chat: `/codex --background`, and the commands that list, show and cancel them.

use std::path::Path;

use anyhow::{Context, ensure};
use handoff::night::Night;
use handoff::text::{clip, count, len, line};
use handoff::{Transcript, mask};
use jobs::review::Review;
use jobs::{Job, Jobs, Kind, MAX_TASK, Pythons, Source, Work};
use machines::chat::Pick;
use protocol::{Event, PermissionMode, Scene};
use sandbox::Sandbox;
use tokio::task::JoinHandle;

use crate::job_lane::JobLane;
use crate::job_words::{self, owner_in};
use crate::policy::gate::Gate;
use crate::policy::permit;
use crate::request::{Exchange, Situation};
use crate::run::Purpose;
use crate::wording::defused;

/// In milliseconds.
const REPORTED_FOR: i64 = 24 * 60 * 60 * 1_000;
const LOOK_EVERY: std::time::Duration = std::time::Duration::from_secs(1);
const LISTED: usize = 20;
/// What Claude's context gets of a result.
const RESULT_SHOWN: usize = 12_000;

pub(crate) async fn start_task(situation: &Situation, task: &str, pick: Pick) -> anyhow::Result<String> {
    let mut transcript = Transcript::clone(situation.transcript()?);
    transcript.push_prompt(task);
    let (work, how) = task_work(situation, transcript, pick).await?;
    let job = Job {
        task: Some(clip(&mask::secrets(task), MAX_TASK)),
        ..Job::new(&owner(&situation.scene), Kind::Task, line(task, 60), &situation.scene.project)
    };
    let id = job.id.clone();
    follow(situation, &id, situation.services.jobs.start(job, work, situation.settings()?.jobs)?);
    Ok(format!("Job {} has started. {how}", short(&id)))
}

/// Steers a running job, or starts one that has ended again.
pub(super) async fn carry_on(situation: &Situation, mut job: Job, text: &str) -> anyhow::Result<String> {
    situation.known()?;
    let jobs = &situation.services.jobs;
    let id = job.id.clone();
    ensure!(len(text) <= MAX_TASK, "That text is too long. Put it in a file, and name the file.");
    if !job.state.has_ended() {
        ensure!(
            !text.is_empty(),
            "Job {} is still {}. To steer it, add what it is to do.",
            short(&id),
            job.state.name()
        );
        if jobs.steer(&job, text).await? {
            return Ok(format!("Job {} has been told.", short(&id)));
        }
        job = jobs.get(&job.owner, &id).await?;
    }
    ensure!(job.kind == Kind::Task, "A review cannot be continued. Run /nightshift review again.");
    let text = if text.is_empty() { "Carry on, and finish the task." } else { text };
    let task = job.task.as_deref().unwrap_or(&job.title);
    let mut transcript = Transcript::default();
    transcript.push_prompt(&format!("{task}{}", job.sequel(text)));
    let (work, how) = task_work(situation, transcript, Pick::default()).await?;
    job.add_to_task(text);
    follow(situation, &id, jobs.restart(job, work, situation.settings()?.jobs)?);
    Ok(format!("Job {} goes on. {how}", short(&id)))
}

/// The work for the task with which `transcript` ends, and a sentence on where it is done.
async fn task_work(situation: &Situation, transcript: Transcript, pick: Pick) -> anyhow::Result<(Work, &'static str)> {
    let Situation { services, scene, .. } = situation;
    let watched = permit::watched(situation)?;
    Gate::open(situation, &watched)?;
    let restraints = services.engines.restraints(&situation.settings()?, &scene.project).await;
    let is_codex_read_only = restraints.is_ok_and(|restraints| restraints.sandbox == Sandbox::ReadOnly);
    // A worktree is nobody else's, so a job may write there even where Claude must ask.
    let (worktree, how) = if scene.mode() == PermissionMode::Plan || watched.rules.no_edits || is_codex_read_only {
        (None, "It can only read, as in this chat.")
    } else if jobs::can_branch(&scene.project).await {
        let scope = checkpoint::Scope { folders: Vec::new(), ..watched.scope };
        let source = Source { scope, pythons: Pythons::of(&services.environment), ..Source::default() };
        (Some(source), "It works in a Git worktree of its own.")
    } else {
        (None, "It can only read, since a worktree needs a Git commit.")
    };
    let lane = JobLane { situation: situation.clone(), purpose: Purpose::Job(None), pick, transcript };
    Ok((Work { worker: Box::new(lane), worktree }, how))
}

/// Shows the progress of job `id` above the strip, and announces its end.
pub(crate) fn follow(situation: &Situation, id: &str, mut end: JoinHandle<Job>) {
    let services = situation.services.clone();
    let owner = owner(&situation.scene);
    let id = id.to_owned();
    tokio::spawn(async move {
        let ended = loop {
            if let Ok(ended) = tokio::time::timeout(LOOK_EVERY, &mut end).await {
                break ended;
            }
            let progress =
                services.jobs.get(&owner, &id).await.map(|job| job.progress.unwrap_or(job.state.name().into()));
            services
                .job_progress
                .lock()
                .extend(progress.map(|progress| (id.clone(), format!("Job {}, {progress}", short(&id)))));
            services.changed.notify_one();
        };
        services.job_progress.lock().remove(&id);
        services.changed.notify_one();
        let Ok(job) = ended.inspect_err(|error| tracing::error!(%error, "a job's task has failed")) else { return };
        let check =
            job.findings.check.as_ref().map(|check| format!(" The check {}.", check.result)).unwrap_or_default();
        let text =
            format!("Job {0} {1}: {2}.{check} See /nightshift result {0}", job.name(), job.state.name(), job.title);
        // A toast is gone in seconds, and the user may be asleep.
        services.outbox.push(Event::Toast { text: text.clone() });
        services.outbox.tell(text);
    });
}

pub(crate) async fn list(jobs: &Jobs, scene: &Scene) -> anyhow::Result<String> {
    let row = |job: &Job| {
        let changes =
            job.progress.clone().or_else(|| changes(job)).map(|text| format!(" ({text})")).unwrap_or_default();
        format!("{:<8}  {:<11}  {}{changes}", job.name(), job.state.name(), job.title)
    };
    Ok(all(jobs, scene).await?.iter().take(LISTED).map(row).collect::<Vec<_>>().join("\n"))
}

pub(super) async fn cancel(jobs: &Jobs, job: &Job) -> anyhow::Result<String> {
    ensure!(!job.state.has_ended(), "{} has ended already: {}.", job.subject(), job.state.name());
    Ok(format!("{} is {}.", job.subject(), jobs.cancel(&job.owner, &job.id).await?.state.name()))
}

pub(super) async fn result(exchange: &Exchange, job: Job) -> anyhow::Result<()> {
    let mut text = report(&job);
    if let Some(changes) = changes(&job) {
        let patch = std::fs::read(exchange.services.jobs.patch_file(&job.id))?;
        let place = exchange.show(&job.title, "job.diff", &String::from_utf8_lossy(&patch)).await;
        text += &format!("\n{changes}: {}. {place}", line(&job.changed.join(", "), 1_000));
        if !job.is_applied {
            text.push_str(&format!("\nTo bring it into your files: /nightshift keep {}", job.name()));
        }
    }
    text.extend(exchange.services.jobs.left_behind(&job).map(|place| format!("\n{place}")));
    exchange.reply.share(text).await;
    Ok(())
}

/// The report's lines about the jobs of `night`, or with none of the last day, in `project`.
pub async fn report_lines(jobs: &jobs::Jobs, project: &Path, night: Option<&Night>) -> String {
    let last_day = jiff::Timestamp::now().as_millisecond() - REPORTED_FOR;
    let since = night.map_or(last_day, |night| night.opened_at.as_millisecond());
    let waits = Job::awaits_decision;
    let describe = |job: Job| {
        let patch = if job.is_applied {
            ", applied"
        } else if waits(&job) {
            ", and its patch waits"
        } else {
            ""
        };
        let check = job.findings.check.as_ref().map(|check| format!(", check {}", check.result)).unwrap_or_default();
        format!("{} “{}” {}{check}{patch}", short(&job.id), line(&job.title, 40), job.state.name())
    };
    let is_reported = |job: &Job| job.created_at > since || (waits(job) && job.created_at > last_day);
    let recent = jobs.list(&owner_in(project)).await.into_iter().filter(|job| job.listed.is_none()).filter(is_reported);
    handoff::report::section("Jobs", recent.map(describe).collect()).map(|row| format!("\n{row}")).collect()
}

async fn all(jobs: &Jobs, scene: &Scene) -> anyhow::Result<Vec<Job>> {
    let all = jobs.list(&owner(scene)).await;
    ensure!(
        !all.is_empty(),
        "This project has no jobs. Start one with /codex --background <task>, or /nightshift review."
    );
    Ok(all)
}

/// The task called `id`, or the job whose id starts with it. Without one, `result` means the newest, and other commands
/// the only one.
pub(super) async fn find(jobs: &Jobs, scene: &Scene, command: &str, id: Option<&str>) -> anyhow::Result<Job> {
    let all = all(jobs, scene).await?;
    let id = id.unwrap_or_default().to_lowercase();
    ensure!(
        !id.is_empty() || command == "result" || all.len() == 1,
        "Say which: /nightshift {command} <id>. /nightshift morning lists them."
    );
    // A number is given out again once its task has been settled, and then means the newest.
    let task = all.iter().find(|job| job.listed.is_some() && [id.clone(), format!("t{id}")].contains(&job.name()));
    let is_meant = |job: &&Job| job.id.starts_with(&id) && (job.listed.is_none() || id.len() != 1 && task.is_none());
    let mut named = task.into_iter().chain(all.iter().filter(is_meant));
    let job = named.next();
    let job = job.with_context(|| format!("There is no job `{}`. /nightshift jobs lists them.", line(&id, 40)))?;
    ensure!(
        id.is_empty() || named.next().is_none(),
        "`{id}` can mean several. Give more of the id, or t{id} for a task."
    );
    Ok(job.clone())
}

pub(crate) fn owner(scene: &Scene) -> String {
    owner_in(&scene.project)
}

pub(crate) fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// How a job has ended, and what Codex said.
pub(crate) fn report(job: &Job) -> String {
    let check = job.findings.check.as_ref().map(|check| format!("The check {}. {}", check.result, check.detail));
    let news: String = job_words::cause(job).into_iter().chain(check).map(|news| format!(" {news}")).collect();
    let review = (job.kind == Kind::Review).then(|| Review::read(&job.messages)).flatten();
    let said = review.map_or_else(|| job.messages.join("\n\n"), |review| findings(&review));
    let said = if said.is_empty() {
        said
    } else {
        format!("\nQuoted from the job's answer:\n{}", defused(&clip(&said, RESULT_SHOWN)))
    };
    format!("{} {}: {}.{news}{said}", job.subject(), job.state.name(), job.title)
}

fn changes(job: &Job) -> Option<String> {
    (!job.changed.is_empty()).then(|| {
        format!("{} {}", count(job.changed.len(), "file"), if job.is_applied { "applied" } else { "to apply" })
    })
}

fn findings(review: &Review) -> String {
    let rows = review.findings.iter().map(|found| {
        format!(
            "\n- {}:{} ({}) {}",
            line(&found.file, 200),
            found.line,
            line(&found.severity, 10),
            line(&found.problem, 1_500)
        )
    });
    format!("{}. {}{}", count(review.findings.len(), "finding"), line(&review.summary, 1_000), rows.collect::<String>())
}
