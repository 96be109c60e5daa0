//! The pieces of work that the user decides on, in one form.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use checkpoint::{Audience, Extent};
use handoff::ledger::{Check, Checked, Turn, TurnId, who_answered};
use handoff::report::Report;
use handoff::text::line;
use jobs::{Job, Kind};
use record::{Morning, Record, span_of};
use sha2::{Digest, Sha256};

use crate::features::jobs::find;
use crate::job_words::{self, Verdict, owner_in};
use crate::request::Situation;

#[derive(Clone)]
pub(super) struct Item {
    /// What the commands take.
    pub name: String,
    pub title: String,
    pub verdict: Verdict,
    pub fate: Fate,
    pub who: Option<String>,
    pub check: Option<Check>,
    pub files: Vec<File>,
    pub lines: (usize, usize),
    /// The bad news, in sentences.
    pub news: Vec<String>,
    pub last_words: Option<String>,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Open,
    Conflict,
    Kept,
    Dropped,
}

#[derive(Clone)]
pub(super) struct File {
    pub name: String,
    pub is_undone: bool,
}

#[derive(Clone)]
pub(super) enum Work {
    /// A job, or a task of the list.
    Job(Box<Job>),
    InPlace(InPlace),
}

/// Work that was done in the user's own files.
#[derive(Clone)]
pub(super) struct InPlace {
    pub chat: String,
    pub turns: Vec<Turn>,
    /// Claude has a part in it, so it is all of that chat's night.
    pub is_night: bool,
}

impl InPlace {
    /// Nothing for a whole night.
    pub(super) fn turn_ids(&self) -> Option<Vec<TurnId>> {
        (!self.is_night).then(|| self.turns.iter().map(|turn| turn.id).collect())
    }
}

/// The bad news first. Tasks that are alike in that stay in their order.
pub(super) async fn all(situation: &Situation) -> anyhow::Result<Vec<Item>> {
    let mut items = of_jobs(situation).await;
    items.extend(in_place(situation).await?);
    items.sort_by_key(|item| item.verdict);
    Ok(items)
}

/// How many have changes to keep or drop, and how many tasks are yet to begin.
pub(crate) async fn undecided_and_waiting(situation: &Situation) -> (usize, usize) {
    let items = all(situation).await.inspect_err(|error| tracing::warn!(%error, "the morning's work cannot be listed"));
    let items = items.unwrap_or_default();
    let is_undecided = |item: &&Item| {
        let has_ended = !matches!(item.verdict, Verdict::Running | Verdict::Waiting);
        has_ended && !item.files.is_empty() && matches!(item.fate, Fate::Open | Fate::Conflict)
    };
    let is_waiting = |item: &&Item| matches!(&item.work, Work::Job(job) if job.is_waiting());
    (items.iter().filter(is_undecided).count(), items.iter().filter(is_waiting).count())
}

/// The tasks in their order, and then the jobs from the oldest.
pub(super) async fn of_jobs(situation: &Situation) -> Vec<Item> {
    let jobs = &situation.services.jobs;
    let owner = owner_in(&situation.scene.project);
    let is_shown = |job: &Job| job.listed.is_none() && job.kind == Kind::Task && job.is_current();
    let others = jobs.list(&owner).await.into_iter().rev().filter(is_shown);
    let mut all: Vec<_> = jobs.tasks(&owner).await.into_iter().chain(others).collect();
    all.retain(|job| job.state.has_ended() || !job.is_dropped);
    all.into_iter().map(|job| Item::of_job(situation, job)).collect()
}

/// `command` is the one that `name` was given to.
pub(super) async fn named(situation: &Situation, command: &str, name: Option<&str>) -> anyhow::Result<Item> {
    let Some(name) = name.filter(|name| name.starts_with(['r', 'R'])) else {
        return Ok(Item::of_job(situation, find(&situation.services.jobs, &situation.scene, command, name).await?));
    };
    let found = in_place(situation).await?.into_iter().find(|item| item.name.eq_ignore_ascii_case(name));
    found.with_context(|| format!("There is no request `{}`. /nightshift morning lists them.", line(name, 40)))
}

/// The situation with the record of `chat`, which need not be the one on the screen.
pub(super) async fn in_chat(situation: &Situation, chat: &str) -> anyhow::Result<Situation> {
    let services = &situation.services;
    if store::name(&situation.record.session) == store::name(chat) {
        return Ok(situation.clone());
    }
    let record = Record::open_other(&services.environment, chat, services.outbox.clone()).await;
    let record = record.context("That work is of a chat which is open elsewhere. Decide on it there.")?;
    Ok(situation.with_record(Arc::new(record)))
}

async fn in_place(situation: &Situation) -> anyhow::Result<Vec<Item>> {
    let Situation { services, record, scene, .. } = situation;
    let accepted = services.jobs.notebook(&owner_in(&scene.project))?.accepted;
    let morning = Morning::of(&services.environment, &scene.project, Some(record)).await;
    let report = morning.report();
    let turns: Vec<_> = report.turns().iter().copied().filter(|turn| !turn.is_apply).collect();
    let is_night =
        |chat: &str| turns.iter().any(|turn| turn.chat == chat && turn.is_claudes && turn.changed_files() > 0);
    let mut requests = BTreeMap::<_, Vec<Turn>>::new();
    for turn in turns.iter().filter(|turn| !turn.is_claudes || is_night(&turn.chat)) {
        let request = (!is_night(&turn.chat)).then(|| turn.group.clone().unwrap_or_else(|| turn.id.to_string()));
        requests.entry((turn.chat.clone(), request)).or_default().push((*turn).clone());
    }
    let mut items = Vec::new();
    for ((chat, request), turns) in requests {
        let mut item = Item::of_turns(&report, InPlace { chat, turns, is_night: request.is_none() });
        if item.fate == Fate::Open && accepted.contains(&item.name) {
            item.fate = Fate::Kept;
        }
        items.push(item);
    }
    Ok(items)
}

impl Item {
    fn of_job(situation: &Situation, job: Job) -> Self {
        let fate = if job.is_applied {
            Fate::Kept
        } else if job.is_dropped {
            Fate::Dropped
        } else if job.state.has_ended() && !job.conflicts.is_empty() {
            Fate::Conflict
        } else {
            Fate::Open
        };
        let mut news = Vec::from_iter(job_words::cause(&job));
        if fate == Fate::Conflict {
            news.push(format!("It conflicts with your files in: {}.", job.conflicts.join(", ")));
        }
        news.extend(job.findings.warnings.iter().cloned());
        if !job.left_out.is_empty() {
            news.push(format!("You have left out {}. No check has run without that.", job.left_out.join(", ")));
        }
        news.extend(situation.services.jobs.left_behind(&job));
        let file = |name: &String| File { name: name.clone(), is_undone: job.left_out.contains(name) };
        Self {
            name: job.name(),
            title: job.title.clone(),
            verdict: Verdict::of(&job),
            fate,
            who: job.findings.who.clone(),
            check: job.findings.check.clone().filter(|_| job.state.has_ended()),
            files: job.changed.iter().map(file).collect(),
            lines: job.findings.lines,
            news,
            last_words: job.messages.last().cloned(),
            work: Work::Job(Box::new(job)),
        }
    }

    fn of_turns(report: &Report, work: InPlace) -> Self {
        let turns = &work.turns;
        let mut files = BTreeMap::new();
        for turn in turns {
            for change in &turn.changes.files {
                *files.entry(change.path.clone()).or_insert(true) &= turn.is_undone(change);
            }
        }
        let lines = turns.iter().flat_map(|turn| turn.changes.lines.values());
        let check = turns.iter().rev().find_map(|turn| turn.checks.check.clone());
        let night = report.night().filter(|_| work.is_night);
        let last = turns.iter().rfind(|turn| turn.agent.is_none() && !turn.is_claudes).filter(|_| !work.is_night);
        let failure = last.and_then(|turn| turn.outcome.cause()).map(|cause| line(cause, 300));
        let doubt = last.and_then(Turn::doubt).map(|doubt| format!("It may be unfinished: {doubt}."));
        let warnings: Vec<_> = doubt.into_iter().chain(turns.iter().flat_map(job_words::warnings_of)).collect();
        let verdict = if turns.iter().any(Turn::is_running) {
            Verdict::Running
        } else if failure.is_some() || check.as_ref().is_some_and(|check| check.result != Checked::Passed) {
            Verdict::Failed
        } else if !warnings.is_empty() {
            Verdict::Doubtful
        } else if check.is_none() {
            Verdict::Unchecked
        } else {
            Verdict::Passed
        };
        let request = turns.iter().find(|turn| !turn.request.is_empty()).map(|turn| turn.request.clone());
        let title = night.and_then(|night| night.task.clone()).or(request);
        let start = turns.first().map(|turn| turn.id).unwrap_or_default();
        let is_dropped = !files.is_empty() && files.values().all(|is_undone| *is_undone);
        Self {
            name: format!("r{:.4x}", Sha256::digest(format!("{} {start}", work.chat))),
            title: line(&title.unwrap_or_else(|| "The night's work in the chat".to_owned()), 72),
            verdict,
            fate: if is_dropped { Fate::Dropped } else { Fate::Open },
            who: Some(who_answered(turns)),
            check,
            files: files.into_iter().map(|(name, is_undone)| File { name, is_undone }).collect(),
            lines: lines.fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1)),
            news: failure.into_iter().chain(warnings).collect(),
            last_words: night.and_then(|night| night.last_words.clone()).or(last.map(|turn| turn.answer.clone())),
            work: Work::InPlace(work),
        }
    }

    /// The absolute path of one of its files.
    pub(super) fn path_of(&self, file: &str) -> String {
        let folder = match &self.work {
            Work::Job(job) => sandbox::checkout_around(&job.project).unwrap_or(&job.project),
            Work::InPlace(work) => {
                let turn = work.turns.iter().find(|turn| turn.changes.files.iter().any(|change| change.path == file));
                turn.map_or("".as_ref(), |turn| turn.project.as_path())
            }
        };
        folder.join(file).to_string_lossy().into_owned()
    }

    pub(super) async fn diff_of(&self, situation: &Situation, file: &str) -> anyhow::Result<String> {
        let work = match &self.work {
            Work::Job(job) => return Ok(situation.services.jobs.diff_of(job, file).await?),
            Work::InPlace(work) => work,
        };
        let mut diff = String::new();
        for turn in work.turns.iter().filter(|turn| turn.changes.files.iter().any(|change| change.path == file)) {
            let extent = Extent { only: vec![file.into()], except: Vec::new(), ..span_of(turn) };
            let checkpoints = record::checkpoints_of(&situation.services.environment, &situation.record, turn);
            diff += &checkpoints.diff(extent, Audience::User).await?;
        }
        Ok(diff)
    }
}
