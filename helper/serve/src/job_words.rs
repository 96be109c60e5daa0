//! Jobs and tasks as the user reads of them, and as `report --json` has them.

use std::path::Path;

use handoff::ledger::{Checked, Turn};
use handoff::mask;
use handoff::report::Tasks;
use handoff::text::{count, line};
use jobs::{Job, Jobs, State};
use serde_json::{Value, json};

/// How a piece of work has gone. The worst news comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Verdict {
    Failed,
    /// It is done, and something in it needs a look.
    Doubtful,
    /// It is done, and there was no check.
    Unchecked,
    Passed,
    Running,
    Waiting,
}

impl Verdict {
    pub(crate) fn of(job: &Job) -> Self {
        match job.state {
            State::Queued => Self::Waiting,
            State::Running => Self::Running,
            _ if !job.has_passed() => Self::Failed,
            _ if !job.findings.warnings.is_empty() => Self::Doubtful,
            _ if job.findings.check.is_none() => Self::Unchecked,
            _ => Self::Passed,
        }
    }
}

/// Every chat in a project sees that project's jobs.
pub(crate) fn owner_in(project: &Path) -> String {
    format!("project:{}", project.display())
}

/// Why it has ended badly, as a sentence.
pub(crate) fn cause(job: &Job) -> Option<String> {
    Some(match &job.state {
        State::Failed { message, .. } => message.clone(),
        State::TimedOut => {
            "It ran out of time. Raise `job_timeout` in Nightshift's config.toml to give it longer.".into()
        }
        State::Interrupted => "Its chat or its helper ended first.".into(),
        State::Cancelled => "You cancelled it.".into(),
        State::Queued | State::Running | State::Completed => return None,
    })
}

pub(crate) fn check_in_short(result: Option<Checked>) -> String {
    result.map_or("not checked".to_owned(), |result| format!("check {result}"))
}

/// Such as "2 files +10 -3".
pub(crate) fn size(files: usize, (added, removed): (usize, usize)) -> String {
    if files == 0 { "no changes".to_owned() } else { format!("{} +{added} -{removed}", count(files, "file")) }
}

/// A sentence for each test that it has weakened, and each call that was declined.
pub(crate) fn warnings_of(turn: &Turn) -> Vec<String> {
    let quote = |text: &str| format!("“{}”", line(text, 100));
    let weakened = turn.changes.weakened.iter().map(|weakening| format!("It {}.", weakening.describe(quote)));
    let declined = turn.declined.iter().map(|declined| format!("Declined: {}", line(&declined.what, 100)));
    weakened.chain(declined).collect()
}

fn decision(job: &Job) -> Option<&'static str> {
    if job.is_applied { Some("kept") } else { job.is_dropped.then_some("dropped") }
}

/// A project's list, with the bad news first.
pub struct TaskReport(Vec<Job>);

impl TaskReport {
    pub async fn of(jobs: &Jobs, project: &Path) -> Self {
        let mut tasks = jobs.tasks(&owner_in(project)).await;
        tasks.retain(|task| task.state.has_ended() || !task.is_dropped);
        Self(tasks)
    }

    pub fn words(&self) -> Tasks {
        let mut tasks: Vec<_> = self.0.iter().collect();
        tasks.sort_by_key(|task| Verdict::of(task));
        let mut lines: Vec<_> = tasks.iter().map(|task| describe(task)).collect();
        if tasks.iter().any(|task| task.awaits_decision()) {
            lines.push("/nightshift morning shows them, to keep or drop.".to_owned());
        }
        Tasks { sum: self.sum(), lines }
    }

    fn sum(&self) -> Option<String> {
        let kinds: [(&[Verdict], &str); 5] = [
            (&[Verdict::Failed], "failed"),
            (&[Verdict::Doubtful, Verdict::Passed], "passed"),
            (&[Verdict::Unchecked], "done with no check"),
            (&[Verdict::Running], "running"),
            (&[Verdict::Waiting], "waiting"),
        ];
        let mut parts = Vec::new();
        for (verdicts, word) in kinds {
            let number = self.0.iter().filter(|task| verdicts.contains(&Verdict::of(task))).count();
            if number > 0 {
                parts.push(format!("{number} {word}"));
            }
        }
        (!parts.is_empty()).then(|| format!("Tasks: {}.", parts.join(", ")))
    }

    pub fn json(&self) -> Vec<Value> {
        let entry = |task: &Job| {
            let name_of = |id: &String| self.0.iter().find(|earlier| earlier.id == *id).map(Job::name);
            let listed = task.listed.as_ref().filter(|_| task.awaits_decision() || task.state == State::Running);
            json!({
                "id": task.name(), "task": task.task.as_deref().map(mask::secrets), "result": Verdict::of(task).to_string(),
                "cause": cause(task), "decision": decision(task), "who": task.findings.who, "check": task.findings.check,
                "warnings": task.findings.warnings, "files": task.changed, "left_out": task.left_out, "conflicts": task.conflicts,
                "added": task.findings.lines.0, "removed": task.findings.lines.1, "answer": task.messages.last(),
                "branch": listed.map(|listed| &listed.branch), "ended_at": task.findings.ended_at,
                "builds_on": task.builds_on.iter().filter_map(name_of).collect::<Vec<_>>(),
            })
        };
        self.0.iter().map(entry).collect()
    }
}

fn describe(task: &Job) -> String {
    let opening = format!("{} “{}” {}", task.name(), line(&task.title, 44), Verdict::of(task));
    if !task.state.has_ended() {
        return opening;
    }
    let mut facts = Vec::from_iter(task.findings.who.as_ref().map(|who| format!("by {who}")));
    facts.push(size(task.changed.len(), task.findings.lines));
    facts.extend(decision(task).map(str::to_owned));
    let news: Vec<_> = cause(task).into_iter().chain(task.findings.warnings.iter().cloned()).collect();
    format!("{opening} ({}). {}", facts.join(", "), news.join(" "))
}
